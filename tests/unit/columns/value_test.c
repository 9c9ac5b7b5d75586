#include "columns/value.h"

#include <math.h>

#include "support/test.h"

#define LITERAL(text)                                                                              \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

static void serializes_as_iceberg_does(void **state)
{
    (void)state;
    static const struct {
        enum type_id id;
        struct value value;
        struct bytes bytes;
    } cases[] = {
        {TYPE_BOOLEAN, {.integer = 1}, LITERAL("\x01")},
        {TYPE_INT, {.integer = -2}, LITERAL("\xfe\xff\xff\xff")},
        {TYPE_DATE, {.integer = 1000}, LITERAL("\xe8\x03\0\0")},
        {TYPE_TIMESTAMPTZ, {.integer = INT64_MIN}, LITERAL("\0\0\0\0\0\0\0\x80")},
        {TYPE_FLOAT, {.real = -4.5}, LITERAL("\0\0\x90\xc0")},
        {TYPE_DOUBLE, {.real = 6}, LITERAL("\0\0\0\0\0\0\x18\x40")},
        {TYPE_DECIMAL, {.unscaled = 0}, LITERAL("\0")},
        {TYPE_DECIMAL, {.unscaled = 127}, LITERAL("\x7f")},
        {TYPE_DECIMAL, {.unscaled = 128}, LITERAL("\0\x80")},
        {TYPE_DECIMAL, {.unscaled = -128}, LITERAL("\x80")},
        {TYPE_DECIMAL, {.unscaled = -129}, LITERAL("\xff\x7f")},
        {TYPE_DECIMAL, {.unscaled = -((int128)1 << 64)}, LITERAL("\xff\0\0\0\0\0\0\0\0")},
        {TYPE_STRING, {.bytes = LITERAL("é")}, LITERAL("\xc3\xa9")},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct type type = {.id = cases[i].id};
        struct buffer out = {0};
        value_serialize(type, cases[i].value, &out);
        assert_true(bytes_equal(buffer_bytes(&out), cases[i].bytes));
        struct value back;
        assert_true(value_deserialize(type, cases[i].bytes, &back));
        assert_int_equal(value_compare(type, back, cases[i].value), 0);
        buffer_free(&out);
    }
}

static void reads_promoted_bounds_and_refuses_wrong_sizes(void **state)
{
    (void)state;
    struct bytes four = LITERAL("\0\0\x90\xc0");
    struct value value;
    assert_true(value_deserialize((struct type){.id = TYPE_LONG}, four, &value));
    assert_int_equal(value.integer, -0x3f700000);
    assert_true(value_deserialize((struct type){.id = TYPE_DOUBLE}, four, &value));
    assert_true(value.real == -4.5);
    assert_false(value_deserialize((struct type){.id = TYPE_TIMESTAMP}, four, &value));
    assert_false(value_deserialize((struct type){.id = TYPE_UUID}, four, &value));
    assert_false(value_deserialize((struct type){.id = TYPE_INT}, bytes_of("12345678"), &value));
    assert_false(value_deserialize((struct type){.id = TYPE_DECIMAL}, bytes_of(""), &value));
}

static void orders_zeros_and_nan(void **state)
{
    (void)state;
    const double rising[] = {-INFINITY, -1, -0.0, 0.0, 1, INFINITY, -NAN};
    for (size_t i = 0; i < ARRAY_COUNT(rising); i++)
        for (size_t j = 0; j < ARRAY_COUNT(rising); j++)
            assert_int_equal(value_compare((struct type){.id = TYPE_DOUBLE},
                                           (struct value){.real = rising[i]},
                                           (struct value){.real = rising[j]}),
                             (i > j) - (i < j));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(serializes_as_iceberg_does),
        cmocka_unit_test(reads_promoted_bounds_and_refuses_wrong_sizes),
        cmocka_unit_test(orders_zeros_and_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
