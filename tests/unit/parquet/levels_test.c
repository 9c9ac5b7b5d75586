#include "parquet/levels.h"

#include "parquet/fixture.h"

static struct path first_path(const struct rows *rows)
{
    struct path path = {0};
    for (const struct column *column = rows->root.children; column; column = column->children)
        path.columns[path.depth++] = column;
    return path;
}

static void assert_series(struct wire *page, unsigned width, const char *digits)
{
    uint16_t expected[16];
    for (size_t i = 0; digits[i]; i++)
        expected[i] = (uint16_t)(digits[i] - '0');
    if (width)
        assert_rle(wire_bytes(page, wire_le32(page)), width, expected, strlen(digits));
}

/* Levels are given as digits, after their width in bits. */
static void assert_levels(const struct rows *rows, struct slots range, unsigned repetition_width,
                          const char *repetition, unsigned definition_width, const char *definition)
{
    struct path path = first_path(rows);
    struct levels levels = {0};
    struct buffer out = {0};
    assert_int_equal(levels_encode(&levels, &path, range, &out), strlen(definition));
    struct wire page = wire_make(buffer_bytes(&out));
    assert_series(&page, repetition_width, repetition);
    assert_series(&page, definition_width, definition);
    assert_int_equal(page.left, 0);
    buffer_free(&out);
    buffer_free(&levels.repetition);
    buffer_free(&levels.definition);
}

static void nested_lists_keep_nulls_and_empties_apart(void **state)
{
    (void)state;
    struct rows rows;
    struct column *outer = fixture_init(&rows, "a list<list<int>>");
    struct column *inner = outer->children;
    /* null, [], [[1, null], [], null, [2]], [[null], null], null: the last three are not stored. */
    column_open_list(outer, 1);
    column_open_list(outer, 2);
    column_open_list(inner, column_add_element(outer));
    column_put_i32(inner->children, column_add_element(inner), 1);
    column_add_element(inner);
    column_open_list(inner, column_add_element(outer));
    column_add_element(outer);
    column_open_list(inner, column_add_element(outer));
    column_put_i32(inner->children, column_add_element(inner), 2);
    column_open_list(outer, 3);
    column_open_list(inner, column_add_element(outer));
    column_add_element(inner);
    column_add_element(outer);

    assert_levels(&rows, (struct slots){0, 5}, 2, "0002111010", 3, "0154325420");
    assert_levels(&rows, (struct slots){3, 4}, 2, "01", 3, "42");
    assert_levels(&rows, (struct slots){0, 2}, 2, "00", 3, "01");
    assert_levels(&rows, (struct slots){4, 7}, 2, "000", 3, "000");
    fixture_free(&rows);
}

static void required_fields_add_no_level(void **state)
{
    (void)state;
    struct rows rows;
    struct column *outer = fixture_init(&rows, "a struct<b: int>");
    column_open(outer, 0);
    column_put_i32(outer->children, 0, 1);
    column_open(outer, 2);
    column_put_i32(outer->children, 2, 1);
    assert_levels(&rows, (struct slots){0, 4}, 0, "", 2, "2020");
    schema_find_path(rows.schema, "a.b")->required = true;
    assert_levels(&rows, (struct slots){0, 4}, 0, "", 1, "1010");
    schema_find_path(rows.schema, "a")->required = true;
    assert_levels(&rows, (struct slots){2, 3}, 0, "", 0, "0");
    fixture_free(&rows);
}

static void a_page_takes_whole_rows_up_to_its_limit(void **state)
{
    (void)state;
    struct rows rows;
    struct column *column = fixture_init(&rows, "a string");
    for (uint32_t row = 0; row < 100; row++)
        column_put_bytes(column, row, bytes_of("12345"));
    struct path path = first_path(&rows);
    struct slots rest = {20, 100};
    assert_int_equal(path_page_rows(&path, rest, (struct page_limit){109, 4, true}).end, 30);
    assert_int_equal(path_page_rows(&path, rest, (struct page_limit){1, 4, true}).end, 21);
    assert_int_equal(path_page_rows(&path, rest, (struct page_limit){400, 4, false}).end, 100);
    fixture_free(&rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_lists_keep_nulls_and_empties_apart),
        cmocka_unit_test(required_fields_add_no_level),
        cmocka_unit_test(a_page_takes_whole_rows_up_to_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
