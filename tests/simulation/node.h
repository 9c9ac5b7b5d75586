/* node.h: the real node on the simulated machine, from its data folder to its tables. It has no
 * ports: clients call the stream and the tables, as the two protocols do. */
#pragma once

#include <stdnoreturn.h>

#include "catalog/catalog.h"
#include "node/storage.h"
#include "stream/stream.h"
#include "table/tables.h"

enum { LEASE_MS = 2000 };

struct node {
    /* Chosen once for a seed. */
    uint64_t hot_bytes, segment_bytes;
    size_t memory_bytes;
    bool is_apart; /* its tables lie outside its data folder */

    struct data_folder folder;
    struct storage storage;
    struct catalog *catalog;
    struct stream *stream;
    struct tables *tables;
};

extern struct node node;

const char *node_store_root(void);
/* Returns once it is up and what it recovered has been checked. A failed start ends the process. */
void node_start(void);
/* Commits, stops and closes, as at SIGTERM. */
noreturn void node_stop(void);

/* Runs one task, and checks what came of it. False if there was nothing to run. */
bool node_step(void);
void node_run(void);
/* Moves the clocks, and ticks. */
void node_wait(int64_t ms);
/* Steps and waits until `*is_done`. The disk is put right if that takes long; then it must end. */
void node_await(const bool *is_done, const char *what);
