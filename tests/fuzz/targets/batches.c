/* Record batches with each codec, and the shipments that carry them from workers. */
#include <lz4frame.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "fuzz.h"
#include "mirror/shipment.h"
#include "records/redact.h"
#include "stream/notes.h"
#include "stream/shipment.h"

enum { CODEC_AT = 22, PRODUCER_ID = 7, PACKED_BYTES_MAX = 4096 };

static void read_records(const struct batch *batch, struct decoder *decoder)
{
    struct record_cursor cursor;
    struct error err;
    int64_t count = 0;
    fuzz_require_ok(batch_records(batch, decoder, &cursor, &err), &err);
    for (struct record record; record_next(&cursor, &record); count++) {
        fuzz_touch(record.key);
        fuzz_touch(record.value);
        fuzz_require(record.timestamp_ms <= batch->max_timestamp_ms);
        for (struct record_header header; record_header_next(&record.headers, &header);)
            fuzz_touch(header.value);
        fuzz_require(record.headers.count == 0);
    }
    fuzz_require(count == batch->record_count && cursor.next == cursor.end);
    int64_t offset, time_ms;
    fuzz_require_ok(batch_find_time(batch, decoder, 0, 1001, &offset, &time_ms, &err), &err);
}

static bool is_first(const void *context, int64_t offset)
{
    (void)context;
    return offset == 0;
}

/* An erasure takes out its record and no other. */
static void redact_first(const struct batch *batch, struct decoder *decoder)
{
    struct record_cursor cursor;
    struct record record;
    struct batch after;
    struct error err;
    bool has_changed = false;
    if (!batch_redact((uint8_t *)batch->bytes.data, batch->bytes.size, is_first, NULL, decoder,
                      &has_changed, &err))
        return;
    fuzz_require_ok(batch_parse(batch->bytes, &after, &err) &&
                        batch_records(&after, decoder, &cursor, &err),
                    &err);
    int32_t count = 0;
    for (; record_next(&cursor, &record); count++)
        fuzz_require(record.offset != 0);
    fuzz_require(count == after.record_count && count == batch->record_count - has_changed);
}

/* A batch, whose size is made true. Whatever passes can be read to its end, and passes again. */
static bool run_batch(struct fuzz_input *input)
{
    static struct decoder decoder;
    struct bytes bytes = fuzz_bytes(input);
    uint8_t *data = (uint8_t *)bytes.data;
    TRY(bytes.size >= BATCH_PREFIX_BYTES + 4);
    struct batch_rules rules = {.records_bytes_max = 1 << 20,
                                .log_append_time = data[0] & 1,
                                .now_ms = 5000,
                                .needs_keys = data[0] & 2,
                                .has_gaps = data[0] & 4};
    store_be32(data + 8, (uint32_t)(bytes.size - BATCH_PREFIX_BYTES));
    batch_assign(data, 0, 0);
    struct batch batch;
    struct error err;
    TRY(batch_validate(data, bytes.size, &rules, &decoder, &batch, &err));
    read_records(&batch, &decoder);
    fuzz_require_ok(batch_validate(data, bytes.size, &rules, &decoder, &batch, &err), &err);
    redact_first(&batch, &decoder);
    return true;
}

static struct bytes make_batch(struct buffer *out, bool is_transactional)
{
    struct record_header headers[] = {{bytes_of("h"), bytes_of("v")}, {bytes_of("null"), {0}}};
    struct batch_builder builder = batch_begin(out);
    batch_add(&builder, 1000, bytes_of("k"), bytes_of("{\"n\": 1111111111111111}"), headers, 2);
    batch_add(&builder, 1002, bytes_of(""), (struct bytes){0}, NULL, 0);
    if (is_transactional) {
        builder.flags = BATCH_TRANSACTIONAL;
        builder.producer_id = PRODUCER_ID;
        builder.producer_epoch = 0;
        builder.base_sequence = 0;
    }
    return batch_finish(&builder);
}

static void put_gzip(struct bytes plain, struct buffer *out)
{
    z_stream stream = {.next_in = (Bytef *)plain.data,
                       .avail_in = (uInt)plain.size,
                       .next_out = buffer_reserve(out, PACKED_BYTES_MAX),
                       .avail_out = PACKED_BYTES_MAX};
    fuzz_require(deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY) == Z_OK &&
                 deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    out->size += stream.total_out;
}

static void put_snappy(struct bytes plain, struct buffer *out)
{
    size_t size = PACKED_BYTES_MAX;
    snappy_compress((const char *)plain.data, plain.size, (char *)buffer_reserve(out, size), &size);
    out->size += size;
}

/* As Java's client frames it. */
static void put_xerial(struct bytes plain, struct buffer *out)
{
    buffer_append(out, "\x82SNAPPY\0\0\0\0\1\0\0\0\1\0\0\0", 20);
    size_t start = out->size;
    put_snappy(plain, out);
    store_be32(out->data + start - 4, (uint32_t)(out->size - start));
}

static void put_lz4(struct bytes plain, struct buffer *out)
{
    uint8_t *at = buffer_reserve(out, PACKED_BYTES_MAX);
    out->size += LZ4F_compressFrame(at, PACKED_BYTES_MAX, plain.data, plain.size, NULL);
}

static void put_zstd(struct bytes plain, struct buffer *out)
{
    uint8_t *at = buffer_reserve(out, PACKED_BYTES_MAX);
    out->size += ZSTD_compress(at, PACKED_BYTES_MAX, plain.data, plain.size, 1);
}

static void sow_batches(struct fuzz_seeds *seeds)
{
    static const struct {
        enum codec codec;
        void (*put)(struct bytes plain, struct buffer *out);
    } codecs[] = {{CODEC_GZIP, put_gzip},
                  {CODEC_SNAPPY, put_snappy},
                  {CODEC_SNAPPY, put_xerial},
                  {CODEC_LZ4, put_lz4},
                  {CODEC_ZSTD, put_zstd}};
    struct buffer plain = {0};
    seeds_finish(seeds, make_batch(&plain, false));
    for (size_t i = 0; i < ARRAY_COUNT(codecs); i++) {
        struct buffer packed = {0};
        buffer_append(&packed, plain.data, BATCH_HEADER_BYTES);
        packed.data[CODEC_AT] |= codecs[i].codec;
        codecs[i].put(bytes_make(plain.data + BATCH_HEADER_BYTES, plain.size - BATCH_HEADER_BYTES),
                      &packed);
        seeds_finish(seeds, buffer_bytes(&packed));
        buffer_free(&packed);
    }
    buffer_free(&plain);
}

FUZZ_TARGET(batch, run_batch, sow_batches)

/* A mirror's shipment, and a transaction's. */
static bool run_shipment(struct fuzz_input *input)
{
    struct error err;
    struct buffer copied = fuzz_buffer(input);
    struct stream_copy_part *parts = NULL;
    size_t count = 0;
    bool is_copy = shipment_read(&copied, &parts, &count, &err);
    free(parts);
    buffer_free(&copied);

    struct buffer sent = fuzz_buffer(input);
    struct stream_shipment shipment = {0};
    bool is_step = stream_shipment_read(&sent, PRODUCER_ID, &shipment, &err);
    for (size_t i = 0; is_step && i < shipment.part_count; i++)
        fuzz_touch(shipment.parts[i].batch);
    free(shipment.parts);
    buffer_free(&sent);
    return is_copy && is_step;
}

static void sow_shipment(struct fuzz_seeds *seeds)
{
    struct buffer plain = {0}, transactional = {0}, notes = {0}, copied = {0}, sent = {0};
    shipment_add(&copied, &(struct stream_copy_part){.topic_id = 1,
                                                     .to = 2,
                                                     .note = bytes_of("note"),
                                                     .batches = make_batch(&plain, false)});
    notes_add(&notes, bytes_of("name"), bytes_of("value"));
    stream_shipment_begin(&sent, buffer_bytes(&notes));
    stream_shipment_add(&sent, 1, make_batch(&transactional, true));
    seeds_add_part(seeds, buffer_bytes(&copied));
    seeds_finish(seeds, buffer_bytes(&sent));
    struct buffer *all[] = {&plain, &transactional, &notes, &copied, &sent};
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        buffer_free(all[i]);
}

FUZZ_TARGET(shipment, run_shipment, sow_shipment)
