/* From a connection's first message to its first ReadyForQuery. */
#include <stdlib.h>

#include "audit/audit.h"
#include "base/utf8.h"
#include "pg/connection.h"

#define MECHANISM "SCRAM-SHA-256"

enum {
    PROTOCOL_3 = 3 << 16,
    REQUEST_CANCEL = 80877102,
    REQUEST_TLS = 80877103,
    REQUEST_GSS = 80877104,
};

enum challenge { LOGIN_OK = 0, LOGIN_SASL = 10, LOGIN_SASL_CONTINUE = 11, LOGIN_SASL_FINAL = 12 };

static size_t begin_challenge(struct pg_connection *connection, enum challenge kind)
{
    size_t start = pg_begin(&connection->output, 'R');
    pg_put32(&connection->output, kind);
    return start;
}

static void welcome(struct pg_connection *connection)
{
    struct buffer *out = &connection->output;
    struct io *io = connection->server->options.runtime->io;
    connection->phase = PG_READY;
    connection->pid = connection->server->last_pid = connection->server->last_pid % INT32_MAX + 1;
    io->random(io, &connection->secret, sizeof connection->secret);
    pg_end(out, begin_challenge(connection, LOGIN_OK));
    size_t start = pg_begin(out, 'K');
    pg_put32(out, connection->pid);
    pg_put32(out, connection->secret);
    pg_end(out, start);
    pg_send_ready(connection);
}

static void cancel(struct pg_connection *connection, struct wire *body)
{
    uint32_t pid = wire_be32(body);
    uint32_t secret = wire_be32(body);
    struct pg_connection *other = LIST_FIRST(&connection->server->connections);
    while (other && (other->phase != PG_READY || other->pid != pid))
        other = LIST_NEXT(other, link);
    if (other && other->secret == secret) {
        pg_interrupt(other, "user request");
        pg_advance(other);
    }
    pg_hang_up(connection);
}

/* ---- The start ---- */

/* `unknown` gets the names of the protocol's options. */
static bool read_parameters(struct pg_connection *connection, struct wire *body,
                            struct buffer *unknown, size_t *unknown_count, struct error *err)
{
    const char *user = "";
    const char *database = "";
    pg_settings_init(&connection->settings);
    for (const char *name = pg_read_string(body); *name; name = pg_read_string(body)) {
        const char *value = pg_read_string(body);
        if (!utf8_valid(bytes_of(name)) || !utf8_valid(bytes_of(value)))
            return error_set(err, ERROR_PROTOCOL, "a connection's parameters must be UTF-8");
        if (strcmp(name, "user") == 0) {
            user = value;
        } else if (strcmp(name, "database") == 0) {
            database = value;
        } else if (strncmp(name, "_pq_.", strlen("_pq_.")) == 0) {
            pg_put_string(unknown, name);
            ++*unknown_count;
        } else {
            TRY(pg_settings_start_with(&connection->settings, name, value, err));
        }
    }
    if (body->failed || !*user || strlen(user) > PG_NAME_BYTES_MAX ||
        strlen(database) > PG_NAME_BYTES_MAX)
        return error_set(err, ERROR_PROTOCOL,
                         "a connection needs a user, and names of up to %d bytes",
                         PG_NAME_BYTES_MAX);
    connection->user = mem_strdup(user);
    connection->database = mem_strdup(*database ? database : user);
    return true;
}

static bool read_start(struct pg_connection *connection, uint32_t version, struct wire *body,
                       struct error *err)
{
    if (version >> 16 != PROTOCOL_3 >> 16)
        return error_set(err, ERROR_UNSUPPORTED, "tarn speaks version 3 of PostgreSQL's protocol");
    struct buffer unknown = {0};
    size_t unknown_count = 0;
    bool ok = read_parameters(connection, body, &unknown, &unknown_count, err);
    if (ok && (version != PROTOCOL_3 || unknown_count > 0)) {
        size_t start = pg_begin(&connection->output, 'v');
        pg_put32(&connection->output, PROTOCOL_3);
        pg_put32(&connection->output, (int64_t)unknown_count);
        buffer_append(&connection->output, unknown.data, unknown.size);
        pg_end(&connection->output, start);
    }
    buffer_free(&unknown);
    return ok;
}

static void start_session(struct pg_connection *connection, uint32_t version, struct wire *body)
{
    const struct pg_server *server = connection->server;
    struct error err;
    if (server->options.identity && !connection->tls) {
        error_format(&err, ERROR_FORBIDDEN, "this port takes only TLS");
        error_format_hint(&err, "Connect with sslmode=verify-full.");
        pg_fail_for_good(connection, "28000", &err);
    } else if (server->connection_count > server->options.connections_max) {
        error_format(&err, ERROR_LIMIT, "the PostgreSQL port has its %zu connections",
                     server->options.connections_max);
        error_format_hint(&err, "Close some, or raise the node setting pg.connections.");
        pg_fail_for_good(connection, "53300", &err);
    } else if (!read_start(connection, version, body, &err)) {
        pg_fail_for_good(connection, NULL, &err);
    } else if (auth_is_required(server->options.auth)) {
        size_t start = begin_challenge(connection, LOGIN_SASL);
        pg_put_string(&connection->output, MECHANISM);
        buffer_byte(&connection->output, 0);
        pg_end(&connection->output, start);
        connection->phase = PG_SASL_FIRST;
    } else {
        connection->principal = PRINCIPAL_ANONYMOUS;
        welcome(connection);
    }
}

static void read_first(struct pg_connection *connection, struct wire *body)
{
    uint32_t code = wire_be32(body);
    bool offers_tls = connection->server->options.identity && !connection->tls;
    if (code == REQUEST_CANCEL) {
        cancel(connection, body);
    } else if (code == REQUEST_TLS && offers_tls) {
        buffer_byte(&connection->output, 'S');
        pg_begin_tls(connection);
    } else if (code == REQUEST_TLS || code == REQUEST_GSS) {
        buffer_byte(&connection->output, 'N');
    } else {
        start_session(connection, code, body);
    }
}

/* ---- The password ---- */

static bool challenge(struct pg_connection *connection, struct wire *body, struct error *err)
{
    const struct pg_options *options = &connection->server->options;
    const char *mechanism = pg_read_string(body);
    struct bytes message = wire_bytes(body, wire_be32(body));
    if (body->failed || strcmp(mechanism, MECHANISM) != 0)
        return error_set(err, ERROR_PROTOCOL, "this port takes only " MECHANISM);
    TRY(scram_begin(&connection->scram, SCRAM_SHA_256, message, err));
    struct scram_verifier verifier;
    auth_find_verifier(options->auth, connection->user, SCRAM_SHA_256, &verifier,
                       &connection->principal);
    size_t start = begin_challenge(connection, LOGIN_SASL_CONTINUE);
    scram_challenge(&connection->scram, &verifier, options->runtime->io, &connection->output);
    pg_end(&connection->output, start);
    connection->phase = PG_SASL_FINAL;
    return true;
}

static bool audit_failure(const struct pg_connection *connection)
{
    audit_record(connection->server->options.audit,
                 &(struct audit_event){.user = connection->user,
                                       .address = connection->peer,
                                       .door = "pg",
                                       .action = "login",
                                       .detail = MECHANISM,
                                       .outcome = AUDIT_UNAUTHENTICATED});
    return false;
}

static bool check_proof(struct pg_connection *connection, struct wire *body, struct error *err)
{
    struct auth *auth = connection->server->options.auth;
    TRY(auth_may_try(auth, connection->user, connection->peer, err) || audit_failure(connection));
    size_t start = begin_challenge(connection, LOGIN_SASL_FINAL);
    if (!scram_finish(&connection->scram, wire_bytes(body, body->left), &connection->output, err)) {
        connection->output.size = start - 1;
        auth_note_failure(auth, connection->user, connection->peer);
        return audit_failure(connection);
    }
    pg_end(&connection->output, start);
    welcome(connection);
    return true;
}

void pg_login(struct pg_connection *connection, uint8_t type, struct wire *body)
{
    struct error err;
    if (connection->phase == PG_STARTING) {
        read_first(connection, body);
        return;
    }
    bool ok = type != 'p' ? error_set(&err, ERROR_PROTOCOL, "a password must come first")
              : connection->phase == PG_SASL_FIRST ? challenge(connection, body, &err)
                                                   : check_proof(connection, body, &err);
    if (!ok)
        pg_fail_for_good(connection, err.code == ERROR_FORBIDDEN ? "28P01" : NULL, &err);
}
