/* From the query to the table's columns, and on to its files. */
#include "catalog/keying.h"
#include "formats/required.h"
#include "formats/shape.h"
#include "jobs/chunk.h"
#include "jobs/into/state.h"
#include "sql/statement.h"
#include "sql/view.h"

enum { BATCH_BYTES_MAX = 16 << 20 };

/* ---- Columns ---- */

static bool result_has(const struct into *into, const char *column)
{
    return field_find_child(&into->result.schema->root, bytes_of(column)) != NULL;
}

/* tarn's own columns come all together, and with their proper types. */
static struct schema *starting_schema(const struct into *into)
{
    const struct schema *schema = metadata_schema(into->base);
    if (!result_has(into, COLUMN_KAFKA) && !result_has(into, COLUMN_RAW) &&
        !result_has(into, COLUMN_RESCUED))
        return schema_copy(schema);
    struct shape *shape = shape_new(schema, &into->settings);
    struct schema *copy = schema_copy(shape_schema(shape));
    shape_free(shape);
    return copy;
}

static bool check_key(const struct into *into, const struct keying *keying, struct schema *schema,
                      struct error *err)
{
    TRY(json_array_size(into->added_columns) == 0 || keying_check(keying, schema, err));
    keying_mark(keying, schema);
    for (size_t i = 0; i < keying->key.count; i++) {
        if (result_has(into, keying->key.names[i]))
            continue;
        error_set(err, ERROR_INVALID, "the result lacks \"%.200s\", a column of the table's key",
                  keying->key.names[i]);
        return error_hint(err, "Select it, or name another column so with AS.");
    }
    return true;
}

/* A term of tarn.partition-by waits for its column, which may be among the new ones. */
static bool set_layout(struct into *into, const struct schema *schema, struct error *err)
{
    struct partition_spec spec = *metadata_default_spec(into->base);
    into->has_new_layout = !schema_equal(schema, metadata_schema(into->base));
    if (into->has_new_layout) {
        struct partition_terms terms = {0};
        TRY(partition_terms_parse(into->settings.partition_by, &terms, err));
        struct partition_spec bound;
        partition_spec_bind(&terms, schema, &bound);
        partition_terms_free(&terms);
        if (bound.count > spec.count)
            spec = bound;
        metadata_set_schema(into->next, schema);
    }
    into->has_new_layout |= metadata_format_version(into->base) == 1;
    if (into->has_new_layout)
        metadata_set_default_spec(into->next, &spec);
    if (into->overwrite != OVERWRITE_PARTITIONS || spec.count > 0)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" has no partitions to overwrite", into->topic);
    return error_hint(err, "Use --overwrite all, or first give it a tarn.partition-by.");
}

bool into_plan_columns(struct into *into, struct duck_session *session, const char *sql,
                       struct error *err)
{
    result_free(&into->result);
    metadata_free(into->next);
    into->next = metadata_copy(into->base);
    json_array_clear(into->added_columns);
    TRY(result_describe(&into->result, session, sql, err));

    struct schema *schema = starting_schema(into);
    struct keying keying = {0};
    bool may_add = into->settings.evolve || metadata_schema(into->base)->root.child_count == 0;
    bool ok = result_add_columns(&into->result, schema, may_add, into->added_columns, err) &&
              keying_parse(&into->settings, &keying, err) &&
              check_key(into, &keying, schema, err) && set_layout(into, schema, err);
    keying_free(&keying);
    schema_free(schema);
    return ok;
}

/* ---- A partial merge ---- */

bool into_merges_parts(const struct into *into)
{
    return into->overwrite == OVERWRITE_NONE && into->settings.merge == MERGE_PARTIAL;
}

/* A row that a query has changed is no record's any more. */
static bool is_kept(const struct into *into, const struct field *field)
{
    return !result_has(into, field->name) && strcmp(field->name, COLUMN_KAFKA) != 0;
}

static bool plan_old_rows(struct into *into, struct duck_session *session, struct error *err)
{
    struct source *source = &into->old_rows;
    const struct field *root = &metadata_schema(into->next)->root;
    *source = (struct source){
        .name = into->name,
        .metadata = metadata_copy(into->next),
        .filter = filter_group(&into->arena, FILTER_AND),
        .columns = arena_alloc(&into->arena, root->child_count, sizeof *source->columns),
    };
    bool keeps_any = false;
    for (size_t i = 0; i < root->child_count; i++) {
        const struct field *field = root->children[i];
        keeps_any |= is_kept(into, field);
        if (field->is_key || is_kept(into, field))
            source->columns[source->column_count++].field = field;
    }
    into->reads_base |= keeps_any;
    return !keeps_any || source_plan(source, session, into->site->store, &into->arena, err);
}

static bool format_query(struct into *into, struct duck_session *session, const char *sql,
                         struct buffer *out, struct error *err)
{
    const struct schema *schema = metadata_schema(into->next);
    TRY(!into_merges_parts(into) || plan_old_rows(into, session, err));
    if (into->old_rows.file_count == 0) {
        result_format_query(&into->result, sql, schema, out);
        return true;
    }
    buffer_text(out, "FROM (");
    result_format_query(&into->result, sql, schema, out);
    buffer_text(out, ") AS fresh LEFT JOIN (");
    TRY(view_format_query(session, &into->old_rows, out, err));
    buffer_text(out, ") AS earlier(");
    for (size_t i = 0; i < into->old_rows.column_count; i++) {
        buffer_text(out, i ? ", " : "");
        duck_quote_name(out, into->old_rows.columns[i].field->name);
    }
    buffer_text(out, ") USING (");
    for (size_t i = 0, count = 0; i < schema->root.child_count; i++) {
        if (!schema->root.children[i]->is_key)
            continue;
        buffer_text(out, count++ ? ", " : "");
        duck_quote_name(out, schema->root.children[i]->name);
    }
    buffer_text(out, ") SELECT ");
    for (size_t i = 0; i < schema->root.child_count; i++) {
        const struct field *field = schema->root.children[i];
        buffer_printf(out, "%s%s.", i ? ", " : "", is_kept(into, field) ? "earlier" : "fresh");
        duck_quote_name(out, field->name);
    }
    return true;
}

/* ---- Rows ---- */

struct intake {
    struct into *into;
    struct rows rows;
    struct required required;
    struct buffer key;
    struct buffer picks;
};

static bool refuse_null(const struct field *field, struct error *err)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    error_format(err, ERROR_INVALID, "a row has no value for \"%.200s\", which is %s",
                 buffer_string(&path), field->is_key ? "in the table's key" : "required");
    buffer_free(&path);
    return error_hint(err, "Nothing was written. Leave such rows out, or give them a value.");
}

static bool note_partitions(struct intake *intake, struct error *err)
{
    struct into *into = intake->into;
    struct partitioner partitioner;
    partitioner_init(&partitioner, metadata_default_spec(into->next), &intake->rows);
    for (uint32_t row = 0; row < intake->rows.count; row++) {
        intake->key.size = 0;
        partitioner_key(&partitioner, row, &intake->key);
        map_put(&into->partitions, buffer_bytes(&intake->key), into);
    }
    return into->partitions.count <= TABLE_WRITER_PARTITIONS_MAX ||
           error_set(err, ERROR_LIMIT, "the result has over %d partitions: write it in parts",
                     TABLE_WRITER_PARTITIONS_MAX);
}

static bool take_rows(struct intake *intake, struct error *err)
{
    struct into *into = intake->into;
    for (uint32_t row = 0; intake->required.child_count > 0 && row < intake->rows.count; row++) {
        const struct field *field = required_find_null(&intake->required, row);
        if (field)
            return refuse_null(field, err);
    }
    TRY(into->overwrite != OVERWRITE_PARTITIONS || note_partitions(intake, err));
    into->row_count += intake->rows.count;
    return into->is_dry_run || table_writer_add(into->writer, &intake->rows, err);
}

static bool take_chunk(struct intake *intake, duckdb_data_chunk chunk, struct error *err)
{
    size_t count = duck.data_chunk_get_size(chunk);
    for (uint32_t row = (uint32_t)(intake->picks.size / sizeof row); row < count; row++)
        buffer_append(&intake->picks, &row, sizeof row);
    for (size_t done = 0; done < count; done += intake->rows.count) {
        struct chunk_part part = {.chunk = chunk,
                                  .picks = done ? (uint32_t *)intake->picks.data + done : NULL,
                                  .count = count - done,
                                  .column_count = intake->rows.schema->root.child_count};
        TRY(chunk_to_rows(&part, BATCH_BYTES_MAX, &intake->rows, err));
        TRY(take_rows(intake, err));
    }
    return true;
}

static bool take_all(struct into *into, duckdb_result *result, struct error *err)
{
    struct intake intake = {.into = into};
    rows_init(&intake.rows, metadata_schema(into->next));
    required_init(&intake.required, &intake.rows, false);
    duckdb_data_chunk chunk = NULL;
    bool ok = duck_fetch(result, &chunk, err);
    while (ok && chunk) {
        ok = take_chunk(&intake, chunk, err);
        duck.destroy_data_chunk(&chunk);
        ok = ok && duck_fetch(result, &chunk, err);
    }
    required_free(&intake.required);
    rows_free(&intake.rows);
    buffer_free(&intake.key);
    buffer_free(&intake.picks);
    return ok;
}

bool into_write_rows(struct into *into, struct duck_session *session, const char *sql,
                     struct error *err)
{
    struct buffer query = {0};
    duckdb_result result;
    bool ok = format_query(into, session, sql, &query, err) &&
              statement_stream(session, buffer_string(&query), &result, err);
    buffer_free(&query);
    TRY(ok);
    if (!into->is_dry_run)
        into->writer = table_writer_new(
            into->site, &(struct table_writer_options){.metadata = into->next,
                                                       .settings = &into->settings,
                                                       .schema = metadata_schema(into->next),
                                                       .is_foreign = true});
    ok = take_all(into, &result, err);
    duck.destroy_result(&result);
    return ok && (into->is_dry_run ||
                  table_writer_finish(into->writer, &into->files, &into->file_count, err));
}
