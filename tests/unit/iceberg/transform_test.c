#include <time.h>

#include "iceberg/calendar.h"
#include "iceberg/transform.h"
#include "support/test.h"

#define TYPE(name) ((struct type){.id = TYPE_##name})
#define TRANSFORM(name, parameter) ((struct transform){TRANSFORM_##name, parameter})
#define INTEGER(number) ((struct value){.integer = (number)})
#define BYTES(literal) ((struct value){.bytes = bytes_make(literal, sizeof(literal) - 1)})

/* The vectors of the Iceberg specification's appendix B. */
static void hashes_match_the_specification(void **state)
{
    (void)state;
    const int64_t time = 81068 * MICROS_PER_SECOND;
    const int64_t timestamp = 17486 * MICROS_PER_DAY + time;
    assert_int_equal(transform_hash(TYPE(INT), INTEGER(34)), 2017239379);
    assert_int_equal(transform_hash(TYPE(LONG), INTEGER(34)), 2017239379);
    assert_int_equal(transform_hash(TYPE(DECIMAL), (struct value){.unscaled = 1420}), -500754589);
    assert_int_equal(transform_hash(TYPE(DATE), INTEGER(17486)), -653330422);
    assert_int_equal(transform_hash(TYPE(TIME), INTEGER(time)), -662762989);
    assert_int_equal(transform_hash(TYPE(TIMESTAMP), INTEGER(timestamp)), -2047944441);
    assert_int_equal(transform_hash(TYPE(TIMESTAMPTZ), INTEGER(timestamp + 1)), -1207196810);
    assert_int_equal(transform_hash(TYPE(STRING), BYTES("iceberg")), 1210000089);
    struct value uuid = BYTES("\xf7\x9c\x3e\x09\x67\x7c\x4b\xbd\xa4\x79\x3f\x34\x9c\xb7\x85\xe7");
    assert_int_equal(transform_hash(TYPE(UUID), uuid), 1488055340);
    assert_int_equal(transform_hash(TYPE(FIXED), BYTES("\0\1\2\3")), -188683207);
    assert_int_equal(transform_hash(TYPE(BINARY), BYTES("\0\1\2\3")), -188683207);
}

static void integers_round_down(void **state)
{
    (void)state;
    const struct {
        struct transform transform;
        struct type type;
        int64_t from, to;
    } cases[] = {
        {TRANSFORM(BUCKET, 10), TYPE(INT), 34, 9},
        {TRANSFORM(BUCKET, 1000), TYPE(DATE), 17486, 226}, /* a negative hash */
        {TRANSFORM(TRUNCATE, 10), TYPE(INT), 19, 10},
        {TRANSFORM(TRUNCATE, 10), TYPE(INT), -1, -10},
        {TRANSFORM(TRUNCATE, 10), TYPE(LONG), -10, -10},
        {TRANSFORM(TRUNCATE, 10), TYPE(INT), INT32_MIN, INT32_MAX - 1},
        {TRANSFORM(TRUNCATE, 10), TYPE(LONG), INT64_MIN, INT64_MAX - 1},
        {TRANSFORM(HOUR, 0), TYPE(TIMESTAMP), -1, -1},
        {TRANSFORM(HOUR, 0), TYPE(TIMESTAMP), -MICROS_PER_HOUR, -1},
        {TRANSFORM(DAY, 0), TYPE(TIMESTAMPTZ), -MICROS_PER_DAY - 1, -2},
        {TRANSFORM(DAY, 0), TYPE(DATE), -5, -5},
        {TRANSFORM(MONTH, 0), TYPE(TIMESTAMP), -1, -1},
        {TRANSFORM(MONTH, 0), TYPE(DATE), 17486, 47 * 12 + 10},
        {TRANSFORM(YEAR, 0), TYPE(DATE), -365, -1},
        {TRANSFORM(YEAR, 0), TYPE(DATE), -366, -2},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct transform transform = cases[i].transform;
        assert_int_equal(transform_apply(transform, cases[i].type, INTEGER(cases[i].from)).integer,
                         cases[i].to);
        assert_int_equal(transform_integer(transform, cases[i].type.id, cases[i].from),
                         cases[i].to);
        assert_true(
            transform_apply(transform, cases[i].type, (struct value){.is_null = true}).is_null);
    }
    assert_true(transform_apply(TRANSFORM(VOID, 0), TYPE(INT), INTEGER(1)).is_null);
}

static void truncate_cuts_decimals_text_and_bytes(void **state)
{
    (void)state;
    struct value decimal = {.unscaled = -1065};
    assert_true(transform_apply(TRANSFORM(TRUNCATE, 50), TYPE(DECIMAL), decimal).unscaled == -1100);
    struct value text = BYTES("a\u00e9\U0001f600z");
    static const size_t sizes[] = {1, 3, 7, 8, 8};
    for (int32_t width = 1; width <= 5; width++) {
        struct transform transform = TRANSFORM(TRUNCATE, width);
        assert_int_equal(transform_apply(transform, TYPE(STRING), text).bytes.size,
                         sizes[width - 1]);
        assert_int_equal(transform_apply(transform, TYPE(BINARY), text).bytes.size, width);
    }
}

static void dates_agree_with_the_c_library(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int64_t i = -150000; i < 250000; i++) {
        int64_t days = i < 150000 ? i : (int32_t)test_random(&seed);
        time_t seconds = days * 86400;
        struct tm expected;
        assert_non_null(gmtime_r(&seconds, &expected));
        struct civil_date date = civil_date_of(days);
        assert_true(date.year == expected.tm_year + 1900 && date.month == expected.tm_mon + 1 &&
                    date.day == expected.tm_mday);
    }
}

static void only_known_spellings_parse(void **state)
{
    (void)state;
    static const char *const bad[] = {"", "zorder", "bucket", "bucket[0]", "bucket[4", "day[1]"};
    struct transform transform;
    struct error err;
    assert_ok(transform_parse("truncate[16]", &transform, &err), &err);
    assert_true(transform_equal(transform, TRANSFORM(TRUNCATE, 16)));
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        assert_false(transform_parse(bad[i], &transform, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_match_the_specification),
        cmocka_unit_test(integers_round_down),
        cmocka_unit_test(truncate_cuts_decimals_text_and_bytes),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(only_known_spellings_parse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
