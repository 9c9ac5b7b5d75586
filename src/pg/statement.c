#include "pg/statement.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/utf8.h"
#include "pg/portal.h"
#include "sql/postgres/literal.h"
#include "sql/text.h"

bool pg_hold(struct pg_server *server, size_t size, struct error *err)
{
    if (server->held_bytes + size > PG_HELD_BYTES_MAX) {
        error_set(err, ERROR_LIMIT, "the port's statements and portals take up their %d MiB",
                  PG_HELD_BYTES_MAX >> 20);
        return error_hint(err, "Close some, with DEALLOCATE ALL and CLOSE ALL.");
    }
    server->held_bytes += size;
    return true;
}

struct pg_statement *statement_find(struct pg_connection *connection, const char *name)
{
    struct pg_statement *statement = map_get(&connection->statements, bytes_of(name));
    if (!statement) {
        struct error err;
        error_format(&err, ERROR_NOT_FOUND, "prepared statement \"%s\" does not exist", name);
        pg_fail(connection, STATE_NO_STATEMENT, &err);
    }
    return statement;
}

void statement_close(struct pg_connection *connection, const char *name)
{
    struct pg_statement *statement = map_remove(&connection->statements, bytes_of(name));
    if (!statement)
        return;
    connection->server->held_bytes -= statement->held_bytes;
    free(statement->text);
    free(statement->oids);
    free(statement);
}

void statements_close(struct pg_connection *connection)
{
    struct map *all = &connection->statements;
    while (all->count > 0)
        statement_close(connection, (const char *)all->entries[all->count - 1].key.data);
    map_free(all, NULL);
}

/* ---- Parse ---- */

static bool check_text(const char *text, const char *end, struct error *err)
{
    while (*end == ';')
        end = text_skip_blank(end + 1);
    if (*end)
        return error_set(err, ERROR_INVALID, "a prepared statement is one statement, not several");
    return utf8_valid(bytes_of(text)) || error_set(err, ERROR_INVALID, "the query is not UTF-8");
}

static bool parse(struct pg_connection *connection, struct wire *body, struct error *err)
{
    const char *name = pg_read_string(body);
    const char *text = pg_read_string(body);
    size_t typed_count = wire_be16(body);
    const uint8_t *oids = wire_take(body, typed_count * 4);
    if (body->failed)
        return error_set(err, ERROR_PROTOCOL, "the message Parse is cut short");
    const char *end = text_statement_end(text);
    TRY(check_text(text, end, err));
    size_t count = parameters_count(text);
    count = count > typed_count ? count : typed_count;
    if (!*name)
        statement_close(connection, name);
    if (map_get(&connection->statements, bytes_of(name)))
        return error_set(err, ERROR_EXISTS, "prepared statement \"%s\" already exists", name);
    if (count > PG_PARAMETERS_MAX || connection->statements.count >= PG_STATEMENTS_MAX)
        return error_set(err, ERROR_LIMIT,
                         "a session can have %d prepared statements, each with %d parameters",
                         PG_STATEMENTS_MAX, PG_PARAMETERS_MAX);
    size_t held_bytes = strlen(name) + strlen(text) + count * sizeof(uint32_t);
    TRY(pg_hold(connection->server, held_bytes, err));
    struct pg_statement *statement = mem_alloc(sizeof *statement);
    *statement = (struct pg_statement){.text = mem_copy(text, (size_t)(end - text)),
                                       .oids = mem_zalloc(count, sizeof(uint32_t)),
                                       .parameter_count = count,
                                       .held_bytes = held_bytes};
    for (size_t i = 0; i < typed_count; i++)
        statement->oids[i] = load_be32(oids + 4 * i);
    map_put(&connection->statements, bytes_of(name), statement);
    return true;
}

void statement_parse(struct pg_connection *connection, struct wire *body)
{
    struct error err;
    if (parse(connection, body, &err))
        pg_put_empty(&connection->output, '1');
    else
        pg_fail(connection, NULL, &err);
}

/* ---- Bind ---- */

/* As pg_rows_send takes them. */
static const char *read_formats(struct wire *body, struct arena *arena)
{
    size_t count = wire_be16(body);
    char *formats = arena_alloc(arena, count + 1, 1);
    for (size_t i = 0; i < count; i++)
        formats[i] = wire_be16(body) == PG_FORMAT_TEXT ? '0' : '1';
    return formats;
}

static bool fill(const struct pg_statement *statement, struct wire *body, struct arena *arena,
                 struct buffer *out, struct error *err)
{
    const char *formats = read_formats(body, arena);
    size_t format_count = strlen(formats);
    size_t count = wire_be16(body);
    if (count != statement->parameter_count || (format_count > 1 && format_count != count))
        return error_set(err, ERROR_PROTOCOL, "the statement takes %zu parameters, and got %zu",
                         statement->parameter_count, count);
    const char **constants = arena_alloc(arena, count, sizeof *constants);
    size_t total_bytes = 0;
    for (size_t i = 0; i < count && total_bytes <= PG_BOUND_BYTES_MAX; i++) {
        uint32_t size = wire_be32(body);
        struct bytes value = size == UINT32_MAX ? (struct bytes){0} : wire_bytes(body, size);
        if (!literal_write(pg_typing_of_oid(statement->oids[i]), value,
                           formats[format_count > 1 ? i : 0] == '1', out, err))
            return error_wrap(err, "parameter $%zu", i + 1);
        constants[i] = arena_copy(arena, out->data, out->size);
        total_bytes += out->size;
        out->size = 0;
    }
    if (total_bytes <= PG_BOUND_BYTES_MAX)
        parameters_fill(statement->text, constants, count, PG_BOUND_BYTES_MAX, out);
    return (total_bytes <= PG_BOUND_BYTES_MAX && out->size <= PG_BOUND_BYTES_MAX) ||
           error_set(err, ERROR_LIMIT, "the query with its parameters is longer than %d MiB",
                     PG_BOUND_BYTES_MAX >> 20);
}

void statement_bind(struct pg_connection *connection, struct wire *body)
{
    const char *portal_name = pg_read_string(body);
    const char *name = pg_read_string(body);
    const struct pg_statement *statement = statement_find(connection, name);
    if (!statement)
        return;
    struct arena arena = {0};
    struct buffer text = {0};
    struct error err;
    struct pg_portal *portal = NULL;
    bool ok = fill(statement, body, &arena, &text, &err);
    const char *formats = read_formats(body, &arena);
    ok = ok &&
         (!body->failed || error_set(&err, ERROR_PROTOCOL, "the message Bind is cut short")) &&
         portal_open(connection, portal_name, buffer_string(&text), formats, name, &portal, &err);
    if (ok)
        pg_put_empty(&connection->output, '2');
    else
        pg_fail(connection, NULL, &err);
    buffer_free(&text);
    arena_free(&arena);
}
