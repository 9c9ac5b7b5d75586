#include "jobs/replay/chart.h"

#include <stdlib.h>

#include "sql/layout.h"

enum { FILES_AT_ONCE = 256, MEMORY_SHARES = 32, CHART_BYTES = 256 };

static struct map charts; /* by URI */
static size_t charts_bytes;

struct survey {
    const struct source_file *files[FILES_AT_ONCE];
    struct chart charts[FILES_AT_ONCE];
    size_t count;
};

static void free_chart(void *chart)
{
    free(((struct chart *)chart)->entries);
    free(chart);
}

const struct chart *chart_of(const struct source_file *file)
{
    return map_get(&charts, bytes_of(file->uri));
}

static void take_chunk(void *context, duckdb_data_chunk chunk)
{
    struct survey *survey = context;
    const uint64_t *files = duck_column(chunk, 0);
    const int64_t *blocks = duck_column(chunk, 1);
    const int32_t *partitions = duck_column(chunk, 2);
    const int64_t *lows = duck_column(chunk, 3);
    const int64_t *highs = duck_column(chunk, 4);
    for (idx_t row = 0; row < duck.data_chunk_get_size(chunk); row++) {
        struct chart *chart = &survey->charts[files[row]];
        *ARRAY_PUSH(chart->entries, chart->count) =
            (struct chart_entry){partitions[row], (uint32_t)blocks[row], {lows[row], highs[row]}};
    }
}

static void format_field(const struct layout *layout, const struct field *field, struct buffer *sql)
{
    if (!field->parent->parent) {
        layout_format_column(layout, field, sql);
        return;
    }
    buffer_byte(sql, '(');
    format_field(layout, field->parent, sql);
    buffer_text(sql, ").");
    layout_format_name(field, sql);
}

static bool run_survey(struct fonds *fonds, struct survey *survey, struct error *err)
{
    struct map no_defaults = {0};
    const struct layout layout = {.defaults = &no_defaults};
    struct buffer sql = {0};
    buffer_printf(&sql,
                  "SELECT f, b, p, min(o), max(o) FROM (SELECT file_index::UBIGINT AS f, "
                  "file_row_number // %d AS b, ",
                  CHART_BLOCK_ROWS);
    format_field(&layout, fonds->partition, &sql);
    buffer_text(&sql, " AS p, ");
    format_field(&layout, fonds->offset, &sql);
    buffer_text(&sql, " AS o FROM read_parquet([");
    for (size_t i = 0; i < survey->count; i++) {
        duck_quote_path(&sql, survey->files[i]->path);
        buffer_text(&sql, ", ");
    }
    buffer_text(&sql, "], hive_partitioning = false, schema = ");
    struct source_column columns[] = {{fonds->holds_letters ? fonds->partition : fonds->kafka, 0},
                                      {fonds->offset, 0}};
    layout_format_reading(&layout, columns, 1 + fonds->holds_letters, &sql);
    buffer_text(&sql, ")) GROUP BY f, b, p HAVING p IS NOT NULL AND min(o) IS NOT NULL "
                      "ORDER BY f, b");
    bool ok = duck_each(&fonds->reader.session, buffer_string(&sql), take_chunk, survey, err);
    buffer_free(&sql);
    for (size_t i = 0; i < survey->count; i++) {
        struct chart *chart = (struct chart *)mem_copy(&survey->charts[i], sizeof *chart);
        charts_bytes += CHART_BYTES + chart->count * sizeof *chart->entries;
        if (ok)
            chart = map_put(&charts, bytes_of(survey->files[i]->uri), chart);
        if (chart)
            free_chart(chart);
    }
    *survey = (struct survey){0};
    return ok;
}

bool charts_make(struct archive *archive, struct error *err)
{
    if (charts_bytes > archive->site->memory_bytes / MEMORY_SHARES) {
        map_free(&charts, free_chart);
        charts_bytes = 0;
    }
    struct survey survey = {0};
    for (size_t f = 0; f < archive->fonds_count; f++) {
        struct fonds *fonds = &archive->fonds[f];
        const struct source *source = &fonds->reader.source;
        for (size_t i = 0; i < source->file_count; i++) {
            if (!chart_of(source->files[i]))
                survey.files[survey.count++] = source->files[i];
            TRY(survey.count < FILES_AT_ONCE || run_survey(fonds, &survey, err));
        }
        TRY(survey.count == 0 || run_survey(fonds, &survey, err));
    }
    return true;
}
