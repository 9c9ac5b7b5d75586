#include "records/batch.h"

#include <assert.h>
#include <inttypes.h>

#include "base/checksum.h"

enum {
    AT_SIZE = 8,
    AT_LEADER_EPOCH = 12,
    AT_MAGIC = 16,
    AT_CRC = 17,
    AT_ATTRIBUTES = 21,
    AT_LAST_OFFSET_DELTA = 23,
    AT_BASE_TIMESTAMP = 27,
    AT_MAX_TIMESTAMP = 35,
    AT_PRODUCER_ID = 43,
    AT_PRODUCER_EPOCH = 51,
    AT_BASE_SEQUENCE = 53,
    AT_RECORD_COUNT = 57,
};

enum { MAGIC = 2, CODEC_MASK = 7 };

bool batch_parse(struct bytes bytes, struct batch *out, struct error *err)
{
    const uint8_t *at = bytes.data;
    if (bytes.size > AT_MAGIC && at[AT_MAGIC] != MAGIC) {
        error_format(err, ERROR_INVALID, "the batch has message format %d, not 2", at[AT_MAGIC]);
        return error_hint(err, "Use a client made for Kafka 0.11 or later.");
    }
    if (bytes.size < BATCH_HEADER_BYTES)
        return error_set(err, ERROR_CORRUPT, "the batch ends inside its header, after %zu bytes",
                         bytes.size);
    size_t size = (size_t)load_be32(at + AT_SIZE) + BATCH_PREFIX_BYTES;
    if (size < BATCH_HEADER_BYTES || size > bytes.size)
        return error_set(err, ERROR_CORRUPT, "the batch states a size of %zu bytes but has %zu",
                         size, bytes.size);
    unsigned attributes = load_be16(at + AT_ATTRIBUTES);
    if ((attributes & CODEC_MASK) >= CODEC_COUNT) {
        error_format(err, ERROR_UNSUPPORTED, "the batch has unknown codec %u",
                     attributes & CODEC_MASK);
        return error_hint(err, "Use gzip, snappy, lz4, zstd or no compression.");
    }
    *out = (struct batch){
        .bytes = bytes_make(at, size),
        .base_offset = (int64_t)load_be64(at),
        .leader_epoch = (int32_t)load_be32(at + AT_LEADER_EPOCH),
        .codec = (enum codec)(attributes & CODEC_MASK),
        .flags = attributes & ~(unsigned)CODEC_MASK,
        .last_offset_delta = (int32_t)load_be32(at + AT_LAST_OFFSET_DELTA),
        .base_timestamp_ms = (int64_t)load_be64(at + AT_BASE_TIMESTAMP),
        .max_timestamp_ms = (int64_t)load_be64(at + AT_MAX_TIMESTAMP),
        .producer_id = (int64_t)load_be64(at + AT_PRODUCER_ID),
        .producer_epoch = (int16_t)load_be16(at + AT_PRODUCER_EPOCH),
        .base_sequence = (int32_t)load_be32(at + AT_BASE_SEQUENCE),
        .record_count = (int32_t)load_be32(at + AT_RECORD_COUNT),
    };
    return true;
}

static bool open_records(const struct batch *batch, struct decoder *decoder, size_t size_max,
                         struct record_cursor *out, struct error *err)
{
    struct bytes records =
        bytes_make(batch->bytes.data + BATCH_HEADER_BYTES, batch->bytes.size - BATCH_HEADER_BYTES);
    if (batch->codec != CODEC_NONE) {
        TRY(decoder_run(decoder, batch->codec, records, size_max, err));
        records = buffer_bytes(&decoder->plain);
    }
    bool stamped = batch->flags & BATCH_LOG_APPEND_TIME;
    *out = (struct record_cursor){
        .next = records.data,
        .end = records.data + records.size,
        .base_offset = batch->base_offset,
        .base_timestamp_ms = stamped ? batch->max_timestamp_ms : batch->base_timestamp_ms,
        .timestamp_delta_mask = stamped ? 0 : UINT64_MAX,
    };
    return true;
}

bool batch_records(const struct batch *batch, struct decoder *decoder, struct record_cursor *out,
                   struct error *err)
{
    return open_records(batch, decoder, BATCH_RECORDS_BYTES_MAX, out, err);
}

unsigned batch_flags(struct bytes bytes)
{
    return load_be16(bytes.data + AT_ATTRIBUTES) &
           (BATCH_LOG_APPEND_TIME | BATCH_TRANSACTIONAL | BATCH_CONTROL);
}

static uint32_t compute_crc(const uint8_t *data, size_t size)
{
    return checksum_crc32c(0, bytes_make(data + AT_ATTRIBUTES, size - AT_ATTRIBUTES));
}

static bool check_header(const struct batch *batch, size_t size, bool has_gaps, struct error *err)
{
    const uint8_t *data = batch->bytes.data;
    if (compute_crc(data, batch->bytes.size) != load_be32(data + AT_CRC))
        return error_set(err, ERROR_CORRUPT, "the batch fails its CRC");
    if (batch->bytes.size != size)
        return error_set(err, ERROR_INVALID,
                         "%zu bytes follow the batch, but a request holds one for each partition",
                         size - batch->bytes.size);
    if (batch->flags & BATCH_CONTROL)
        return error_set(err, ERROR_INVALID, "a producer may not send a control batch");
    if (batch->record_count < 1 || batch->last_offset_delta < batch->record_count - 1 ||
        (batch->last_offset_delta >= batch->record_count && !has_gaps))
        return error_set(err, ERROR_INVALID, "the batch states %d records and last offset delta %d",
                         batch->record_count, batch->last_offset_delta);
    if (batch->producer_id >= 0 && (batch->base_sequence < 0 || batch->producer_epoch < 0))
        return error_set(err, ERROR_INVALID,
                         "the batch has a producer id but no epoch or sequence");
    return true;
}

static inline bool headers_fit(struct record_headers headers)
{
    for (struct record_header header; record_header_next(&headers, &header);)
        continue;
    return headers.count == 0 && headers.next == headers.end;
}

static bool check_records(struct record_cursor cursor, const struct batch *batch, bool needs_keys,
                          int64_t *max_timestamp_ms, struct error *err)
{
    int32_t count = batch->record_count;
    int64_t gaps = batch->last_offset_delta - (count - 1);
    int64_t previous = -1;
    int64_t greatest = -1;
    for (int32_t i = 0; i < count; i++) {
        struct record record;
        if (UNLIKELY(!record_next(&cursor, &record) || !headers_fit(record.headers)))
            return error_set(err, ERROR_INVALID,
                             "record %d of the batch's %d is malformed or missing", i, count);
        if (UNLIKELY(record.offset <= previous || record.offset > i + gaps))
            return error_set(err, ERROR_INVALID, "record %d of the batch has offset delta %" PRId64,
                             i, record.offset);
        if (UNLIKELY(needs_keys && !record.key.data)) {
            error_format(err, ERROR_INVALID, "record %d of the batch has no key", i);
            return error_hint(err, "Give a key to each record of a compacted topic.");
        }
        previous = record.offset;
        greatest = record.timestamp_ms > greatest ? record.timestamp_ms : greatest;
    }
    if (cursor.next != cursor.end)
        return error_set(err, ERROR_INVALID, "the batch holds more than the %d records it states",
                         count);
    *max_timestamp_ms = greatest;
    return true;
}

bool batch_validate(uint8_t *data, size_t size, const struct batch_rules *rules,
                    struct decoder *decoder, struct batch *out, struct error *err)
{
    TRY(batch_parse(bytes_make(data, size), out, err) &&
        check_header(out, size, rules->has_gaps, err));

    /* The offset and the timestamp type are the broker's to choose, whatever the producer says. */
    struct batch fixed = *out;
    fixed.base_offset = 0;
    fixed.flags &= ~(unsigned)BATCH_LOG_APPEND_TIME;
    struct record_cursor cursor;
    TRY(open_records(&fixed, decoder, rules->records_bytes_max, &cursor, err));
    TRY(check_records(cursor, &fixed, rules->needs_keys, &fixed.max_timestamp_ms, err));
    if (rules->log_append_time) {
        fixed.flags |= BATCH_LOG_APPEND_TIME;
        fixed.max_timestamp_ms = rules->now_ms;
    }
    if (fixed.flags != out->flags || fixed.max_timestamp_ms != out->max_timestamp_ms) {
        out->flags = fixed.flags;
        out->max_timestamp_ms = fixed.max_timestamp_ms;
        store_be16(data + AT_ATTRIBUTES, (uint16_t)(out->flags | out->codec));
        store_be64(data + AT_MAX_TIMESTAMP, (uint64_t)out->max_timestamp_ms);
        store_be32(data + AT_CRC, compute_crc(data, size));
    }
    return true;
}

bool batch_find_time(const struct batch *batch, struct decoder *decoder, int64_t from_offset,
                     int64_t timestamp_ms, int64_t *out_offset, int64_t *out_timestamp_ms,
                     struct error *err)
{
    *out_offset = *out_timestamp_ms = -1;
    if (batch->max_timestamp_ms < timestamp_ms)
        return true;
    struct record_cursor cursor;
    TRY(batch_records(batch, decoder, &cursor, err));
    for (struct record record; record_next(&cursor, &record);)
        if (record.offset >= from_offset && record.timestamp_ms >= timestamp_ms) {
            *out_offset = record.offset;
            *out_timestamp_ms = record.timestamp_ms;
            break;
        }
    return true;
}

struct batch_builder batch_begin(struct buffer *out)
{
    struct batch_builder builder = {
        .out = out,
        .start = out->size,
        .max_timestamp_ms = -1,
        .producer_id = -1,
        .producer_epoch = -1,
        .base_sequence = -1,
    };
    buffer_extend(out, BATCH_HEADER_BYTES);
    return builder;
}

static size_t zigzag_size(int64_t value)
{
    uint64_t bits = (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
    return (size_t)(63 - __builtin_clzll(bits | 1)) / 7 + 1;
}

static size_t field_size(struct bytes field)
{
    return zigzag_size((int64_t)field.size) + field.size; /* Null takes one byte, as empty does. */
}

void batch_append_field(struct buffer *out, struct bytes field)
{
    buffer_zigzag(out, field.data ? (int64_t)field.size : -1);
    if (field.data)
        buffer_append(out, field.data, field.size);
}

static void begin_record(struct batch_builder *builder, int32_t offset_delta, int64_t timestamp_ms,
                         size_t body_size)
{
    if (builder->record_count++ == 0)
        builder->base_timestamp_ms = timestamp_ms;
    if (timestamp_ms > builder->max_timestamp_ms)
        builder->max_timestamp_ms = timestamp_ms;
    int64_t delta_ms = (int64_t)((uint64_t)timestamp_ms - (uint64_t)builder->base_timestamp_ms);
    struct buffer *out = builder->out;
    buffer_zigzag(out,
                  (int64_t)(1 + zigzag_size(delta_ms) + zigzag_size(offset_delta) + body_size));
    buffer_byte(out, 0);
    buffer_zigzag(out, delta_ms);
    buffer_zigzag(out, offset_delta);
}

void batch_add_body(struct batch_builder *builder, int32_t offset_delta, int64_t timestamp_ms,
                    struct bytes body)
{
    begin_record(builder, offset_delta, timestamp_ms, body.size);
    buffer_append(builder->out, body.data, body.size);
}

void batch_add(struct batch_builder *builder, int64_t timestamp_ms, struct bytes key,
               struct bytes value, const struct record_header *headers, size_t header_count)
{
    size_t size = field_size(key) + field_size(value) + zigzag_size((int64_t)header_count);
    for (size_t i = 0; i < header_count; i++)
        size += field_size(headers[i].key) + field_size(headers[i].value);
    begin_record(builder, builder->record_count + builder->skipped_count, timestamp_ms, size);
    struct buffer *out = builder->out;
    batch_append_field(out, key);
    batch_append_field(out, value);
    buffer_zigzag(out, (int64_t)header_count);
    for (size_t i = 0; i < header_count; i++) {
        batch_append_field(out, headers[i].key.data ? headers[i].key : bytes_of(""));
        batch_append_field(out, headers[i].value);
    }
}

struct bytes batch_finish(struct batch_builder *builder)
{
    return batch_finish_range(builder, 0, builder->record_count + builder->skipped_count);
}

struct bytes batch_finish_range(struct batch_builder *builder, int64_t first, int64_t end)
{
    uint8_t *at = builder->out->data + builder->start;
    size_t size = builder->out->size - builder->start;
    assert(first < end && end - first <= INT32_MAX && size <= INT32_MAX);
    batch_assign(at, first, -1);
    store_be32(at + AT_SIZE, (uint32_t)(size - BATCH_PREFIX_BYTES));
    at[AT_MAGIC] = MAGIC;
    store_be16(at + AT_ATTRIBUTES, (uint16_t)(builder->flags | CODEC_NONE));
    store_be32(at + AT_LAST_OFFSET_DELTA, (uint32_t)(end - first - 1));
    store_be64(at + AT_BASE_TIMESTAMP, (uint64_t)builder->base_timestamp_ms);
    store_be64(at + AT_MAX_TIMESTAMP, (uint64_t)builder->max_timestamp_ms);
    store_be64(at + AT_PRODUCER_ID, (uint64_t)builder->producer_id);
    store_be16(at + AT_PRODUCER_EPOCH, (uint16_t)builder->producer_epoch);
    store_be32(at + AT_BASE_SEQUENCE, (uint32_t)builder->base_sequence);
    store_be32(at + AT_RECORD_COUNT, (uint32_t)builder->record_count);
    store_be32(at + AT_CRC, compute_crc(at, size));
    return bytes_make(at, size);
}

/* Its key is a version and a type (2 each), and its value a version (2) and the coordinator's
 * epoch (4). */
void batch_make_marker(struct buffer *out, int64_t producer_id, int16_t epoch, bool is_commit,
                       int64_t now_ms)
{
    const uint8_t key[4] = {0, 0, 0, is_commit};
    const uint8_t value[6] = {0};
    struct batch_builder builder = batch_begin(out);
    builder.flags = BATCH_TRANSACTIONAL | BATCH_CONTROL;
    builder.producer_id = producer_id;
    builder.producer_epoch = epoch;
    batch_add(&builder, now_ms, bytes_make(key, sizeof key), bytes_make(value, sizeof value), NULL,
              0);
    batch_finish(&builder);
}
