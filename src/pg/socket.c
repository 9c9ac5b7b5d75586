/* A connection's bytes: reading whole messages, TLS, and writing at the client's pace. */
#include <stdlib.h>

#include "auth/quotas.h"
#include "pg/connection.h"
#include "pg/portal.h"
#include "pg/statement.h"
#include "tls/session.h"

enum {
    KEEPALIVE_S = 60,
    /* Past the limit a few more are let in, to cancel a query or to be told why not. */
    SPARE_CONNECTIONS = 32,
};

static void on_closed(uv_handle_t *handle)
{
    struct pg_connection *connection = CONTAINER_OF(handle, struct pg_connection, socket);
    tls_session_free(connection->tls);
    scram_free(&connection->scram);
    pg_settings_free(&connection->settings);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    buffer_free(&connection->sending);
    free(connection->user);
    free(connection->database);
    free(connection->script);
    pg_release_server(connection->server);
    free(connection);
}

void pg_hang_up(struct pg_connection *connection)
{
    if (connection->phase == PG_CLOSING)
        return;
    connection->phase = PG_CLOSING;
    connection->phase_ms = pg_now_ms(connection);
    portals_close(connection, true);
    statements_close(connection);
}

void pg_drop(struct pg_connection *connection)
{
    if (uv_is_closing((uv_handle_t *)&connection->socket))
        return;
    pg_hang_up(connection);
    LIST_REMOVE(connection, link);
    connection->server->connection_count--;
    uv_close((uv_handle_t *)&connection->socket, on_closed);
}

static void charge(struct pg_connection *connection, enum rate rate, uint64_t amount)
{
    if (connection->phase != PG_READY || amount == 0)
        return;
    struct quota_client client = {&connection->principal, bytes_of(connection->peer), 0};
    int64_t now_ms = pg_now_ms(connection);
    int64_t wait_ms =
        quotas_charge(connection->server->options.quotas, client, rate, amount, now_ms);
    if (wait_ms > 0 && now_ms + wait_ms > connection->muted_until_ms)
        connection->muted_until_ms = now_ms + wait_ms;
}

/* ---- Writing ---- */

static void on_written(uv_write_t *write, int status)
{
    struct pg_connection *connection = CONTAINER_OF(write, struct pg_connection, write);
    buffer_free(&connection->sending);
    if (status == 0)
        pg_advance(connection);
    else
        pg_drop(connection);
}

static void send_output(struct pg_connection *connection)
{
    struct buffer *sending = &connection->sending;
    if (sending->size > 0)
        return;
    if (connection->tls)
        tls_session_write(connection->tls, buffer_bytes(&connection->output), sending);
    else
        buffer_append(sending, connection->output.data, connection->output.size);
    buffer_free(&connection->output);
    connection->server->sent_bytes += sending->size;
    charge(connection, RATE_READ, sending->size);
    uv_buf_t data = uv_buf_init((char *)sending->data, (unsigned)sending->size);
    if (sending->size == 0 ? connection->phase == PG_CLOSING
                           : uv_write(&connection->write, (uv_stream_t *)&connection->socket, &data,
                                      1, on_written) != 0)
        pg_drop(connection);
}

void pg_begin_tls(struct pg_connection *connection)
{
    /* Bytes that came before the handshake could pass for the client's, under TLS. */
    if (connection->input.size > connection->input_taken || connection->sending.size > 0) {
        pg_drop(connection);
        return;
    }
    send_output(connection);
    connection->tls = tls_session_new(connection->server->options.identity);
}

/* ---- Reading ---- */

static size_t message_bytes_max(const struct pg_connection *connection)
{
    return connection->phase == PG_READY ? PG_MESSAGE_BYTES_MAX : PG_LOGIN_MESSAGE_BYTES_MAX;
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *out)
{
    static char space[TLS_READ_BYTES];
    (void)handle;
    (void)suggested;
    *out = uv_buf_init(space, sizeof space);
}

static void decrypt(struct pg_connection *connection, struct bytes data)
{
    struct error ignored; /* The client gets an alert. */
    tls_session_feed(connection->tls, data);
    bool ok = true;
    for (size_t got = 1; ok && got > 0; connection->input.size += got)
        ok = tls_session_read(connection->tls, buffer_reserve(&connection->input, TLS_READ_BYTES),
                              TLS_READ_BYTES, &got, &ignored);
    /* What came before a goodbye still counts: it may cancel a query. */
    pg_advance(connection);
    if (!ok)
        pg_hang_up(connection);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *data)
{
    struct pg_connection *connection = CONTAINER_OF(stream, struct pg_connection, socket);
    if (size < 0)
        pg_drop(connection);
    else if (connection->tls)
        decrypt(connection, bytes_make(data->base, (size_t)size));
    else
        buffer_append(&connection->input, data->base, (size_t)size);
    pg_advance(connection);
}

static bool take_message(struct pg_connection *connection)
{
    struct wire input = wire_make(buffer_bytes(&connection->input));
    wire_take(&input, connection->input_taken);
    uint8_t type = connection->phase == PG_STARTING ? 0 : wire_u8(&input);
    uint32_t size = wire_be32(&input);
    TRY(!input.failed);
    if (size < 4 || size > message_bytes_max(connection)) {
        struct error err;
        error_format(&err, ERROR_LIMIT, "a message may have %zu bytes here, and this has %u",
                     message_bytes_max(connection), size);
        error_format_hint(&err, connection->phase == PG_READY ? "Send a shorter query."
                                                              : "This port speaks PostgreSQL.");
        pg_fail_for_good(connection, NULL, &err);
        return false;
    }
    struct wire body = wire_make(wire_bytes(&input, size - 4));
    TRY(!input.failed);
    connection->input_taken = connection->input.size - input.left;
    charge(connection, RATE_REQUESTS, type == 'Q' || type == 'E');
    if (connection->phase == PG_READY)
        pg_handle(connection, type, &body);
    else
        pg_login(connection, type, &body);
    return true;
}

/* It reads on while a query runs, so that a client which goes away is noticed. */
static void pace_reading(struct pg_connection *connection)
{
    struct buffer *input = &connection->input;
    input->size -= connection->input_taken;
    if (input->size == 0)
        buffer_free(input);
    else
        memmove(input->data, input->data + connection->input_taken, input->size);
    connection->input_taken = 0;
    bool reads = connection->phase != PG_CLOSING && input->size <= message_bytes_max(connection);
    if (reads && !connection->is_reading)
        uv_read_start((uv_stream_t *)&connection->socket, on_alloc, on_read);
    else if (!reads)
        uv_read_stop((uv_stream_t *)&connection->socket);
    connection->is_reading = reads;
}

void pg_advance(struct pg_connection *connection)
{
    for (bool goes_on = true; goes_on && connection->phase != PG_CLOSING &&
                              !connection->muted_until_ms &&
                              connection->output.size < PG_OUTPUT_BYTES;) {
        if (connection->run.portal)
            goes_on = portal_advance(connection);
        else if (connection->script)
            pg_continue_script(connection);
        else
            goes_on = take_message(connection);
    }
    if (uv_is_closing((uv_handle_t *)&connection->socket))
        return;
    pace_reading(connection);
    send_output(connection);
}

void pg_accept(struct pg_server *server)
{
    struct pg_connection *connection = mem_alloc(sizeof *connection);
    *connection = (struct pg_connection){.server = server, .transaction = 'I'};
    connection->phase_ms = pg_now_ms(connection);
    uv_tcp_t *socket = &connection->socket;
    uv_tcp_init(server->listener.loop, socket);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    server->connection_count++;
    server->handle_count++;
    struct sockaddr_in6 peer;
    if (uv_accept((uv_stream_t *)&server->listener, (uv_stream_t *)socket) != 0 ||
        server->connection_count > server->options.connections_max + SPARE_CONNECTIONS ||
        uv_tcp_getpeername(socket, (struct sockaddr *)&peer, &(int){sizeof peer}) != 0) {
        pg_drop(connection);
        return;
    }
    uv_ip_name((struct sockaddr *)&peer, connection->peer, sizeof connection->peer);
    uv_tcp_nodelay(socket, true);
    uv_tcp_keepalive(socket, true, KEEPALIVE_S);
    pg_advance(connection);
}
