/* Records to rows. An input is the table's settings, schema number 1, and then keys and values in
 * turn. "-" stands for null. The targets differ in their seeds, and in the schema's language. */
#include <stdlib.h>

#include "formats/json_scan.h"
#include "formats/packed.h"
#include "formats/restorer.h"
#include "formats/row_maker.h"
#include "formats/speller.h"
#include "fuzz.h"
#include "iceberg/partition.h"
#include "iceberg/schema_json.h"
#include "parquet/parquet.h"
#include "registry/dialect.h"
#include "registry/proto.h"

/* Each try must teach the shape something, and one record has only so much to teach. */
enum { TRIES_MAX = 8 };

struct table {
    struct schema_source source;
    struct registry_schema registered;
    struct settings settings;
    struct shape *shape;
    struct schema *schema;
    struct rows rows;
    struct row_maker *maker;
    struct restorer *restorer;
    struct changes changes;
    struct mishaps mishaps;
};

static bool find_schema(void *context, int32_t id, struct arena *arena, struct registry_schema *out,
                        struct error *err)
{
    struct table *table = context;
    (void)arena;
    *out = table->registered;
    return (id == 1 && out->source_count > 0) || error_set(err, ERROR_NOT_FOUND, "no schema");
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
    struct schema_finder finder = {find_schema, table};
    drop_rows(table);
    table->schema = schema_copy(shape_schema(table->shape));
    rows_init(&table->rows, table->schema);
    table->maker = row_maker_new(table->shape, &table->rows, &table->settings, false);
    row_maker_set_finder(table->maker, finder);
    table->restorer = restorer_new(&table->rows, &table->settings, finder);
}

/* Fixes the columns' types. They must make an Iceberg schema. */
static void commit(struct table *table)
{
    json_t *json = schema_to_json(shape_schema(table->shape), 0);
    struct schema *stored = NULL;
    struct error err;
    fuzz_require_ok(schema_from_json(json, &stored, &err), &err);
    struct shape *before = table->shape;
    table->shape = shape_new(shape_schema(before), &table->settings);
    renew(table);
    shape_free(before);
    schema_free(stored);
    json_decref(json);
}

static bool add(struct table *table, const struct record *record)
{
    for (int tries = 0;; tries++, renew(table)) {
        fuzz_require(tries < TRIES_MAX);
        uint32_t row_count = table->rows.count;
        changes_clear(&table->changes);
        enum row_outcome outcome =
            settings_is_keyed(&table->settings)
                ? row_maker_add_changes(table->maker, 0, record, &table->changes, &table->mishaps)
                : row_maker_add(table->maker, 0, record, &table->mishaps);
        fuzz_require(outcome == ROW_ADDED || table->rows.count == row_count);
        if (outcome == ROW_ADDED || outcome == ROW_REJECTED)
            return outcome == ROW_ADDED;
    }
}

/* The row is the same after it has been packed and read, and its spelling is JSON. */
static void check_packing(struct table *table, struct bytes packed)
{
    struct rows copy;
    struct buffer again = {0};
    rows_init(&copy, table->schema);
    packed_read(packed, &copy);
    copy.count++;
    packed_write(&copy, 0, &again);
    fuzz_require(bytes_equal(packed, buffer_bytes(&again)));

    struct speller *speller = speller_new(table->schema);
    again.size = 0;
    speller_row(speller, packed, &again);
    fuzz_require(fuzz_is_json(buffer_bytes(&again)));
    speller_free(speller);
    buffer_free(&again);
    rows_free(&copy);
}

/* What replay gives for a row of Avro or Protobuf makes the same row again. */
static void check_restoring(struct table *table, uint32_t row, struct bytes packed)
{
    struct buffer value = {0}, again = {0};
    struct error err;
    if (settings_is_keyed(&table->settings) || !restorer_serves(table->restorer, row) ||
        !restorer_write(table->restorer, row, &value, &err)) {
        buffer_free(&value);
        return;
    }
    struct schema *before = schema_copy(table->schema);
    fuzz_require(add(table, &(struct record){.value = buffer_bytes(&value)}));
    packed_write(&table->rows, table->rows.count - 1, &again);
    fuzz_require(table->registered.type == SCHEMA_JSON || !schema_equal(before, table->schema) ||
                 bytes_equal(packed, buffer_bytes(&again)));
    schema_free(before);
    buffer_free(&value);
    buffer_free(&again);
}

static void check_last_row(struct table *table)
{
    struct buffer packed = {0};
    uint32_t row = table->rows.count - 1;
    packed_write(&table->rows, row, &packed);
    check_packing(table, buffer_bytes(&packed));
    check_restoring(table, row, buffer_bytes(&packed));
    buffer_free(&packed);
}

static void write_parquet(struct table *table, struct arena *arena)
{
    static struct parquet_encoder *encoder;
    encoder = encoder ? encoder : parquet_encoder_new();
    struct parquet_options options = {.codec = PARQUET_NONE, .page_index = true};
    struct parquet_placement placement = {0};
    struct buffer file = {0};
    struct error err;
    size_t stats_count;
    fuzz_require_ok(parquet_encode(encoder, &options, &table->rows, 0, table->rows.count,
                                   parquet_buffer_sink(&file), &placement.group, &err),
                    &err);
    parquet_footer(table->schema, &placement, 1, &file);
    parquet_stats(table->schema, &placement, 1, arena, &stats_count);
    parquet_group_release(placement.group);
    buffer_free(&file);
}

static struct bytes take_field(struct fuzz_input *input)
{
    struct bytes field = fuzz_padded(input, JSON_PADDING_BYTES);
    return bytes_equal(field, bytes_of("-")) ? (struct bytes){0} : field;
}

/* Only a schema that the registry would take is found. */
static void register_schema(struct table *table, struct fuzz_input *input, enum schema_type type)
{
    const char *text = fuzz_text(input);
    struct registry_schema schema = {1, type, &table->source, .source_count = 1};
    struct buffer identity = {0};
    struct error err;
    table->source = (struct schema_source){"", bytes_of(text)};
    const struct dialect *dialect = type == SCHEMA_AVRO ? &avro_dialect : &json_dialect;
    if (*text && (type == SCHEMA_PROTOBUF ? proto_compile(&schema, &input->arena, &err)
                                          : dialect->identify(&schema, &identity, &err)))
        table->registered = schema;
    buffer_free(&identity);
}

static bool run_records(struct fuzz_input *input, enum schema_type type)
{
    struct table table = {0};
    struct partition_spec spec;
    struct error err;
    json_t *settings = fuzz_json(input);
    TRY(json_is_object(settings) && settings_parse(settings, NULL, &table.settings, &err) &&
        settings_layout(&table.settings, &table.schema, &spec, &err));
    register_schema(&table, input, type);
    table.shape = shape_new(table.schema, &table.settings);
    renew(&table);
    bool has_all = true;
    for (int64_t offset = 0; !input->is_used_up; offset++) {
        struct record record = {.offset = offset, .key = take_field(input)};
        record.value = take_field(input);
        has_all &= add(&table, &record);
        bool fits;
        if (table.rows.count > 0)
            check_last_row(&table);
        if (table.rows.count > 0 && (offset == 1 || input->is_used_up))
            write_parquet(&table, &input->arena);
        if (offset == 1)
            commit(&table);
        if (input->is_used_up && record.key.data && settings_is_keyed(&table.settings))
            row_maker_add_key(table.maker, record.key, &fits, &err);
    }
    /* A value that no schema could read is kept, as `_raw`, in a table with only tarn's columns. */
    has_all &= !name_is_own(bytes_of(table.rows.count ? table.schema->root.children[0]->name : ""));
    drop_rows(&table);
    shape_free(table.shape);
    changes_free(&table.changes);
    mishaps_free(&table.mishaps);
    return has_all;
}

static bool run_avro(struct fuzz_input *input)
{
    return run_records(input, SCHEMA_AVRO);
}

static bool run_protobuf(struct fuzz_input *input)
{
    return run_records(input, SCHEMA_PROTOBUF);
}

static bool run_json(struct fuzz_input *input)
{
    return run_records(input, SCHEMA_JSON);
}

FUZZ_TARGET(json_rows, run_json, NULL)
FUZZ_TARGET(change_rows, run_avro, NULL)
FUZZ_TARGET(avro_rows, run_avro, NULL)
FUZZ_TARGET(protobuf_rows, run_protobuf, NULL)
