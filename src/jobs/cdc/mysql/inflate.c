#include "jobs/cdc/mysql/inflate.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum { DEFLATE_RATIO_MAX = 1032, PAYLOAD_STEP_BYTES = 1 << 20 };

bool binlog_inflate(struct bytes packed, struct buffer *out, struct error *err)
{
    struct wire wire = wire_make(packed);
    uint8_t head = wire_u8(&wire);
    uint64_t size = binlog_be(&wire, head & 7);
    if (wire.failed || head >> 4 != 8 || size > BINLOG_EVENT_BYTES_MAX ||
        size > wire.left * DEFLATE_RATIO_MAX)
        return binlog_malformed("compressed data", err);
    out->size = 0;
    z_stream stream = {.next_in = wire.next,
                       .avail_in = (uInt)wire.left,
                       .next_out = buffer_extend(out, size),
                       .avail_out = (uInt)size};
    bool ok = inflateInit2(&stream, head & 8 ? -MAX_WBITS : MAX_WBITS) == Z_OK &&
              inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
    inflateEnd(&stream);
    return ok || binlog_malformed("compressed data", err);
}

/* Fields of a tag, a size and a value, up to a tag of 0. */
static bool read_payload_header(struct wire *wire, bool *is_compressed, struct error *err)
{
    enum { TAG_METHOD = 2, METHOD_ZSTD = 0, METHOD_NONE = 255 };
    uint64_t method = METHOD_ZSTD;
    for (uint64_t tag; (tag = binlog_packed(wire));) {
        struct wire value = wire_make(wire_bytes(wire, binlog_packed(wire)));
        if (tag == TAG_METHOD)
            method = binlog_packed(&value);
    }
    *is_compressed = method == METHOD_ZSTD;
    if (wire->failed || (!*is_compressed && method != METHOD_NONE))
        return binlog_malformed("a compressed transaction", err);
    return true;
}

/* Visits the whole events at the start of `*plain`, and leaves the rest there. */
static bool visit_whole(struct bytes *plain, binlog_visit *visit, void *context, struct error *err)
{
    while (plain->size >= BINLOG_HEADER_BYTES) {
        size_t size = load_le32(plain->data + 9);
        if (size > BINLOG_EVENT_BYTES_MAX)
            return binlog_malformed("a compressed transaction", err);
        if (size > plain->size)
            break;
        struct binlog_event event;
        TRY(binlog_event_parse(bytes_make(plain->data, size), 0, &event, err));
        if (event.type == BINLOG_PAYLOAD)
            return binlog_malformed("a compressed transaction", err);
        TRY(visit(context, &event, err));
        *plain = bytes_make(plain->data + size, plain->size - size);
    }
    return true;
}

bool binlog_payload_visit(struct binlog_payload *payload, struct bytes body, binlog_visit *visit,
                          void *context, struct error *err)
{
    struct wire wire = wire_make(body);
    bool is_compressed;
    TRY(read_payload_header(&wire, &is_compressed, err));
    struct bytes rest = binlog_rest(&wire);
    if (!is_compressed) {
        TRY(visit_whole(&rest, visit, context, err));
        return rest.size == 0 || binlog_malformed("a compressed transaction", err);
    }
    if (!payload->zstd && !(payload->zstd = ZSTD_createDCtx()))
        return error_set(err, ERROR_IO, "no memory to decompress a transaction");
    ZSTD_DCtx_reset(payload->zstd, ZSTD_reset_session_only);
    ZSTD_inBuffer in = {rest.data, rest.size, 0};
    struct buffer *plain = &payload->plain;
    plain->size = 0;
    for (bool has_more = true; has_more;) {
        ZSTD_outBuffer out = {buffer_reserve(plain, PAYLOAD_STEP_BYTES), PAYLOAD_STEP_BYTES, 0};
        if (ZSTD_isError(ZSTD_decompressStream(payload->zstd, &out, &in)))
            return binlog_malformed("a compressed transaction", err);
        has_more = in.pos < in.size || out.pos == out.size;
        rest = bytes_make(plain->data, plain->size + out.pos);
        TRY(visit_whole(&rest, visit, context, err));
        if (rest.data != plain->data)
            memmove(plain->data, rest.data, rest.size);
        plain->size = rest.size;
    }
    return plain->size == 0 || binlog_malformed("a compressed transaction", err);
}

void binlog_payload_free(struct binlog_payload *payload)
{
    ZSTD_freeDCtx(payload->zstd);
    buffer_free(&payload->plain);
}
