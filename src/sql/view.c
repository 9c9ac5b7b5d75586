#include "sql/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sql/absent.h"
#include "sql/layout.h"
#include "sql/sieve.h"

static void format_schema(struct table_name name, struct buffer *sql)
{
    buffer_text(sql, VIEW_DATABASE ".");
    duck_quote_name(sql, name.namespace);
}

void view_begin_named(struct table_name name, const char *kind, struct buffer *sql)
{
    buffer_text(sql, "CREATE SCHEMA IF NOT EXISTS ");
    format_schema(name, sql);
    buffer_printf(sql, "; CREATE OR REPLACE %s ", kind);
    format_schema(name, sql);
    buffer_byte(sql, '.');
    duck_quote_name(sql, name.table);
}

void view_begin(const struct source *source, const char *kind, struct buffer *sql)
{
    view_begin_named(source->name, kind, sql);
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
        layout_format_type(source->columns[i].field, sql);
    }
    buffer_text(sql, source->column_count ? "" : "NULL::BLOB");
}

static void format_select_list(const struct source *source, const struct layout *layout,
                               struct buffer *sql)
{
    for (size_t i = 0; i < source->column_count; i++) {
        buffer_text(sql, i ? ", " : "");
        layout_format_column(layout, source->columns[i].field, sql);
    }
    if (!source->shows_places) {
        buffer_text(sql, source->column_count ? "" : "NULL::BLOB");
        return;
    }
    buffer_text(sql, source->column_count ? ", ([" : "([");
    for (size_t i = 0; i < layout->file_count; i++)
        buffer_printf(sql, "%zu, ", layout->files[i]->index);
    buffer_text(sql, "]::BIGINT[])[file_index::BIGINT + 1], file_row_number");
}

/* The scans whose union is a view's query. */
struct scans {
    struct duck_session *session;
    const struct source *source;
    struct buffer *sql;
    size_t count;
    bool may_go_by_name;
};

enum { SHARED_SCAN_ROWS_MIN = 1 << 17, BY_NAME_FILES_MAX = 16 };

/* Given a schema, DuckDB reads a lone file on one thread. So a large one is listed twice, and a
 * filter skips the second. Returns whether the scan ends in that filter. */
static bool format_scan(struct scans *scans, const struct layout *layout)
{
    bool is_doubled = !layout->by_name && layout->file_count == 1 && !scans->source->shows_places &&
                      layout->files[0]->row_count > SHARED_SCAN_ROWS_MIN;
    struct buffer *sql = scans->sql;
    buffer_text(sql, scans->count++ ? " UNION ALL SELECT " : "SELECT ");
    format_select_list(scans->source, layout, sql);
    buffer_text(sql, " FROM read_parquet([");
    int64_t rows = 0;
    for (size_t i = 0; i < layout->file_count; i++) {
        buffer_text(sql, i ? ", " : "");
        duck_quote_path(sql, layout->files[i]->path);
        rows += layout->files[i]->row_count;
    }
    if (is_doubled) {
        buffer_text(sql, ", ");
        duck_quote_path(sql, layout->files[0]->path);
    }
    /* Parquet's bounds leave NaN out, so DuckDB must be told not to skip rows by them alone. */
    buffer_printf(sql,
                  "], hive_partitioning = false, can_have_nan = true, "
                  "explicit_cardinality = %" PRId64 ", ",
                  rows);
    if (layout->by_name) {
        buffer_printf(sql, "union_by_name = %s) " LAYOUT_ALIAS,
                      layout->file_count > 1 ? "true" : "false");
        return false;
    }
    buffer_text(sql, "schema = ");
    layout_format_reading(layout, scans->source->columns, scans->source->column_count, sql);
    buffer_text(sql, is_doubled ? ") WHERE file_index = 0" : ")");
    return is_doubled;
}

/* Files with no deletes get a scan of their own, which pays nothing for those of the others. */
static bool format_scans(struct scans *scans, const struct layout *all, struct error *err)
{
    struct layout whole = *all;
    whole.files = NULL;
    whole.file_count = 0;
    struct layout sifted = whole;
    for (size_t i = 0; i < all->file_count; i++) {
        struct layout *layout = all->files[i]->deleted ? &sifted : &whole;
        *ARRAY_PUSH(layout->files, layout->file_count) = all->files[i];
    }
    bool ok = true;
    if (sifted.file_count > 0) {
        bool has_filter = format_scan(scans, &sifted);
        buffer_text(scans->sql, has_filter ? " AND " : " WHERE ");
        ok = sieve_format(scans->session, sifted.files, sifted.file_count, scans->sql, err);
    }
    if (whole.file_count > 0)
        format_scan(scans, &whole);
    free(whole.files);
    free(sifted.files);
    return ok;
}

static bool format_by_footers(struct scans *scans, struct layout all, struct error *err)
{
    struct footer_groups groups = {0};
    bool ok = footer_group_files(scans->session, scans->source->metadata, all.files, all.file_count,
                                 &groups, err);
    for (size_t i = 0; ok && i < groups.by_schema.count; i++) {
        all.group = groups.by_schema.entries[i].value;
        all.files = all.group->files;
        all.file_count = all.group->file_count;
        ok = format_scans(scans, &all, err);
    }
    footer_groups_free(&groups);
    return ok;
}

/* Only files that it reads by name give DuckDB's optimizer their statistics, for which it reads all
 * their footers as it binds. */
static bool format_query(struct scans *scans, struct error *err)
{
    const struct source *source = scans->source;
    struct map defaults = {0};
    absent_find_defaults(source->metadata, &defaults);
    bool is_simple = defaults.count == 0 && !footer_may_lack_ids(source->metadata) &&
                     layout_is_stable(source->metadata);
    struct layout plain = {.defaults = &defaults, .lacks_nothing = source->lacks_nothing};
    struct layout others = plain;
    for (size_t i = 0; i < source->file_count; i++) {
        struct layout *layout = is_simple && !source->files[i]->needs_footer ? &plain : &others;
        *ARRAY_PUSH(layout->files, layout->file_count) = source->files[i];
    }
    scans->may_go_by_name &=
        plain.file_count > 0 && plain.file_count <= BY_NAME_FILES_MAX &&
        layout_goes_by_name(source->metadata, source->columns, source->column_count);
    plain.by_name = scans->may_go_by_name;
    bool ok = format_by_footers(scans, others, err) && format_scans(scans, &plain, err);
    free(plain.files);
    free(others.files);
    map_free(&defaults, NULL);
    return ok;
}

static void close_with_where(const struct source *source, struct buffer *sql)
{
    buffer_text(sql, ") scan(");
    for (size_t i = 0; i < source->column_count; i++) {
        buffer_text(sql, i > 0 ? ", " : "");
        layout_format_name(source->columns[i].field, sql);
    }
    buffer_printf(sql, ") WHERE %s", source->where);
}

bool view_format_query(struct duck_session *session, const struct source *source,
                       struct buffer *sql, struct error *err)
{
    return format_query(&(struct scans){.session = session, .source = source, .sql = sql}, err);
}

static bool create(struct scans *scans, struct error *err)
{
    const struct source *source = scans->source;
    struct buffer sql = {0};
    scans->sql = &sql;
    /* What is only listed is listed as the table that it is. */
    view_begin(source, source->scanned ? "VIEW" : "TABLE", &sql);
    bool ok = true;
    if (source->file_count > 0) {
        buffer_text(&sql, source->where ? "FROM (" : "");
        ok = format_query(scans, err);
        if (source->where)
            close_with_where(source, &sql);
    } else {
        buffer_text(&sql, "SELECT ");
        view_format_nulls(source, &sql);
        buffer_text(&sql, " LIMIT 0");
    }
    ok = ok && duck_run(scans->session, buffer_string(&sql), err);
    buffer_free(&sql);
    scans->sql = NULL;
    return ok;
}

bool view_create(struct duck_session *session, const struct source *source, struct error *err)
{
    struct scans scans = {.session = session,
                          .source = source,
                          .may_go_by_name = !source->lacks_nothing && !source->shows_places};
    if (create(&scans, err))
        return true;
    /* No file has one of the columns. */
    return scans.may_go_by_name && strstr(err->message, "Binder Error") &&
           create(&(struct scans){.session = session, .source = source}, err);
}
