#include "parquet/dictionary.h"

#include "parquet/fixture.h"

enum { VALUE_COUNT = 60000, ROOMY_BYTES = 8 << 20 };

static uint16_t indexes[VALUE_COUNT];

/* Strings of 0 to 99 bytes. Many differ in one byte only, or only in how many zeros they have. */
static void put_number(struct column *column, uint32_t slot, uint32_t number)
{
    if (column->field->type.id != TYPE_STRING) {
        column_put(column, slot, (struct value){.integer = (int32_t)(number * 65537U)});
        return;
    }
    uint8_t text[100] = {0};
    size_t size = number % 100;
    if (size)
        text[number / 100 % size] = (uint8_t)(number / 100);
    column_put_bytes(column, slot, bytes_make(text, size));
}

static bool encode(struct dictionary *dictionary, const struct column *column, struct slots slots)
{
    struct values values = values_take(column, slots, &(struct buffer){0});
    TRY(dictionary_encode(dictionary, &values, indexes));
    struct values entries = dictionary_entries(dictionary);
    for (size_t i = 0; i < values.count; i++) {
        assert_in_range(indexes[i], 0, entries.count - 1);
        assert_true(bytes_equal(values_bytes(&entries, indexes[i]), values_bytes(&values, i)));
    }
    return true;
}

static void start(struct dictionary *dictionary, const struct column *column, size_t bytes_max)
{
    dictionary_start(dictionary, physical_of(column->field->type), column->count, bytes_max);
}

static void every_index_names_its_value(void **state)
{
    (void)state;
    static const uint32_t distinct_counts[] = {12000, 1, 7, 300};
    struct rows rows;
    struct column *columns = fixture_init(&rows, "a string, b long, c int");
    struct dictionary dictionary = {0};
    uint64_t seed = 3;
    for (size_t i = 0; i < ARRAY_COUNT(distinct_counts); i++) {
        for (struct column *column = columns; column < columns + 3; column++) {
            for (uint32_t slot = 0; slot < VALUE_COUNT; slot++)
                put_number(column, slot, test_random(&seed) % distinct_counts[i]);
            start(&dictionary, column, ROOMY_BYTES);
            assert_true(encode(&dictionary, column, (struct slots){0, 1001}));
            assert_true(encode(&dictionary, column, (struct slots){1001, VALUE_COUNT}));
            assert_in_range(dictionary.count, 1, distinct_counts[i]);
        }
    }
    dictionary_free(&dictionary);
    fixture_free(&rows);
}

static void equal_bytes_in_other_places_are_other_values(void **state)
{
    (void)state;
    static const char *const texts[] = {"aa", "a", "aaa", "aa", "aa", "aa"};
    struct rows rows;
    struct column *column = fixture_init(&rows, "a string");
    for (uint32_t slot = 0; slot < ARRAY_COUNT(texts); slot++)
        column_put_bytes(column, slot, bytes_of(texts[slot]));
    struct dictionary dictionary = {0};
    start(&dictionary, column, ROOMY_BYTES);
    assert_true(encode(&dictionary, column, (struct slots){0, column->count}));
    assert_int_equal(dictionary.count, 3);
    dictionary_free(&dictionary);
    fixture_free(&rows);
}

static void gives_up_early_and_keeps_what_was_used(void **state)
{
    (void)state;
    struct rows rows;
    struct column *column = fixture_init(&rows, "a long");
    struct dictionary dictionary = {0};
    for (uint32_t slot = 0; slot < VALUE_COUNT; slot++)
        put_number(column, slot, slot < 1000 ? slot % 10 : slot);

    start(&dictionary, column, ROOMY_BYTES);
    assert_false(encode(&dictionary, column, (struct slots){1000, VALUE_COUNT}));
    assert_in_range(dictionary.value_count, 1, 1024);
    assert_int_equal(dictionary.count, 0);

    start(&dictionary, column, ROOMY_BYTES);
    assert_true(encode(&dictionary, column, (struct slots){0, 1000}));
    assert_false(encode(&dictionary, column, (struct slots){1000, VALUE_COUNT}));
    assert_int_equal(dictionary.count, 10);

    start(&dictionary, column, 9 * sizeof(int64_t));
    assert_false(encode(&dictionary, column, (struct slots){0, 1000}));
    dictionary_free(&dictionary);
    fixture_free(&rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_names_its_value),
        cmocka_unit_test(equal_bytes_in_other_places_are_other_values),
        cmocka_unit_test(gives_up_early_and_keeps_what_was_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
