#include "kafka/server.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "kafka/connection.h"

enum {
    TICK_MS = 100,
    LISTEN_BACKLOG = 1024,
    SPARES_IDLE_MS = 5000,
    LOG_WINDOW_MS = 10000,
    LOG_WINDOW_LINES = 100,
};

int64_t server_now_ms(const struct kafka_server *server)
{
    return server->runtime->io->steady_ms(server->runtime->io);
}

void server_log(struct kafka_server *server, const char *peer, const char *what,
                const struct error *err)
{
    int64_t now_ms = server_now_ms(server);
    if (now_ms - server->log_window_ms >= LOG_WINDOW_MS) {
        server->log_window_ms = now_ms;
        server->log_count = 0;
    }
    if (++server->log_count <= LOG_WINDOW_LINES)
        log_error(err, "Kafka client %s: %s", peer, what);
    if (server->log_count == LOG_WINDOW_LINES)
        log_warn("leaving out Kafka clients' errors for up to %d seconds", LOG_WINDOW_MS / 1000);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct kafka_server *server = handle->data;
    if (--server->handle_count == 0)
        server->stopped(server->stopped_context);
}

static void on_turn(uv_idle_t *turn)
{
    struct kafka_server *server = turn->data;
    uv_idle_stop(turn);
    /* Those that become ready meanwhile wait until the sockets have had their turn. */
    size_t count = 0;
    for (struct connection *at = TAILQ_FIRST(&server->ready); at; at = TAILQ_NEXT(at, ready_link))
        count++;
    for (; count > 0 && !TAILQ_EMPTY(&server->ready); count--)
        connection_advance(TAILQ_FIRST(&server->ready));

    while (budget_has_waiters(&server->output) && budget_has_room(&server->output))
        budget_wake(&server->output);
    while (budget_has_waiters(&server->input) &&
           (budget_has_room(&server->input) || !server->overdrawn))
        budget_wake(&server->input);

    if (server->state == SERVER_DRAINING && server->connection_count == 0 &&
        !server->owners.saving) {
        server->state = SERVER_CLOSING;
        uv_close((uv_handle_t *)&server->tick, on_handle_closed);
        uv_close((uv_handle_t *)&server->turn, on_handle_closed);
    }
}

void server_schedule(struct kafka_server *server)
{
    uv_idle_start(&server->turn, on_turn);
}

static void free_unused(struct kafka_server *server, int64_t since_ms)
{
    if (server->produced_ms < since_ms) {
        budget_free_spares(&server->input);
        decoder_free(&server->checker.on_loop);
    }
    if (server->checker.used_ms < since_ms && !server->checker.busy)
        decoder_free(&server->checker.off_loop);
    if (server->fetched_ms < since_ms)
        budget_free_spares(&server->output);
}

static void on_tick(uv_timer_t *tick)
{
    struct kafka_server *server = tick->data;
    coordinator_tick(&server->coordinator);
    rosters_tick(&server->rosters);
    server->crews.grants_version = auth_generation(server->auth);
    crews_tick(&server->crews);
    if (server->state == SERVER_RUNNING)
        owners_tick(server);
    int64_t now_ms = server_now_ms(server);
    for (struct connection *at = TAILQ_FIRST(&server->connections); at; at = TAILQ_NEXT(at, link))
        connection_check_time(at, now_ms);
    free_unused(server, now_ms - SPARES_IDLE_MS);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct kafka_server *server = listener->data;
    if (status == 0) {
        connection_accept(server);
        return;
    }
    struct error err;
    error_format_errno(&err, -status, "cannot accept a connection");
    server_log(server, "unknown", "refused", &err);
}

static bool listen_on(struct kafka_server *server, const char *host, int port, struct error *err)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    struct addrinfo *found;
    int status = getaddrinfo(host, service, &hints, &found);
    if (status != 0) {
        error_format(err, ERROR_INVALID, "cannot resolve \"%s\": %s", host, gai_strerror(status));
        return error_hint(err, "Give --kafka an address of this machine, such as 127.0.0.1:9092.");
    }
    status = uv_tcp_bind(&server->listener, found->ai_addr, 0);
    freeaddrinfo(found);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&server->listener, LISTEN_BACKLOG, on_connection);
    struct sockaddr_in6 bound = {0}; /* Both families keep the port in the same place. */
    if (status == 0)
        status = uv_tcp_getsockname(&server->listener, (void *)&bound, &(int){sizeof bound});
    if (status != 0) {
        error_format_errno(err, -status, "cannot listen for Kafka clients on %s:%d", host, port);
        return error_hint(err, status == UV_EADDRINUSE
                                   ? "Stop what uses that port, or pick another with --kafka."
                                   : "Pick another address with --kafka.");
    }
    server->port = ntohs(bound.sin6_port);
    return true;
}

static bool may_read(const struct crews *crews, uint64_t user_id, const char *topic)
{
    struct principal user = {.kind = PRINCIPAL_USER, .user_id = user_id};
    return auth_allows_topic(CONTAINER_OF(crews, struct kafka_server, crews)->auth, &user,
                             RIGHT_READ, topic);
}

static void free_unopened(uv_handle_t *listener)
{
    free(listener->data);
}

bool kafka_server_open(uv_loop_t *loop, const struct runtime *runtime, struct catalog *catalog,
                       struct stream *stream, struct tables *tables, struct slices *slices,
                       const struct kafka_options *options, struct kafka_server **out,
                       struct error *err)
{
    struct kafka_server *server = mem_alloc(sizeof *server);
    *server = (struct kafka_server){
        .runtime = runtime,
        .catalog = catalog,
        .stream = stream,
        .tables = tables,
        .slices = slices,
        .auth = options->auth,
        .audit = options->audit,
        .limits = options->limits,
        .quotas = options->quotas,
        .identity = options->identity,
        .coordinator = {.io = runtime->io, .first_delay_ms = options->first_rebalance_delay_ms},
        .rosters = {.stream = stream, .coordinator = &server->coordinator},
        .crews = {.io = runtime->io, .catalog = catalog, .session_ms = options->crew_session_ms},
        .never_creates = options->never_creates,
        .partition_count = options->partition_count ? options->partition_count : 1,
    };
    uv_tcp_init(loop, &server->listener);
    server->listener.data = server;
    server->crews.may_read = may_read;
    if (!owners_open(server, err) || !listen_on(server, options->host, options->port, err)) {
        owners_close(&server->owners);
        uv_close((uv_handle_t *)&server->listener, free_unopened);
        return false;
    }
    rosters_open(&server->rosters);
    server->advertised_host = mem_strdup(options->advertised_host);
    server->advertised_port = options->advertised_port ? options->advertised_port : server->port;
    TAILQ_INIT(&server->connections);
    TAILQ_INIT(&server->ready);
    budget_init(&server->input, INPUT_BUDGET_BYTES);
    budget_init(&server->output, OUTPUT_BUDGET_BYTES);
    uv_idle_init(loop, &server->turn);
    uv_timer_init(loop, &server->tick);
    server->turn.data = server->tick.data = server;
    server->handle_count = 3;
    uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
    *out = server;
    return true;
}

int kafka_server_port(const struct kafka_server *server)
{
    return server->port;
}

struct kafka_facts kafka_server_facts(struct kafka_server *server)
{
    return (struct kafka_facts){
        server,           owners_is_foreign_group, &server->coordinator,   &server->crews,
        &server->rosters, server->advertised_host, server->advertised_port};
}

void kafka_server_stop(struct kafka_server *server, void (*done)(void *context), void *context)
{
    server->state = SERVER_DRAINING;
    server->stopped = done;
    server->stopped_context = context;
    uv_close((uv_handle_t *)&server->listener, on_handle_closed);
    for (struct connection *at = TAILQ_FIRST(&server->connections); at; at = TAILQ_NEXT(at, link))
        connection_drain(at);
    server_schedule(server);
}

void kafka_server_close(struct kafka_server *server)
{
    rosters_close(&server->rosters);
    coordinator_free(&server->coordinator);
    owners_close(&server->owners);
    crews_free(&server->crews);
    free_unused(server, INT64_MAX);
    free(server->advertised_host);
    free(server);
}

void kafka_server_metrics(const struct kafka_server *server, struct buffer *out)
{
    size_t waiting_count = 0;
    size_t unanswered_count = 0;
    for (struct connection *at = TAILQ_FIRST(&server->connections); at; at = TAILQ_NEXT(at, link)) {
        waiting_count += at->input_waiter.waiting || at->output_waiter.waiting;
        unanswered_count += at->request_count;
    }
    const struct metric metrics[] = {
        {"tarn_kafka_open_requests", METRIC_GAUGE, "Requests under way, long polls included.",
         unanswered_count},
        {"tarn_kafka_memory_queue", METRIC_GAUGE, "Connections that wait for memory.",
         waiting_count},
        {"tarn_kafka_throttled_total", METRIC_COUNTER, "Times that a client passed its rate.",
         server->throttled_requests},
        {"tarn_kafka_max_connections", METRIC_GAUGE, "kafka.max-connections.",
         (uint64_t)server->limits.connections_max},
        {"tarn_kafka_connections", METRIC_GAUGE, "Open connections.", server->connection_count},
        {"tarn_kafka_dropped_connections_total", METRIC_COUNTER,
         "Connections closed for a bad request or a limit.", server->dropped_connections},
        {"tarn_kafka_received_bytes_total", METRIC_COUNTER, "Bytes read.", server->received_bytes},
        {"tarn_kafka_sent_bytes_total", METRIC_COUNTER, "Bytes written.", server->sent_bytes},
        {"tarn_kafka_produced_records_total", METRIC_COUNTER, "Records stored for producers.",
         server->produced_records},
        {"tarn_kafka_refused_batches_total", METRIC_COUNTER, "Batches answered with an error.",
         server->refused_batches},
        {"tarn_kafka_request_memory_bytes", METRIC_GAUGE, "Memory held by requests.",
         server->input.used},
        {"tarn_kafka_response_memory_bytes", METRIC_GAUGE, "Memory held by responses.",
         server->output.used},
        {"tarn_kafka_groups", METRIC_GAUGE, "Consumer groups with members.",
         server->coordinator.groups.count + server->crews.by_name.count},
        {"tarn_kafka_rebalances_total", METRIC_COUNTER, "Generations begun, in all groups.",
         server->coordinator.rebalance_count + server->crews.rebalance_count},
    };
    metrics_list(out, metrics, ARRAY_COUNT(metrics));
    static const char requests[] = "tarn_kafka_requests_total";
    metrics_family(out, requests, METRIC_COUNTER, "Requests begun, by API.");
    for (size_t i = 0; i < API_COUNT; i++)
        metrics_sample(out, requests, (double)server->request_counts[i], "api", apis[i].name, NULL);
}
