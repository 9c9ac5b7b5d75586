/* node.h: wires the parts into a server. */
#pragma once

#include "base/error.h"

struct node_config;

/* Where clients reach a running node. Valid until node_run returns. */
struct node_addresses {
    const char *kafka; /* "127.0.0.1:9092" */
    const char *http;  /* "http://127.0.0.1:8181" */
    const char *local; /* for client_open, in this process: past TLS */
    const char *token; /* for that client: the node's own */
    bool has_tls;
    bool has_users;
    const char *ca_file; /* with TLS, the certificate's file if that holds its own root; or NULL */
    const char *data;    /* the data folder's absolute path */
};

/* Each may be NULL. */
struct node_hooks {
    void *context;
    /* Once both ports answer. It runs on the loop: start a thread for anything that blocks. */
    void (*ready)(void *context, const struct node_addresses *addresses);
    /* After `ready`, when a signal has come. It runs off the loop while both ports still answer, so
     * it may join a thread that is a client of the node. */
    void (*stopping)(void *context);
};

/* Serves until SIGTERM or SIGINT, then commits every table. It sets up the whole process (signals,
 * the open-file limit, the allocator), so call it once, on the main thread. `hooks` may be NULL. */
bool node_run(const struct node_config *config, const struct node_hooks *hooks, struct error *err);
