#include "sql/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sql/layout.h"
#include "sql/sieve.h"

static void format_schema(const struct source *source, struct buffer *sql)
{
    buffer_text(sql, VIEW_DATABASE ".");
    duck_quote_name(sql, source->name.namespace);
}

void view_begin(const struct source *source, const char *kind, struct buffer *sql)
{
    buffer_text(sql, "CREATE SCHEMA IF NOT EXISTS ");
    format_schema(source, sql);
    buffer_printf(sql, "; CREATE OR REPLACE %s ", kind);
    format_schema(source, sql);
    buffer_byte(sql, '.');
    duck_quote_name(sql, source->name.table);
    buffer_text(sql, " (");
    for (size_t i = 0; i < source->column_count; i++) {
        buffer_text(sql, i ? ", " : "");
        layout_format_name(source->columns[i].field, sql);
    }
    /* A table has no columns until its first record, and SQL needs one. */
    buffer_text(sql, source->column_count ? ") AS " : COLUMN_RAW ") AS ");
}

void view_format_nulls(const struct source *source, struct buffer *sql)
{
    for (size_t i = 0; i < source->column_count; i++) {
        buffer_text(sql, i ? ", NULL::" : "NULL::");
        layout_format_type(NULL, source->columns[i].field, sql);
    }
    buffer_text(sql, source->column_count ? "" : "NULL::BLOB");
}

/* With its id, no column clashes with one of the reader's own, such as `filename`. */
static void quote_reader_name(const struct field *field,
                              void (*quote)(struct buffer *sql, const char *text),
                              struct buffer *sql)
{
    char *name = mem_printf("%s#%d", field->name, field->id);
    quote(sql, name);
    free(name);
}

static void format_reader_schema(const struct source *source, const struct layout *layout,
                                 struct buffer *sql)
{
    struct buffer type = {0};
    buffer_text(sql, "MAP {");
    for (size_t i = 0; i < source->column_count; i++) {
        const struct field *field = source->columns[i].field;
        type.size = 0;
        layout_format_type(layout, field, &type);
        buffer_printf(sql, "%s%d: {name: ", i ? ", " : "", field->id);
        quote_reader_name(field, duck_quote_string, sql);
        buffer_text(sql, ", type: ");
        duck_quote_string(sql, buffer_string(&type));
        buffer_text(sql, ", default_value: NULL}");
    }
    buffer_text(sql, "}");
    buffer_free(&type);
}

/* Files that one read_parquet() reads. */
struct scan {
    const struct source *source;
    const struct layout *layout; /* or NULL */
    struct source_file **files;
    size_t file_count;
};

static void format_select_list(const struct scan *scan, struct buffer *sql)
{
    const struct source *source = scan->source;
    struct buffer value = {0};
    for (size_t i = 0; i < source->column_count; i++) {
        const struct field *field = source->columns[i].field;
        value.size = 0;
        quote_reader_name(field, duck_quote_name, &value);
        buffer_text(sql, i ? ", " : "");
        layout_format_conversion(scan->layout, field, buffer_string(&value), sql);
    }
    buffer_free(&value);
    if (!source->shows_places)
        return;
    buffer_text(sql, ", ([");
    for (size_t i = 0; i < scan->file_count; i++)
        buffer_printf(sql, "%zu, ", scan->files[i]->index);
    buffer_text(sql, "]::BIGINT[])[file_index::BIGINT + 1], file_row_number");
}

static void format_scan(const struct scan *scan, struct buffer *sql)
{
    buffer_text(sql, "SELECT ");
    format_select_list(scan, sql);
    buffer_text(sql, " FROM read_parquet([");
    int64_t rows = 0;
    for (size_t i = 0; i < scan->file_count; i++) {
        buffer_text(sql, i ? ", " : "");
        duck_quote_path(sql, scan->files[i]->path);
        rows += scan->files[i]->row_count;
    }
    /* Parquet's bounds leave NaN out, so DuckDB must be told not to skip rows by them alone. */
    buffer_printf(sql,
                  "], hive_partitioning = false, can_have_nan = true, "
                  "explicit_cardinality = %" PRId64 ", schema = ",
                  rows);
    format_reader_schema(scan->source, scan->layout, sql);
    buffer_text(sql, ")");
}

/* Files with no deletes get a scan of their own, which pays nothing for those of the others. */
static bool format_scans(struct duck_session *session, const struct scan *all, struct buffer *sql,
                         struct error *err)
{
    struct scan whole = {.source = all->source, .layout = all->layout};
    struct scan sifted = whole;
    for (size_t i = 0; i < all->file_count; i++) {
        struct scan *scan = all->files[i]->deleted ? &sifted : &whole;
        *ARRAY_PUSH(scan->files, scan->file_count) = all->files[i];
    }
    bool ok = true;
    if (sifted.file_count > 0) {
        format_scan(&sifted, sql);
        buffer_text(sql, " WHERE ");
        ok = sieve_format(session, sifted.files, sifted.file_count, sql, err);
    }
    if (whole.file_count > 0) {
        buffer_text(sql, sifted.file_count > 0 ? " UNION ALL " : "");
        format_scan(&whole, sql);
    }
    free(whole.files);
    free(sifted.files);
    return ok;
}

bool view_format_query(struct duck_session *session, const struct source *source,
                       struct buffer *sql, struct error *err)
{
    bool stable = false;
    TRY(layout_is_stable(source->metadata, &stable, err));
    if (stable)
        return format_scans(
            session, &(struct scan){source, NULL, source->files, source->file_count}, sql, err);
    struct map layouts = {0};
    bool ok = layout_group_files(session, source, &layouts, err);
    for (size_t i = 0; ok && i < layouts.count; i++) {
        const struct layout *layout = layouts.entries[i].value;
        buffer_text(sql, i ? " UNION ALL " : "");
        ok = format_scans(
            session, &(struct scan){source, layout, layout->files, layout->file_count}, sql, err);
    }
    map_free(&layouts, layout_release);
    return ok;
}

bool view_create(struct duck_session *session, const struct source *source, struct error *err)
{
    struct buffer sql = {0};
    /* What is only listed is listed as the table that it is. */
    view_begin(source, source->scanned ? "VIEW" : "TABLE", &sql);
    bool ok = true;
    if (source->file_count > 0) {
        ok = view_format_query(session, source, &sql, err);
    } else {
        buffer_text(&sql, "SELECT ");
        view_format_nulls(source, &sql);
        buffer_text(&sql, " LIMIT 0");
    }
    ok = ok && duck_run(session, buffer_string(&sql), err);
    buffer_free(&sql);
    return ok;
}
