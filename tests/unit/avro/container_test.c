#include <stdlib.h>

#include "avro/container.h"
#include "support/test.h"

#define BYTES(literal)                                                                             \
    {                                                                                              \
        (const uint8_t *)(literal), sizeof(literal) - 1                                            \
    }

/* Written by fastavro with each codec: the strings "tarn " twelve times, and "". */
static const struct bytes samples[] = {
    BYTES("Obj\001\004\024avro.codec\010null\026avro.sch"
          "ema\020\042string\042\0000123456789abcdef\004"
          "|xtarn tarn tarn tarn tarn tar"
          "n tarn tarn tarn tarn tarn tar"
          "n \0000123456789abcdef"),
    BYTES("Obj\001\004\024avro.codec\016deflate\026avro."
          "schema\020\042string\042\0000123456789abcd"
          "ef\004\026\253(I,\312S \223`\000\0000123456789abcde"
          "f"),
    BYTES("Obj\001\004\024avro.codec\014snappy\026avro.s"
          "chema\020\042string\042\0000123456789abcde"
          "f\004\042>\024xtarn \332\005\000\000\000\240\325\25620123456789"
          "abcdef"),
    BYTES("Obj\001\004\024avro.codec\022zstandard\026avr"
          "o.schema\020\042string\042\0000123456789ab"
          "cdef\004,(\265/\375 >m\000\0008xtarn \000\001\000\304Y\21201"
          "23456789abcdef"),
};

/* Reads to the end, and counts the values. */
static enum error_code read_all(struct bytes file, size_t *count)
{
    struct avro_reader reader;
    struct error err = {0};
    const struct avro_value *value = NULL;
    bool ok = avro_reader_init(&reader, file, &err);
    for (*count = 0; ok && (ok = avro_reader_next(&reader, &value, &err)) && value;)
        ++*count;
    avro_reader_free(&reader);
    return ok ? ERROR_NONE : err.code;
}

static void every_codec_is_read(void **state)
{
    (void)state;
    static const char *const expected[] = {
        "tarn tarn tarn tarn tarn tarn tarn tarn tarn tarn tarn tarn ", ""};
    for (size_t i = 0; i < ARRAY_COUNT(samples); i++) {
        struct avro_reader reader;
        struct error err;
        const struct avro_value *value = NULL;
        assert_ok(avro_reader_init(&reader, samples[i], &err), &err);
        for (size_t j = 0; j < ARRAY_COUNT(expected); j++) {
            assert_ok(avro_reader_next(&reader, &value, &err), &err);
            assert_true(bytes_equal(value->bytes, bytes_of(expected[j])));
        }
        assert_ok(avro_reader_next(&reader, &value, &err), &err);
        assert_null(value);
        avro_reader_free(&reader);
    }
}

static void damaged_files_are_errors(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_COUNT(samples); i++) {
        size_t count = 0;
        for (size_t at = 0; at < samples[i].size; at++) {
            /* A copy of the exact size lets the sanitizer see an overrun. */
            uint8_t *copy = memcpy(mem_alloc(at), samples[i].data, at);
            assert_true(read_all(bytes_make(copy, at), &count) == ERROR_CORRUPT || count == 0);
            free(copy);
        }
        uint8_t *copy = memcpy(mem_alloc(samples[i].size), samples[i].data, samples[i].size);
        for (size_t bit = 0; bit < 8 * samples[i].size; bit++) {
            copy[bit / 8] ^= 1 << bit % 8;
            assert_true(read_all(bytes_make(copy, samples[i].size), &count) || count == 2);
            copy[bit / 8] ^= 1 << bit % 8;
        }
        free(copy);
    }
}

static void written_files_read_back(void **state)
{
    (void)state;
    enum { COUNT = 50000 };
    for (int deflate = 0; deflate <= 1; deflate++) {
        struct avro_property property = {"content", "data"};
        struct avro_writer writer;
        avro_writer_init(&writer, &(struct avro_header){"\"long\"", &property, 1, deflate, {7}});
        uint64_t seed = 5;
        for (size_t i = 0; i < COUNT; i++) {
            buffer_zigzag(&writer.block, (int64_t)test_random(&seed) >> i % 64);
            avro_writer_next(&writer);
        }
        avro_writer_flush(&writer);

        struct avro_reader reader;
        struct error err;
        const struct avro_value *value = NULL;
        assert_ok(avro_reader_init(&reader, buffer_bytes(&writer.out), &err), &err);
        assert_true(bytes_equal(avro_reader_property(&reader, "content"), bytes_of("data")));
        assert_null(avro_reader_property(&reader, "other").data);
        seed = 5;
        for (size_t i = 0; i < COUNT; i++) {
            assert_ok(avro_reader_next(&reader, &value, &err), &err);
            assert_int_equal(value->integer, (int64_t)test_random(&seed) >> i % 64);
        }
        assert_ok(avro_reader_next(&reader, &value, &err), &err);
        assert_null(value);
        avro_reader_free(&reader);
        avro_writer_free(&writer);
    }
}

static enum error_code decode(const char *json, struct bytes data, struct arena *arena,
                              struct avro_value *out)
{
    const struct avro_schema *schema = NULL;
    struct wire wire = wire_make(data);
    struct error err;
    bool ok = avro_schema_parse(bytes_of(json), arena, &schema, &err) &&
              avro_decode(schema, &wire, arena, out, &err);
    assert_true(!ok || wire.left == 0);
    return ok ? ERROR_NONE : err.code;
}

static void all_types_decode(void **state)
{
    (void)state;
    const char *json =
        "{\"type\":\"record\",\"name\":\"r\",\"namespace\":\"n\",\"fields\":["
        "{\"name\":\"a\",\"field-id\":1,\"type\":{\"type\":\"fixed\",\"name\":\"f\",\"size\":2}},"
        "{\"name\":\"b\",\"field-id\":2,\"type\":[\"null\",\"f\"]},"
        "{\"name\":\"c\",\"field-id\":3,\"type\":[\"n.r\",\"null\"]},"
        "{\"name\":\"d\",\"field-id\":4,\"type\":{\"type\":\"array\",\"items\":\"int\"}},"
        "{\"name\":\"e\",\"field-id\":5,\"type\":{\"type\":\"map\",\"values\":\"boolean\"}},"
        "{\"name\":\"f\",\"field-id\":6,\"type\":"
        "{\"type\":\"enum\",\"name\":\"e\",\"symbols\":[\"x\",\"y\"]}},"
        "{\"name\":\"g\",\"field-id\":7,\"type\":\"float\"},"
        "{\"name\":\"h\",\"field-id\":8,\"type\":\"double\"}]}";
    /* The array has a block that gives its size, then one that does not. */
    static const struct bytes start = BYTES("AB\2CD\2\1\2\5\4\2\x7f\0\2\2k\1\0\2");
    struct buffer data = {0};
    buffer_append(&data, start.data, start.size);
    avro_put_float(&data, 1.5F);
    avro_put_double(&data, -0.1);
    struct arena arena = {0};
    struct avro_value record;
    assert_int_equal(decode(json, buffer_bytes(&data), &arena, &record), ERROR_NONE);
    assert_true(bytes_equal(avro_field(&record, 1)->bytes, bytes_of("AB")));
    assert_true(bytes_equal(avro_field(&record, 2)->bytes, bytes_of("CD")));
    assert_null(avro_field(&record, 3));
    const struct avro_value *array = avro_field(&record, 4);
    assert_int_equal(array->count, 3);
    assert_true(array->items[0].integer == -3 && array->items[2].integer == -64);
    const struct avro_value *map = avro_field(&record, 5);
    assert_true(bytes_equal(map->items[0].bytes, bytes_of("k")) && map->items[1].integer == 1);
    assert_int_equal(avro_field(&record, 6)->integer, 1);
    assert_true(avro_field(&record, 7)->real == 1.5 && avro_field(&record, 8)->real == -0.1);
    assert_null(avro_field(&record, 9));

    /* It encodes as it came, but for the array, which becomes one block. */
    static const struct bytes joined = BYTES("AB\2CD\2\6\5\2\x7f\0\2\2k\1\0\2");
    struct buffer again = {0};
    avro_encode(record.schema, &record, &again);
    assert_int_equal(again.size, joined.size + data.size - start.size);
    assert_memory_equal(again.data, joined.data, joined.size);
    assert_memory_equal(again.data + joined.size, data.data + start.size, data.size - start.size);
    buffer_free(&again);
    arena_free(&arena);
    buffer_free(&data);
}

static void bad_schemas_and_values_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *json;
        struct bytes data;
        enum error_code code;
    } cases[] = {
        {"{", BYTES(""), ERROR_INVALID},
        {"\"text\"", BYTES(""), ERROR_INVALID},
        {"{\"type\":\"array\"}", BYTES(""), ERROR_INVALID},
        {"{\"type\":\"fixed\",\"name\":\"f\",\"size\":-1}", BYTES(""), ERROR_INVALID},
        {"\"int\"", BYTES("\x80\x80\x80\x80\x10"), ERROR_CORRUPT},
        {"\"string\"", BYTES("\1"), ERROR_CORRUPT},
        {"[\"null\",\"int\"]", BYTES("\4"), ERROR_CORRUPT},
        {"{\"type\":\"array\",\"items\":\"null\"}", BYTES("\xfe\xff\xff\xff\x7f\0"), ERROR_CORRUPT},
        {"{\"type\":\"record\",\"name\":\"r\",\"fields\":[{\"name\":\"a\",\"type\":\"r\"}]}",
         BYTES(""), ERROR_CORRUPT},
    };
    struct arena arena = {0};
    struct avro_value value;
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_int_equal(decode(cases[i].json, cases[i].data, &arena, &value), cases[i].code);
    const char *deep = "\"int\"";
    for (size_t i = 0; i < AVRO_DEPTH_MAX; i++)
        deep = arena_printf(&arena, "{\"type\":\"array\",\"items\":%s}", deep);
    assert_int_equal(decode(deep, bytes_of(""), &arena, &value), ERROR_LIMIT);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_codec_is_read),
        cmocka_unit_test(damaged_files_are_errors),
        cmocka_unit_test(written_files_read_back),
        cmocka_unit_test(all_types_decode),
        cmocka_unit_test(bad_schemas_and_values_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
