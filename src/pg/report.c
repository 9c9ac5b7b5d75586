/* How a statement ends. */
#include "pg/connection.h"
#include "pg/portal.h"

static const char *find_state(const struct error *err)
{
    switch (err->code) {
    case ERROR_INVALID:
        return "42000";
    case ERROR_NOT_FOUND:
        return "42P01";
    case ERROR_EXISTS:
        return "42710";
    case ERROR_FORBIDDEN:
        return "42501";
    case ERROR_LIMIT:
        return "54000";
    case ERROR_UNSUPPORTED:
        return "0A000";
    case ERROR_PROTOCOL:
        return "08P01";
    case ERROR_CORRUPT:
        return "XX001";
    case ERROR_FULL:
    case ERROR_UNAVAILABLE:
        return "53000";
    default:
        return "58000";
    }
}

static void put_field(struct buffer *out, char code, const char *text)
{
    buffer_byte(out, (uint8_t)code);
    pg_put_string(out, text);
}

static void send_error(struct pg_connection *connection, const char *severity, const char *state,
                       const struct error *err)
{
    struct buffer *out = &connection->output;
    size_t start = pg_begin(out, 'E');
    put_field(out, 'S', severity);
    put_field(out, 'V', severity);
    put_field(out, 'C', state ? state : find_state(err));
    put_field(out, 'M', err->message);
    if (*err->hint)
        put_field(out, 'H', err->hint);
    /* Drivers know by this name that they should prepare the statement again. */
    if (state && strcmp(state, STATE_STALE_PLAN) == 0)
        put_field(out, 'R', "RevalidateCachedQuery");
    buffer_byte(out, 0);
    pg_end(out, start);
    connection->server->failure_count++;
}

void pg_fail(struct pg_connection *connection, const char *state, const struct error *err)
{
    send_error(connection, "ERROR", state, err);
    if (connection->run.portal)
        portal_close(connection->run.portal);
    if (connection->transaction == 'T')
        connection->transaction = 'E';
    if (connection->script)
        connection->unread = "";
    else
        connection->skips_to_sync = true;
}

void pg_fail_for_good(struct pg_connection *connection, const char *state, const struct error *err)
{
    if (connection->phase != PG_CLOSING)
        send_error(connection, "FATAL", state, err);
    pg_hang_up(connection);
}

void pg_complete(struct pg_connection *connection, const char *tag)
{
    size_t start = pg_begin(&connection->output, 'C');
    pg_put_string(&connection->output, tag);
    pg_end(&connection->output, start);
}
