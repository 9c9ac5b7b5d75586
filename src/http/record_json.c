#include "http/record_json.h"

#include <inttypes.h>

#include "base/utf8.h"

static void append_bytes(struct bytes data, struct buffer *out)
{
    if (!data.data) {
        buffer_text(out, "null");
    } else if (utf8_valid(data)) {
        buffer_json_string(out, data);
    } else {
        buffer_text(out, "{\"base64\":\"");
        buffer_base64(out, data);
        buffer_text(out, "\"}");
    }
}

static void append_pair(struct bytes key, struct bytes value, struct buffer *out)
{
    buffer_text(out, "\"key\":");
    append_bytes(key, out);
    buffer_text(out, ",\"value\":");
    append_bytes(value, out);
}

void record_json(const struct record *record, int32_t partition, struct buffer *out)
{
    buffer_printf(out, "{\"partition\":%d,\"offset\":%" PRId64 ",\"timestamp_ms\":%" PRId64 ",",
                  partition, record->offset, record->timestamp_ms);
    append_pair(record->key, record->value, out);
    buffer_text(out, ",\"headers\":[");
    struct record_headers headers = record->headers;
    for (struct record_header header; record_header_next(&headers, &header);) {
        buffer_byte(out, '{');
        append_pair(header.key, header.value, out);
        buffer_text(out, headers.count ? "}," : "}");
    }
    buffer_text(out, "]}");
}
