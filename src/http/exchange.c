/* The life of a request: from its headers, through its body and its handler, to its end. */
#include "http/exchange.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "auth/auth.h"
#include "http/limits.h"
#include "http/table_call.h"

/* A client that is still sending reads no answer, so a refused body is first read and dropped.
 * Past this size that is not worth the work. */
enum { DISCARD_BYTES_MAX = 256 << 20 };

static struct exchange *exchange_new(struct http_server *server, struct MHD_Connection *connection)
{
    struct exchange *exchange = mem_zalloc(1, sizeof *exchange);
    exchange->request = (struct http_request){.services = &server->services,
                                              .server = server,
                                              .loop = server->loop,
                                              .principal = PRINCIPAL_ANONYMOUS};
    exchange->connection = connection;
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    if (info && info->client_addr)
        (void)uv_ip_name(info->client_addr, exchange->peer, sizeof exchange->peer);
    LIST_INSERT_HEAD(&server->exchanges, exchange, link);
    limits_follow(connection, exchange);
    return exchange;
}

static void exchange_free(struct exchange *exchange)
{
    if (exchange->password_check)
        auth_cancel_check(exchange->password_check);
    exchange_hold_anyway(exchange, 0);
    LIST_REMOVE(exchange, link);
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    json_decref(exchange->body_json);
    topic_release(exchange->topic);
    buffer_free(&exchange->request.body);
    buffer_free(&exchange->stream);
    arena_free(&exchange->request.arena);
    free(exchange);
}

void exchange_hold_anyway(struct exchange *exchange, size_t bytes)
{
    exchange->request.server->buffered_bytes += bytes - exchange->buffered_bytes;
    exchange->buffered_bytes = bytes;
}

bool exchange_hold(struct exchange *exchange, size_t bytes, struct error *err)
{
    size_t others = exchange->request.server->buffered_bytes - exchange->buffered_bytes;
    if (bytes > HTTP_SMALL_BYTES_MAX && others > 0 && others + bytes > HTTP_BUFFERED_BYTES_MAX) {
        error_set(err, ERROR_UNAVAILABLE, "other requests fill the node's %d MiB for HTTP bodies",
                  HTTP_BUFFERED_BYTES_MAX >> 20);
        return error_hint(err, "Try again, with fewer large requests at a time.");
    }
    exchange_hold_anyway(exchange, bytes);
    return true;
}

static void watch_hangup(struct exchange *exchange, int operation)
{
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = exchange};
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    /* If this fails, the request only runs on until its answer cannot be sent. */
    (void)epoll_ctl(exchange->request.server->hangup_fd, operation, info->connect_fd, &event);
}

void exchange_suspend(struct exchange *exchange)
{
    exchange->is_suspended = true;
    MHD_suspend_connection(exchange->connection);
    watch_hangup(exchange, EPOLL_CTL_ADD);
}

void exchange_resume(struct exchange *exchange)
{
    if (!exchange->is_suspended)
        return;
    exchange->is_suspended = false;
    watch_hangup(exchange, EPOLL_CTL_DEL);
    MHD_resume_connection(exchange->connection);
    server_wake(exchange->request.server);
}

void exchange_cancel(struct exchange *exchange)
{
    if (exchange->cancel == CANCEL_TOLD)
        return;
    bool can_tell = exchange_is_with_handler(exchange) && exchange->request.on_cancel;
    exchange->cancel = can_tell ? CANCEL_TOLD : CANCEL_DUE;
    exchange->request.server->may_have_cancels |= !can_tell;
    if (can_tell)
        exchange->request.on_cancel(&exchange->request);
}

void exchange_finish(struct exchange *exchange)
{
    assert(exchange_is_with_handler(exchange));
    auditing_finish(exchange);
    exchange->state = EXCHANGE_FINISHED;
    exchange->on_timeout = NULL;
    if (exchange->connection) {
        exchange_resume(exchange);
        return;
    }
    server_wake(exchange->request.server); /* A stop may be waiting for this one. */
    exchange_free(exchange);
}

void exchange_ended(void *context, struct MHD_Connection *connection, void **slot,
                    enum MHD_RequestTerminationCode reason)
{
    (void)context, (void)reason;
    struct exchange *exchange = *slot;
    if (!exchange)
        return;
    *slot = NULL;
    limits_follow(connection, NULL);
    exchange->connection = NULL;
    if (exchange_is_with_handler(exchange))
        exchange_cancel(exchange);
    else
        exchange_free(exchange);
}

static void keep_body(struct exchange *exchange, struct bytes data)
{
    struct buffer *body = &exchange->request.body;
    if (!admit_size(exchange, body->size + data.size))
        return;
    if (!exchange_hold(exchange, body->size + data.size, &exchange->refusal)) {
        exchange->refusal_status = MHD_HTTP_SERVICE_UNAVAILABLE;
        return;
    }
    if (body->size == 0)
        buffer_reserve(body, exchange->announced_bytes);
    buffer_append(body, data.data, data.size);
}

static enum MHD_Result receive(struct exchange *exchange, struct bytes data)
{
    exchange->received_bytes += data.size;
    exchange->request.server->received_bytes += data.size;
    if (!exchange->refusal_status)
        keep_body(exchange, data);
    if (exchange->refusal_status) {
        buffer_free(&exchange->request.body);
        exchange_hold_anyway(exchange, 0);
    }
    return exchange->received_bytes > DISCARD_BYTES_MAX ? MHD_NO : MHD_YES;
}

static void handle(struct exchange *exchange)
{
    struct http_request *request = &exchange->request;
    exchange->state = EXCHANGE_HANDLING;
    bool is_allowed = !exchange->refusal_status && guard_admit(exchange);
    if (is_allowed && request->server->state != SERVER_RUNNING)
        http_fail_cancelled(request);
    else if (!is_allowed || !limits_admit(exchange))
        http_fail_as(request, exchange->refusal_status, NULL, &exchange->refusal);
    else
        request_dispatch(request);
}

static enum MHD_Result answer_or_wait(struct exchange *exchange)
{
    if (exchange->state == EXCHANGE_RECEIVING && !exchange->password_check)
        handle(exchange);
    struct MHD_Response *response = exchange->response;
    if (!response) {
        exchange_suspend(exchange);
        return MHD_YES;
    }
    exchange->response = NULL;
    exchange->request.server->answers_by_status[exchange->status]++;
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result exchange_step(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *size, void **slot)
{
    (void)version;
    struct exchange *exchange = *slot;
    if (!exchange) {
        *slot = exchange = exchange_new(context, connection);
        admit_request(exchange, method, path);
        guard_identify(exchange);
        bool skips_body = exchange->announced_bytes > DISCARD_BYTES_MAX ||
                          http_header(&exchange->request, MHD_HTTP_HEADER_EXPECT);
        return exchange->refusal_status && skips_body ? answer_or_wait(exchange) : MHD_YES;
    }
    if (*size == 0)
        return answer_or_wait(exchange);
    struct bytes piece = bytes_make(data, *size);
    *size = 0;
    return receive(exchange, piece);
}
