/* Values that a schema wrote, to rows and back: as they came, mutated, and after the table changed.
 */
#include <stdlib.h>

#include "formats/packed.h"
#include "formats/restorer.h"
#include "formats/row_maker.h"
#include "formats/typed_samples.h"
#include "iceberg/partition.h"
#include "registry/proto.h"
#include "support/test.h"

enum { SCHEMA_COUNT = 3, SAMPLE_COUNT = 2, AVRO = 0, PROTOBUF = 1 };

static const char *const *const samples[SCHEMA_COUNT] = {avro_values, protobuf_values, json_values};

struct table {
    struct schema_source sources[SCHEMA_COUNT];
    struct registry_schema schemas[SCHEMA_COUNT];
    bool is_down;
    json_t *explicit;
    struct settings settings;
    struct shape *shape;
    struct schema *schema;
    struct rows rows;
    struct row_maker *maker;
    struct restorer *restorer;
    struct changes changes;
    struct mishaps mishaps;
    struct buffer value;
    struct buffer restored;
    struct arena arena;
};

static bool find(void *context, int32_t id, struct arena *arena, struct registry_schema *out,
                 struct error *err)
{
    struct table *table = context;
    if (table->is_down || id > SCHEMA_COUNT)
        return error_set(err, table->is_down ? ERROR_UNAVAILABLE : ERROR_NOT_FOUND, "no schema");
    (void)arena;
    *out = table->schemas[id - 1];
    return true;
}

static void drop_rows(struct table *table)
{
    row_maker_free(table->maker);
    restorer_free(table->restorer);
    rows_free(&table->rows);
    schema_free(table->schema);
}

static void renew(struct table *table)
{
    struct schema_finder finder = {find, table};
    drop_rows(table);
    table->schema = schema_copy(shape_schema(table->shape));
    rows_init(&table->rows, table->schema);
    table->maker = row_maker_new(table->shape, &table->rows, &table->settings, false);
    row_maker_set_finder(table->maker, finder);
    table->restorer = restorer_new(&table->rows, &table->settings, finder);
}

static void commit(struct table *table, const struct schema *schema)
{
    struct shape *next = shape_new(schema, &table->settings);
    struct shape *before = table->shape;
    table->shape = next;
    renew(table);
    shape_free(before);
}

static void open_table(struct table *table, const char *settings)
{
    static const char *const texts[] = {avro_schema, protobuf_schema, json_schema};
    struct error err;
    struct schema *declared;
    struct partition_spec spec;
    *table = (struct table){.explicit = json_loads(settings, 0, NULL)};
    for (int i = 0; i < SCHEMA_COUNT; i++) {
        table->sources[i] = (struct schema_source){"", bytes_of(texts[i])};
        table->schemas[i] =
            (struct registry_schema){i + 1, i, &table->sources[i], .source_count = 1};
    }
    assert_ok(proto_compile(&table->schemas[PROTOBUF], &table->arena, &err), &err);
    assert_ok(settings_parse(table->explicit, NULL, &table->settings, &err), &err);
    assert_ok(settings_layout(&table->settings, &declared, &spec, &err), &err);
    commit(table, declared);
    schema_free(declared);
}

static void close_table(struct table *table)
{
    drop_rows(table);
    shape_free(table->shape);
    json_decref(table->explicit);
    changes_free(&table->changes);
    mishaps_free(&table->mishaps);
    buffer_free(&table->value);
    buffer_free(&table->restored);
    arena_free(&table->arena);
}

/* The record is row 0 if it is added. It ends where its padding does, and has the value as its key.
 * A padding of 1 makes it a tombstone. */
static enum row_outcome add(struct table *table, struct bytes value, uint8_t padding)
{
    uint8_t *copy = mem_alloc(value.size + JSON_PADDING_BYTES);
    memcpy(copy, value.data, value.size);
    memset(copy + value.size, padding, JSON_PADDING_BYTES);
    struct record record = {.key = {copy, value.size}};
    record.value = padding == 1 ? record.value : record.key;
    enum row_outcome outcome;
    for (bool again = true; again;) {
        rows_truncate(&table->rows, 0);
        changes_clear(&table->changes);
        outcome =
            settings_is_keyed(&table->settings)
                ? row_maker_add_changes(table->maker, 0, &record, &table->changes, &table->mishaps)
                : row_maker_add(table->maker, 0, &record, &table->mishaps);
        again = outcome == ROW_NEEDS_NEW_COLUMNS || outcome == ROW_NEEDS_NEW_TYPES;
        if (again)
            renew(table);
    }
    free(copy);
    return outcome;
}

static struct bytes sample(struct table *table, size_t schema, size_t index)
{
    assert_true(buffer_from_base64(&table->value, bytes_of(samples[schema][index])));
    return buffer_bytes(&table->value);
}

static bool has_raw(const struct table *table)
{
    return !column_get(rows_own_column(&table->rows, COLUMN_RAW), 0).is_null;
}

static struct bytes restore(struct table *table)
{
    struct error err;
    table->restored.size = 0;
    assert_true(restorer_serves(table->restorer, 0));
    assert_ok(restorer_write(table->restorer, 0, &table->restored, &err), &err);
    return buffer_bytes(&table->restored);
}

static void assert_restores(struct table *table, struct bytes value)
{
    struct bytes restored = restore(table);
    assert_int_equal(restored.size, value.size);
    assert_memory_equal(restored.data, value.data, value.size);
}

static void rows_give_the_writers_bytes_back(void **state)
{
    (void)state;
    static const char *const settings[] = {
        "{}",
        "{\"tarn.columns\": \"id decimal(30,2), n double, f double, s binary, at timestamp, day "
        "long\"}",
    };
    for (size_t i = 0; i < ARRAY_COUNT(settings) * 2 + 1; i++) {
        struct table table;
        size_t schema = i < 4 ? i % 2 : 2;
        open_table(&table, settings[i / 2 % 2]);
        for (size_t j = 0; j < 2 * SAMPLE_COUNT; j++) {
            assert_int_equal(add(&table, sample(&table, schema, j % SAMPLE_COUNT), 0), ROW_ADDED);
            assert_false(has_raw(&table));
            assert_restores(&table, buffer_bytes(&table.value));
        }
        close_table(&table);
    }
}

/* Gives the table other columns, and fills row 0 from JSON, as a rewrite would. */
static void rewrite_row(struct table *table, const char *columns, const char *json, int32_t id)
{
    struct error err;
    struct schema *schema;
    assert_ok(schema_parse(columns, &schema, &err), &err);
    commit(table, schema);
    schema_free(schema);
    assert_int_equal(add(table, bytes_of(json), 0), ROW_ADDED);
    assert_false(restorer_serves(table->restorer, 0));
    column_put_i32(&rows_own_column(&table->rows, COLUMN_KAFKA)->children[KAFKA_FIELD_SCHEMA_ID], 0,
                   id);
}

static void later_changes_of_the_table_are_undone_or_refused(void **state)
{
    (void)state;
    static const char written[] = "\0\0\0\0\1\x0e\2\4ab\1\2\2k\2\0";
    struct table table;
    struct error err;
    open_table(&table, "{}");
    table.sources[AVRO].text = bytes_of(
        "{\"type\": \"record\", \"name\": \"R\", \"fields\": [{\"name\": \"n\", \"type\": \"int\"},"
        "{\"name\": \"s\", \"type\": [\"null\", \"string\"]}, {\"name\": \"b\", \"type\": "
        "\"boolean\"},"
        "{\"name\": \"gone\", \"type\": {\"type\": \"map\", \"values\": \"int\"}, \"default\": "
        "{\"k\": 1}}]}");
    struct buffer expected = {0};
    buffer_append(&expected, written, sizeof written - 1);
    rewrite_row(&table, "n string, s long, b string", "{\"n\": 7, \"s\": \"ab\", \"b\": true}", 1);
    assert_restores(&table, buffer_bytes(&expected));
    rewrite_row(&table, "n long, s string, b boolean", "{\"n\": 7, \"s\": \"ab\", \"b\": true}", 1);
    assert_restores(&table, buffer_bytes(&expected));
    rewrite_row(&table, "n long", "{\"n\": 3000000000}", 1);
    assert_false(restorer_write(table.restorer, 0, &expected, &err));
    assert_int_equal(err.code, ERROR_INVALID);
    assert_int_equal(expected.size, table.restored.size);
    buffer_free(&expected);
    close_table(&table);
}

static void an_outage_is_no_dead_letter(void **state)
{
    (void)state;
    static const char *const settings[] = {"{}", "{\"tarn.format\": \"avro\"}",
                                           "{\"tarn.key\": \"id\"}"};
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++) {
        struct table table;
        open_table(&table, settings[i]);
        table.is_down = true;
        assert_int_equal(add(&table, sample(&table, AVRO, 0), 0), ROW_UNAVAILABLE);
        assert_int_equal(row_maker_failure(table.maker)->code, ERROR_UNAVAILABLE);
        assert_int_equal(table.mishaps.dead_letters.counts.count + table.mishaps.raw_rows, 0);
        table.is_down = false;
        assert_int_equal(add(&table, sample(&table, AVRO, 0), 0), ROW_ADDED);
        close_table(&table);
    }
}

static void mutate(struct buffer *bytes, size_t first, uint64_t *seed)
{
    static const uint8_t edges[] = {0, 1, 2, 0x7f, 0x80, 0xff, 0xfe};
    size_t at = first + test_random(seed) % (bytes->size - first);
    uint8_t byte = (uint8_t)test_random(seed);
    size_t size = 1 + test_random(seed) % (bytes->size - at);
    switch (test_random(seed) % 8) {
    case 0:
        bytes->size = at + 1;
        break;
    case 1: /* Repeats a stretch. */
        buffer_extend(bytes, size);
        memmove(bytes->data + at + size, bytes->data + at, bytes->size - at - size);
        break;
    case 2:
        memset(bytes->data + at, 0xff, size % 11);
        break;
    case 3:
        bytes->data[at] = edges[byte % sizeof edges];
        break;
    default:
        bytes->data[at] ^= (uint8_t)(1 << byte % 8);
    }
}

/* Whatever becomes a row gives a value that becomes the same row. */
static bool check_fixed_point(struct table *table)
{
    TRY(!settings_is_keyed(&table->settings) && !has_raw(table) &&
        restorer_serves(table->restorer, 0));
    struct buffer before = {0};
    struct buffer after = {0};
    packed_write(&table->rows, 0, &before);
    assert_int_equal(add(table, restore(table), 0), ROW_ADDED);
    packed_write(&table->rows, 0, &after);
    assert_true(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)));
    buffer_free(&before);
    buffer_free(&after);
    return true;
}

static void mutated_values_are_rows_or_refused(void **state)
{
    (void)state;
    static const char *const settings[] = {
        "{}",
        "{\"tarn.columns\": \"id int, s timestamp, raw string, e long, big long, at long, p "
        "decimal(5,1)\"}",
        "{\"tarn.columns\": \"id string, m string, json struct<a: list<string>>\", "
        "\"tarn.evolve\": \"false\"}",
        "{\"tarn.key\": \"id\", \"tarn.merge\": \"partial\"}",
        "{\"tarn.format\": \"debezium\"}",
    };
    static const uint8_t paddings[] = {0, 0xff, 0x80, '}', 1};
    for (uint64_t round = 0; round < ARRAY_COUNT(settings) * SCHEMA_COUNT; round++) {
        struct table table;
        uint64_t seed = round;
        size_t schema = round % SCHEMA_COUNT;
        size_t restored = 0;
        open_table(&table, settings[round / SCHEMA_COUNT]);
        for (size_t i = 0; i < 2000; i++) {
            sample(&table, schema, i % SAMPLE_COUNT);
            for (size_t count = i < 2 ? 0 : 1 + i % 3; count > 0; count--)
                mutate(&table.value, 5, &seed);
            enum row_outcome outcome =
                add(&table, buffer_bytes(&table.value), paddings[i % sizeof paddings]);
            assert_true(outcome == ROW_ADDED || outcome == ROW_REJECTED);
            restored += outcome == ROW_ADDED && schema <= PROTOBUF && check_fixed_point(&table);
            if (i == 1)
                commit(&table, shape_schema(table.shape));
        }
        assert_true(round > PROTOBUF || restored > 100);
        close_table(&table);
    }
}

static void mutated_schemas_are_used_or_refused(void **state)
{
    (void)state;
    struct table table;
    struct schema *empty = schema_new();
    struct buffer mutated = {0};
    uint64_t seed = 1;
    size_t decoded = 0;
    open_table(&table, "{}");
    for (size_t i = 0; i < 900; i++) {
        size_t schema = i % SCHEMA_COUNT;
        struct bytes *text =
            schema == PROTOBUF ? &table.schemas[schema].descriptors : &table.sources[schema].text;
        struct bytes whole = *text;
        mutated.size = 0;
        buffer_append(&mutated, whole.data, whole.size);
        mutate(&mutated, schema == PROTOBUF ? whole.size - 900 : 0, &seed);
        *text = buffer_bytes(&mutated);
        commit(&table, empty);
        assert_int_equal(add(&table, sample(&table, schema, 0), 0), ROW_ADDED);
        if (restorer_serves(table.restorer, 0))
            decoded += restore(&table).size > 0;
        *text = whole;
    }
    assert_in_range(decoded, 100, 800);
    buffer_free(&mutated);
    schema_free(empty);
    close_table(&table);
}

/* Each schema makes much of few bytes. */
static void small_values_cannot_take_much_time_or_memory(void **state)
{
    (void)state;
    struct buffer text = {0};
    struct table table;
    open_table(&table, "{\"tarn.format\": \"avro\"}");
    table.sources[AVRO].text = bytes_of("{\"type\": \"array\", \"items\": {\"type\": \"record\", "
                                        "\"name\": \"R\", \"fields\": []}}");
    assert_int_equal(add(&table, bytes_make("\0\0\0\0\1\xfe\xff\xff\xff\xff\x7f\0", 12), 0),
                     ROW_REJECTED);

    /* Each record holds the one before it twice. */
    buffer_text(&text, "[{\"type\": \"record\", \"name\": \"R0\", \"fields\": []}");
    for (int i = 1; i < 60; i++)
        buffer_printf(&text,
                      ",{\"type\": \"record\", \"name\": \"R%d\", \"fields\": [{\"name\": \"a\", "
                      "\"type\": \"R%d\"}, {\"name\": \"b\", \"type\": \"R%d\"}]}",
                      i, i - 1, i - 1);
    buffer_byte(&text, ']');
    table.sources[AVRO].text = buffer_bytes(&text);
    renew(&table);
    assert_int_equal(add(&table, bytes_make("\0\0\0\0\1\x76", 6), 0), ROW_REJECTED);

    text.size = 0;
    buffer_printf(&text,
                  "{\"type\": \"array\", \"items\": {\"type\": \"enum\", \"name\": \"E\", "
                  "\"symbols\": [\"%0*d\"]}}",
                  500000, 0);
    table.sources[AVRO].text = buffer_bytes(&text);
    renew(&table);
    buffer_append(&table.value, "\0\0\0\0\1\x80\x80\2", 8);
    memset(buffer_extend(&table.value, 16385), 0, 16385);
    assert_int_equal(add(&table, buffer_bytes(&table.value), 0), ROW_ADDED);
    assert_true(has_raw(&table) && rows_allocated(&table.rows) < 1 << 20);
    buffer_free(&text);
    close_table(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_give_the_writers_bytes_back),
        cmocka_unit_test(later_changes_of_the_table_are_undone_or_refused),
        cmocka_unit_test(an_outage_is_no_dead_letter),
        cmocka_unit_test(mutated_values_are_rows_or_refused),
        cmocka_unit_test(mutated_schemas_are_used_or_refused),
        cmocka_unit_test(small_values_cannot_take_much_time_or_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
