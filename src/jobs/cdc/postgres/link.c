#include "jobs/cdc/postgres/link.h"

#include <stdio.h>
#include <stdlib.h>

enum { VERSION_MIN = 140000 };

/* Older servers lack some of these. Timeouts are off, as a chunk may wait for the node. The limit
 * on locks is past the second after which an autovacuum gives way. */
static const char settings[] =
    "SET search_path = pg_catalog, pg_temp;"
    "SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES"
    " ('DateStyle', 'ISO, YMD'), ('TimeZone', 'UTC'), ('IntervalStyle', 'iso_8601'),"
    " ('extra_float_digits', '3'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'),"
    " ('quote_all_identifiers', 'off'), ('row_security', 'off'), ('jit', 'off'),"
    " ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', "
    "'off'),"
    " ('synchronous_commit', 'local'), ('statement_timeout', '0'), ('transaction_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('lock_timeout', '%s')) wanted (name, value) USING (name)";

static const char *const tls_modes[] = {
    [CDC_TLS_PREFER] = "prefer",           [CDC_TLS_DISABLE] = "disable",
    [CDC_TLS_REQUIRE] = "require",         [CDC_TLS_VERIFY_CA] = "verify-ca",
    [CDC_TLS_VERIFY_FULL] = "verify-full",
};

static bool fail_with_first_line(enum error_code code, const char *text, struct error *err)
{
    return error_set(err, code, "PostgreSQL: %.*s", (int)strcspn(text, "\n"), text);
}

bool pg_lost(struct pg_link *link, struct error *err)
{
    const char *text = pq.errorMessage(link->connection);
    if (!*text)
        return error_set(err, ERROR_UNAVAILABLE, "PostgreSQL has ended the connection");
    return fail_with_first_line(ERROR_UNAVAILABLE, text, err);
}

static enum error_code code_of(const char *state)
{
    static const struct {
        const char *prefix;
        enum error_code code;
    } codes[] = {
        {"08", ERROR_UNAVAILABLE}, {"53", ERROR_UNAVAILABLE}, {"57", ERROR_UNAVAILABLE},
        {"40", ERROR_CONFLICT},    {"55P03", ERROR_CONFLICT}, {"55006", ERROR_CONFLICT},
        {"42P01", ERROR_CONFLICT}, {"3F000", ERROR_CONFLICT}, {"42501", ERROR_FORBIDDEN},
    };
    for (size_t i = 0; i < ARRAY_COUNT(codes); i++)
        if (strncmp(state, codes[i].prefix, strlen(codes[i].prefix)) == 0)
            return codes[i].code;
    return ERROR_INVALID;
}

static bool keep(struct pg_link *link, PGresult *result, struct error *err)
{
    pq.clear(link->result);
    link->result = result;
    ExecStatusType status = pq.resultStatus(result);
    if (status != PGRES_FATAL_ERROR && status != PGRES_BAD_RESPONSE)
        return true;
    const char *state = pq.resultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    snprintf(link->state, sizeof link->state, "%s", state ? state : "");
    if (!state || !message)
        return pg_lost(link, err);
    bool is_connected = pq.status(link->connection) == CONNECTION_OK;
    return fail_with_first_line(is_connected ? code_of(state) : ERROR_UNAVAILABLE, message, err);
}

bool pg_run(struct pg_link *link, struct error *err, const char *format, ...)
{
    struct buffer statements = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&statements, format, arguments);
    va_end(arguments);
    PGresult *result = pq.exec(link->connection, buffer_string(&statements));
    buffer_free(&statements);
    return keep(link, result, err);
}

bool pg_query(struct pg_link *link, const char *statement, const char *first, const char *second,
              struct error *err)
{
    const char *values[] = {first, second};
    int count = (first != NULL) + (second != NULL);
    return keep(
        link, pq.execParams(link->connection, statement, count, NULL, values, NULL, NULL, 0), err);
}

bool pg_finish_copy(struct pg_link *link, struct error *err)
{
    return keep(link, pq.getResult(link->connection), err);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static bool dial(struct pg_link *link, const struct cdc_options *options, enum pg_link_kind kind,
                 struct error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", options->port ? options->port : 5432);
    const char *pairs[][2] = {
        {"host", options->host},
        {"port", port},
        {"user", options->user},
        {"password", options->password},
        {"dbname", options->database},
        {"sslmode", tls_modes[options->tls]},
        {"sslrootcert", options->tls_ca},
        {"sslcert", options->tls_cert},
        {"sslkey", options->tls_key},
        {"gssencmode", "disable"},
        {"replication", kind == PG_LINK_LOG ? "database" : "false"},
        {"application_name", options->label},
        {"client_encoding", "UTF8"},
        {"connect_timeout", "10"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "4"},
        {"tcp_user_timeout", "30000"},
    };
    const char *names[ARRAY_COUNT(pairs) + 1] = {0};
    const char *values[ARRAY_COUNT(pairs) + 1] = {0};
    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++) {
        names[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    /* The library gives a refusal no code. A server that is up both before and after one meant it.
     */
    for (int refusals = 0; refusals < 2; refusals++) {
        pg_disconnect(link);
        link->connection = pq.connectdbParams(names, values, 0);
        if (pq.status(link->connection) == CONNECTION_OK)
            return true;
        if (pq.pingParams(names, values, 0) != PQPING_OK) {
            fail_with_first_line(ERROR_UNAVAILABLE, pq.errorMessage(link->connection), err);
            return error_hint(err, "Check the URL's host, port and TLS options, and that the "
                                   "server is running.");
        }
    }
    fail_with_first_line(ERROR_FORBIDDEN, pq.errorMessage(link->connection), err);
    return error_hint(err, "Check the user, the password, the database and the TLS options, and "
                           "that pg_hba.conf lets this host in.");
}

static bool set_up(struct pg_link *link, enum pg_link_kind kind, struct error *err)
{
    pq.setNoticeProcessor(link->connection, ignore_notice, NULL);
    int version = pq.serverVersion(link->connection);
    if (version < VERSION_MIN) {
        error_set(err, ERROR_UNSUPPORTED, "the server is PostgreSQL %d", version / 10000);
        return error_hint(err, "Upgrade it to version %d or later.", VERSION_MIN / 10000);
    }
    /* Such a database holds any bytes, and would stop at the first that are not UTF-8. */
    const char *encoding = pq.parameterStatus(link->connection, "server_encoding");
    if (encoding && strcmp(encoding, "SQL_ASCII") == 0)
        TRY(pg_run(link, err, "SET client_encoding = SQL_ASCII"));
    /* Making a slot waits for open transactions, as for locks. */
    return pg_run(link, err, settings, kind == PG_LINK_LOG ? "0" : "1500");
}

bool pg_connect(struct pg_link *link, const struct cdc_options *options, enum pg_link_kind kind,
                struct error *err)
{
    TRY(pq_load(err));
    if (dial(link, options, kind, err) && set_up(link, kind, err))
        return true;
    pg_disconnect(link);
    return false;
}

void pg_disconnect(struct pg_link *link)
{
    if (link->connection) {
        pq.clear(link->result);
        pq.finish(link->connection);
    }
    *link = (struct pg_link){0};
}

size_t pg_row_count(const struct pg_link *link)
{
    return (size_t)pq.ntuples(link->result);
}

const char *pg_text(const struct pg_link *link, size_t row, int column)
{
    const char *text = pq.getvalue(link->result, (int)row, column);
    return text ? text : "";
}

int64_t pg_integer(const struct pg_link *link, size_t row, int column)
{
    return strtoll(pg_text(link, row, column), NULL, 10);
}

bool pg_flag(const struct pg_link *link, size_t row, int column)
{
    return pg_text(link, row, column)[0] == 't';
}

uint64_t pg_lsn(const struct pg_link *link, size_t row, int column)
{
    char *slash;
    uint64_t high = strtoull(pg_text(link, row, column), &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

static void quote(struct buffer *out, struct bytes text, uint8_t mark)
{
    buffer_byte(out, mark);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == mark)
            buffer_byte(out, mark);
        buffer_byte(out, text.data[i]);
    }
    buffer_byte(out, mark);
}

void pg_quote_name(struct buffer *out, const char *name)
{
    quote(out, bytes_of(name), '"');
}

/* Doubling is enough under standard_conforming_strings, in an encoding that extends ASCII. */
void pg_quote_text(struct buffer *out, struct bytes text)
{
    quote(out, text, '\'');
}
