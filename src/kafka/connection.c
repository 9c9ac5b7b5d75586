#include "kafka/connection.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tls/session.h"

enum {
    PREFIX_BYTES = 4,
    HEADER_BYTES_MIN = 8,
    /* A connection may hold this much input whatever the budget says, so that heartbeats and the
     * like get through while large requests wait. */
    SMALL_INPUT_BYTES = 4096,
    READ_BYTES = BUDGET_SPARE_BYTES_MIN,
    REQUESTS_IN_FLIGHT_MAX = 128,
    REQUESTS_PER_TURN = 16,
    /* While others wait for memory, a transfer may pause and last this long. */
    PRESSED_PAUSE_MS = 2000,
    PRESSED_TRANSFER_MS = 10000,
};

void connection_wake(struct connection *connection)
{
    if (!connection->ready)
        TAILQ_INSERT_TAIL(&connection->server->ready, connection, ready_link);
    connection->ready = true;
    server_schedule(connection->server);
}

static struct transfer begin_transfer(const struct connection *connection)
{
    int64_t now_ms = server_now_ms(connection->server);
    return (struct transfer){now_ms, now_ms};
}

/* ---- Closing ---- */

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    connection->handle_count--;
    connection_wake(connection);
}

static void stop_reading(struct connection *connection)
{
    if (connection->reading)
        uv_read_stop((uv_stream_t *)&connection->socket);
    connection->reading = false;
}

void connection_drain(struct connection *connection)
{
    if (connection->state != CONNECTION_OPEN)
        return;
    connection->state = CONNECTION_DRAINING;
    stop_reading(connection);
    budget_cancel(&connection->server->input, &connection->input_waiter);
    budget_cancel(&connection->server->output, &connection->output_waiter);
    if (connection->newest)
        request_interrupt(connection->newest);
    connection_wake(connection);
}

static void close_socket(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSED)
        return;
    connection_drain(connection);
    connection->state = CONNECTION_CLOSED;
    uv_close((uv_handle_t *)&connection->socket, on_handle_closed);
    uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
}

void connection_fail(struct connection *connection, const struct error *err)
{
    if (connection->state != CONNECTION_OPEN)
        return;
    connection->server->dropped_connections++;
    server_log(connection->server, connection->host, "closing its connection", err);
    connection_drain(connection);
}

static void free_connection(struct connection *connection)
{
    struct kafka_server *server = connection->server;
    if (connection->ready)
        TAILQ_REMOVE(&server->ready, connection, ready_link);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->connection_count--;
    scram_free(&connection->sasl.scram);
    tls_session_free(connection->tls);
    free(connection);
}

/* ---- Input ---- */

static size_t unread_bytes(const struct connection *connection)
{
    return connection->input.size - connection->input_used;
}

/* The size of the next request with its prefix, as far as is known. */
static size_t frame_bytes(const struct connection *connection)
{
    if (unread_bytes(connection) < PREFIX_BYTES)
        return PREFIX_BYTES;
    return PREFIX_BYTES + (size_t)load_be32(connection->input.data + connection->input_used);
}

static bool input_is_held(const struct connection *connection)
{
    return connection->newest && connection->newest->holds_input;
}

static void count_input(struct connection *connection)
{
    struct kafka_server *server = connection->server;
    budget_count(&server->input, &connection->input_share, connection->input.capacity);
    if (server->overdrawn == connection && connection->input.size <= SMALL_INPUT_BYTES)
        server->overdrawn = NULL;
    if (budget_has_waiters(&server->input))
        server_schedule(server);
}

/* The buffer grows with the bytes that have come, never with what a prefix claims. At the budget
 * one connection may still grow, or half-read requests would wait for each other for ever. */
static bool make_input_room(struct connection *connection, bool first_in_line)
{
    struct kafka_server *server = connection->server;
    struct buffer *input = &connection->input;
    bool plenty = budget_has_room(&server->input);
    if (plenty && input->capacity < READ_BYTES) {
        budget_enlarge(&server->input, input);
    } else if (input->size < input->capacity) {
        return true;
    } else if (input->size <= SMALL_INPUT_BYTES) {
        buffer_reserve(input, SMALL_INPUT_BYTES - input->size);
    } else {
        bool its_turn = first_in_line || !budget_has_waiters(&server->input);
        if (server->overdrawn != connection && (!its_turn || (!plenty && server->overdrawn)))
            return false;
        if (!plenty)
            server->overdrawn = connection;
        size_t missing = frame_bytes(connection) + PREFIX_BYTES - input->size;
        buffer_reserve(input, missing < input->size ? missing : input->size);
    }
    count_input(connection);
    return true;
}

/* Drops the requests that have begun. Little or nothing is usually left, and then the large buffer
 * goes back for the next reader. */
static void tidy_input(struct connection *connection)
{
    struct buffer *input = &connection->input;
    if (connection->state != CONNECTION_OPEN)
        connection->input_used = input->size;
    size_t left = unread_bytes(connection);
    bool overdrawn = connection->server->overdrawn == connection && connection->input_used > 0;
    if (left == 0 || overdrawn || (left <= SMALL_INPUT_BYTES && input->capacity >= READ_BYTES)) {
        budget_shrink(&connection->server->input, input, connection->input_used);
    } else if (connection->input_used > 0) {
        memmove(input->data, input->data + connection->input_used, left);
        input->size = left;
    }
    if (overdrawn)
        connection->server->overdrawn = NULL;
    connection->input_used = 0;
    count_input(connection);
}

/* Where the next bytes go: nowhere, if they must wait for memory. */
static uv_buf_t input_room(struct connection *connection)
{
    struct buffer *input = &connection->input;
    if (!make_input_room(connection, false))
        return uv_buf_init(NULL, 0);
    /* A large request is read up to the next one's prefix: that leaves nothing to move, and tells
     * how much the next read should ask for. */
    size_t wanted = frame_bytes(connection) + PREFIX_BYTES - input->size;
    if (frame_bytes(connection) < READ_BYTES)
        wanted = READ_BYTES;
    size_t room = input->capacity - input->size;
    return uv_buf_init((char *)input->data + input->size,
                       (unsigned)(wanted < room ? wanted : room));
}

static void on_allocate(uv_handle_t *socket, size_t suggested, uv_buf_t *out)
{
    (void)suggested;
    static char encrypted[TLS_READ_BYTES]; /* A session copies it at once. */
    struct connection *connection = socket->data;
    *out = connection->tls ? uv_buf_init(encrypted, sizeof encrypted) : input_room(connection);
}

static void take_input(struct connection *connection, size_t size)
{
    connection->active_ms = connection->receiving.moved_ms = server_now_ms(connection->server);
    if (connection->input.size == 0)
        connection->receiving.began_ms = connection->active_ms;
    connection->input.size += size;
}

static bool wants_input(const struct connection *connection)
{
    return connection->state == CONNECTION_OPEN && !input_is_held(connection) &&
           !(connection->newest && sasl_is_stranger(connection)) && !connection->muted_until_ms &&
           !connection->input_waiter.waiting && unread_bytes(connection) < frame_bytes(connection);
}

/* Clients take a response that begins like a TLS alert as a sign that they need TLS. */
static void refuse_plain_client(struct connection *connection, struct error *err)
{
    static char alert[] = {0x15, 0x03, 0x03, 0x00, 0x02, 0x02, 0x0a};
    uv_buf_t data = uv_buf_init(alert, sizeof alert);
    (void)uv_try_write((uv_stream_t *)&connection->socket, &data, 1);
    error_format_hint(err, "Set security.protocol to SASL_SSL, or to SSL if there are no users.");
    connection_fail(connection, err);
}

/* Takes from the session as a plain connection does from its socket, under the same budget. */
static void decrypt_input(struct connection *connection)
{
    if (!connection->tls || !tls_session_has_input(connection->tls) || !wants_input(connection))
        return;
    uv_buf_t room = input_room(connection);
    if (room.len == 0) {
        budget_wait(&connection->server->input, &connection->input_waiter);
        return;
    }
    struct error err;
    size_t size = 0;
    bool ok = tls_session_read(connection->tls, room.base, room.len, &size, &err);
    if (size > 0)
        take_input(connection, size);
    if (!ok && err.code == ERROR_UNSUPPORTED)
        refuse_plain_client(connection, &err);
    else if (!ok && err.code == ERROR_PROTOCOL)
        connection_fail(connection, &err);
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer)
{
    struct connection *connection = socket->data;
    struct kafka_server *server = connection->server;
    if (size == UV_ENOBUFS) {
        budget_wait(&server->input, &connection->input_waiter);
    } else if (size < 0) {
        close_socket(connection);
    } else if (size > 0) {
        server->received_bytes += (size_t)size;
        if (connection->tls)
            tls_session_feed(connection->tls, bytes_make(buffer->base, (size_t)size));
        else
            take_input(connection, (size_t)size);
    }
    connection_advance(connection);
}

static void on_input_room(struct budget_waiter *waiter)
{
    struct connection *connection = CONTAINER_OF(waiter, struct connection, input_waiter);
    make_input_room(connection, true);
    connection_wake(connection);
}

static void update_reading(struct connection *connection)
{
    if (!wants_input(connection)) {
        stop_reading(connection);
    } else if (connection->tls && tls_session_has_input(connection->tls)) {
        stop_reading(connection);
        connection_wake(connection);
    } else if (!connection->reading) {
        connection->reading = true;
        connection->receiving = begin_transfer(connection);
        if (uv_read_start((uv_stream_t *)&connection->socket, on_allocate, on_read) != 0)
            close_socket(connection);
    }
}

/* ---- Output ---- */

static void release_output(struct connection *connection)
{
    struct kafka_server *server = connection->server;
    budget_recycle(&server->output, &connection->output);
    budget_count(&server->output, &connection->output_share, 0);
    connection->unsent_bytes = 0;
    connection->active_ms = server_now_ms(server);
}

static void on_written(uv_write_t *write, int status)
{
    struct connection *connection = CONTAINER_OF(write, struct connection, write);
    release_output(connection);
    if (status != 0)
        close_socket(connection);
    connection_wake(connection);
}

static uv_buf_t output_after(const struct connection *connection, size_t skip)
{
    return uv_buf_init((char *)connection->output.data + skip,
                       (unsigned)(connection->output.size - skip));
}

/* Keeps what the socket did not take, for libuv to send. */
static bool queue_output(struct connection *connection, size_t sent)
{
    struct budget *budget = &connection->server->output;
    struct buffer *output = &connection->output;
    if (output->size - sent < output->capacity / 2) {
        budget_shrink(budget, output, sent);
        sent = 0;
    }
    budget_count(budget, &connection->output_share, output->capacity);
    connection->unsent_bytes = output->size - sent;
    connection->sending = begin_transfer(connection);
    uv_buf_t rest = output_after(connection, sent);
    return uv_write(&connection->write, (uv_stream_t *)&connection->socket, &rest, 1, on_written) ==
           0;
}

static void send_output(struct connection *connection)
{
    uv_buf_t all = output_after(connection, 0);
    connection->server->sent_bytes += all.len;
    int sent = uv_try_write((uv_stream_t *)&connection->socket, &all, 1);
    if (sent == UV_EAGAIN)
        sent = 0;
    bool whole = sent == (int)all.len;
    if (!whole && sent >= 0 && queue_output(connection, (size_t)sent))
        return;
    release_output(connection);
    if (!whole)
        close_socket(connection);
}

static void encrypt_output(struct connection *connection)
{
    struct budget *budget = &connection->server->output;
    struct buffer encrypted = {0};
    if (connection->output.size >= BUDGET_SPARE_BYTES_MIN)
        budget_enlarge(budget, &encrypted);
    tls_session_write(connection->tls, buffer_bytes(&connection->output), &encrypted);
    budget_recycle(budget, &connection->output);
    connection->output = encrypted;
}

/* All answers that are due go out in one write. */
static void send_answers(struct connection *connection)
{
    if (connection->unsent_bytes > 0)
        return;
    struct request *request;
    while ((request = STAILQ_FIRST(&connection->requests)) && request->answered) {
        STAILQ_REMOVE_HEAD(&connection->requests, link);
        if (--connection->request_count == 0)
            connection->newest = NULL;
        struct buffer *answer = &request->out.buffer;
        if (connection->output.data) {
            buffer_append(&connection->output, answer->data, answer->size);
        } else {
            connection->output = *answer;
            *answer = (struct buffer){0};
        }
        request_free(request);
    }
    if (connection->tls && connection->state != CONNECTION_CLOSED)
        encrypt_output(connection);
    if (connection->output.size > 0 && connection->state != CONNECTION_CLOSED)
        send_output(connection);
    else if (connection->output.data)
        release_output(connection);
}

static void on_output_room(struct budget_waiter *waiter)
{
    connection_advance(CONTAINER_OF(waiter, struct connection, output_waiter));
}

/* ---- Requests ---- */

static bool check_frame(const struct connection *connection, struct error *err)
{
    size_t size = frame_bytes(connection) - PREFIX_BYTES;
    bool is_stranger = sasl_is_stranger(connection);
    int size_max = is_stranger ? STRANGER_REQUEST_BYTES_MAX : REQUEST_BYTES_MAX;
    if (unread_bytes(connection) < PREFIX_BYTES ||
        (size >= HEADER_BYTES_MIN && size <= (size_t)size_max))
        return true;
    error_format(err, ERROR_PROTOCOL, "a request states a size of %zu bytes, outside %d to %d",
                 size, HEADER_BYTES_MIN, size_max);
    const uint8_t *start = connection->input.data + connection->input_used;
    if (start[0] == 0x16 && start[1] == 0x03)
        return error_hint(err, "This looks like TLS: set security.protocol=PLAINTEXT, or give the "
                               "node tls.cert and tls.key.");
    if (start[0] >= 'A' && start[0] <= 'Z')
        return error_hint(err, "This looks like HTTP, which tarn serves on its --http port.");
    if (is_stranger)
        return error_hint(err, "That is the limit before a client has logged in with SASL.");
    return error_hint(err, "Use a Kafka client, and keep its max.request.size within the limit.");
}

static bool may_begin(struct connection *connection, const struct api *api)
{
    struct kafka_server *server = connection->server;
    if (connection->unsent_bytes > 0 || input_is_held(connection) || connection->muted_until_ms)
        return false;
    if (connection->newest)
        return api && api->flags & connection->newest->api->flags & API_OVERLAPS &&
               connection->request_count < REQUESTS_IN_FLIGHT_MAX &&
               budget_has_room(&server->input);
    if (api && api->flags & API_LARGE_ANSWER && !budget_has_room(&server->output)) {
        budget_wait(&server->output, &connection->output_waiter);
        return false;
    }
    return true;
}

static bool begin_next(struct connection *connection)
{
    struct error err;
    /* Until its login is decided, the limit for its next request is unknown. */
    if (connection->state != CONNECTION_OPEN ||
        (connection->newest && sasl_is_stranger(connection)))
        return false;
    if (!check_frame(connection, &err)) {
        connection_fail(connection, &err);
        return false;
    }
    size_t size = frame_bytes(connection);
    if (unread_bytes(connection) < size)
        return false;
    const uint8_t *body = connection->input.data + connection->input_used + PREFIX_BYTES;
    const struct api *api = api_find((int16_t)load_be16(body));
    if (!may_begin(connection, api))
        return false;
    budget_cancel(&connection->server->output, &connection->output_waiter);
    connection->input_used += size;
    connection->receiving.began_ms = connection->receiving.moved_ms;
    if (!request_begin(connection, api, bytes_make(body, size - PREFIX_BYTES), &err))
        connection_fail(connection, &err);
    return true;
}

void connection_advance(struct connection *connection)
{
    if (connection->ready)
        TAILQ_REMOVE(&connection->server->ready, connection, ready_link);
    connection->ready = false;
    decrypt_input(connection);
    send_answers(connection);
    size_t begun = 0;
    while (begun < REQUESTS_PER_TURN && begin_next(connection))
        begun++;
    if (begun == REQUESTS_PER_TURN)
        connection_wake(connection);
    if (!input_is_held(connection))
        tidy_input(connection);
    update_reading(connection);

    if (connection->state == CONNECTION_OPEN || connection->newest || connection->unsent_bytes > 0)
        return;
    close_socket(connection);
    if (connection->handle_count == 0)
        free_connection(connection);
}

/* ---- Time ---- */

static bool is_slow(struct transfer transfer, int64_t now_ms)
{
    return now_ms - transfer.moved_ms > PRESSED_PAUSE_MS ||
           now_ms - transfer.began_ms > PRESSED_TRANSFER_MS;
}

static bool has_passed(int64_t limit_ms, int64_t since_ms, int64_t now_ms)
{
    return limit_ms > 0 && now_ms - since_ms > limit_ms;
}

/* True if it has closed the connection. */
static bool drop_if_slow(struct connection *connection, struct transfer transfer, bool is_pressed,
                         const char *what, int64_t now_ms)
{
    struct error err;
    if (is_pressed && is_slow(transfer, now_ms))
        error_format(&err, ERROR_LIMIT, "it is slow to %s while others wait for memory", what);
    else if (has_passed(connection->server->limits.transfer_ms, transfer.began_ms, now_ms))
        error_format(&err, ERROR_LIMIT, "it took longer than client.transfer-time to %s", what);
    else
        return false;
    error_format_hint(&err, "Check the client and its network. It may connect again.");
    connection_fail(connection, &err);
    close_socket(connection);
    return true;
}

static void check_mute(struct connection *connection, int64_t now_ms)
{
    if (!connection->muted_until_ms)
        return;
    connection->active_ms = now_ms;
    if (now_ms >= connection->muted_until_ms) {
        connection->muted_until_ms = 0;
        connection_wake(connection);
    }
}

void connection_check_time(struct connection *connection, int64_t now_ms)
{
    struct kafka_server *server = connection->server;
    if (connection->state == CONNECTION_CLOSED)
        return;
    if (connection->tls && !tls_session_is_ready(connection->tls) &&
        now_ms - connection->opened_ms > TLS_HANDSHAKE_MS) {
        close_socket(connection);
        return;
    }
    struct error err;
    if (connection->state == CONNECTION_OPEN && !sasl_check_standing(connection, &err))
        connection_fail(connection, &err);
    size_t unsent = uv_stream_get_write_queue_size((uv_stream_t *)&connection->socket);
    if (unsent > 0 && unsent < connection->unsent_bytes) {
        connection->unsent_bytes = unsent;
        connection->active_ms = connection->sending.moved_ms = now_ms;
    }
    bool input_wanted =
        connection->input.size > SMALL_INPUT_BYTES && budget_has_waiters(&server->input);
    bool output_wanted =
        budget_has_waiters(&server->output) || connection->state != CONNECTION_OPEN;
    bool waits_for_node = connection->newest && unsent == 0;
    if (unsent > 0 && drop_if_slow(connection, connection->sending, input_wanted || output_wanted,
                                   "read a response", now_ms))
        return;
    if (connection->reading && unread_bytes(connection) > 0 &&
        drop_if_slow(connection, connection->receiving, input_wanted, "send a request", now_ms))
        return;
    check_mute(connection, now_ms);
    if (input_wanted && waits_for_node && !input_is_held(connection))
        request_interrupt(connection->newest); /* A long poll keeps a large request in memory. */
    else if (!waits_for_node && has_passed(server->limits.idle_ms, connection->active_ms, now_ms))
        close_socket(connection);
}

void connection_accept(struct kafka_server *server)
{
    struct connection *connection = mem_alloc(sizeof *connection);
    *connection = (struct connection){
        .server = server,
        .handle_count = 2,
        .principal = PRINCIPAL_ANONYMOUS,
        .tls = server->identity ? tls_session_new(server->identity) : NULL,
        .opened_ms = server_now_ms(server),
        .active_ms = server_now_ms(server),
        .input_waiter.wake = on_input_room,
        .output_waiter.wake = on_output_room,
    };
    STAILQ_INIT(&connection->requests);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    uv_tcp_init(server->listener.loop, &connection->socket);
    uv_timer_init(server->listener.loop, &connection->timer);
    connection->socket.data = connection->timer.data = connection;
    server->connection_count++;

    struct sockaddr_storage peer;
    if (uv_accept((uv_stream_t *)&server->listener, (uv_stream_t *)&connection->socket) != 0 ||
        uv_tcp_getpeername(&connection->socket, (void *)&peer, &(int){sizeof peer}) != 0) {
        close_socket(connection);
        return;
    }
    uv_ip_name((void *)&peer, connection->host, sizeof connection->host);
    uv_tcp_nodelay(&connection->socket, 1);
    int64_t count_max = server->limits.connections_max;
    if (count_max > 0 && server->connection_count > (size_t)count_max) {
        struct error err;
        error_format(&err, ERROR_LIMIT, "there are already %" PRId64 " connections", count_max);
        error_format_hint(&err, "Close the clients that are not in use, or raise the node setting "
                                "kafka.max-connections.");
        connection_fail(connection, &err);
    }
    connection_advance(connection);
}
