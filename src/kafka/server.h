/* server.h: the Kafka port. Call on the loop's thread. */
#pragma once

#include <uv.h>

#include "base/executor.h"
#include "stream/kafka_facts.h"

struct catalog;
struct kafka_server;
struct quotas;
struct slices;
struct stream;
struct tables;

/* 0 is no limit. */
struct kafka_limits {
    int64_t connections_max;
    int64_t idle_ms;
    int64_t transfer_ms; /* for one request or response */
};

struct kafka_options {
    struct auth *auth;
    struct audit *audit;
    struct kafka_limits limits;
    struct quotas *quotas;               /* or NULL; must outlive the server */
    const struct tls_identity *identity; /* NULL for a plain port */
    const char *host;                    /* to listen on: a name, or an IPv4 or IPv6 address */
    int port;                            /* 0 picks a free one */
    const char *advertised_host;         /* what clients are told to connect to */
    int advertised_port;                 /* 0 means the bound one */
    int32_t partition_count;          /* of a topic made without one: `num.partitions`; 0 means 1 */
    bool never_creates;               /* `auto.create.topics.enable` is false */
    int64_t first_rebalance_delay_ms; /* `group.initial.rebalance.delay.ms`; 0 means 300 */
    int64_t crew_session_ms;          /* `group.consumer.session.timeout.ms`; 0 means 45,000 */
};

/* Listens, and serves once the loop runs. Copies the options. May block, to resolve the host.
 * After a failure the loop must run once more, to release the socket. */
bool kafka_server_open(uv_loop_t *loop, const struct runtime *runtime, struct catalog *catalog,
                       struct stream *stream, struct tables *tables, struct slices *slices,
                       const struct kafka_options *options, struct kafka_server **out,
                       struct error *err);
/* The bound port. */
int kafka_server_port(const struct kafka_server *server);
/* Valid until it is closed. */
struct kafka_facts kafka_server_facts(struct kafka_server *server);
/* Stops listening and reading, ends long polls, and answers the requests that have begun. Calls
 * `done`, never before returning, once nothing more will be asked of the stream or the tables and
 * the loop holds no handle of the server's. Stop those two only then. */
void kafka_server_stop(struct kafka_server *server, void (*done)(void *context), void *context);
/* After `done`. */
void kafka_server_close(struct kafka_server *server);

void kafka_server_metrics(const struct kafka_server *server, struct buffer *out);
