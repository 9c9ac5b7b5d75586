/* certificate.h: a node's TLS identity: read at the start, and again on SIGHUP. Call on the loop.
 * Without tls.cert there is no identity, and every host is good. */
#pragma once

#include <uv.h>

#include "base/executor.h"
#include "node/endpoint.h"

enum reload_state { RELOAD_IDLE, RELOAD_READING, RELOAD_READING_AND_DUE, RELOAD_STOPPED };

struct certificate {
    struct tls_identity *identity; /* stays at one address through reloads */
    const struct runtime *runtime;
    const struct node_config *config;
    uv_signal_t hangup;
    struct call reload;
    struct tls_identity *fresh;
    struct error error;
    enum reload_state state;
};

/* Blocks. `certificate` starts zeroed. `runtime` need only work once the loop runs. */
bool certificate_open(struct certificate *certificate, uv_loop_t *loop,
                      const struct runtime *runtime, const struct node_config *config,
                      struct error *err);
/* Close it once the executors have stopped and the loop has run again. */
void certificate_stop(struct certificate *certificate);
void certificate_close(struct certificate *certificate);

/* Whether a client that connects to `host` accepts it. */
bool certificate_covers(const struct certificate *certificate, const char *host);
/* Replaces a host that it does not cover with one of its own, if it has any. */
void certificate_mend_host(const struct certificate *certificate, char host[HOST_BYTES]);
/* HOST:PORT, as a client on this machine should call the port. */
void certificate_address(const struct certificate *certificate, const struct reservation *port,
                         const struct node_config *config, char out[ENDPOINT_TEXT_BYTES]);
/* Its own file, if clients can verify it by that; or NULL. */
const char *certificate_ca_file(const struct certificate *certificate);
void certificate_metrics(const struct certificate *certificate, struct buffer *out);
