#include "http/limits.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"

enum { SPARE_IDLE_MS = 2000 };

enum phase {
    PHASE_IDLE, /* or within a request's headers */
    PHASE_RECEIVING,
    PHASE_WAITING, /* for the node, or in a stream, whose worker has a time limit of its own */
    PHASE_SENDING,
    PHASE_CUT,
};

struct caller {
    LIST_ENTRY(caller) link;
    struct MHD_Connection *connection;
    struct exchange *exchange; /* NULL between requests */
    uint64_t since_ms;         /* in this phase */
    enum phase phase;
    bool is_spare;
};

static struct caller *caller_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void limits_on_connection(void *server, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *port = server;
    struct caller *caller = *slot;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        port->caller_count -= !caller->is_spare;
        LIST_REMOVE(caller, link);
        free(caller);
        return;
    }
    *slot = caller = mem_alloc(sizeof *caller);
    *caller = (struct caller){
        .connection = connection,
        .since_ms = uv_now(port->loop),
        .is_spare = port->caller_count >= port->services.limits.connections_max,
    };
    port->caller_count += !caller->is_spare;
    LIST_INSERT_HEAD(&port->callers, caller, link);
}

void limits_follow(struct MHD_Connection *connection, struct exchange *exchange)
{
    struct caller *caller = caller_of(connection);
    caller->since_ms = uv_now((exchange ? exchange : caller->exchange)->request.loop);
    caller->exchange = exchange;
    caller->phase = exchange ? PHASE_RECEIVING : PHASE_IDLE;
}

static enum phase find_phase(const struct exchange *exchange)
{
    if (!exchange)
        return PHASE_IDLE;
    if (exchange->state == EXCHANGE_RECEIVING)
        return exchange->is_suspended ? PHASE_WAITING : PHASE_RECEIVING;
    return exchange->state == EXCHANGE_FINISHED ? PHASE_SENDING : PHASE_WAITING;
}

/* No answer has begun, so this one can go past libmicrohttpd, which has no way to send it yet. */
static void tell_too_slow(int fd)
{
    static const char answer[] =
        "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: "
        "application/json\r\n\r\n"
        "{\"error\":{\"message\":\"the body took too long to arrive\",\"type\":"
        "\"LimitExceededException\",\"code\":408,\"hint\":\"Send less at a time, or raise the node "
        "setting client.transfer-time.\"}}\n";
    (void)send(fd, answer, sizeof answer - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void cut(struct caller *caller)
{
    int fd =
        MHD_get_connection_info(caller->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (caller->phase == PHASE_RECEIVING)
        tell_too_slow(fd);
    (void)shutdown(fd, SHUT_RDWR);
    caller->phase = PHASE_CUT;
}

void limits_sweep(struct http_server *server)
{
    const struct http_limits *limits = &server->services.limits;
    uint64_t now_ms = uv_now(server->loop);
    if (now_ms < server->sweep_due_ms)
        return;
    server->sweep_due_ms = now_ms + LIMITS_SWEEP_MS;
    size_t slow_count = 0;
    for (struct caller *at = LIST_FIRST(&server->callers); at; at = LIST_NEXT(at, link)) {
        enum phase phase = find_phase(at->exchange);
        if (at->phase != phase && at->phase != PHASE_CUT) {
            at->phase = phase;
            at->since_ms = now_ms;
        }
        int64_t idle_ms = at->is_spare ? SPARE_IDLE_MS : limits->idle_ms;
        int64_t allowed_ms = phase == PHASE_IDLE ? idle_ms : limits->transfer_ms;
        if (at->phase == PHASE_WAITING || at->phase == PHASE_CUT ||
            (int64_t)(now_ms - at->since_ms) <= allowed_ms)
            continue;
        slow_count += phase != PHASE_IDLE;
        cut(at);
    }
    server->slow_count += slow_count;
    if (slow_count > 0)
        log_warn("closed %zu HTTP connections whose transfer passed client.transfer-time",
                 slow_count);
}

static int64_t charge(struct exchange *exchange, enum rate rate, size_t amount)
{
    const struct http_services *services = exchange->request.services;
    struct io *io = services->runtime->io;
    struct quota_client client = {&exchange->request.principal,
                                  .address = bytes_of(exchange->peer)};
    return quotas_charge(services->quotas, client, rate, amount, io->steady_ms(io));
}

void limits_charge(struct exchange *exchange, size_t bytes)
{
    if (exchange->is_metered)
        charge(exchange, RATE_READ, bytes);
}

static bool admit_connection(struct exchange *exchange)
{
    struct http_server *server = exchange->request.server;
    struct caller *caller = caller_of(exchange->connection);
    int64_t count_max = server->services.limits.connections_max;
    if (caller->is_spare && server->caller_count >= count_max) {
        http_add_header(&exchange->request, MHD_HTTP_HEADER_CONNECTION, "close");
        exchange->refusal_status = MHD_HTTP_SERVICE_UNAVAILABLE;
        error_set(&exchange->refusal, ERROR_UNAVAILABLE,
                  "there are already %" PRId64 " HTTP connections", count_max);
        return error_hint(&exchange->refusal, "Close the clients that are not in use, or raise the "
                                              "node setting http.max-connections.");
    }
    server->caller_count += caller->is_spare;
    caller->is_spare = false;
    return true;
}

/* A refused request costs nothing, so a client that does not wait still gets its share. */
static bool admit_rate(struct exchange *exchange, enum rate rate)
{
    int64_t wait_ms = charge(exchange, rate, 0);
    if (wait_ms == 0)
        return true;
    struct http_request *request = &exchange->request;
    http_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER,
                    arena_printf(&request->arena, "%" PRId64, (wait_ms + 999) / 1000));
    exchange->refusal_status = MHD_HTTP_TOO_MANY_REQUESTS;
    error_set(&exchange->refusal, ERROR_LIMIT,
              "this client has passed its rate of %" PRId64 " %s a second",
              request->services->quotas->rates[rate], rate == RATE_REQUESTS ? "requests" : "bytes");
    return error_hint(&exchange->refusal,
                      "Try again after Retry-After, or raise the node setting %s.",
                      rate_names[rate]);
}

bool limits_admit(struct exchange *exchange)
{
    const char *path = exchange->route->pattern;
    if (exchange->request.principal.is_worker || strcmp(path, "/healthz") == 0 ||
        strcmp(path, "/metrics") == 0)
        return true;
    TRY(admit_connection(exchange));
    for (enum rate rate = 0; rate < RATE_COUNT; rate++)
        TRY(admit_rate(exchange, rate));
    exchange->is_metered = true;
    charge(exchange, RATE_REQUESTS, 1);
    charge(exchange, RATE_WRITE, exchange->received_bytes);
    return true;
}
