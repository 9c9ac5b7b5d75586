/* The messages of a client that has logged in. */
#include <stdlib.h>

#include "base/utf8.h"
#include "pg/command.h"
#include "pg/statement.h"
#include "sql/text.h"

void pg_send_ready(struct pg_connection *connection)
{
    if (connection->transaction == 'I')
        portals_close(connection, false);
    connection->skips_to_sync = false;
    pg_settings_report(&connection->settings, &connection->output);
    size_t start = pg_begin(&connection->output, 'Z');
    buffer_byte(&connection->output, (uint8_t)connection->transaction);
    pg_end(&connection->output, start);
}

void pg_interrupt(struct pg_connection *connection, const char *why)
{
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "canceling statement due to %s", why);
    if (connection->run.portal)
        pg_fail(connection, STATE_CANCELLED, &err);
}

static void run_text(struct pg_connection *connection, const char *name, const char *text,
                     struct pg_ask ask)
{
    struct pg_portal *portal = NULL;
    struct error err;
    if (portal_open(connection, name, text, "", NULL, &portal, &err))
        command_run(portal, ask);
    else
        pg_fail(connection, NULL, &err);
}

/* ---- Query ---- */

static const char *skip_empty(const char *text)
{
    for (text = text_skip_blank(text); *text == ';';)
        text = text_skip_blank(text + 1);
    return text;
}

void pg_continue_script(struct pg_connection *connection)
{
    const char *start = skip_empty(connection->unread);
    if (!*start) {
        free(connection->script);
        connection->script = NULL;
        pg_send_ready(connection);
        return;
    }
    connection->unread = text_statement_end(start);
    char *text = mem_copy(start, (size_t)(connection->unread - start));
    run_text(connection, "", text, (struct pg_ask){UINT64_MAX, true, true});
    free(text);
}

static void begin_script(struct pg_connection *connection, struct wire *body)
{
    struct error err;
    connection->unread = connection->script = mem_strdup(pg_read_string(body));
    statement_close(connection, "");
    if (!*skip_empty(connection->script))
        pg_put_empty(&connection->output, 'I');
    if (!utf8_valid(bytes_of(connection->script))) {
        error_format(&err, ERROR_INVALID, "the query is not UTF-8");
        pg_fail(connection, "22021", &err);
    }
}

/* ---- The extended protocol ---- */

static void describe_statement(struct pg_connection *connection, const char *name)
{
    enum { OID_OF_TEXT = 25 };
    const struct pg_statement *statement = statement_find(connection, name);
    if (!statement || !command_may_run(connection, statement->text))
        return;
    if (command_is_query(connection, statement->text)) {
        portal_describe_statement(connection, name);
        return;
    }
    size_t start = pg_begin(&connection->output, 't');
    pg_put16(&connection->output, (int32_t)statement->parameter_count);
    for (size_t i = 0; i < statement->parameter_count; i++)
        pg_put32(&connection->output, statement->oids[i] ? statement->oids[i] : OID_OF_TEXT);
    pg_end(&connection->output, start);
    run_text(connection, PORTAL_FOR_DESCRIBING, statement->text,
             (struct pg_ask){.describes = true});
}

static void describe(struct pg_connection *connection, struct wire *body)
{
    uint8_t kind = wire_u8(body);
    const char *name = pg_read_string(body);
    struct pg_portal *portal = kind == 'S' ? NULL : portal_find(connection, name);
    if (kind == 'S')
        describe_statement(connection, name);
    else if (portal)
        command_run(portal, (struct pg_ask){.describes = true});
}

static void execute(struct pg_connection *connection, struct wire *body)
{
    struct pg_portal *portal = portal_find(connection, pg_read_string(body));
    int32_t limit = (int32_t)wire_be32(body);
    if (portal)
        command_run(portal, (struct pg_ask){limit > 0 ? (uint64_t)limit : UINT64_MAX, false, true});
}

static void close_named(struct pg_connection *connection, struct wire *body)
{
    uint8_t kind = wire_u8(body);
    const char *name = pg_read_string(body);
    struct pg_portal *portal = map_get(&connection->portals, bytes_of(name));
    if (kind == 'S')
        statement_close(connection, name);
    else if (portal)
        portal_close(portal);
    pg_put_empty(&connection->output, '3');
}

void pg_handle(struct pg_connection *connection, uint8_t type, struct wire *body)
{
    static void (*const handlers[UINT8_MAX + 1])(struct pg_connection *, struct wire *) = {
        ['Q'] = begin_script, ['P'] = statement_parse, ['B'] = statement_bind,
        ['D'] = describe,     ['E'] = execute,         ['C'] = close_named,
    };
    if (type == 'X') {
        pg_hang_up(connection);
    } else if (type == 'S') {
        pg_send_ready(connection);
    } else if (handlers[type] && !connection->skips_to_sync) {
        handlers[type](connection, body);
    } else if (!handlers[type] && type != 'H') { /* Flush: nothing is ever held back */
        struct error err;
        error_format(&err, ERROR_PROTOCOL, "tarn takes no message of type %d", type);
        pg_fail_for_good(connection, NULL, &err);
    }
}
