#include "support/test.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "records/batch.h"

static const struct bytes null_bytes;
static const struct batch_rules plain_rules = {.records_bytes_max = BATCH_RECORDS_BYTES_MAX};

/* ---- Compressing, with each codec's own library ---- */

static void pack_gzip(struct bytes plain, struct buffer *out)
{
    z_stream stream = {.next_in = (Bytef *)plain.data, .avail_in = (uInt)plain.size};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, plain.size);
    stream.next_out = buffer_reserve(out, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}

static void pack_snappy(struct bytes plain, struct buffer *out)
{
    size_t size = snappy_max_compressed_length(plain.size);
    snappy_compress((const char *)plain.data, plain.size, (char *)buffer_reserve(out, size), &size);
    out->size += size;
}

static void pack_xerial(struct bytes plain, struct buffer *out)
{
    enum { BLOCK_BYTES = 32768 };
    buffer_append(out, "\x82SNAPPY\0\0\0\0\1\0\0\0\1", 16);
    for (size_t at = 0; at < plain.size; at += BLOCK_BYTES) {
        size_t start = out->size;
        size_t left = plain.size - at;
        buffer_extend(out, 4);
        pack_snappy(bytes_make(plain.data + at, left < BLOCK_BYTES ? left : BLOCK_BYTES), out);
        store_be32(out->data + start, (uint32_t)(out->size - start - 4));
    }
}

static void pack_lz4(struct bytes plain, struct buffer *out)
{
    size_t room = LZ4F_compressFrameBound(plain.size, NULL);
    uint8_t *at = buffer_reserve(out, room);
    out->size += LZ4F_compressFrame(at, room, plain.data, plain.size, NULL);
}

/* With no stated size, as Java writes it. */
static void pack_zstd(struct bytes plain, struct buffer *out)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    size_t room = ZSTD_compressBound(plain.size);
    uint8_t *at = buffer_reserve(out, room);
    out->size += ZSTD_compress2(context, at, room, plain.data, plain.size);
    ZSTD_freeCCtx(context);
}

static void pack_none(struct bytes plain, struct buffer *out)
{
    buffer_append(out, plain.data, plain.size);
}

static const struct packer {
    enum codec codec;
    void (*pack)(struct bytes plain, struct buffer *out);
} packers[] = {
    {CODEC_NONE, pack_none},     {CODEC_GZIP, pack_gzip}, {CODEC_SNAPPY, pack_snappy},
    {CODEC_SNAPPY, pack_xerial}, {CODEC_LZ4, pack_lz4},   {CODEC_ZSTD, pack_zstd},
};

/* Makes the size and the CRC true. */
static void seal(struct buffer *batch)
{
    store_be32(batch->data + 8, (uint32_t)batch->size - BATCH_PREFIX_BYTES);
    store_be32(batch->data + 17,
               checksum_crc32c(0, bytes_make(batch->data + 21, batch->size - 21)));
}

static struct buffer repack(const struct buffer *batch, const struct packer *packer)
{
    struct buffer out = {0};
    buffer_append(&out, batch->data, BATCH_HEADER_BYTES);
    out.data[22] |= (uint8_t)packer->codec;
    packer->pack(bytes_make(batch->data + BATCH_HEADER_BYTES, batch->size - BATCH_HEADER_BYTES),
                 &out);
    seal(&out);
    return out;
}

/* ---- Batches to test with ---- */

static struct bytes random_field(uint64_t *seed)
{
    static uint8_t text[70000];
    if (!text[0])
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = (uint8_t)('a' + i * i % 23);
    static const size_t sizes[] = {0, 1, 63, 64, 300, 8191, 8192, 69000};
    uint64_t pick = test_random(seed) % (ARRAY_COUNT(sizes) + 1);
    size_t start = test_random(seed) % 1000;
    return pick == ARRAY_COUNT(sizes) ? null_bytes : bytes_make(text + start, sizes[pick]);
}

struct sample {
    int64_t timestamp_ms;
    struct bytes key, value;
    struct record_header headers[3];
    size_t header_count;
};

static struct sample random_sample(uint64_t *seed)
{
    struct sample sample = {.timestamp_ms = (int64_t)(test_random(seed) >> 20)};
    sample.key = random_field(seed);
    sample.value = random_field(seed);
    sample.header_count = test_random(seed) % 4;
    for (size_t i = 0; i < sample.header_count; i++)
        sample.headers[i] = (struct record_header){bytes_make("name", i * 2), random_field(seed)};
    return sample;
}

static struct buffer three_records(void)
{
    struct buffer out = {0};
    struct batch_builder builder = batch_begin(&out);
    struct record_header header = {bytes_of("h"), null_bytes};
    batch_add(&builder, 1000, bytes_of("k"), bytes_of("one"), &header, 1);
    batch_add(&builder, 3000, null_bytes, bytes_of(""), NULL, 0);
    batch_add(&builder, 2000, bytes_of(""), null_bytes, NULL, 0);
    batch_finish(&builder);
    return out;
}

static void assert_field(struct bytes got, struct bytes expected)
{
    assert_int_equal(got.data == NULL, expected.data == NULL);
    assert_true(bytes_equal(got, expected));
}

/* Validates a copy of exactly the batch's size, so that ASan sees any read past it. */
static enum error_code outcome(const struct buffer *batch, const struct batch_rules *rules,
                               struct decoder *decoder)
{
    uint8_t *copy = memcpy(mem_alloc(batch->size), batch->data, batch->size);
    struct batch parsed;
    struct error err = {0};
    if (!batch_validate(copy, batch->size, rules, decoder, &parsed, &err))
        assert_memory_equal(copy, batch->data, batch->size);
    free(copy);
    return err.code;
}

/* ---- Tests ---- */

static void test_the_builder_writes_kafkas_layout(void **state)
{
    (void)state;
    static const uint8_t expected[] = {
        0x1a, 0, 0,    0,    2, 'k', 6, 'o', 'n', 'e', 2, 2, 'h', 1, /* with one null header */
        0x0e, 0, 0xa0, 0x1f, 2, 1,   0, 0,                           /* 2,000 ms later */
        0x0e, 0, 0xd0, 0x0f, 4, 0,   1, 0,
    };
    struct buffer batch = three_records();
    assert_int_equal(batch.size, BATCH_HEADER_BYTES + sizeof expected);
    assert_memory_equal(batch.data + BATCH_HEADER_BYTES, expected, sizeof expected);
    buffer_free(&batch);
}

static void assert_holds(struct buffer *packed, struct decoder *decoder, uint64_t seed, int count)
{
    struct batch batch;
    struct record_cursor cursor;
    struct record record;
    struct error err;
    batch_assign(packed->data, 700, 3);
    assert_ok(batch_validate(packed->data, packed->size, &plain_rules, decoder, &batch, &err),
              &err);
    assert_ok(batch_records(&batch, decoder, &cursor, &err), &err);
    for (int i = 0; i < count; i++) {
        struct sample sample = random_sample(&seed);
        assert_true(record_next(&cursor, &record));
        assert_int_equal(record.offset, 700 + i);
        assert_int_equal(record.timestamp_ms, sample.timestamp_ms);
        assert_field(record.key, sample.key);
        assert_field(record.value, sample.value);
        assert_int_equal(record.headers.count, sample.header_count);
        size_t seen = 0;
        for (struct record_header header; record_header_next(&record.headers, &header); seen++) {
            assert_field(header.key, sample.headers[seen].key);
            assert_field(header.value, sample.headers[seen].value);
        }
        assert_int_equal(seen, sample.header_count);
    }
    assert_false(record_next(&cursor, &record));
}

static void test_records_survive_every_codec(void **state)
{
    (void)state;
    struct decoder decoder = {0};
    for (uint64_t round = 1; round <= 12; round++) {
        int count = (int)(round * round / 2 + 1);
        struct buffer plain = {0};
        struct batch_builder builder = batch_begin(&plain);
        uint64_t seed = round;
        for (int i = 0; i < count; i++) {
            struct sample sample = random_sample(&seed);
            batch_add(&builder, sample.timestamp_ms, sample.key, sample.value, sample.headers,
                      sample.header_count);
        }
        batch_finish(&builder);
        for (size_t i = 0; i < ARRAY_COUNT(packers); i++) {
            struct buffer packed = repack(&plain, &packers[i]);
            assert_holds(&packed, &decoder, round, count);
            buffer_free(&packed);
        }
        buffer_free(&plain);
    }
    decoder_free(&decoder);
}

static void test_each_fault_has_its_code(void **state)
{
    (void)state;
    static const struct {
        size_t at;
        uint8_t value;
        bool sealed;
        enum error_code code;
    } faults[] = {
        {70, 'x', false, ERROR_CORRUPT},  /* the CRC */
        {11, 200, false, ERROR_CORRUPT},  /* the size: too large */
        {11, 20, false, ERROR_CORRUPT},   /* and smaller than a header */
        {16, 1, true, ERROR_INVALID},     /* the magic */
        {22, 5, true, ERROR_UNSUPPORTED}, /* the codec */
        {22, BATCH_CONTROL, true, ERROR_INVALID},
        {22, CODEC_GZIP, true, ERROR_INVALID},
        {22, CODEC_SNAPPY, true, ERROR_INVALID},
        {22, CODEC_LZ4, true, ERROR_INVALID},
        {22, CODEC_ZSTD, true, ERROR_INVALID},
        {26, 3, true, ERROR_INVALID},    /* the last offset delta */
        {43, 0, true, ERROR_INVALID},    /* a producer id with no sequence */
        {60, 2, true, ERROR_INVALID},    /* the record count */
        {61, 0x1c, true, ERROR_INVALID}, /* a record's size */
        {64, 2, true, ERROR_INVALID},    /* its offset delta */
        {65, 3, true, ERROR_INVALID},    /* a key of size -2 */
        {71, 4, true, ERROR_INVALID},    /* a header too many */
        {71, 0, true, ERROR_INVALID},    /* and too few */
        {72, 1, true, ERROR_INVALID},    /* a null header key */
    };
    struct decoder decoder = {0};
    for (size_t i = 0; i < ARRAY_COUNT(faults); i++) {
        struct buffer batch = three_records();
        batch.data[faults[i].at] = faults[i].value;
        if (faults[i].sealed)
            seal(&batch);
        if (outcome(&batch, &plain_rules, &decoder) != faults[i].code)
            fail_msg("fault %zu", i);
        buffer_free(&batch);
    }
    decoder_free(&decoder);
}

static void test_a_cut_or_padded_batch_is_refused(void **state)
{
    (void)state;
    struct decoder decoder = {0};
    struct buffer plain = three_records();
    for (size_t i = 0; i < ARRAY_COUNT(packers); i++) {
        struct buffer batch = repack(&plain, &packers[i]);
        size_t whole = batch.size;
        buffer_byte(&batch, 0);
        assert_int_equal(outcome(&batch, &plain_rules, &decoder), ERROR_INVALID);
        for (batch.size = BATCH_HEADER_BYTES; batch.size <= whole; batch.size++) {
            seal(&batch);
            assert_int_equal(outcome(&batch, &plain_rules, &decoder),
                             batch.size == whole ? ERROR_NONE : ERROR_INVALID);
        }
        buffer_free(&batch);
    }
    buffer_free(&plain);
    decoder_free(&decoder);
}

/* Whatever passes must read back whole, and no failure may spoil the decoder. */
static void test_damage_behind_a_good_crc(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct decoder decoder = {0};
    struct buffer plain = three_records();
    for (size_t round = 0; round < 12000; round++) {
        struct buffer batch = repack(&plain, &packers[round % ARRAY_COUNT(packers)]);
        assert_int_equal(outcome(&batch, &plain_rules, &decoder), ERROR_NONE);
        for (uint64_t left = 1 + test_random(&seed) % 3; left > 0; left--) {
            size_t at = 21 + test_random(&seed) % (batch.size - 21);
            batch.data[at] = (uint8_t)test_random(&seed);
        }
        seal(&batch);
        struct batch parsed;
        struct record_cursor cursor;
        struct error err;
        if (outcome(&batch, &plain_rules, &decoder) == ERROR_NONE) {
            assert_ok(batch_parse(buffer_bytes(&batch), &parsed, &err), &err);
            assert_ok(batch_records(&parsed, &decoder, &cursor, &err), &err);
            int32_t count = 0;
            for (struct record record; record_next(&cursor, &record); count++)
                assert_int_equal(record.offset, count);
            assert_int_equal(count, parsed.record_count);
        }
        buffer_free(&batch);
    }
    buffer_free(&plain);
    decoder_free(&decoder);
}

static void test_the_limit_on_decompressed_bytes_is_exact(void **state)
{
    (void)state;
    enum { VALUE_BYTES = 5 << 20 };
    uint8_t *zeros = mem_zalloc(VALUE_BYTES, 1);
    struct buffer plain = {0};
    struct batch_builder builder = batch_begin(&plain);
    batch_add(&builder, 1, null_bytes, bytes_make(zeros, VALUE_BYTES), NULL, 0);
    size_t size = batch_finish(&builder).size - BATCH_HEADER_BYTES;
    for (size_t i = 1; i < ARRAY_COUNT(packers); i++) {
        struct decoder decoder = {0};
        struct buffer batch = repack(&plain, &packers[i]);
        struct batch_rules rules = {.records_bytes_max = 100000};
        assert_int_equal(outcome(&batch, &rules, &decoder), ERROR_LIMIT);
        assert_true(decoder.plain.capacity < 200000);
        rules.records_bytes_max = size - 1;
        assert_int_equal(outcome(&batch, &rules, &decoder), ERROR_LIMIT);
        rules.records_bytes_max = size;
        assert_int_equal(outcome(&batch, &rules, &decoder), ERROR_NONE);
        decoder_trim(&decoder);
        assert_int_equal(decoder.plain.capacity, 0);
        buffer_free(&batch);
        decoder_free(&decoder);
    }
    buffer_free(&plain);
    free(zeros);
}

static void assert_finds(const struct batch *batch, int64_t from_offset, int64_t time_ms,
                         int64_t offset, int64_t timestamp_ms)
{
    int64_t found_offset;
    int64_t found_ms;
    struct error err;
    assert_ok(batch_find_time(batch, NULL, from_offset, time_ms, &found_offset, &found_ms, &err),
              &err);
    assert_int_equal(found_offset, offset);
    assert_int_equal(found_ms, timestamp_ms);
}

static void test_the_broker_owns_the_batchs_time(void **state)
{
    (void)state;
    struct buffer bytes = three_records();
    store_be64(bytes.data + 35, UINT64_MAX);
    bytes.data[22] = BATCH_LOG_APPEND_TIME;
    seal(&bytes);
    struct batch batch;
    struct error err;
    assert_ok(batch_validate(bytes.data, bytes.size, &plain_rules, NULL, &batch, &err), &err);
    assert_int_equal(outcome(&bytes, &plain_rules, NULL), ERROR_NONE);
    assert_ok(batch_parse(buffer_bytes(&bytes), &batch, &err), &err);
    assert_int_equal(batch.max_timestamp_ms, 3000);
    assert_finds(&batch, 0, 1000, 0, 1000);
    assert_finds(&batch, 0, 1500, 1, 3000); /* the first in order, not the nearest */
    assert_finds(&batch, 2, 1500, 2, 2000);
    assert_finds(&batch, 0, 3001, -1, -1);

    struct batch_rules rules = {BATCH_RECORDS_BYTES_MAX, .log_append_time = true, .now_ms = 77};
    assert_ok(batch_validate(bytes.data, bytes.size, &rules, NULL, &batch, &err), &err);
    assert_int_equal(outcome(&bytes, &plain_rules, NULL), ERROR_NONE);
    assert_ok(batch_parse(buffer_bytes(&bytes), &batch, &err), &err);
    assert_finds(&batch, 1, 0, 1, 77);
    buffer_free(&bytes);
}

static void test_offsets_may_have_gaps_only_where_the_rules_allow(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct batch_builder builder = batch_begin(&out);
    batch_add(&builder, 1, bytes_of("a"), bytes_of("1"), NULL, 0);
    builder.skipped_count = 1000;
    batch_add(&builder, 2, bytes_of("b"), bytes_of("2"), NULL, 0);
    batch_finish(&builder);

    struct batch batch;
    struct error err;
    struct batch_rules rules = {.records_bytes_max = BATCH_RECORDS_BYTES_MAX};
    assert_false(batch_validate(out.data, out.size, &rules, NULL, &batch, &err));
    rules.has_gaps = true;
    assert_true(batch_validate(out.data, out.size, &rules, NULL, &batch, &err));
    assert_int_equal(batch.record_count, 2);
    assert_int_equal(batch.last_offset_delta, 1001);
    int64_t offset;
    int64_t timestamp_ms;
    assert_true(batch_find_time(&batch, NULL, 1, 0, &offset, &timestamp_ms, &err));
    assert_int_equal(offset, 1001);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_offsets_may_have_gaps_only_where_the_rules_allow),
        cmocka_unit_test(test_the_builder_writes_kafkas_layout),
        cmocka_unit_test(test_records_survive_every_codec),
        cmocka_unit_test(test_each_fault_has_its_code),
        cmocka_unit_test(test_a_cut_or_padded_batch_is_refused),
        cmocka_unit_test(test_damage_behind_a_good_crc),
        cmocka_unit_test(test_the_limit_on_decompressed_bytes_is_exact),
        cmocka_unit_test(test_the_broker_owns_the_batchs_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
