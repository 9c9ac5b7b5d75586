/* One query finds the key at which a chunk ends, and another reads the range up to that. A single
 * sorted query would lose rows: a sort goes by the first `max_sort_length` bytes, and cuts between
 * keys that its collation finds equal. It also fails on large rows.
 *
 * CURSOR, version 1: that number as a byte; a 4-byte checksum of what decides the key's order; and
 * for each of its columns a varint size and the value. That is the server's text for it, or a
 * string's bytes in its own character set. A cursor with another checksum starts the table again:
 * under a new collation it would skip rows. */
#include "jobs/cdc/mysql/chunk.h"

#include "base/checksum.h"
#include "jobs/cdc/mysql/catalogue.h"
#include "jobs/cdc/mysql/checks.h"
#include "jobs/cdc/mysql/snapshot.h"
#include "jobs/cdc/mysql/text_values.h"

enum { CURSOR_VERSION = 1, CURSOR_HEADER_BYTES = 5 };

struct reading {
    struct cdc_chunk *chunk;
    struct arena arena;
    struct buffer query;
    struct cdc_value *row;
    struct text_room *rooms;
    uint32_t order_checksum;
    bool has_rows;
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

/* JSON and geometries do not compare with a literal as they sort, so they go by their bytes. */
static bool has_no_order(const struct cdc_column *column)
{
    return has_type(column, "json") ||
           (column->type.id == TYPE_BINARY && !strstr(column->source_type, "binary") &&
            !strstr(column->source_type, "blob"));
}

static const struct catalogue_column *own_of(const struct cdc_table *table, size_t column)
{
    return (const struct catalogue_column *)table->own + column;
}

/* ---- The queries ---- */

static void put_expression(struct buffer *query, const char *before, const char *name,
                           const char *after)
{
    buffer_text(query, before);
    link_put_name(query, name);
    buffer_text(query, after);
}

static uint32_t order_checksum_of(const struct cdc_chunk *chunk)
{
    uint32_t checksum = 0;
    for (size_t i = 0; i < chunk->order_count; i++) {
        const struct cdc_column *column = &chunk->table->columns[chunk->order[i]];
        const char *order = has_members(column) ? column->source_type
                                                : own_of(chunk->table, chunk->order[i])->collation;
        checksum = checksum_crc32c(checksum, bytes_make(order, strlen(order) + 1));
    }
    return checksum;
}

static void put_cell(struct buffer *query, const struct cdc_column *column)
{
    /* The text of a plain FLOAT has only six digits. */
    bool is_real = column->type.id == TYPE_FLOAT || column->type.id == TYPE_DOUBLE;
    put_expression(query, "", column->name,
                   is_real                   ? " * 1e0"
                   : has_type(column, "bit") ? " + 0"
                                             : "");
}

static void put_cursor_cell(struct buffer *query, const struct cdc_table *table, size_t index)
{
    const struct cdc_column *column = &table->columns[index];
    if (has_members(column))
        put_expression(query, "", column->name, " + 0");
    else if (*own_of(table, index)->charset || has_no_order(column))
        put_expression(query, "CAST(", column->name, " AS BINARY)");
    else
        put_cell(query, column);
}

static void put_key_part(struct reading *reading, const char *before, size_t part)
{
    const struct cdc_column *column = &reading->chunk->table->columns[reading->chunk->order[part]];
    bool is_cast = has_no_order(column);
    buffer_text(&reading->query, before);
    put_expression(&reading->query, is_cast ? "CAST(" : "", column->name,
                   is_cast ? " AS BINARY)" : "");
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
        charset = column->type.id == TYPE_BINARY || has_no_order(column) ? "binary" : "ascii";
    buffer_printf(query, "_%s ", charset);
    link_put_hex(query, value);
    return is_made_of(bytes_of(charset), "abcdefghijklmnopqrstuvwxyz0123456789");
}

enum side { AFTER, UP_TO };

/* "AND (a > 1 OR a = 1 AND b > 2)": the servers use no index for "(a, b) > (1, 2)". */
static bool put_bound(struct reading *reading, enum side side, struct bytes cursor,
                      struct error *err)
{
    const struct cdc_chunk *chunk = reading->chunk;
    for (size_t last = 0; last < chunk->order_count; last++) {
        struct wire values = wire_make(cursor);
        wire_take(&values, CURSOR_HEADER_BYTES);
        const char *sign = side == AFTER ? " > " : last + 1 < chunk->order_count ? " < " : " <= ";
        for (size_t i = 0; i <= last; i++) {
            put_key_part(reading, i ? " AND " : last ? " OR " : " AND (", i);
            buffer_text(&reading->query, i < last ? " = " : sign);
            struct bytes value = wire_bytes(&values, wire_varint(&values));
            if (values.failed ||
                !put_literal(&reading->query, chunk->table, chunk->order[i], value))
                return error_set(err, ERROR_CORRUPT, "the position of the copy is malformed");
        }
    }
    buffer_byte(&reading->query, ')');
    return true;
}

static bool is_first(const struct reading *reading)
{
    struct wire cursor = wire_make(reading->chunk->after);
    return wire_u8(&cursor) != CURSOR_VERSION || wire_le32(&cursor) != reading->order_checksum;
}

static void put_null_tests(struct reading *reading, const char *joint, const char *test)
{
    const struct cdc_chunk *chunk = reading->chunk;
    for (size_t i = 0; i < chunk->order_count; i++)
        if (own_of(chunk->table, chunk->order[i])->is_nullable)
            put_expression(&reading->query, joint, chunk->table->columns[chunk->order[i]].name,
                           test);
}

/* The rows that no earlier chunk had. */
static bool put_remainder(struct reading *reading, struct error *err)
{
    const struct cdc_chunk *chunk = reading->chunk;
    buffer_text(&reading->query, " FROM ");
    link_put_table(&reading->query, chunk->table->schema, chunk->table->name);
    buffer_text(&reading->query, " WHERE TRUE");
    return is_first(reading) || put_bound(reading, AFTER, chunk->after, err);
}

/* ---- Reading ---- */

static bool check_width(size_t count, size_t expected, struct error *err)
{
    return count == expected ||
           error_set(err, ERROR_PROTOCOL, "the server answered with %zu columns", count);
}

static bool take_end(void *context, const struct bytes *cells, size_t count, struct error *err)
{
    struct reading *reading = context;
    struct buffer *cursor = &reading->chunk->cursor;
    TRY(check_width(count, reading->chunk->order_count, err));
    buffer_byte(cursor, CURSOR_VERSION);
    store_le32(buffer_extend(cursor, 4), reading->order_checksum);
    for (size_t i = 0; i < count; i++) {
        buffer_varint(cursor, cells[i].size);
        buffer_append(cursor, cells[i].data, cells[i].size);
    }
    return true;
}

static bool find_end(struct mysql_link *link, struct reading *reading, struct error *err)
{
    struct cdc_chunk *chunk = reading->chunk;
    struct buffer *query = &reading->query;
    query->size = chunk->cursor.size = 0;
    for (size_t i = 0; i < chunk->order_count; i++) {
        buffer_text(query, i ? ", " : "SELECT ");
        put_cursor_cell(query, chunk->table, chunk->order[i]);
    }
    TRY(put_remainder(reading, err));
    put_null_tests(reading, " AND ", " IS NOT NULL");
    for (size_t i = 0; i < chunk->order_count; i++)
        put_key_part(reading, i ? ", " : " ORDER BY ", i);
    buffer_printf(query, " LIMIT 1 OFFSET %zu", chunk->rows_wanted - 1);
    TRY(link_each(link, buffer_bytes(query), take_end, reading, err));
    chunk->is_last = chunk->cursor.size == 0;
    return true;
}

static bool take_row(void *context, const struct bytes *cells, size_t count, struct error *err)
{
    struct reading *reading = context;
    struct cdc_chunk *chunk = reading->chunk;
    TRY(check_width(count, chunk->table->column_count, err));
    for (size_t i = 0; i < count; i++)
        text_value_read(&chunk->table->columns[i], cells[i], &reading->rooms[i], &reading->row[i]);
    reading->has_rows = true;
    return chunk->take(chunk->context, reading->row, err);
}

static bool read_range(struct mysql_link *link, struct reading *reading, struct error *err)
{
    const struct cdc_chunk *chunk = reading->chunk;
    struct buffer *query = &reading->query;
    query->size = 0;
    for (size_t i = 0; i < chunk->table->column_count; i++) {
        buffer_text(query, i ? ", " : "SELECT ");
        put_cell(query, &chunk->table->columns[i]);
    }
    TRY(put_remainder(reading, err));
    TRY(chunk->is_last || put_bound(reading, UP_TO, buffer_bytes(&chunk->cursor), err));
    if (is_first(reading))
        put_null_tests(reading, " OR ", " IS NULL");
    return link_each(link, buffer_bytes(query), take_row, reading, err);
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
    struct reading reading = {.chunk = chunk, .order_checksum = order_checksum_of(chunk)};
    size_t count = chunk->table->column_count;
    reading.row = arena_alloc(&reading.arena, count, sizeof *reading.row);
    reading.rooms = arena_alloc(&reading.arena, count, sizeof *reading.rooms);
    bool ok = snapshot_begin(link, reader, err) && hold_definition(link, &reading, err) &&
              find_end(link, &reading, err) && read_range(link, &reading, err);
    /* What the server refuses for one table, such as a damaged one, must not stop the others. */
    if (!ok && err->code == ERROR_IO && !reading.has_rows)
        err->code = ERROR_CONFLICT;
    struct error later;
    ok = link_run(link, "ROLLBACK", ok ? err : &later) && ok;
    buffer_free(&reading.query);
    arena_free(&reading.arena);
    return ok;
}
