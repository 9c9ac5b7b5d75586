#include "pg/server.h"

#include <stdlib.h>

#include "base/metrics.h"
#include "pg/connection.h"

enum { TICK_MS = 100, LISTEN_BACKLOG = 1024, CLOSING_MS = 5000 };

void pg_release_server(struct pg_server *server)
{
    if (--server->handle_count == 0)
        free(server);
}

static void on_closed(uv_handle_t *handle)
{
    pg_release_server(handle->data);
}

static void check_time(struct pg_connection *connection)
{
    struct error err;
    int64_t now_ms = pg_now_ms(connection);
    int64_t timeout_ms = connection->settings.timeout_ms;
    if (connection->phase == PG_CLOSING) {
        if (now_ms - connection->phase_ms > CLOSING_MS)
            pg_drop(connection);
        return;
    }
    if (connection->phase != PG_READY && now_ms - connection->phase_ms > PG_LOGIN_MS) {
        error_format(&err, ERROR_LIMIT, "logging in may take %d seconds", PG_LOGIN_MS / 1000);
        pg_fail_for_good(connection, STATE_CANCELLED, &err);
    } else if (connection->phase == PG_READY &&
               !auth_is_current(connection->server->options.auth, &connection->principal)) {
        error_format(&err, ERROR_FORBIDDEN, "this session's credentials no longer hold");
        error_format_hint(&err, "Log in again.");
        pg_fail_for_good(connection, "28000", &err);
    } else if (connection->run.portal && timeout_ms > 0 &&
               now_ms - connection->run.began_ms > timeout_ms) {
        pg_interrupt(connection, "statement timeout");
    } else if (connection->muted_until_ms && now_ms >= connection->muted_until_ms) {
        connection->muted_until_ms = 0;
    } else {
        return;
    }
    pg_advance(connection);
}

static void on_tick(uv_timer_t *tick)
{
    struct pg_server *server = tick->data;
    for (struct pg_connection *at = LIST_FIRST(&server->connections), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        check_time(at);
    }
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0)
        pg_accept(listener->data);
}

static int listen_on(uv_tcp_t *listener, const char *host, uint16_t port)
{
    struct sockaddr_in6 address;
    int status = strchr(host, ':') ? uv_ip6_addr(host, port, &address)
                                   : uv_ip4_addr(host, port, (struct sockaddr_in *)&address);
    status = status ? status : uv_tcp_bind(listener, (struct sockaddr *)&address, 0);
    return status ? status : uv_listen((uv_stream_t *)listener, LISTEN_BACKLOG, on_connection);
}

bool pg_server_open(uv_loop_t *loop, const struct pg_options *options, struct pg_server **out,
                    struct error *err)
{
    struct pg_server *server = mem_alloc(sizeof *server);
    *server = (struct pg_server){.options = *options, .handle_count = 2};
    uv_tcp_init(loop, &server->listener);
    uv_timer_init(loop, &server->tick);
    server->listener.data = server->tick.data = server;
    int status = listen_on(&server->listener, options->host, options->port);
    if (status != 0) {
        pg_server_close(server);
        error_errno(err, -status, "cannot listen for PostgreSQL clients on %s:%d", options->host,
                    options->port);
        return error_hint(err, "Pick another address with --pg.");
    }
    uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
    *out = server;
    return true;
}

void pg_server_close(struct pg_server *server)
{
    if (!server)
        return;
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "the node is stopping");
    while (!LIST_EMPTY(&server->connections)) {
        struct pg_connection *connection = LIST_FIRST(&server->connections);
        pg_fail_for_good(connection, "57P01", &err);
        pg_advance(connection);
        pg_drop(connection);
    }
    uv_close((uv_handle_t *)&server->listener, on_closed);
    uv_close((uv_handle_t *)&server->tick, on_closed);
}

void pg_server_metrics(const struct pg_server *server, struct buffer *out)
{
    const struct metric metrics[] = {
        {"tarn_pg_connections", METRIC_GAUGE, "Open connections to the PostgreSQL port.",
         server->connection_count},
        {"tarn_pg_queries_total", METRIC_COUNTER, "Its queries that went to a worker.",
         server->query_count},
        {"tarn_pg_errors_total", METRIC_COUNTER, "Errors that it sent.", server->failure_count},
        {"tarn_pg_sent_bytes_total", METRIC_COUNTER, "Bytes that it wrote.", server->sent_bytes},
    };
    metrics_list(out, metrics, ARRAY_COUNT(metrics));
}
