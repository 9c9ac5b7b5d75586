/* leases.h: deletes in the background: the files of past live reads, once no query can still be
 * reading them, and whatever else no one should wait for. What fails is tried again. Call on the
 * loop. */
#pragma once

#include "base/executor.h"
#include "iceberg/objects.h"

struct catalog;
struct leases;

/* This start's files go in a folder named by its epoch. Those of earlier starts get one more lease.
 * It also calls catalog_sweep. */
struct leases *leases_open(const struct runtime *runtime, struct store *store,
                           struct catalog *catalog, int64_t lease_ms);
/* Once the executors are idle. Deletes nothing. */
void leases_close(struct leases *leases);

/* A URI. Any thread. */
const char *leases_folder(const struct leases *leases);
/* Takes the objects, leaving the list empty, and deletes them after a lease's length. */
void leases_add(struct leases *leases, struct object_list *objects);
/* The same without the wait. */
void leases_discard(struct leases *leases, struct object_list *objects);
/* The disk that the objects not yet deleted take. */
uint64_t leases_size_bytes(const struct leases *leases);
/* As tables_leased_ms. */
int64_t leases_left_ms(const struct leases *leases, int64_t since_ms);
void leases_tick(struct leases *leases);
