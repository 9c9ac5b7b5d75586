/* parts.h: the parts of a node, opened and closed in the order in which they need each other. */
#pragma once

#include <uv.h>

#include "auth/auth.h"
#include "auth/quotas.h"
#include "base/executor.h"
#include "node/certificate.h"
#include "node/endpoint.h"
#include "node/storage.h"
#include "stream/kafka_facts.h"
#include "workers/workers.h"

/* A pointer is NULL until its part is open. */
struct parts {
    struct data_folder folder;
    struct reservation kafka_port;
    struct reservation http_port;
    struct reservation pg_port;              /* zeroed without --pg */
    char kafka_address[ENDPOINT_TEXT_BYTES]; /* for clients on this machine */
    char worker_token[TOKEN_TEXT_BYTES];     /* for the node's own work */
    char http_url[sizeof "https://" + ENDPOINT_TEXT_BYTES];
    char local_url[2 * ENDPOINT_TEXT_BYTES]; /* for the node's own processes */
    struct certificate certificate;
    struct runtime runtime;
    struct threads *threads;
    struct storage storage;
    struct catalog *catalog;
    struct registry *registry;
    struct stream *stream;
    struct tables *tables;
    struct audit *audit;
    struct secrets *secrets;
    struct workers *workers;
    struct workers *rebuilders;
    struct workers_roll background; /* every pool but that of queries */
    struct replay *replay;
    struct slices *slices;
    struct scheduler *scheduler;
    struct access *access;
    struct auth *auth;
    struct quotas quotas;
    struct http_server *http;
    struct kafka_server *kafka;
    struct pg_server *pg; /* NULL again once the node stops */
    struct kafka_facts kafka_facts;
    struct vitals *vitals;
};

/* Blocks, before the loop runs. `parts` starts zeroed, stays in place, and is closed either way. */
bool parts_open(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                struct error *err);
/* After a failed open, or once the ports, the tables and the stream have stopped. Runs the loop
 * until it is empty, so close any other handles first. */
void parts_close(struct parts *parts, uv_loop_t *loop);
