/* server.h: the HTTP port: the Iceberg catalog, /api/v1, health and metrics. Call on the loop. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "base/executor.h"

struct http_server;

struct http_limits {
    int64_t connections_max;
    int64_t idle_ms;
    int64_t transfer_ms;    /* for one body */
    int64_t json_bytes_max; /* of a body that is not records */
};

/* What the routes work on. All of it must outlive the server. */
struct http_services {
    const struct runtime *runtime;
    struct catalog *catalog;
    struct store *store;
    struct access *access;
    struct auth *auth;
    struct audit *audit;
    struct stream *stream;
    struct tables *tables;
    struct workers *workers;
    struct scheduler *scheduler;
    struct registry *registry;
    const struct vitals *vitals;
    const struct kafka_facts *kafka; /* filled before the loop runs */
    const json_t *catalogs;          /* the outside ones that have a name, or NULL */
    int64_t login_lifetime_ms;
    const struct tls_identity *identity; /* NULL for a plain port */
    const char *local_socket; /* with an identity: the abstract Unix socket for workers */
    struct http_limits limits;
    struct quotas *quotas;
    int pg_port; /* or 0 */
    const char *data_folder;
    const char *storage_roots; /* or NULL */
    /* Appends the metrics of the parts that this folder cannot see, such as the Kafka port. */
    void (*metrics)(void *context, struct buffer *out);
    void *metrics_context;
};

/* Listens on `host`, a name or an address without brackets; port 0 takes a free one. Resolving a
 * name blocks, so call this before the loop runs. `services` is copied. */
bool http_server_open(uv_loop_t *loop, const char *host, uint16_t port,
                      const struct http_services *services, struct http_server **out,
                      struct error *err);
uint16_t http_server_port(const struct http_server *server);

/* Answers further requests with 503 and cancels long polls and queries. `done` runs once the
 * requests under way have finished and the port is closed, never before this call returns. Until
 * then the services must keep working and ticking. */
void http_server_stop(struct http_server *server, void (*done)(void *context), void *context);
/* After `done`, or in place of a stop if the loop has not run yet. The loop must run once more to
 * release the memory. Takes NULL. */
void http_server_close(struct http_server *server);
