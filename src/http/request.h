/* request.h: one HTTP request, as its handler sees it. Call on the loop.
 *
 * A handler runs once the whole body has arrived. It finishes the request exactly once, at once or
 * later: with an http_reply call, with http_fail, or with http_stream_end. The request stays valid
 * until then, even if its client has gone, and must not be used afterwards. */
#pragma once

#include <jansson.h>

#include "auth/principal.h"
#include "base/arena.h"
#include "http/server.h"

#define HTTP_JSON "application/json"
#define HTTP_JSON_LINES "application/x-ndjson"
#define HTTP_TEXT "text/plain; charset=utf-8"

struct http_request {
    const struct http_services *services;
    struct http_server *server;
    uv_loop_t *loop;
    struct principal principal;
    struct buffer body;
    struct arena arena; /* for the handler's state; lasts until the request is finished */

    /* The rest is the handler's to set. The callbacks are optional, never run inside a call to
     * this interface, and never run once the request is finished. */
    void *state;
    /* The client has gone or the node is stopping: end the work and finish the request soon. Runs
     * at most once. */
    void (*on_cancel)(struct http_request *request);
    /* After http_stream_write gave false: the client has caught up. */
    void (*on_drain)(struct http_request *request);
};

/* The decoded path segment that the route's pattern calls {name}; NULL if it has none. */
const char *http_param(const struct http_request *request, const char *name);
/* These give NULL when the request has none. */
const char *http_query(const struct http_request *request, const char *name);
const char *http_header(const struct http_request *request, const char *name);
/* These leave `*out` alone when the query has no such name: ERROR_INVALID for a bad value. */
bool http_query_integer(const struct http_request *request, const char *name, int64_t min,
                        int64_t max, int64_t *out, struct error *err);
bool http_query_flag(const struct http_request *request, const char *name, bool *out,
                     struct error *err);
/* For a route where a mistyped name would do harm: ERROR_INVALID if the query has one that is not
 * in `names`, which ends with NULL. */
bool http_query_only(const struct http_request *request, const char *const *names,
                     struct error *err);
/* The body as a JSON object, which the request owns; an empty body is an empty object. `members`
 * lists the names that it may have and ends with NULL; NULL allows any. ERROR_INVALID for
 * anything else. */
bool http_body_object(struct http_request *request, const char *const *members, json_t **out,
                      struct error *err);

/* Runs `on_timeout` after `delay_ms`, unless the request is finished first. Replaces an earlier
 * one. */
void http_set_timeout(struct http_request *request, int64_t delay_ms,
                      void (*on_timeout)(struct http_request *request));

/* Adds a header to the answer to come. Both texts are copied. */
void http_add_header(struct http_request *request, const char *name, const char *value);

/* Takes the memory of `body`, and leaves it empty. */
void http_reply(struct http_request *request, unsigned status, const char *content_type,
                struct buffer *body);
/* Takes the reference to `body`. */
void http_reply_json(struct http_request *request, unsigned status, json_t *body);
void http_reply_empty(struct http_request *request, unsigned status);
/* Answers {"error": {"message", "type", "code", "hint"}}, with the status and type that stand for
 * the error's code, or with those given. `type` may be NULL. */
void http_fail(struct http_request *request, const struct error *err);
void http_fail_as(struct http_request *request, unsigned status, const char *type,
                  const struct error *err);
/* Fails the request as one that was cancelled: an on_cancel for work that needs no ending. */
void http_fail_cancelled(struct http_request *request);
/* The body that http_fail sends, for a stream that fails after its status has gone out. */
json_t *http_error_json(const struct error *err);

/* Starts a 200 answer of unknown length. From here on only http_stream_end finishes the request. */
void http_stream_begin(struct http_request *request, const char *content_type);
/* Copies and queues all of `data`. False asks for no more until on_drain or on_cancel runs. */
bool http_stream_write(struct http_request *request, struct bytes data);
/* Sends what is queued. Unless `whole`, the connection is then cut before the last chunk, so that
 * no client takes the answer for a complete one. */
void http_stream_end(struct http_request *request, bool whole);
