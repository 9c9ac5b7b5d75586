/* Answers: whole ones, errors and streams. */
#include <assert.h>
#include <stdlib.h>

#include "base/log.h"
#include "http/exchange.h"
#include "http/limits.h"
#include "http/registry.h"

enum {
    STREAM_CHUNK_BYTES = 32 << 10,
    STREAM_QUEUED_BYTES_MAX = 256 << 10, /* past this, the writer is asked to wait */
};

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    struct arena *arena = &request->arena;
    pair_add(arena, &exchange_of(request)->headers, arena_strdup(arena, name),
             arena_strdup(arena, value));
}

static void set_response(struct exchange *exchange, unsigned status, const char *content_type,
                         struct MHD_Response *response)
{
    assert(exchange->state == EXCHANGE_HANDLING && status < HTTP_STATUS_COUNT);
    if (!response)
        abort(); /* Out of memory, as in memory.h. */
    if (content_type)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    /* Answers quote users' text, which a browser must not take for a page. */
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    /* Nor may another page lay the console under its own buttons. */
    MHD_add_response_header(response, "X-Frame-Options", "DENY");
    for (const struct http_pair *header = exchange->headers; header; header = header->next)
        MHD_add_response_header(response, header->name, header->value);
    exchange->status = status;
    exchange->response = response;
}

static void send_body(struct http_request *request, unsigned status, const char *content_type,
                      struct buffer body)
{
    struct exchange *exchange = exchange_of(request);
    buffer_free(&request->body);
    exchange_hold_anyway(exchange, body.size);
    limits_charge(exchange, body.size);
    set_response(exchange, status, content_type,
                 MHD_create_response_from_buffer_with_free_callback(body.size, body.data, free));
    exchange_finish(exchange);
}

static struct buffer json_text(json_t *json)
{
    struct buffer text = {0};
    char *dumped = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    buffer_printf(&text, "%s\n", dumped ? dumped : "null");
    free(dumped);
    json_decref(json);
    return text;
}

void http_reply(struct http_request *request, unsigned status, const char *content_type,
                struct buffer *body)
{
    struct exchange *exchange = exchange_of(request);
    struct buffer taken = *body;
    struct error err;
    *body = (struct buffer){0};
    /* Only a read may be turned away once it is done. */
    bool is_read = strcmp(exchange->route->method, "GET") == 0;
    if (is_read && exchange->refusal_status) {
        buffer_free(&taken);
        http_fail_cancelled(request);
        return;
    }
    if (is_read && !exchange_hold(exchange, taken.size, &err)) {
        buffer_free(&taken);
        http_fail(request, &err);
        return;
    }
    send_body(request, status, content_type, taken);
}

void http_reply_json(struct http_request *request, unsigned status, json_t *body)
{
    struct buffer text = json_text(body);
    http_reply(request, status, HTTP_JSON, &text);
}

void http_reply_empty(struct http_request *request, unsigned status)
{
    send_body(request, status, NULL, (struct buffer){0});
}

/* The types are those on which Iceberg's clients dispatch. */
static const struct failure {
    unsigned status;
    const char *type;
} failures[] = {
    [ERROR_NONE] = {500, "InternalServerError"},
    [ERROR_INVALID] = {400, "BadRequestException"},
    [ERROR_NOT_FOUND] = {404, "NotFoundException"},
    [ERROR_EXISTS] = {409, "AlreadyExistsException"},
    [ERROR_CONFLICT] = {409, "CommitFailedException"},
    [ERROR_FORBIDDEN] = {403, "ForbiddenException"},
    [ERROR_LIMIT] = {413, "LimitExceededException"},
    [ERROR_UNSUPPORTED] = {406, "UnsupportedOperationException"},
    [ERROR_PROTOCOL] = {400, "BadRequestException"},
    [ERROR_CORRUPT] = {500, "InternalServerError"},
    [ERROR_IO] = {500, "InternalServerError"},
    [ERROR_FULL] = {507, "InsufficientStorageException"},
    [ERROR_UNAVAILABLE] = {503, "ServiceUnavailableException"},
};

static json_t *error_json(unsigned status, const char *type, const struct error *err)
{
    return json_pack("{s:{s:s,s:s,s:i,s:s*}}", "error", "message", err->message, "type",
                     type ? type : failures[err->code].type, "code", (int)status, "hint",
                     err->hint[0] ? err->hint : NULL);
}

json_t *http_error_json(const struct error *err)
{
    return error_json(failures[err->code].status, NULL, err);
}

void http_fail_as(struct http_request *request, unsigned status, const char *type,
                  const struct error *err)
{
    const struct http_route *route = exchange_of(request)->route;
    if (status == MHD_HTTP_INTERNAL_SERVER_ERROR && route)
        log_error(err, "%s %s failed", route->method, route->pattern);
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        http_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (status == MHD_HTTP_UNAUTHORIZED)
        type = "NotAuthorizedException";
    if (exchange_of(request)->is_for_registry)
        send_body(request, status, REGISTRY_JSON, json_text(registry_error_json((int)status, err)));
    else
        send_body(request, status, HTTP_JSON, json_text(error_json(status, type, err)));
}

void http_fail(struct http_request *request, const struct error *err)
{
    http_fail_as(request, failures[err->code].status, NULL, err);
}

void http_fail_cancelled(struct http_request *request)
{
    const struct exchange *exchange = exchange_of(request);
    if (exchange->refusal_status) { /* guard_review's */
        http_fail_as(request, exchange->refusal_status, NULL, &exchange->refusal);
        return;
    }
    struct error err;
    bool is_running = request->server->state == SERVER_RUNNING;
    error_set(&err, ERROR_UNAVAILABLE,
              is_running ? "the client closed its connection" : "the node is stopping");
    http_fail(request, &err);
}

static ssize_t stream_read(void *context, uint64_t position, char *out, size_t size)
{
    (void)position;
    struct exchange *exchange = context;
    struct buffer *stream = &exchange->stream;
    size_t left = stream->size - exchange->stream_sent;
    if (left == 0 && exchange->state == EXCHANGE_FINISHED)
        return exchange->is_whole ? MHD_CONTENT_READER_END_OF_STREAM
                                  : MHD_CONTENT_READER_END_WITH_ERROR;
    if (left == 0) {
        exchange_suspend(exchange);
        return 0;
    }
    size = size < left ? size : left;
    memcpy(out, stream->data + exchange->stream_sent, size);
    exchange->stream_sent += size;
    if (size == left) {
        bool tells = exchange->wants_drain && exchange_is_with_handler(exchange) &&
                     exchange->cancel != CANCEL_TOLD && exchange->request.on_drain;
        stream->size = exchange->stream_sent = 0;
        exchange->wants_drain = false;
        exchange_hold_anyway(exchange, 0);
        if (tells)
            exchange->request.on_drain(&exchange->request);
    }
    return (ssize_t)size;
}

void http_stream_begin(struct http_request *request, const char *content_type)
{
    struct exchange *exchange = exchange_of(request);
    set_response(exchange, MHD_HTTP_OK, content_type,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_CHUNK_BYTES,
                                                   stream_read, exchange, NULL));
    exchange->state = EXCHANGE_STREAMING;
    exchange_resume(exchange);
}

bool http_stream_write(struct http_request *request, struct bytes data)
{
    struct exchange *exchange = exchange_of(request);
    assert(exchange->state == EXCHANGE_STREAMING);
    if (!exchange->connection)
        return true;
    buffer_append(&exchange->stream, data.data, data.size);
    limits_charge(exchange, data.size);
    exchange_hold_anyway(exchange, exchange->stream.size);
    exchange_resume(exchange);
    exchange->wants_drain = exchange->stream.size >= STREAM_QUEUED_BYTES_MAX;
    return !exchange->wants_drain;
}

void http_stream_end(struct http_request *request, bool whole)
{
    struct exchange *exchange = exchange_of(request);
    assert(exchange->state == EXCHANGE_STREAMING);
    exchange->is_whole = whole;
    exchange_finish(exchange);
}
