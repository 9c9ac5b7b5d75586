/* exchange.h: what the server's own files share. Handlers see only request.h.
 *
 * An exchange is a request with its answer. It has two owners, libmicrohttpd's connection and the
 * handler, and is freed when both have let go. */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "base/map.h"
#include "http/routes.h"

enum {
    HTTP_CONNECTION_BYTES = 64 << 10, /* for the request line, the headers and socket reads */
    /* For the bodies of all requests and answers together. Small ones always get through, so
     * that uploads cannot shut out health checks and commands. */
    HTTP_BUFFERED_BYTES_MAX = 64 << 20,
    HTTP_SMALL_BYTES_MAX = 64 << 10,
    HTTP_STATUS_COUNT = 600,
};

enum server_state { SERVER_RUNNING, SERVER_STOPPING, SERVER_STOPPED };

struct http_server {
    struct http_services services;
    enum server_state state;
    char *host;
    uint16_t port;
    bool is_loopback;
    int64_t opened_ms; /* on the wall clock */

    struct front *front; /* NULL on a plain port */
    struct MHD_Daemon *daemon;
    uv_loop_t *loop;
    uv_poll_t daemon_poll;
    uv_idle_t soon;
    uv_timer_t later;
    /* libmicrohttpd does not watch a suspended connection, so this epoll set sees it close. */
    int hangup_fd;
    uv_poll_t hangup_poll;
    unsigned handle_count;

    LIST_HEAD(, caller) callers; /* these four are limits.c's */
    int64_t caller_count;        /* spare ones aside */
    uint64_t sweep_due_ms;
    uint64_t slow_count;

    LIST_HEAD(, exchange) exchanges;
    /* These spare most runs a walk over all long polls. */
    uint64_t no_timeout_before_ms;
    bool may_have_cancels;
    struct map briefs; /* survey.c's */
    size_t buffered_bytes;
    uint64_t received_bytes;
    uint64_t answers_by_status[HTTP_STATUS_COUNT];

    uint64_t stop_by_ms;
    void (*on_stopped)(void *context);
    void *stop_context;
};

enum exchange_state {
    EXCHANGE_RECEIVING, /* the handler has not seen it */
    EXCHANGE_HANDLING,
    EXCHANGE_STREAMING,
    EXCHANGE_FINISHED, /* the handler has let go */
};

enum cancel_state { CANCEL_NONE, CANCEL_DUE, CANCEL_TOLD };

struct http_pair {
    const char *name;
    const char *value;
    struct http_pair *next;
};

struct exchange {
    struct http_request request;
    LIST_ENTRY(exchange) link;
    enum exchange_state state;
    struct MHD_Connection *connection; /* NULL once it has let go */
    bool is_suspended;
    bool is_metered; /* its bytes count against its client's rates */
    enum cancel_state cancel;
    size_t buffered_bytes; /* this one's part of the server's */

    const struct http_route *route;
    struct http_pair *params;
    struct http_pair *query;
    json_t *body_json;
    bool is_for_registry;     /* whose clients read errors in another form */
    uint64_t announced_bytes; /* Content-Length, or 0 */
    uint64_t received_bytes;
    /* Unless 0, the status with which `refusal` is sent in place of running the handler. */
    unsigned refusal_status;
    struct error refusal;
    struct password_check *password_check; /* while its password is hashed */

    /* For the audit. */
    const char *claimed_user;    /* as the client gave it; or NULL */
    char peer[INET6_ADDRSTRLEN]; /* "" on the workers' socket */
    bool has_credentials;
    bool is_login_refused;
    bool has_made_table; /* though its route is routine */

    const struct topic *topic; /* these two are table_call.h's */
    struct table_call *table_call;
    struct welcome *welcome; /* welcome.h's */

    uint64_t timeout_at_ms;
    void (*on_timeout)(struct http_request *request);

    struct http_pair *headers;
    unsigned status;
    struct MHD_Response *response; /* until it is queued */

    struct buffer stream;
    size_t stream_sent;
    bool wants_drain;
    bool is_whole;
};

static inline struct exchange *exchange_of(const struct http_request *request)
{
    return CONTAINER_OF(request, struct exchange, request);
}

static inline bool exchange_is_with_handler(const struct exchange *exchange)
{
    return exchange->state == EXCHANGE_HANDLING || exchange->state == EXCHANGE_STREAMING;
}

/* Makes the server run libmicrohttpd in the loop's next turn. */
void server_wake(struct http_server *server);
void server_metrics(const struct http_server *server, struct buffer *out);

/* libmicrohttpd's callbacks for a request's progress and for its end. */
enum MHD_Result exchange_step(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *size, void **slot);
void exchange_ended(void *context, struct MHD_Connection *connection, void **slot,
                    enum MHD_RequestTerminationCode reason);

void exchange_suspend(struct exchange *exchange);
void exchange_resume(struct exchange *exchange); /* does nothing unless it is suspended */
/* These two may free the exchange. */
void exchange_cancel(struct exchange *exchange);
void exchange_finish(struct exchange *exchange);
/* Makes `bytes` the exchange's part of the server's buffered bytes: ERROR_UNAVAILABLE, and no
 * change, if there is no room. */
bool exchange_hold(struct exchange *exchange, size_t bytes, struct error *err);
void exchange_hold_anyway(struct exchange *exchange, size_t bytes);

/* Finds the route and checks all that the headers tell, or sets the refusal. */
void admit_request(struct exchange *exchange, const char *method, const char *path);
/* Sets the refusal unless the route takes a body of this size. */
bool admit_size(struct exchange *exchange, uint64_t size);

/* After admit_request: sets the principal or the refusal, at once or when `password_check` ends. */
void guard_identify(struct exchange *exchange);
/* Sets the refusal unless the principal may make the request. */
bool guard_admit(struct exchange *exchange);
/* After a change of rights: cancels the requests under way that would no longer be let in. */
void guard_review(struct http_server *server);

/* Records the request, once it has its answer, if it is an administrative act or was refused. */
void auditing_finish(const struct exchange *exchange);

void pair_add(struct arena *arena, struct http_pair **list, const char *name, const char *value);
