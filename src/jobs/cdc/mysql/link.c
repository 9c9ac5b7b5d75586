#include "jobs/cdc/mysql/link.h"

#include <stdlib.h>

#include "jobs/cdc/mysql/connector.h"
#include "jobs/cdc/mysql/event.h"

#include <errmsg.h>
#include <mysqld_error.h>

enum { DEFAULT_PORT = 3306, MYSQL_IDLE_TOO_LONG = 4031 };

static enum error_code code_of(unsigned number)
{
    switch (number) {
    case ER_ACCESS_DENIED_ERROR:
    case ER_ACCESS_DENIED_NO_PASSWORD_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
    case ER_SPECIFIC_ACCESS_DENIED_ERROR:
    case ER_HOST_NOT_PRIVILEGED:
        return ERROR_FORBIDDEN;
    case ER_BAD_DB_ERROR:
    case ER_NO_SUCH_TABLE:
    case ER_BAD_FIELD_ERROR:
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
    case ER_TABLE_DEF_CHANGED:
        return ERROR_CONFLICT;
    case ER_CON_COUNT_ERROR:
    case ER_SERVER_SHUTDOWN:
    case ER_QUERY_INTERRUPTED:
    case ER_CONNECTION_KILLED:
    case MYSQL_IDLE_TOO_LONG:
        return ERROR_UNAVAILABLE;
    default:
        return number >= CR_MIN_ERROR && number <= CR_MAX_ERROR ? ERROR_UNAVAILABLE : ERROR_IO;
    }
}

void link_explain(const struct mysql_link *link, struct error *err)
{
    unsigned number = connector.mysql_errno(link->handle);
    error_format(err, code_of(number), "%s (error %u)", connector.mysql_error(link->handle),
                 number);
}

static void set_tls(MYSQL *handle, const struct cdc_options *options)
{
    if (options->tls == CDC_TLS_DISABLE)
        return;
    /* With no authority of the user's, any site's certificate would pass unless its name counts. */
    my_bool checks_name = options->tls == CDC_TLS_VERIFY_FULL ||
                          (options->tls == CDC_TLS_VERIFY_CA && !options->tls_ca);
    connector.mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){1});
    connector.mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &checks_name);
    if (options->tls_ca)
        connector.mysql_options(handle, MYSQL_OPT_SSL_CA, options->tls_ca);
    if (options->tls_cert)
        connector.mysql_options(handle, MYSQL_OPT_SSL_CERT, options->tls_cert);
    if (options->tls_key)
        connector.mysql_options(handle, MYSQL_OPT_SSL_KEY, options->tls_key);
}

static void set_options(MYSQL *handle, const struct cdc_options *options)
{
    /* "localhost" would otherwise mean a socket file, and the port be ignored. */
    connector.mysql_options(handle, MYSQL_OPT_PROTOCOL, &(unsigned){MYSQL_PROTOCOL_TCP});
    connector.mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    connector.mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){LINK_CONNECT_SECONDS});
    connector.mysql_options(handle, MYSQL_OPT_READ_TIMEOUT, &(unsigned){LINK_SILENCE_SECONDS});
    connector.mysql_options(handle, MYSQL_OPT_WRITE_TIMEOUT, &(unsigned){LINK_SILENCE_SECONDS});
    connector.mysql_options(handle, MYSQL_OPT_MAX_ALLOWED_PACKET,
                            &(unsigned long){BINLOG_EVENT_BYTES_MAX});
    connector.mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    /* The other ways send the password itself, so only a verified server may ask for them. */
    if (options->tls != CDC_TLS_VERIFY_FULL)
        connector.mysql_options(
            handle, MARIADB_OPT_RESTRICTED_AUTH,
            "mysql_native_password,caching_sha2_password,client_ed25519,parsec");
    set_tls(handle, options);
}

static bool connect_to_server(struct mysql_link *link, struct error *err)
{
    const struct cdc_options *options = link->options;
    unsigned port = options->port ? options->port : DEFAULT_PORT;
    set_options(link->handle, options);
    if (!connector.mysql_real_connect(link->handle, options->host, options->user,
                                      options->password ? options->password : "", NULL, port, NULL,
                                      0)) {
        link_explain(link, err);
        error_wrap(err, "cannot connect to %s:%u", options->host, port);
        if (connector.mysql_errno(link->handle) == CR_SSL_CONNECTION_ERROR)
            return error_hint(err, "Check the URL's sslmode, and that sslrootcert names the "
                                   "authority that signed the server's certificate.");
        if (err->code == ERROR_FORBIDDEN)
            return error_hint(err, "Check the user and the password, and whether the account "
                                   "allows this host or requires TLS.");
        return error_hint(err, "Check the host and the port, and that the server is running.");
    }
    if (options->tls >= CDC_TLS_REQUIRE && !connector.mysql_get_ssl_cipher(link->handle)) {
        error_set(err, ERROR_FORBIDDEN, "the server at %s:%u does not offer TLS", options->host,
                  port);
        return error_hint(err, "Give it ssl_cert and ssl_key, or put sslmode=prefer in the URL.");
    }
    return true;
}

static bool set_session(struct mysql_link *link, struct error *err)
{
    link->is_mariadb = strstr(connector.mysql_get_server_info(link->handle), "MariaDB") != NULL;
    link->version = connector.mysql_get_server_version(link->handle);
    /* Before 8.0.22, a YEAR column has no place in a table map's list of signs. */
    if (link->version < (link->is_mariadb ? 100500 : 80022)) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the server's version is %s, whose binlog does not "
                  "describe its columns",
                  connector.mysql_get_server_info(link->handle));
        return error_hint(err, "tarn follows MySQL from 8.0.22 and MariaDB from 10.5.");
    }
    /* The engine may stop reading for as long as its node is busy, so the server must be patient.
     * A lock is only ever held against us by a schema change, which is not worth waiting for. */
    TRY(link_run(link,
                 "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', "
                 "autocommit = 1, completion_type = 0, sql_select_limit = 18446744073709551615, "
                 "sql_big_selects = 1, lock_wait_timeout = 1, wait_timeout = 604800, "
                 "net_write_timeout = 604800",
                 err));
    TRY(link_run(
        link, link->is_mariadb ? "SET max_statement_time = 0" : "SET max_execution_time = 0", err));
    if (!link->is_mariadb && link->version >= 80030) /* The binlog has such a key in any case. */
        TRY(link_run(link, "SET show_gipk_in_create_table_and_information_schema = ON", err));
    return link_run(link, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", err);
}

bool link_open(struct mysql_link *link, const struct cdc_options *options, struct error *err)
{
    TRY(connector_load(err));
    *link = (struct mysql_link){.handle = connector.mysql_init(NULL), .options = options};
    if (!link->handle)
        return error_set(err, ERROR_IO, "MariaDB Connector/C cannot start");
    if (connect_to_server(link, err) && set_session(link, err))
        return true;
    link_close(link);
    return false;
}

void link_close(struct mysql_link *link)
{
    if (link->handle)
        connector.mysql_close(link->handle);
    link->handle = NULL;
}

/* ---- Queries ---- */

static bool succeeded(struct mysql_link *link, struct error *err)
{
    if (connector.mysql_errno(link->handle) == 0)
        return true;
    link_explain(link, err);
    return false;
}

bool link_each(struct mysql_link *link, struct bytes query, link_visit *visit, void *context,
               struct error *err)
{
    if (connector.mysql_real_query(link->handle, (const char *)query.data, query.size) != 0) {
        link_explain(link, err);
        return false;
    }
    size_t count = connector.mysql_field_count(link->handle);
    MYSQL_RES *result = count ? connector.mysql_use_result(link->handle) : NULL;
    if (!result)
        return succeeded(link, err);
    struct bytes *cells = mem_zalloc(count, sizeof *cells);
    bool ok = true;
    for (MYSQL_ROW row; ok && (row = connector.mysql_fetch_row(result));) {
        const unsigned long *sizes = connector.mysql_fetch_lengths(result);
        for (size_t i = 0; i < count; i++)
            cells[i] = bytes_make(row[i], sizes[i]);
        ok = !visit || visit(context, cells, count, err);
    }
    ok = ok && succeeded(link, err);
    connector.mysql_free_result(result);
    free(cells);
    return ok;
}

struct fetch {
    size_t width;
    struct arena *arena;
    struct link_rows found;
};

static bool keep_row(void *context, const struct bytes *cells, size_t count, struct error *err)
{
    struct fetch *fetch = context;
    if (count < fetch->width)
        return error_set(err, ERROR_PROTOCOL, "the server answered with %zu columns, not %zu",
                         count, fetch->width);
    const char **row = arena_alloc(fetch->arena, fetch->width, sizeof *row);
    for (size_t i = 0; i < fetch->width; i++)
        row[i] = arena_copy(fetch->arena, cells[i].data, cells[i].size);
    *ARRAY_PUSH(fetch->found.rows, fetch->found.count) = row;
    return true;
}

bool link_fetch(struct mysql_link *link, const char *query, size_t width, struct arena *arena,
                struct link_rows *out, struct error *err)
{
    struct fetch fetch = {.width = width, .arena = arena};
    bool ok = link_each(link, bytes_of(query), keep_row, &fetch, err);
    out->count = fetch.found.count;
    out->rows = arena_alloc(arena, out->count, sizeof *out->rows);
    for (size_t i = 0; i < out->count; i++)
        out->rows[i] = fetch.found.rows[i];
    free(fetch.found.rows);
    return ok;
}

bool link_fetch_row(struct mysql_link *link, const char *query, size_t width, struct arena *arena,
                    const char ***out, struct error *err)
{
    struct link_rows found;
    TRY(link_fetch(link, query, width, arena, &found, err));
    if (found.count != 1)
        return error_set(err, ERROR_PROTOCOL, "the server answered \"%.100s\" with %zu rows", query,
                         found.count);
    *out = found.rows[0];
    return true;
}

void link_put_name(struct buffer *query, const char *name)
{
    buffer_byte(query, '`');
    for (; *name; name++) {
        if (*name == '`')
            buffer_byte(query, '`');
        buffer_byte(query, (uint8_t)*name);
    }
    buffer_byte(query, '`');
}

void link_put_table(struct buffer *query, const char *schema, const char *name)
{
    link_put_name(query, schema);
    buffer_byte(query, '.');
    link_put_name(query, name);
}

void link_put_hex(struct buffer *query, struct bytes data)
{
    buffer_text(query, "X'");
    for (size_t i = 0; i < data.size; i++) {
        buffer_byte(query, (uint8_t) "0123456789abcdef"[data.data[i] >> 4]);
        buffer_byte(query, (uint8_t) "0123456789abcdef"[data.data[i] & 15]);
    }
    buffer_byte(query, '\'');
}
