/* Each row is made from a seed of its own, so a list of seeds says what any rows should hold. */
#include "columns/rows.h"

#include "support/test.h"

enum { ROW_COUNT = 60, ROUNDS = 40 };

static const char columns[] =
    "a boolean, b int, c long, d float, e double, f decimal(30, 2), g string, h uuid, i fixed[3], "
    "s struct<x: binary, y: list<list<int>>>, m map<string, struct<z: date>>";

static struct value make_value(const struct column *column, uint64_t bits)
{
    static const char text[] = "the quick brown fox jumps over the lazy dog";
    switch (column->field->type.id) {
    case TYPE_BOOLEAN:
        return (struct value){.integer = (int64_t)(bits & 1)};
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return (struct value){.real = (int16_t)bits / 4.0};
    case TYPE_DECIMAL:
        return (struct value){.unscaled = (int128)(int64_t)bits * 1000};
    case TYPE_STRING:
    case TYPE_BINARY:
        return (struct value){.bytes = bytes_make(text + bits % 16, bits % 7)};
    case TYPE_UUID:
    case TYPE_FIXED:
        return (struct value){.bytes = bytes_make(text + bits % 16, column->width)};
    default:
        return (struct value){.integer = (int32_t)bits};
    }
}

enum action { WRITE, CHECK };

static void visit_children(struct column *column, uint32_t slot, uint64_t *seed,
                           enum action action);

static void visit_elements(struct column *column, uint32_t slot, uint64_t *seed, enum action action)
{
    uint32_t count = test_random(seed) % 4;
    if (action == WRITE)
        column_open_list(column, slot);
    else
        assert_int_equal(column->offsets[slot + 1] - column->offsets[slot], count);
    for (uint32_t i = 0; i < count; i++)
        visit_children(column,
                       action == WRITE ? column_add_element(column) : column->offsets[slot] + i,
                       seed, action);
}

static void visit(struct column *column, uint32_t slot, uint64_t *seed, enum action action)
{
    struct type type = column->field->type;
    bool is_null = test_random(seed) % 3 == 0 && !column->field->required;
    if (action == CHECK)
        assert_int_equal(slot >= column->count || !column->valid[slot], is_null);
    if (is_null)
        return;
    if (type.id == TYPE_STRUCT) {
        if (action == WRITE)
            column_open(column, slot);
        visit_children(column, slot, seed, action);
    } else if (type_is_nested(type)) {
        visit_elements(column, slot, seed, action);
    } else {
        struct value value = make_value(column, test_random(seed));
        if (action == WRITE)
            column_put(column, slot, value);
        assert_int_equal(value_compare(type, column_get(column, slot), value), 0);
    }
}

static void visit_children(struct column *column, uint32_t slot, uint64_t *seed, enum action action)
{
    for (size_t i = 0; i < column->field->child_count; i++)
        visit(&column->children[i], slot, seed, action);
}

static void assert_consistent(const struct column *parent, uint32_t slot_count)
{
    for (size_t i = 0; parent->children && i < parent->field->child_count; i++) {
        const struct column *column = &parent->children[i];
        assert_in_range(column->count, 0, slot_count);
        uint32_t nulls = 0;
        for (uint32_t slot = 0; slot < column->count; slot++)
            nulls += !column->valid[slot];
        assert_int_equal(column->null_count, nulls);
        bool has_elements = column->children && column->width && column->count;
        assert_consistent(column, has_elements ? column->offsets[column->count] : column->count);
    }
}

static void add_row(struct rows *rows, uint64_t seed)
{
    visit_children(&rows->root, rows->count++, &seed, WRITE);
}

static void assert_rows(struct rows *rows, const uint64_t *seeds, uint32_t count)
{
    assert_int_equal(rows->count, count);
    assert_consistent(&rows->root, count);
    for (uint32_t row = 0; row < count; row++)
        visit_children(&rows->root, row, &(uint64_t){seeds[row]}, CHECK);
    assert_in_range(rows_size(rows), 0, rows_allocated(rows));
}

static void rows_survive_any_mix_of_changes(void **state)
{
    uint64_t seed = 1;
    uint64_t source_seeds[ROW_COUNT];
    uint64_t seeds[4 * ROW_COUNT];
    struct rows source;
    struct rows rows;
    rows_init(&source, *state);
    rows_init(&rows, *state);
    struct buffer bytes = {0};
    for (int round = 0; round < ROUNDS; round++) {
        rows_truncate(&source, 0);
        assert_int_equal(rows_size(&source), 0);
        for (uint32_t count = 1 + test_random(&seed) % ROW_COUNT; source.count < count;) {
            source_seeds[source.count] = test_random(&seed);
            add_row(&source, source_seeds[source.count]);
        }

        uint32_t picks[ROW_COUNT];
        uint32_t count = rows.count;
        size_t pick_count = test_random(&seed) % ROW_COUNT;
        for (size_t i = 0; i < pick_count; i++) {
            picks[i] = test_random(&seed) % source.count;
            seeds[count++] = source_seeds[picks[i]];
        }
        rows_gather(&rows, &source, picks, pick_count);
        assert_rows(&rows, seeds, count);

        bytes.size = 0;
        rows_serialize(&source, &bytes);
        rows_deserialize(&rows, buffer_bytes(&bytes));
        memcpy(seeds + count, source_seeds, source.count * sizeof *seeds);
        count += source.count;

        visit_children(&rows.root, count, &seed, WRITE); /* a row that is never finished */
        rows_truncate(&rows, count);
        assert_rows(&rows, seeds, count);

        count = test_random(&seed) % ((size_t)count + 1) % ROW_COUNT;
        rows_truncate(&rows, count);
        assert_rows(&rows, seeds, count);
    }
    buffer_free(&bytes);
    rows_free(&source);
    rows_free(&rows);
}

static void the_last_write_to_a_slot_stands(void **state)
{
    struct rows rows;
    rows_init(&rows, *state);
    struct column *text = rows_column(&rows, schema_find_path(*state, "g"));
    column_put_bytes(text, 2, bytes_of("first"));
    column_put_bytes(text, 2, bytes_of("last"));
    assert_true(bytes_equal(buffer_bytes(&text->data), bytes_of("last")));
    assert_true(column_get(text, 1).is_null);
    column_put(text, 2, (struct value){.is_null = true});
    assert_true(column_get(text, 2).is_null);

    struct column *outer = rows_column(&rows, schema_find_path(*state, "s"));
    struct column *inner = rows_column(&rows, schema_find_path(*state, "s.x"));
    column_open(outer, 0);
    column_put_bytes(inner, 0, bytes_of(""));
    assert_non_null(column_get(inner, 0).bytes.data);
    column_open(outer, 0);
    assert_true(column_get(inner, 0).is_null);
    rows_free(&rows);
    rows_free(&rows);
}

static int make_schema(void **state)
{
    return !schema_parse(columns, (struct schema **)state, &(struct error){0});
}

static int free_schema(void **state)
{
    schema_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_survive_any_mix_of_changes),
        cmocka_unit_test(the_last_write_to_a_slot_stands),
    };
    return cmocka_run_group_tests(tests, make_schema, free_schema);
}
