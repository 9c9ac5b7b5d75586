/* CURSOR, version 1: that number as a byte; a 4-byte checksum of what decides the key's order; and
 * for each of its columns a varint size and the value. That is the server's text for it, or a
 * string's bytes in its own character set. A cursor with another checksum starts the table again:
 * under a new collation it would skip rows. */
#include "jobs/cdc/mysql/chunk.h"

#include "base/checksum.h"
#include "jobs/cdc/mysql/catalogue.h"
#include "jobs/cdc/mysql/checks.h"
#include "jobs/cdc/mysql/snapshot.h"
#include "jobs/cdc/mysql/text_values.h"

enum { CURSOR_VERSION = 1 };

struct reading {
    struct cdc_chunk *chunk;
    struct arena arena;
    struct buffer query;
    struct cdc_value *row;
    struct text_room *rooms;
    size_t *key_cells; /* where the result has each of the cursor's values */
    size_t cell_count;
    uint32_t order_checksum;
};

static bool has_type(const struct cdc_column *column, const char *name)
{
    return strncmp(column->source_type, name, strlen(name)) == 0;
}

/* These sort by their number. */
static bool has_members(const struct cdc_column *column)
{
    return has_type(column, "enum(") || has_type(column, "set(");
}

static const struct catalogue_column *own_of(const struct cdc_table *table, size_t column)
{
    return (const struct catalogue_column *)table->own + column;
}

/* ---- The query ---- */

static void put_expression(struct buffer *query, const char *before, const char *name,
                           const char *after)
{
    buffer_text(query, before);
    link_put_name(query, name);
    buffer_text(query, after);
}

static void put_cells(struct reading *reading)
{
    const struct cdc_chunk *chunk = reading->chunk;
    const struct cdc_table *table = chunk->table;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct cdc_column *column = &table->columns[i];
        /* The text of a plain FLOAT has only six digits. */
        bool is_real = column->type.id == TYPE_FLOAT || column->type.id == TYPE_DOUBLE;
        put_expression(&reading->query, i ? ", " : "SELECT ", column->name,
                       is_real                   ? " * 1e0"
                       : has_type(column, "bit") ? " + 0"
                                                 : "");
    }
    reading->cell_count = table->column_count;
    for (size_t i = 0; i < chunk->order_count; i++) {
        const struct cdc_column *column = &table->columns[chunk->order[i]];
        const struct catalogue_column *own = own_of(table, chunk->order[i]);
        const char *order = has_members(column) ? column->source_type : own->collation;
        reading->order_checksum =
            checksum_crc32c(reading->order_checksum, bytes_make(order, strlen(order) + 1));
        bool needs_cell =
            has_members(column) || (*own->charset && strncmp(own->charset, "utf8", 4));
        reading->key_cells[i] = needs_cell ? reading->cell_count++ : chunk->order[i];
        if (has_members(column))
            put_expression(&reading->query, ", ", column->name, " + 0");
        else if (needs_cell)
            put_expression(&reading->query, ", CAST(", column->name, " AS BINARY)");
    }
}

static bool is_made_of(struct bytes text, const char *characters)
{
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] || !strchr(characters, text.data[i]))
            return false;
    return text.size > 0;
}

static bool put_literal(struct buffer *query, const struct cdc_table *table, size_t index,
                        struct bytes value)
{
    const struct cdc_column *column = &table->columns[index];
    const char *charset = own_of(table, index)->charset;
    if (column->type.id <= TYPE_DECIMAL || has_members(column) || has_type(column, "decimal")) {
        buffer_append(query, value.data, value.size);
        return is_made_of(value, "0123456789-.e");
    }
    if (!*charset)
        charset = column->type.id == TYPE_BINARY ? "binary" : "ascii";
    buffer_printf(query, "_%s ", charset);
    link_put_hex(query, value);
    return is_made_of(bytes_of(charset), "abcdefghijklmnopqrstuvwxyz0123456789");
}

/* "a > 1 OR a = 1 AND b > 2": the servers use no index for "(a, b) > (1, 2)". */
static bool put_condition(struct reading *reading, struct error *err)
{
    const struct cdc_chunk *chunk = reading->chunk;
    struct wire cursor = wire_make(chunk->after);
    if (wire_u8(&cursor) != CURSOR_VERSION || wire_le32(&cursor) != reading->order_checksum)
        return true;
    for (size_t last = 0; last < chunk->order_count; last++) {
        struct wire values = cursor;
        for (size_t i = 0; i <= last; i++) {
            put_expression(&reading->query,
                           i      ? " AND "
                           : last ? " OR "
                                  : " WHERE ",
                           chunk->table->columns[chunk->order[i]].name, i < last ? " = " : " > ");
            struct bytes value = wire_bytes(&values, wire_varint(&values));
            if (values.failed ||
                !put_literal(&reading->query, chunk->table, chunk->order[i], value))
                return error_set(err, ERROR_CORRUPT, "the position of the copy is malformed");
        }
    }
    return true;
}

static bool make_query(struct reading *reading, struct error *err)
{
    const struct cdc_chunk *chunk = reading->chunk;
    struct buffer *query = &reading->query;
    query->size = 0;
    put_cells(reading);
    buffer_text(query, " FROM ");
    link_put_table(query, chunk->table->schema, chunk->table->name);
    TRY(put_condition(reading, err));
    for (size_t i = 0; i < chunk->order_count; i++)
        put_expression(query, i ? ", " : " ORDER BY ", chunk->table->columns[chunk->order[i]].name,
                       "");
    buffer_printf(query, " LIMIT %zu", chunk->rows_max);
    return true;
}

/* ---- Reading ---- */

static bool take_row(void *context, const struct bytes *cells, size_t count, struct error *err)
{
    struct reading *reading = context;
    struct cdc_chunk *chunk = reading->chunk;
    if (count != reading->cell_count)
        return error_set(err, ERROR_PROTOCOL, "the server answered with %zu columns", count);
    for (size_t i = 0; i < chunk->table->column_count; i++)
        text_value_read(&chunk->table->columns[i], cells[i], &reading->rooms[i], &reading->row[i]);
    chunk->cursor.size = 0;
    buffer_byte(&chunk->cursor, CURSOR_VERSION);
    store_le32(buffer_extend(&chunk->cursor, 4), reading->order_checksum);
    for (size_t i = 0; i < chunk->order_count; i++) {
        struct bytes value = cells[reading->key_cells[i]];
        buffer_varint(&chunk->cursor, value.size);
        buffer_append(&chunk->cursor, value.data, value.size);
    }
    return chunk->take(chunk->context, reading->row, err);
}

/* A read keeps schema changes off the table until the transaction ends. */
static bool hold_definition(struct mysql_link *link, struct reading *reading, struct error *err)
{
    const struct cdc_table *table = reading->chunk->table;
    buffer_text(&reading->query, "SELECT * FROM ");
    link_put_table(&reading->query, table->schema, table->name);
    buffer_text(&reading->query, " LIMIT 0");
    if (!link_each(link, buffer_bytes(&reading->query), NULL, NULL, err)) {
        if (err->code == ERROR_FORBIDDEN)
            checks_hint_select(link, table->schema, table->name, err);
        return false;
    }
    struct link_rows now;
    TRY(catalogue_columns(link, table->schema, table->name, &reading->arena, &now, err));
    size_t same = 0, count = 0;
    for (size_t i = 0; i < now.count; i++) {
        const char **row = now.rows[i];
        if (strcmp(row[CATALOGUE_TABLE], table->name) != 0) /* MariaDB ignores the case. */
            continue;
        same += count < table->column_count &&
                strcmp(row[CATALOGUE_NAME], table->columns[count].name) == 0 &&
                strcmp(row[CATALOGUE_TYPE], table->columns[count].source_type) == 0 &&
                strcmp(row[CATALOGUE_COLLATION], own_of(table, count)->collation) == 0;
        count++;
    }
    return (same == count && count == table->column_count) ||
           error_set(err, ERROR_CONFLICT, "the table has been altered");
}

bool mysql_chunk_copy(struct mysql_link *link, const struct binlog_reader *reader,
                      struct cdc_chunk *chunk, struct error *err)
{
    struct reading reading = {.chunk = chunk};
    size_t count = chunk->table->column_count;
    reading.row = arena_alloc(&reading.arena, count, sizeof *reading.row);
    reading.rooms = arena_alloc(&reading.arena, count, sizeof *reading.rooms);
    reading.key_cells = arena_alloc(&reading.arena, chunk->order_count, sizeof *reading.key_cells);
    bool ok = snapshot_begin(link, reader, err) && hold_definition(link, &reading, err) &&
              make_query(&reading, err) &&
              link_each(link, buffer_bytes(&reading.query), take_row, &reading, err);
    struct error later;
    ok = link_run(link, "ROLLBACK", ok ? err : &later) && ok;
    buffer_free(&reading.query);
    arena_free(&reading.arena);
    return ok;
}
