#include "http/front.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/limits.h"
#include "tls/session.h"

enum { LINGER_MS = 1000, LOG_INTERVAL_MS = 1000 };

/* One of a link's two sockets. Nothing is read for it while it has bytes to send. */
struct side {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    };
    uv_write_t write;
    struct buffer unsent;
};

enum link_state {
    LINK_SHAKING,
    LINK_RELAYING,
    /* Sends what is left, and drops what comes: to close on unread bytes would reset the connection
     * and could take the last answer with it. */
    LINK_ENDING,
    LINK_CLOSED,
};

struct link {
    struct front *front;
    LIST_ENTRY(link) entry;
    struct tls_session *session;
    struct side client, daemon;
    uv_timer_t deadline;
    struct sockaddr_storage peer;
    enum link_state state;
    unsigned handle_count;
    bool has_client_ended;
};

struct front {
    struct http_server *server;
    uv_tcp_t listener;
    LIST_HEAD(, link) links;
    size_t link_count;
    uint64_t log_due_ms;
    bool has_waiting_client;
};

/* ---- Closing ---- */

static void accept_client(struct front *front);

static void on_link_closed(uv_handle_t *handle)
{
    struct link *link = handle->data;
    if (--link->handle_count > 0)
        return;
    tls_session_free(link->session);
    buffer_free(&link->client.unsent);
    buffer_free(&link->daemon.unsent);
    free(link);
}

static void close_link(struct link *link)
{
    if (link->state == LINK_CLOSED)
        return;
    link->state = LINK_CLOSED;
    LIST_REMOVE(link, entry);
    link->front->link_count--;
    uv_close(&link->client.handle, on_link_closed);
    uv_close(&link->daemon.handle, on_link_closed);
    uv_close((uv_handle_t *)&link->deadline, on_link_closed);
    if (link->front->has_waiting_client)
        accept_client(link->front);
}

static void on_deadline(uv_timer_t *timer)
{
    close_link(timer->data);
}

/* ---- Sending ---- */

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer);

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *out)
{
    (void)handle, (void)suggested;
    static char bytes[TLS_READ_BYTES]; /* Each read is copied at once. */
    *out = uv_buf_init(bytes, sizeof bytes);
}

static void set_reading(struct side *side, bool wanted)
{
    if (wanted)
        (void)uv_read_start(&side->stream, on_allocate, on_read);
    else
        uv_read_stop(&side->stream);
}

static bool is_sending(const struct side *side)
{
    return side->unsent.size > 0;
}

static void end_sending(struct side *side)
{
    uv_os_fd_t fd;
    if (uv_fileno(&side->handle, &fd) == 0)
        (void)shutdown(fd, SHUT_WR);
}

static void advance(struct link *link);

static void on_written(uv_write_t *write, int status)
{
    struct side *side = CONTAINER_OF(write, struct side, write);
    struct link *link = side->handle.data;
    buffer_free(&side->unsent);
    if (status != 0 && side == &link->client)
        close_link(link);
    advance(link);
}

/* A daemon that has closed takes nothing more, but its answer may still wait to be read. */
static void send_unsent(struct link *link, struct side *side)
{
    uv_buf_t data = uv_buf_init((char *)side->unsent.data, (unsigned)side->unsent.size);
    int sent = data.len ? uv_try_write(&side->stream, &data, 1) : 0;
    sent = sent == UV_EAGAIN ? 0 : sent;
    if (sent >= 0 && (size_t)sent < data.len) {
        data = uv_buf_init(data.base + sent, (unsigned)(data.len - (size_t)sent));
        sent = uv_write(&side->write, &side->stream, &data, 1, on_written);
        if (sent == 0)
            return;
    }
    buffer_free(&side->unsent);
    if (sent < 0 && side == &link->client)
        close_link(link);
}

static void send_to_client(struct link *link, struct bytes plain)
{
    tls_session_write(link->session, plain, &link->client.unsent);
    send_unsent(link, &link->client);
}

/* ---- Relaying ---- */

static void log_refusal(struct link *link, const struct error *err)
{
    struct front *front = link->front;
    char host[INET6_ADDRSTRLEN] = "";
    if (uv_now(front->listener.loop) < front->log_due_ms)
        return;
    front->log_due_ms = uv_now(front->listener.loop) + LOG_INTERVAL_MS;
    uv_ip_name((struct sockaddr *)&link->peer, host, sizeof host);
    log_error(err, "HTTP client %s: closing its connection", host);
}

static void answer_plain_client(struct link *link)
{
    const struct http_server *server = link->front->server;
    const char *host = tls_identity_host(server->services.identity);
    char *hint =
        mem_printf(host && strchr(host, ':') ? "Use https://[%s]:%u." : "Use https://%s:%u.",
                   host ? host : "HOST", server->port);
    struct buffer body = {0};
    buffer_text(&body, "{\"error\":{\"message\":\"this port takes only HTTPS\","
                       "\"type\":\"BadRequestException\",\"code\":400,\"hint\":");
    buffer_json_string(&body, bytes_of(hint));
    buffer_text(&body, "}}");
    buffer_printf(&link->client.unsent,
                  "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  body.size, buffer_string(&body));
    buffer_free(&body);
    free(hint);
    link->state = LINK_ENDING;
    send_unsent(link, &link->client);
}

/* libmicrohttpd closes its socket if it refuses it, which the link then sees as any other end. */
static void hand_to_daemon(struct link *link)
{
    struct http_server *server = link->front->server;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        close_link(link);
        return;
    }
    link->state = LINK_RELAYING;
    uv_pipe_open(&link->daemon.pipe, pair[0]);
    bool is_v4 = link->peer.ss_family == AF_INET;
    (void)MHD_add_connection(server->daemon, pair[1], (struct sockaddr *)&link->peer,
                             is_v4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
    server_wake(server);
}

static void take_from_client(struct link *link, struct bytes data)
{
    struct buffer *plain = &link->daemon.unsent;
    struct error err = {0};
    tls_session_feed(link->session, data);
    for (size_t size = 0; !err.code && tls_session_has_input(link->session); plain->size += size)
        tls_session_read(link->session, buffer_reserve(plain, TLS_READ_BYTES), TLS_READ_BYTES,
                         &size, &err);
    if (err.code == ERROR_UNSUPPORTED) {
        answer_plain_client(link);
    } else if (err.code == ERROR_PROTOCOL) {
        log_refusal(link, &err);
        link->state = LINK_ENDING;
    } else if (link->state == LINK_SHAKING && tls_session_is_ready(link->session)) {
        hand_to_daemon(link);
    }
    if (link->state == LINK_RELAYING)
        send_unsent(link, &link->daemon);
    else
        buffer_free(plain);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct link *link = stream->data;
    struct bytes data = bytes_make(buffer->base, size > 0 ? (size_t)size : 0);
    if (stream == &link->daemon.stream && size < 0) {
        tls_session_end(link->session);
        link->state = LINK_ENDING;
    } else if (stream == &link->daemon.stream) {
        send_to_client(link, data);
    } else if (size < 0) {
        link->has_client_ended = true;
        end_sending(&link->daemon);
    } else if (link->state != LINK_ENDING) {
        take_from_client(link, data);
    }
    advance(link);
}

/* libmicrohttpd times out an idle connection, but cannot end a write that is stuck here. */
static void set_deadline(struct link *link)
{
    if (link->state == LINK_SHAKING)
        return;
    bool is_stuck = is_sending(&link->client);
    bool is_running = uv_is_active((uv_handle_t *)&link->deadline);
    if (is_stuck && !is_running)
        uv_timer_start(&link->deadline, on_deadline,
                       (uint64_t)link->front->server->services.limits.idle_ms, 0);
    else if (!is_stuck && link->state != LINK_ENDING)
        uv_timer_stop(&link->deadline);
    else if (!is_stuck && (!is_running || uv_timer_get_due_in(&link->deadline) > LINGER_MS))
        uv_timer_start(&link->deadline, on_deadline, LINGER_MS, 0);
}

static void advance(struct link *link)
{
    if (link->state != LINK_CLOSED && !is_sending(&link->client))
        send_to_client(link, (struct bytes){0});
    if (link->state == LINK_CLOSED)
        return;
    if (link->front->server->state == SERVER_STOPPING)
        server_wake(link->front->server);
    bool is_stuck = is_sending(&link->client);
    if (link->has_client_ended && link->state != LINK_RELAYING && !is_stuck) {
        close_link(link);
        return;
    }
    if (link->state == LINK_ENDING && !is_stuck)
        end_sending(&link->client);
    /* The session's own output waits for the socket too, and the client could make it grow. */
    set_reading(&link->client, !link->has_client_ended && !is_sending(&link->daemon) &&
                                   !tls_session_has_output(link->session));
    set_reading(&link->daemon, link->state == LINK_RELAYING && !is_stuck);
    set_deadline(link);
}

/* ---- Listening ---- */

/* At the limit the client waits, and libuv accepts no other meanwhile. */
static void accept_client(struct front *front)
{
    front->has_waiting_client = (int64_t)front->link_count >=
                                front->server->services.limits.connections_max + SPARE_CONNECTIONS;
    if (front->has_waiting_client)
        return;
    uv_loop_t *loop = front->listener.loop;
    struct link *link = mem_zalloc(1, sizeof *link);
    link->front = front;
    link->session = tls_session_new(front->server->services.identity);
    LIST_INSERT_HEAD(&front->links, link, entry);
    front->link_count++;
    uv_tcp_init(loop, &link->client.tcp);
    uv_pipe_init(loop, &link->daemon.pipe, false);
    uv_timer_init(loop, &link->deadline);
    link->client.handle.data = link->daemon.handle.data = link->deadline.data = link;
    link->handle_count = 3;
    if (uv_accept((uv_stream_t *)&front->listener, &link->client.stream) != 0 ||
        uv_tcp_getpeername(&link->client.tcp, (void *)&link->peer, &(int){sizeof link->peer})) {
        close_link(link);
        return;
    }
    uv_tcp_nodelay(&link->client.tcp, 1);
    uv_timer_start(&link->deadline, on_deadline, TLS_HANDSHAKE_MS, 0);
    advance(link);
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0)
        accept_client(listener->data);
}

static bool listen_locally(const char *name, int *out, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int size = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    socklen_t address_size = (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 + size;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, address_size) == 0 &&
        listen(fd, SOMAXCONN) == 0) {
        *out = fd;
        return true;
    }
    error_errno(err, errno, "cannot open the Unix socket for workers");
    if (fd >= 0)
        close(fd);
    return false;
}

bool front_open(struct http_server *server, int *fd, struct front **out, struct error *err)
{
    struct front *front = *out = mem_zalloc(1, sizeof *front);
    front->server = server;
    uv_tcp_init(server->loop, &front->listener);
    front->listener.data = front;
    int status = uv_tcp_open(&front->listener, *fd);
    if (status != 0)
        close(*fd);
    else
        status = uv_listen((uv_stream_t *)&front->listener, SOMAXCONN, on_connection);
    if (status != 0)
        return error_errno(err, -status, "cannot listen for HTTPS");
    return listen_locally(server->services.local_socket, fd, err);
}

bool front_is_drained(const struct front *front)
{
    for (struct link *link = LIST_FIRST(&front->links); link; link = LIST_NEXT(link, entry)) {
        uv_os_fd_t fd;
        int unread = 0;
        if (link->state == LINK_RELAYING && uv_fileno(&link->daemon.handle, &fd) == 0)
            (void)ioctl(fd, FIONREAD, &unread);
        if (unread > 0 || is_sending(&link->client))
            return false;
    }
    return true;
}

static void free_front(uv_handle_t *listener)
{
    free(listener->data);
}

void front_close(struct front *front)
{
    if (!front)
        return;
    front->has_waiting_client = false;
    while (!LIST_EMPTY(&front->links))
        close_link(LIST_FIRST(&front->links));
    uv_close((uv_handle_t *)&front->listener, free_front);
}
