#include "jobs/replay/sweep.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/chunk.h"
#include "sql/layout.h"
#include "sql/view.h"

/* The chunk has the sweep's columns, and then the rows' positions. */
static bool take_parts(struct sweep *sweep, duckdb_data_chunk chunk, struct error *err)
{
    struct rows *rows = &sweep->fonds->reader.rows;
    size_t count = duck.data_chunk_get_size(chunk);
    struct chunk_part part = {chunk, .count = count, .columns = sweep->columns,
                              .column_count = sweep->column_count};
    const int64_t *positions = duck_column(chunk, part.column_count);
    uint32_t *picks = NULL;
    bool ok = true;
    while (ok && part.count > 0) {
        ok = chunk_to_rows(&part, sweep->rows_bytes_max, rows, err);
        part.count -= rows->count;
        ok = ok && sweep->take(sweep, positions[count - part.count - 1], err);
        part.picks = picks = mem_resize(picks, part.count + 1, sizeof *picks);
        for (size_t i = 0; i < part.count; i++)
            picks[i] = (uint32_t)(count - part.count + i);
    }
    free(picks);
    return ok;
}

/* Only an error ends a query early. */
static void take_chunk(duckdb_function_info info, duckdb_data_chunk chunk, duckdb_vector output)
{
    struct sweep *sweep = duck.scalar_function_get_extra_info(info);
    size_t count = duck.data_chunk_get_size(chunk);
    const int64_t *positions = duck_column(chunk, sweep->column_count);
    memset(duck.vector_get_data(output), true, count);
    if (count > 0 && positions[0] >= sweep->stretch.end_row)
        sweep->state = SWEEP_ENDED;
    else if (!take_parts(sweep, chunk, &sweep->error))
        sweep->state = SWEEP_FAILED;
    if (sweep->state != SWEEP_READING)
        duck.scalar_function_set_error(info, "the sweep has ended");
}

static bool register_function(struct sweep *sweep, struct error *err)
{
    duckdb_logical_type any = duck.create_logical_type(DUCKDB_TYPE_ANY);
    duckdb_logical_type boolean = duck.create_logical_type(DUCKDB_TYPE_BOOLEAN);
    duckdb_scalar_function function = duck.create_scalar_function();
    duck.scalar_function_set_name(function, "sweep");
    duck.scalar_function_set_varargs(function, any);
    duck.scalar_function_set_return_type(function, boolean);
    duck.scalar_function_set_special_handling(function); /* of nulls */
    duck.scalar_function_set_volatile(function);
    duck.scalar_function_set_extra_info(function, sweep, NULL);
    duck.scalar_function_set_function(function, take_chunk);
    sweep->is_registered = duck.register_scalar_function(sweep->fonds->reader.session.connection,
                                                         function) == DuckDBSuccess;
    duck.destroy_scalar_function(&function);
    duck.destroy_logical_type(&any);
    duck.destroy_logical_type(&boolean);
    return sweep->is_registered || duck_fail(NULL, err);
}

/* DuckDB spends as long on a null as on a number. */
static void choose_columns(struct sweep *sweep)
{
    size_t count = sweep->fonds->reader.schema->root.child_count;
    sweep->columns = mem_zalloc(count, sizeof *sweep->columns);
    sweep->column_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!sweep->fonds->bounds[sweep->stretch.file].is_empty[i])
            sweep->columns[sweep->column_count++] = i;
}

static const struct field *field_at(const struct sweep *sweep, size_t index)
{
    return sweep->fonds->reader.schema->root.children[sweep->columns[index]];
}

static void format_columns(const struct sweep *sweep, struct buffer *sql)
{
    for (size_t i = 0; i < sweep->column_count; i++)
        buffer_printf(sql, "c%d, ", field_at(sweep, i)->id);
}

static bool format_rows(const struct sweep *sweep, struct buffer *sql, struct error *err)
{
    struct table_reader *reader = &sweep->fonds->reader;
    struct source part = reader->source;
    part.files += sweep->stretch.file;
    part.file_count = 1;
    part.column_count = sweep->column_count;
    part.columns = mem_zalloc(part.column_count, sizeof *part.columns);
    for (size_t i = 0; i < part.column_count; i++)
        part.columns[i].field = field_at(sweep, i);
    bool ok = view_format_query(&reader->session, &part, sql, err);
    free(part.columns);
    return ok;
}

/* A filter that every row passes would only cost time. */
static void format_offsets_filter(const struct sweep *sweep, struct buffer *sql)
{
    const struct field *offset = sweep->fonds->offset;
    struct interval all = sweep->fonds->bounds[sweep->stretch.file].offsets;
    struct interval wanted = sweep->stretch.offsets;
    if (wanted.low <= all.low && all.high <= wanted.high)
        return;
    bool is_nested = offset->parent->parent;
    buffer_printf(sql, " AND c%d%s", is_nested ? offset->parent->id : offset->id,
                  is_nested ? "." : "");
    if (is_nested)
        layout_format_name(offset, sql);
    buffer_printf(sql, " BETWEEN %" PRId64 " AND %" PRId64, wanted.low, wanted.high);
}

static bool format_query(const struct sweep *sweep, struct buffer *sql, struct error *err)
{
    buffer_text(sql, "SELECT bool_and(sweep(");
    format_columns(sweep, sql);
    buffer_text(sql, "place)) FROM (");
    TRY(format_rows(sweep, sql, err));
    buffer_text(sql, ") AS stretch(");
    format_columns(sweep, sql);
    buffer_printf(sql, "file, place) WHERE place >= %" PRId64 " AND place < %" PRId64,
                  sweep->stretch.first_row, sweep->stretch.end_row);
    format_offsets_filter(sweep, sql);
    return true;
}

bool sweep_run(struct sweep *sweep, struct error *err)
{
    struct buffer sql = {0};
    sweep->state = SWEEP_READING;
    choose_columns(sweep);
    bool ok = (sweep->is_registered || register_function(sweep, err)) &&
              format_query(sweep, &sql, err) &&
              duck_run(&sweep->fonds->reader.session, buffer_string(&sql), err);
    buffer_free(&sql);
    free(sweep->columns);
    if (sweep->state == SWEEP_FAILED)
        *err = sweep->error;
    return ok || sweep->state == SWEEP_ENDED;
}
