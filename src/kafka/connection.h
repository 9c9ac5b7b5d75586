/* connection.h: one client's socket: it cuts the input into requests, begins them in order and
 * sends their answers in order. Each request or response is a 32-bit size and that many bytes.
 *
 * Produce requests overlap, so that many share one sync. Any other request runs alone, and so sees
 * the effects of all before it. The socket is read only while no whole request is waiting, and no
 * request begins while an answer is stuck in the socket: TCP then holds the client back. */
#pragma once

#include "kafka/request.h"
#include "kafka/sasl.h"

enum connection_state {
    CONNECTION_OPEN,
    CONNECTION_DRAINING, /* begins nothing more, and closes once its answers are out */
    CONNECTION_CLOSED,   /* lingers until its requests have ended */
};

/* When a transfer that is under way began and last moved. */
struct transfer {
    int64_t began_ms;
    int64_t moved_ms;
};

struct connection {
    struct kafka_server *server;
    TAILQ_ENTRY(connection) link, ready_link;
    bool ready;
    enum connection_state state;
    uv_tcp_t socket;
    uv_timer_t timer; /* the parked request's deadline */
    unsigned handle_count;
    struct principal principal;
    struct sasl sasl;
    char host[INET6_ADDRSTRLEN];
    struct tls_session *tls; /* NULL on a plain port */
    int64_t opened_ms, active_ms;

    int64_t muted_until_ms; /* 0 unless its client has passed a rate */

    struct buffer input;
    size_t input_used; /* bytes of it that belong to requests already begun */
    size_t input_share;
    bool reading;
    struct transfer receiving;
    struct budget_waiter input_waiter;

    STAILQ_HEAD(, request) requests; /* begun and not yet sent */
    size_t request_count;
    struct request *newest; /* the last of those, or NULL */
    bool compresses_large;  /* its last produce was too much to check on the loop */

    struct buffer output; /* what the socket has yet to take */
    size_t output_share;
    size_t unsent_bytes;
    uv_write_t write;
    struct transfer sending;
    struct budget_waiter output_waiter;
};

void connection_accept(struct kafka_server *server);
/* Has connection_advance run soon. */
void connection_wake(struct connection *connection);
/* Sends the answers that are due and begins the requests that may begin. May free a closed one. */
void connection_advance(struct connection *connection);
void connection_drain(struct connection *connection);
/* Drains, and logs why. */
void connection_fail(struct connection *connection, const struct error *err);
/* Closes the connection if it is idle, or too slow with memory that others wait for. */
void connection_check_time(struct connection *connection, int64_t now_ms);
