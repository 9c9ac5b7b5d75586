#include "sql/row_groups.h"

#include <stdlib.h>

#include "formats/convert.h"

enum { FILES_AT_ONCE = 256 };

struct tally {
    struct source *source;
    struct stats_choice tested;
    struct converter converter;
    struct buffer bound;
};

/* DuckDB gives a bound as text. NULL if that does not tell its value. */
static struct bytes read_bound(struct tally *tally, struct type type, const json_t *text,
                               struct arena *arena)
{
    struct json_token token = {
        .kind = JSON_KIND_STRING,
        .text = bytes_make(json_string_value(text), json_string_length(text)),
    };
    struct value value;
    if (!json_is_string(text) || type.id == TYPE_BINARY || type.id == TYPE_FIXED ||
        !convert(&tally->converter, type, &token, &value))
        return (struct bytes){0};
    tally->bound.size = 0;
    value_serialize(type, value, &tally->bound);
    return bytes_make(arena_copy(arena, tally->bound.data, tally->bound.size), tally->bound.size);
}

static int64_t count_at(const json_t *object, const char *name)
{
    const json_t *count = json_object_get(object, name);
    return json_is_integer(count) ? json_integer_value(count) : -1;
}

static void count_group(struct tally *tally, const json_t *group)
{
    const struct schema *schema = metadata_schema(tally->source->metadata);
    const json_t *columns = json_object_get(group, "columns");
    struct arena arena = {0};
    struct column_stats *stats = arena_alloc(&arena, json_array_size(columns), sizeof *stats);
    struct data_file file = {.stats = stats, .stats_count = json_array_size(columns)};
    for (size_t i = 0; i < file.stats_count; i++) {
        const json_t *column = json_array_get(columns, i);
        const struct field *field = schema_find_id(schema, (int32_t)count_at(column, "id"));
        stats[i] = (struct column_stats){
            .field_id = field->id,
            .value_count = count_at(group, "rows"),
            .null_count = count_at(column, "nulls"),
            .nan_count = -1,
            .lower = read_bound(tally, field->type, json_object_get(column, "lower"), &arena),
            .upper = read_bound(tally, field->type, json_object_get(column, "upper"), &arena),
        };
    }
    if (!filter_may_match_file(tally->source->filter, &(struct partition_spec){0}, &file)) {
        struct scan_counts *counts = &tally->source->counts;
        counts->row_groups_skipped++;
        counts->rows -= count_at(group, "rows");
        counts->bytes -= count_at(group, "bytes");
    }
    arena_free(&arena);
}

static void take_chunk(void *tally, duckdb_data_chunk chunk)
{
    for (idx_t row = 0; row < duck.data_chunk_get_size(chunk); row++) {
        struct bytes text = duck_bytes(duck_column(chunk, 0), row);
        json_t *group = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
        count_group(tally, group);
        json_decref(group);
    }
}

/* A footer's column chunks have no field ids: they are in the order of its schema's leaves. */
static bool read_footers(struct duck_session *session, struct tally *tally, const char *paths,
                         struct error *err)
{
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT to_json({rows: any_value(row_group_num_rows), "
                      "bytes: sum(total_compressed_size)::BIGINT, "
                      "columns: list({id: field_id, nulls: stats_null_count, "
                      "lower: stats_min_value, upper: stats_max_value}) FILTER (field_id IN (");
    for (size_t i = 0; i < tally->tested.count; i++)
        buffer_printf(&sql, "%s%d", i ? ", " : "", tally->tested.field_ids[i]);
    buffer_printf(&sql,
                  "))}) FROM parquet_metadata([%s]) JOIN (SELECT file_name, field_id, "
                  "row_number() OVER (PARTITION BY file_name ORDER BY column_id) - 1 AS column_id "
                  "FROM parquet_schema([%s]) WHERE coalesce(num_children, 0) = 0) "
                  "USING (file_name, column_id) GROUP BY file_name, row_group_id",
                  paths, paths);
    bool ok = duck_each(session, buffer_string(&sql), take_chunk, tally, err);
    buffer_free(&sql);
    return ok;
}

bool row_groups_discount(struct duck_session *session, struct source *source, struct error *err)
{
    int32_t *ids = NULL;
    size_t id_count = 0;
    filter_find_fields(source->filter, &ids, &id_count);
    struct tally tally = {source, {ids, id_count}, .converter.decimal_encoding = DECIMAL_TEXT};
    struct buffer paths = {0};
    bool ok = true;
    for (size_t i = 0; ok && id_count > 0 && i < source->file_count;) {
        paths.size = 0;
        for (size_t count = 0; count < FILES_AT_ONCE && i < source->file_count; i++) {
            if (source->files[i]->is_one_group)
                continue;
            duck_quote_path(&paths, source->files[i]->path);
            buffer_text(&paths, ", ");
            count++;
        }
        ok = paths.size == 0 || read_footers(session, &tally, buffer_string(&paths), err);
    }
    buffer_free(&paths);
    buffer_free(&tally.bound);
    converter_free(&tally.converter);
    free(ids);
    return ok;
}
