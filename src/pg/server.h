/* server.h: the PostgreSQL port, which only reads. Workers run its queries. Call on the loop. */
#pragma once

#include <uv.h>

#include "base/executor.h"

struct pg_server;

/* What they point to must outlive the server. */
struct pg_options {
    const struct runtime *runtime;
    struct auth *auth;
    struct audit *audit;
    struct quotas *quotas;
    struct workers *workers;
    const struct tls_identity *identity; /* or NULL; with one, every client must use TLS */
    const char *host;                    /* a numeric address */
    size_t connections_max;
    uint16_t port;
};

bool pg_server_open(uv_loop_t *loop, const struct pg_options *options, struct pg_server **out,
                    struct error *err);
/* Cancels all queries and closes the port. The loop must run on to release the memory. Takes NULL.
 */
void pg_server_close(struct pg_server *server);
void pg_server_metrics(const struct pg_server *server, struct buffer *out);
