/* Reads a chunk. Its cursor is the text of each column of the last key, each with a NUL after it.
 */
#include "jobs/cdc/postgres/state.h"

/* The lock comes before the snapshot, to which a table that was rewritten later would look empty.
 */
static bool begin(struct pg_source *source, const struct cdc_table *table, struct buffer *scratch,
                  struct error *err)
{
    struct pg_link *link = &source->link;
    const struct pg_layout *layout = table->own;
    TRY(pg_run(link, err,
               "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
               " LOCK TABLE %s IN ACCESS SHARE MODE NOWAIT; SELECT pg_current_snapshot()",
               layout->target));
    if (!pg_snapshot_has_all(source, pg_text(link, 0, 0)))
        return error_set(err, ERROR_CONFLICT,
                         "queries do not yet see a commit that the log has had");

    pg_quote_name(scratch, table->schema);
    buffer_byte(scratch, '.');
    pg_quote_name(scratch, table->name);
    TRY(pg_query(link,
                 "SELECT attrelid, attnum, attname, atttypid, atttypmod FROM pg_attribute"
                 " WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"
                 " AND attgenerated = '' ORDER BY attnum",
                 buffer_string(scratch), NULL, err));
    bool is_same = pg_row_count(link) == table->column_count;
    for (size_t i = 0; is_same && i < table->column_count; i++)
        is_same = (uint64_t)pg_integer(link, i, 0) == table->identity &&
                  pg_integer(link, i, 1) == table->columns[i].identity &&
                  strcmp(pg_text(link, i, 2), table->columns[i].name) == 0 &&
                  pg_integer(link, i, 3) == layout->columns[i].type &&
                  pg_integer(link, i, 4) == layout->columns[i].modifier;
    return is_same || error_set(err, ERROR_CONFLICT, "the table has been altered");
}

static const char *operator_schema(const struct cdc_chunk *chunk, size_t part)
{
    const struct pg_layout *layout = chunk->table->own;
    return layout->types[chunk->order[part]].operator_schema;
}

static void write_order(const struct cdc_chunk *chunk, size_t first, size_t end, struct buffer *out)
{
    const struct pg_layout *layout = chunk->table->own;
    for (size_t part = first; part < end; part++) {
        buffer_text(out, part > first ? ", " : "");
        pg_quote_name(out, chunk->table->columns[chunk->order[part]].name);
        buffer_text(out, layout->types[chunk->order[part]].cast);
    }
}

static void write_comparison(const struct cdc_chunk *chunk, size_t first, size_t end,
                             const char *operator, const struct bytes * key, struct buffer *out)
{
    buffer_byte(out, '(');
    write_order(chunk, first, end, out);
    buffer_printf(out, ") OPERATOR(%s.%s) (", operator_schema(chunk, first), operator);
    for (size_t part = first; part < end; part++) {
        buffer_text(out, part > first ? ", " : "");
        pg_quote_text(out, key[part]);
    }
    buffer_byte(out, ')');
}

/* Each type must be compared as it is sorted, and an extension's operators are in its own schema.
 * One comparison of rows takes the columns that agree on that, which is nearly always all. */
static void write_after(const struct cdc_chunk *chunk, size_t first, const struct bytes *key,
                        struct buffer *out)
{
    size_t end = first + 1;
    while (end < chunk->order_count &&
           strcmp(operator_schema(chunk, end), operator_schema(chunk, first)) == 0)
        end++;
    if (end < chunk->order_count) {
        write_comparison(chunk, first, end, ">=", key, out);
        buffer_text(out, " AND (");
    }
    write_comparison(chunk, first, end, ">", key, out);
    if (end < chunk->order_count) {
        buffer_text(out, " OR ");
        write_after(chunk, end, key, out);
        buffer_byte(out, ')');
    }
}

static bool read_cursor(const struct cdc_chunk *chunk, struct bytes *key, struct error *err)
{
    struct bytes rest = chunk->after;
    size_t count = 0;
    for (const uint8_t *end;
         count < chunk->order_count && (end = memchr(rest.data, 0, rest.size));) {
        key[count++] = bytes_make(rest.data, (size_t)(end - rest.data));
        rest = bytes_make(end + 1, (size_t)(rest.data + rest.size - end - 1));
    }
    if (count < chunk->order_count || rest.size > 0)
        return error_set(err, ERROR_CORRUPT, "the copy's place is not a key of the table");
    return true;
}

static bool write_statement(const struct cdc_chunk *chunk, struct bytes *key, struct buffer *out,
                            struct error *err)
{
    const struct cdc_table *table = chunk->table;
    const struct pg_layout *layout = table->own;
    out->size = 0;
    buffer_text(out, "COPY (SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        buffer_text(out, i > 0 ? ", " : "");
        pg_quote_name(out, table->columns[i].name);
    }
    buffer_printf(out, " FROM %s", layout->target);
    if (chunk->after.size > 0) {
        TRY(read_cursor(chunk, key, err));
        buffer_text(out, " WHERE ");
        write_after(chunk, 0, key, out);
    }
    buffer_text(out, " ORDER BY ");
    /* No comparison with a cursor would let a null through. */
    if (chunk->after.size == 0 && table->key_count == 0) {
        buffer_text(out, "num_nulls(");
        write_order(chunk, 0, chunk->order_count, out);
        buffer_text(out, ") DESC, ");
    }
    write_order(chunk, 0, chunk->order_count, out);
    buffer_printf(out, " LIMIT %zu) TO STDOUT", chunk->rows_wanted);
    return true;
}

static bool take_line(struct pg_source *source, struct cdc_chunk *chunk, uint8_t *line, size_t size,
                      struct bytes *fields, struct error *err)
{
    const struct pg_layout *layout = chunk->table->own;
    struct pg_row *row = &source->copied;
    const uint8_t *end = line + size;
    size_t count = 0;
    for (; count < chunk->table->column_count && line < end; count++) {
        fields[count] = pg_copy_field(&line, end);
        if (fields[count].data)
            pg_row_read(row, count, &layout->forms[count], fields[count]);
        else
            row->values[count].state = CDC_NULL;
    }
    if (count < chunk->table->column_count || line < end)
        return error_set(err, ERROR_PROTOCOL, "PostgreSQL sent a row with other columns");
    chunk->cursor.size = 0;
    for (size_t part = 0; part < chunk->order_count; part++) {
        struct bytes text = fields[chunk->order[part]];
        buffer_append(&chunk->cursor, text.data, text.size);
        buffer_byte(&chunk->cursor, 0);
    }
    return chunk->take(chunk->context, row->values, err);
}

static bool take_lines(struct pg_source *source, struct cdc_chunk *chunk, struct bytes *fields,
                       struct error *err)
{
    struct pg_link *link = &source->link;
    pg_row_reserve(&source->copied, chunk->table->column_count);
    char *line;
    int size;
    size_t count = 0;
    for (; (size = pq.getCopyData(link->connection, &line, false)) > 0; count++) {
        bool ok = take_line(source, chunk, (uint8_t *)line, (size_t)size, fields, err);
        pq.freemem(line);
        TRY(ok);
    }
    chunk->is_last = count < chunk->rows_wanted;
    if (size != -1)
        return pg_lost(link, err);
    if (pg_finish_copy(link, err))
        return pg_run(link, err, "COMMIT");
    err->code = ERROR_UNAVAILABLE; /* Some rows may have been taken. */
    return false;
}

static bool give_up(struct pg_source *source, struct error *err)
{
    const char *state = err->code == ERROR_INVALID ? source->link.state : "";
    /* The cursor is no longer a value, as after a label is renamed. The catalogue will show why. */
    if (strncmp(state, "22", 2) == 0)
        err->code = ERROR_CONFLICT;
    if (strncmp(state, "42", 2) == 0) {
        err->code = ERROR_FORBIDDEN;
        error_format_hint(err, "Give it a key whose columns can be sorted.");
    }
    if (err->code != ERROR_UNAVAILABLE)
        pg_run(&source->link, err, "ROLLBACK");
    return false;
}

bool pg_copy(struct cdc_source *base, struct cdc_chunk *chunk, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct arena arena = {0};
    struct bytes *fields = arena_alloc(&arena, chunk->table->column_count, sizeof *fields);
    struct bytes *key = arena_alloc(&arena, chunk->order_count, sizeof *key);
    struct buffer statement = {0};
    bool has_begun = begin(source, chunk->table, &statement, err) &&
                     write_statement(chunk, key, &statement, err) &&
                     pg_run(&source->link, err, "%s", buffer_string(&statement));
    bool ok = has_begun ? take_lines(source, chunk, fields, err) : give_up(source, err);
    buffer_free(&statement);
    arena_free(&arena);
    return ok;
}
