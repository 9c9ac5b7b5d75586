/* batch.h: Kafka's record batches (magic 2), which tarn stores as they arrive.
 * Nothing here blocks or is shared: any thread may call, with its own decoder and builder.
 *
 * BATCH. Integers are signed and big-endian.
 *
 *   offset  size  field
 *        0     8  base offset
 *        8     4  size of all that follows
 *       12     4  leader epoch
 *       16     1  magic: 2
 *       17     4  CRC-32C of everything from offset 21 on
 *       21     2  attributes: the codec in bits 0-2, then enum batch_flag
 *       23     4  last offset delta
 *       27     8  base timestamp
 *       35     8  greatest timestamp
 *       43     8  producer id, or -1
 *       51     2  producer epoch
 *       53     4  base sequence
 *       57     4  record count
 *       61        records (see record.h), compressed as a whole by the codec
 *
 * To read one:
 *
 *   struct batch batch;
 *   struct record_cursor cursor;
 *   TRY(batch_parse(bytes, &batch, err) && batch_records(&batch, &decoder, &cursor, err));
 *   for (struct record record; record_next(&cursor, &record);)
 *       use(record.value);
 */
#pragma once

#include "records/decoder.h"
#include "records/record.h"

enum {
    BATCH_HEADER_BYTES = 61,
    BATCH_PREFIX_BYTES = 12,            /* the base offset and the size */
    BATCH_RECORDS_BYTES_MAX = 64 << 20, /* of one batch, decompressed */
};

enum batch_flag {
    BATCH_LOG_APPEND_TIME = 1 << 3, /* every record has the batch's greatest timestamp */
    BATCH_TRANSACTIONAL = 1 << 4,
    BATCH_CONTROL = 1 << 5,
};

struct batch {
    struct bytes bytes; /* the whole batch, header included */
    int64_t base_offset;
    int32_t leader_epoch;
    enum codec codec;
    unsigned flags;
    int32_t last_offset_delta;
    int64_t base_timestamp_ms;
    int64_t max_timestamp_ms;
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
    int32_t record_count;
};

/* Reads the header of the batch that starts `bytes`; more may follow it, from `out->bytes.size`.
 * Checks neither the CRC nor the records.
 *   ERROR_CORRUPT      its size is wrong
 *   ERROR_INVALID      its magic is not 2
 *   ERROR_UNSUPPORTED  its codec is unknown */
bool batch_parse(struct bytes bytes, struct batch *out, struct error *err);

/* The flags of a batch that is known to parse. */
unsigned batch_flags(struct bytes bytes);

/* Points `out` at the batch's records. They last as long as the batch's bytes and until the
 * decoder's next use. Decompressed ones are followed by BUFFER_SLACK_BYTES of readable memory;
 * others lie in the batch itself. Fails as decoder_run does. */
bool batch_records(const struct batch *batch, struct decoder *decoder, struct record_cursor *out,
                   struct error *err);

struct batch_rules {
    size_t records_bytes_max; /* decompressed: BATCH_RECORDS_BYTES_MAX, or less to bound the time */
    bool log_append_time;     /* stamps the batch with `now_ms` */
    int64_t now_ms;
    bool needs_keys; /* the topic is compacted */
    bool has_gaps;   /* offsets may be left out after the first, as in a mirror's */
};

/* Checks that `data` is exactly one batch that a producer may send, down to each record's framing.
 * Then sets its greatest timestamp and timestamp type in place, with a new CRC if they changed.
 * Failure leaves `data` as it was. Fails as batch_parse does, or:
 *   ERROR_CORRUPT  the CRC is wrong, so sending it again may help
 *   ERROR_INVALID  the CRC holds but the contents are wrong
 *   ERROR_LIMIT    the records decompress to more than the rules allow */
bool batch_validate(uint8_t *data, size_t size, const struct batch_rules *rules,
                    struct decoder *decoder, struct batch *out, struct error *err);

/* Sets the two fields that the broker assigns, which the CRC does not cover. */
static inline void batch_assign(uint8_t *data, int64_t base_offset, int32_t leader_epoch)
{
    store_be64(data, (uint64_t)base_offset);
    store_be32(data + BATCH_PREFIX_BYTES, (uint32_t)leader_epoch);
}

/* Finds the first record at or after both `from_offset` and `timestamp_ms`. If there is none, both
 * results are -1. Fails as batch_records does. */
bool batch_find_time(const struct batch *batch, struct decoder *decoder, int64_t from_offset,
                     int64_t timestamp_ms, int64_t *out_offset, int64_t *out_timestamp_ms,
                     struct error *err);

/* Appends one uncompressed batch to a buffer, which nothing else may change meanwhile. */
struct batch_builder {
    struct buffer *out;
    size_t start; /* of the batch in `out` */
    int32_t record_count;
    int32_t skipped_count; /* offsets left out so far; the caller may raise it before a record */
    int64_t base_timestamp_ms;
    int64_t max_timestamp_ms;
    unsigned flags; /* none, unless the caller sets some before batch_finish */
    /* -1, unless the caller sets them before batch_finish. */
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
};

struct batch_builder batch_begin(struct buffer *out);
/* A key or value whose `data` is NULL is null. The caller bounds the batch's size. */
void batch_add(struct batch_builder *builder, int64_t timestamp_ms, struct bytes key,
               struct bytes value, const struct record_header *headers, size_t header_count);
/* Needs at least one record. Gives the batch, with base offset 0, as a view of the buffer. */
struct bytes batch_finish(struct batch_builder *builder);

/* To rebuild a batch that may have gaps. A record's body is its key, value, header count and
 * headers, each of the fields as batch_append_field writes it. */
void batch_append_field(struct buffer *out, struct bytes field);
void batch_add_body(struct batch_builder *builder, int32_t offset_delta, int64_t timestamp_ms,
                    struct bytes body);
/* As batch_finish, for a batch that covers the offsets from `first` up to `end`. */
struct bytes batch_finish_range(struct batch_builder *builder, int64_t first, int64_t end);

/* Appends the control batch that ends a transaction in a partition. */
void batch_make_marker(struct buffer *out, int64_t producer_id, int16_t epoch, bool is_commit,
                       int64_t now_ms);
