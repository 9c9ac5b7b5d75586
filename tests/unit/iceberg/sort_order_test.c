#include "iceberg/fixture.h"
#include "iceberg/sort_order.h"

#define COLUMNS                                                                                    \
    "id long, at timestamptz, zorder int, \"unit price\" double, geo struct<lat: double>, "        \
    "tags list<string>"

static void test_text_survives_binding(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" ", ""},
        {"ID asc, at DESC", "id, at desc"},
        {"id nulls last, day(at) desc nulls first", "id nulls last, day(at) desc nulls first"},
        {"zorder, `unit price` desc nulls last", "zorder, \"unit price\" desc"},
        {"ZORDER ( geo.lat , bucket(4, id) )", "zorder(geo.lat, bucket(4, id))"},
        {"zorder(later, id)", "id"},
        {"tags, id, Id", "id"},
    };
    struct schema *schema = schema_of(COLUMNS);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct sort_order order;
        struct buffer text = {0};
        sort_order_bind(cases[i][0], schema, &order);
        sort_order_format(&order, schema, &text);
        assert_string_equal(buffer_string(&text), cases[i][1]);
        buffer_free(&text);
    }
    schema_free(schema);
}

static void test_bad_text_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"id,", "a column's name at the end"},
        {"id descending", "asc, desc or nulls at position 4"},
        {"id nulls", "\"first\" or \"last\""},
        {"id, id desc", "given twice"},
        {"zorder()", "a column's name"},
        {"zorder(id desc, at)", "\",\" or \")\""},
        {"zorder(id, at), geo.lat", "the end"},
        {"id, zorder(at, geo.lat)", "the whole of the order"},
        {"zorder(a, b, c, d, e, f, g, h, i)", "more than 8"},
        {"week(at)", "not a"},
        {"geo", "has no order"},
        {"tags.element", "inside a list"},
        {"day(id)", "does not take"},
    };
    struct schema *schema = schema_of(COLUMNS);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct error err;
        assert_false(sort_by_check(cases[i][0], schema, &err));
        if (!strstr(err.message, cases[i][1]) || !err.hint[0])
            fail_msg("%s: %s", cases[i][0], err.message);
    }
    schema_free(schema);
}

static int32_t set_default(struct metadata *metadata, const char *text)
{
    sort_order_set_default(metadata, text);
    struct sort_order order;
    assert_true(sort_order_read_default(metadata, &order));
    return sort_order_find(metadata, &order);
}

static void test_equal_orders_share_an_id(void **state)
{
    (void)state;
    struct table table = table_make(COLUMNS, "");
    struct metadata *copy = metadata_copy(table.metadata);
    assert_int_equal(set_default(copy, "id, day(at) desc"), 1);
    assert_int_equal(set_default(copy, "id desc"), 2);
    assert_int_equal(set_default(copy, "zorder(id, at)"), SORT_ORDER_UNSORTED);
    assert_int_equal(set_default(copy, "id asc, day(at) desc nulls last"), 1);
    assert_int_equal(set_default(copy, ""), SORT_ORDER_UNSORTED);
    assert_int_equal(json_array_size(json_object_get(metadata_json(copy), "sort-orders")), 3);
    assert_int_equal(json_array_size(json_object_get(metadata_json(table.metadata), "sort-orders")),
                     1);
    metadata_free(copy);
    table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_survives_binding),
        cmocka_unit_test(test_bad_text_is_named),
        cmocka_unit_test(test_equal_orders_share_an_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
