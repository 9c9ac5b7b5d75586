#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/metrics.h"
#include "http/exchange.h"
#include "http/front.h"
#include "http/limits.h"
#include "http/survey.h"

enum {
    STOP_GRACE_MS = 2000, /* for clients to read their last answers */
    CANCEL_RETRY_MS = 50, /* for a handler that had no on_cancel at the time, but may set one */
};

static void run(struct http_server *server);

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    run(poll->data);
}

static void on_soon(uv_idle_t *idle)
{
    run(idle->data);
}

static void on_later(uv_timer_t *timer)
{
    run(timer->data);
}

static void on_hangup(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct http_server *server = poll->data;
    struct epoll_event event;
    /* One at a time: cancelling one request may finish another. */
    while (epoll_wait(server->hangup_fd, &event, 1, 0) == 1)
        exchange_cancel(event.data.ptr);
    server_wake(server);
}

void server_wake(struct http_server *server)
{
    /* Not a timer: one that keeps restarting at 0 ms would starve the loop's sockets. */
    uv_idle_start(&server->soon, on_soon);
}

static struct exchange *first_timeout(const struct http_server *server)
{
    struct exchange *first = NULL;
    for (struct exchange *at = LIST_FIRST(&server->exchanges); at; at = LIST_NEXT(at, link))
        if (at->on_timeout && (!first || at->timeout_at_ms < first->timeout_at_ms))
            first = at;
    return first;
}

static void run_timeouts(struct http_server *server)
{
    if (uv_now(server->loop) < server->no_timeout_before_ms)
        return;
    struct exchange *due;
    while ((due = first_timeout(server)) && due->timeout_at_ms <= uv_now(server->loop)) {
        void (*on_timeout)(struct http_request *) = due->on_timeout;
        due->on_timeout = NULL;
        on_timeout(&due->request);
    }
    server->no_timeout_before_ms = due ? due->timeout_at_ms : UINT64_MAX;
}

static bool awaits_cancel(const struct exchange *exchange)
{
    bool is_due =
        exchange->cancel == CANCEL_DUE ||
        (exchange->cancel == CANCEL_NONE && exchange->request.server->state == SERVER_STOPPING);
    return is_due && exchange_is_with_handler(exchange);
}

static struct exchange *first_to_cancel(struct http_server *server, bool needs_callback)
{
    if (!server->may_have_cancels && server->state == SERVER_RUNNING)
        return NULL;
    for (struct exchange *at = LIST_FIRST(&server->exchanges); at; at = LIST_NEXT(at, link))
        if (awaits_cancel(at) && (at->request.on_cancel || !needs_callback))
            return at;
    server->may_have_cancels &= needs_callback;
    return NULL;
}

static bool can_stop(const struct http_server *server)
{
    bool is_late = uv_now(server->loop) >= server->stop_by_ms;
    for (struct exchange *at = LIST_FIRST(&server->exchanges); at; at = LIST_NEXT(at, link))
        if (!is_late || exchange_is_with_handler(at) || at->password_check)
            return false;
    return is_late || !server->front || front_is_drained(server->front);
}

static void stop_daemon(struct http_server *server)
{
    server->state = SERVER_STOPPED;
    uv_poll_stop(&server->daemon_poll);
    uv_poll_stop(&server->hangup_poll);
    MHD_stop_daemon(server->daemon);
    front_close(server->front);
    uv_idle_stop(&server->soon);
    uv_timer_stop(&server->later);
}

static void plan_next_run(struct http_server *server)
{
    uint64_t now_ms = uv_now(server->loop);
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (MHD_get_timeout(server->daemon, &wait_ms) != MHD_YES)
        wait_ms = INT_MAX;
    if (wait_ms > LIMITS_SWEEP_MS && !LIST_EMPTY(&server->callers))
        wait_ms = LIMITS_SWEEP_MS;
    if (wait_ms > CANCEL_RETRY_MS && first_to_cancel(server, false))
        wait_ms = CANCEL_RETRY_MS;
    uint64_t timeout_ms = server->no_timeout_before_ms;
    if (timeout_ms < now_ms + wait_ms)
        wait_ms = timeout_ms > now_ms ? timeout_ms - now_ms : 0;
    if (server->stop_by_ms > now_ms && server->stop_by_ms < now_ms + wait_ms)
        wait_ms = server->stop_by_ms - now_ms;
    if (wait_ms == 0)
        server_wake(server);
    else
        uv_timer_start(&server->later, on_later, wait_ms, 0);
}

static unsigned connection_count(const struct http_server *server)
{
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
        ->num_connections;
}

static void run(struct http_server *server)
{
    uv_idle_stop(&server->soon);
    run_timeouts(server);
    for (struct exchange *next; (next = first_to_cancel(server, true));)
        exchange_cancel(next);
    unsigned count_before = connection_count(server);
    MHD_run(server->daemon);
    limits_sweep(server); /* After the run, so that what has just come is counted. */
    /* At a limit libmicrohttpd stops accepting, and starts again only in the run after a close. */
    if (connection_count(server) < count_before)
        server_wake(server);
    if (server->state == SERVER_STOPPING && can_stop(server)) {
        stop_daemon(server);
        server->on_stopped(server->stop_context);
        return;
    }
    plan_next_run(server);
}

static void note_address(struct http_server *server, int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    socklen_t size = sizeof address;
    getsockname(fd, &address.any, &size);
    if (address.any.sa_family == AF_INET) {
        server->port = ntohs(address.v4.sin_port);
        server->is_loopback = ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    } else {
        server->port = ntohs(address.v6.sin6_port);
        server->is_loopback = IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
    }
}

/* Gives the descriptor, or -1 with errno set. */
static int listen_at(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int on = 1;
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int number = errno;
    close(fd);
    errno = number;
    return -1;
}

static bool listen_on(const char *host, uint16_t port, int *fd, struct error *err)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(host, service, &hints, &found);
    if (status != 0) {
        error_set(err, ERROR_INVALID, "cannot listen for HTTP on \"%s\": %s", host,
                  gai_strerror(status));
        return error_hint(err, "Give --http an address of this machine, such as 127.0.0.1:8181.");
    }
    /* Of a name's addresses, clients are the most likely to reach the IPv4 one. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    *fd = listen_at(chosen);
    int number = errno;
    freeaddrinfo(found);
    if (*fd >= 0)
        return true;
    error_errno(err, number, "cannot listen for HTTP on %s:%u", host, port);
    return error_hint(err, "%s another address with --http HOST:PORT.",
                      number == EADDRINUSE ? "Stop what uses that port, or choose" : "Choose");
}

/* Leaves escapes for the router, which must split a path before it decodes the segments. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

static bool start_daemon(struct http_server *server, uint16_t port, struct error *err)
{
    int fd = -1;
    TRY(listen_on(server->host, port, &fd, err));
    note_address(server, fd);
    if (server->services.identity)
        TRY(front_open(server, &fd, &server->front, err));
    const struct http_limits *limits = &server->services.limits;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, limits->connections_max + SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HTTP_CONNECTION_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, (limits->idle_ms + 999) / 1000, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)limits_on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)exchange_ended, NULL},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)keep_escapes, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, exchange_step,
                         server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return server->daemon || error_errno(err, errno, "cannot start the HTTP server");
}

static void start_handles(struct http_server *server)
{
    int daemon_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    uv_poll_init(server->loop, &server->daemon_poll, daemon_fd);
    uv_poll_init(server->loop, &server->hangup_poll, server->hangup_fd);
    uv_idle_init(server->loop, &server->soon);
    uv_timer_init(server->loop, &server->later);
    server->daemon_poll.data = server->hangup_poll.data = server;
    server->soon.data = server->later.data = server;
    uv_poll_start(&server->daemon_poll, UV_READABLE, on_readable);
    uv_poll_start(&server->hangup_poll, UV_READABLE, on_hangup);
}

static void server_free(struct http_server *server)
{
    close(server->hangup_fd);
    map_free(&server->briefs, survey_free_brief);
    free(server->host);
    free(server);
}

bool http_server_open(uv_loop_t *loop, const char *host, uint16_t port,
                      const struct http_services *services, struct http_server **out,
                      struct error *err)
{
    int hangup_fd = epoll_create1(EPOLL_CLOEXEC);
    if (hangup_fd < 0)
        return error_errno(err, errno, "cannot start the HTTP server");
    struct http_server *server = mem_alloc(sizeof *server);
    *server = (struct http_server){
        .services = *services, .host = mem_strdup(host), .loop = loop, .hangup_fd = hangup_fd};
    if (!start_daemon(server, port, err)) {
        front_close(server->front);
        server_free(server);
        return false;
    }
    server->opened_ms = services->runtime->io->wall_ms(services->runtime->io);
    start_handles(server);
    *out = server;
    return true;
}

uint16_t http_server_port(const struct http_server *server)
{
    return server->port;
}

void http_server_stop(struct http_server *server, void (*done)(void *context), void *context)
{
    server->state = SERVER_STOPPING;
    server->stop_by_ms = uv_now(server->loop) + STOP_GRACE_MS;
    server->on_stopped = done;
    server->stop_context = context;
    server_wake(server);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct http_server *server = handle->data;
    if (--server->handle_count == 0)
        server_free(server);
}

void http_server_close(struct http_server *server)
{
    if (!server)
        return;
    if (server->state != SERVER_STOPPED)
        stop_daemon(server);
    void *handles[] = {&server->daemon_poll, &server->hangup_poll, &server->soon, &server->later};
    server->handle_count = ARRAY_COUNT(handles);
    for (size_t i = 0; i < ARRAY_COUNT(handles); i++)
        uv_close(handles[i], on_handle_closed);
}

void server_metrics(const struct http_server *server, struct buffer *out)
{
    const char *answers = "tarn_http_requests_total";
    metrics_family(out, answers, METRIC_COUNTER, "HTTP requests answered, by status.");
    for (unsigned status = 0; status < HTTP_STATUS_COUNT; status++) {
        if (server->answers_by_status[status] == 0)
            continue;
        char code[8];
        snprintf(code, sizeof code, "%u", status);
        metrics_sample(out, answers, (double)server->answers_by_status[status], "code", code, NULL);
    }
    size_t open_count = 0;
    for (struct exchange *at = LIST_FIRST(&server->exchanges); at; at = LIST_NEXT(at, link))
        open_count++;
    metrics_single(out, "tarn_http_open_requests", METRIC_GAUGE, "HTTP requests under way.",
                   (double)open_count);
    metrics_single(out, "tarn_http_connections", METRIC_GAUGE, "Open HTTP connections.",
                   connection_count(server));
    metrics_single(out, "tarn_http_max_connections", METRIC_GAUGE, "http.max-connections.",
                   (double)server->services.limits.connections_max);
    metrics_single(out, "tarn_http_slow_connections_total", METRIC_COUNTER,
                   "Connections closed at client.transfer-time.", (double)server->slow_count);
    metrics_single(out, "tarn_http_received_bytes_total", METRIC_COUNTER,
                   "Bytes of HTTP request bodies.", (double)server->received_bytes);
    metrics_single(out, "tarn_http_buffered_bytes", METRIC_GAUGE,
                   "Bytes of HTTP bodies held in memory.", (double)server->buffered_bytes);
}
