#include <math.h>
#include <stdlib.h>

#include "iceberg/fixture.h"
#include "jobs/sort_key.h"
#include "jobs/sorter.h"

#define COLUMNS "number long, real double, text string, money decimal(30, 2), padding binary"
enum { BATCH_ROWS = 100, PADDING_BYTES = 9000 };

static struct value random_value(enum type_id type, uint64_t *seed)
{
    static const double reals[] = {0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY, 1.5, -1e-300};
    static const char text[] = "\0\0a\0\xff\xff"
                               "aaaaaaaaaaaaaaaaaaab";
    uint64_t random = test_random(seed);
    if (random % 11 == 0)
        return (struct value){.is_null = true};
    random >>= 8;
    if (type == TYPE_DOUBLE)
        return (struct value){.real = reals[random % ARRAY_COUNT(reals)]};
    if (type == TYPE_DECIMAL)
        return (struct value){.unscaled = ((int128)(random % 9) - 4) * INT64_MAX};
    return (struct value){.bytes = bytes_make(text + random % 8, random / 8 % 18)};
}

static void add_rows(struct rows *rows, uint32_t count, uint64_t *seed)
{
    static const uint8_t padding[PADDING_BYTES];
    struct column *columns = rows->root.children;
    for (; rows->count < count; rows->count++) {
        column_put_i64(&columns[0], rows->count, rows->count);
        for (size_t i = 1; i < 4; i++)
            column_put(&columns[i], rows->count, random_value(columns[i].field->type.id, seed));
        if (test_random(seed) % 300 == 0)
            column_put_bytes(&columns[4], rows->count, bytes_make(padding, sizeof padding));
    }
}

static int compare_rows(const struct sort_order *order, const struct rows *rows, uint32_t a,
                        uint32_t b)
{
    for (size_t i = 0; i < order->count; i++) {
        const struct sort_field *field = &order->fields[i];
        const struct column *column =
            rows_column(rows, schema_find_id(rows->schema, field->source_id));
        struct value x = column_get(column, a);
        struct value y = column_get(column, b);
        if (x.is_null != y.is_null)
            return x.is_null == field->nulls_last ? 1 : -1;
        int result = x.is_null ? 0 : value_compare(column->field->type, x, y);
        if (result)
            return field->descending ? -result : result;
    }
    return (a > b) - (a < b);
}

static void make_key(void *keyer, uint32_t row, struct buffer *out)
{
    const struct sort_keyer *with = keyer;
    sort_keyer_key(with, row, out);
    store_be64(buffer_extend(out, 8),
               (uint64_t)column_get(with->columns[with->order->count], row).integer);
}

static void check_sorted(struct sorter *sorter, const struct sort_order *order,
                         const struct rows *all)
{
    struct sorted sorted;
    struct error err;
    uint32_t count = 0;
    uint32_t last = 0;
    do {
        assert_ok(sorter_next(sorter, &sorted, &err), &err);
        for (size_t i = 0; i < sorted.count; i++, count++) {
            const struct column *columns = sorted.rows->root.children;
            uint32_t row = (uint32_t)column_get(&columns[0], sorted.picks[i]).integer;
            assert_true(count == 0 || compare_rows(order, all, last, row) < 0);
            for (size_t j = 1; j < all->schema->root.child_count; j++) {
                struct value x = column_get(&columns[j], sorted.picks[i]);
                struct value y = column_get(&all->root.children[j], row);
                assert_int_equal(x.is_null, y.is_null);
                assert_true(x.is_null || value_compare(columns[j].field->type, x, y) == 0);
            }
            last = row;
        }
    } while (sorted.count > 0);
    assert_int_equal(count, all->count);
}

static void sort_and_check(const char *text, uint32_t count, size_t pool_bytes)
{
    struct table table = table_make(COLUMNS, "");
    const struct schema *schema = metadata_schema(table.metadata);
    struct workbenches benches = WORKBENCHES_EMPTY;
    struct workbench *bench = workbench_borrow(&benches);
    struct sorter *sorter = sorter_new(schema, table.store, bench, pool_bytes);
    struct sort_order order;
    struct rows all;
    struct rows batch;
    uint64_t seed = count;
    sort_order_bind(text, schema, &order);
    rows_init(&all, schema);
    rows_init(&batch, schema);
    add_rows(&all, count, &seed);
    struct sort_keyer keyer;
    sort_keyer_init(&keyer, &order, NULL, &batch);
    keyer.columns[order.count] = &batch.root.children[0];
    for (uint32_t first = 0; first < count; first += BATCH_ROWS) {
        uint32_t picks[BATCH_ROWS];
        for (uint32_t i = 0; i < BATCH_ROWS; i++)
            picks[i] = first + i;
        rows_truncate(&batch, 0);
        rows_gather(&batch, &all, picks, BATCH_ROWS);
        struct error err;
        assert_ok(sorter_add(sorter, &batch, make_key, &keyer, &err), &err);
    }
    check_sorted(sorter, &order, &all);
    rows_free(&all);
    rows_free(&batch);
    sorter_free(sorter);
    workbench_return(&benches, bench);
    workbenches_free(&benches);
    table_free(&table);
}

static void test_in_memory(void **state)
{
    (void)state;
    sort_and_check("text", 0, 1 << 20);
    sort_and_check("real desc nulls first, text nulls last, money", 5000, 64 << 20);
}

static void test_through_the_spill_file(void **state)
{
    (void)state;
    sort_and_check("text desc, real, money desc", 12000, 256 << 10);
    sort_and_check("money", 600, 1);
    sort_and_check("number desc", 6000, 128 << 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_in_memory),
        cmocka_unit_test(test_through_the_spill_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
