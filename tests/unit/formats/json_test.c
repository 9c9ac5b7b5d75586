/* The JSON reader against jansson and the C library, on text that ends where its padding does. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "formats/json_fast.h"
#include "formats/moment.h"
#include "formats/row_maker.h"
#include "support/test.h"

struct fixture {
    struct settings settings;
    struct schema *declared;
    struct shape *shape;
    struct schema *schema;
    struct rows rows;
    struct row_maker *maker;
    struct mishaps mishaps;
};

static void renew(struct fixture *fixture)
{
    row_maker_free(fixture->maker);
    rows_free(&fixture->rows);
    schema_free(fixture->schema);
    fixture->schema = schema_copy(shape_schema(fixture->shape));
    rows_init(&fixture->rows, fixture->schema);
    fixture->maker = row_maker_new(fixture->shape, &fixture->rows, &fixture->settings, false);
}

static void open_fixture(struct fixture *fixture, const char *columns)
{
    struct error err;
    *fixture = (struct fixture){0};
    assert_ok(settings_parse(NULL, NULL, &fixture->settings, &err), &err);
    fixture->settings.format = FORMAT_JSON;
    fixture->settings.columns = columns;
    assert_ok(schema_parse(columns, &fixture->declared, &err), &err);
    fixture->shape = shape_new(fixture->declared, &fixture->settings);
    renew(fixture);
}

static void close_fixture(struct fixture *fixture)
{
    row_maker_free(fixture->maker);
    rows_free(&fixture->rows);
    schema_free(fixture->schema);
    shape_free(fixture->shape);
    schema_free(fixture->declared);
    mishaps_free(&fixture->mishaps);
}

/* The padding is hostile: it would complete whatever the text left open. */
static bool accepts(struct fixture *fixture, struct bytes text, uint8_t padding)
{
    uint8_t *copy = mem_alloc(text.size + JSON_PADDING_BYTES);
    memcpy(copy, text.data, text.size);
    memset(copy + text.size, padding, JSON_PADDING_BYTES);
    struct record record = {.value = bytes_make(copy, text.size)};
    enum row_outcome outcome = row_maker_add(fixture->maker, 0, &record, &fixture->mishaps);
    if (outcome == ROW_NEEDS_NEW_COLUMNS || outcome == ROW_NEEDS_NEW_TYPES) {
        renew(fixture);
        outcome = row_maker_add(fixture->maker, 0, &record, &fixture->mishaps);
    }
    free(copy);
    assert_true(outcome == ROW_ADDED || outcome == ROW_REJECTED);
    return outcome == ROW_ADDED;
}

static void mutate(struct buffer *text, uint64_t *seed)
{
    static const char alphabet[] = "{}[]\",:\\ 0123456789.-+eEtrufalsn\x01\xc3\xa9\xed";
    size_t at = test_random(seed) % text->size;
    uint8_t byte = (uint8_t)alphabet[test_random(seed) % (sizeof alphabet - 1)];
    switch (test_random(seed) % 4) {
    case 0:
        text->data[at] = byte;
        break;
    case 1:
        memmove(text->data + at, text->data + at + 1, --text->size - at);
        break;
    case 2:
        buffer_byte(text, 0);
        memmove(text->data + at + 1, text->data + at, text->size - at - 1);
        text->data[at] = byte;
        break;
    default:
        text->size = at + 3;
        text->data[at + 2] = '}';
    }
}

/* Jansson also refuses what is JSON but has no C value. */
static bool is_past_jansson(const json_error_t *error)
{
    enum json_error_code code = json_error_code(error);
    return code == json_error_numeric_overflow || code == json_error_null_byte_in_key ||
           strstr(error->text, "invalid Unicode");
}

static void test_it_takes_exactly_what_is_json(void **state)
{
    (void)state;
    static const char sample[] =
        "{\"n\":-120,\"d\":1.25e2,\"s\":\"caf\xc3\xa9 \\\"}\\u00e9\",\"b\":true,\"t\":1717200000,"
        "\"l\":[1, 2,null],\"o\":{\"x\":0.5,\"y\":[{}]},\"m\":{\"k\":1,\"j\":2},"
        "\"p\":[{\"key\":[1],\"value\":false}],\"new\":{\"a\":[[1],[\"z\"]]} }";
    uint64_t seed = 1;
    size_t taken = 0;
    struct buffer text = {0};
    for (size_t round = 0; round < 60; round++) {
        struct fixture fixture;
        open_fixture(&fixture, "n long, d double, s string, b boolean, t timestamptz, l list<int>, "
                               "o struct<x: double>, m map<string, long>");
        for (size_t i = 0; i < 1000; i++) {
            text.size = 0;
            buffer_text(&text, sample);
            for (uint64_t count = test_random(&seed) % 3; count > 0; count--)
                mutate(&text, &seed);
            json_error_t error;
            json_t *json = json_loadb((char *)text.data, text.size, JSON_ALLOW_NUL, &error);
            bool accepted = accepts(&fixture, buffer_bytes(&text), (uint8_t) "}\" 1]"[i % 5]);
            if (accepted != json_is_object(json) && (json || !is_past_jansson(&error)))
                fail_msg("%s: %s", accepted ? "took" : "refused", buffer_string(&text));
            taken += accepted;
            json_decref(json);
        }
        close_fixture(&fixture);
    }
    buffer_free(&text);
    assert_in_range(taken, 20000, 40000);
}

static void test_fast_numbers_agree_with_the_c_library(void **state)
{
    (void)state;
    uint64_t seed = 2;
    size_t fast = 0;
    for (size_t i = 0; i < 200000; i++) {
        char text[128] = {0};
        int64_t whole = (int64_t)test_random(&seed) >> (test_random(&seed) % 64);
        int size = snprintf(text, sizeof text, "%" PRId64 "}", whole);
        int64_t integer;
        if (json_fast_integer((uint8_t *)text, &integer))
            assert_int_equal(integer, whole);
        else
            assert_true(size > 19);

        snprintf(text + size - 1, 64, ".%0*" PRIu64 "}", (int)(test_random(&seed) % 12),
                 test_random(&seed) >> (test_random(&seed) % 64));
        double real;
        const uint8_t *after = json_fast_double((uint8_t *)text, &real);
        if (after) {
            double expected = strtod(text, NULL);
            assert_memory_equal(&real, &expected, sizeof real);
            assert_int_equal(*after, '}');
            fast++;
        }
    }
    assert_true(fast > 10000);
}

static void test_moments_agree_with_the_c_library(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (size_t i = 0; i < 100000; i++) {
        time_t seconds = (time_t)(test_random(&seed) % 315537897600U) - 62135596800;
        struct tm utc;
        gmtime_r(&seconds, &utc);
        char text[80];
        snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d.25Z", utc.tm_year + 1900,
                 utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec);
        int64_t micros;
        assert_int_equal(moment_parse(bytes_of(text), &micros), MOMENT_ZONED);
        assert_int_equal(micros, seconds * MICROS_PER_SECOND + 250000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_takes_exactly_what_is_json),
        cmocka_unit_test(test_fast_numbers_agree_with_the_c_library),
        cmocka_unit_test(test_moments_agree_with_the_c_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
