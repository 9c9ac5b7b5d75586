/* leases.h: the files of past live reads, kept while a query may still be reading them.
 * Call on the loop. */
#pragma once

#include "base/executor.h"
#include "iceberg/objects.h"

struct leases;

/* Blocks. This start's files go in a folder named by `epoch`. Those of earlier starts get one more
 * lease. */
bool leases_open(const struct runtime *runtime, struct store *store, int64_t epoch,
                 int64_t lease_ms, struct leases **out, struct error *err);
/* Once the executors are idle. Deletes nothing. */
void leases_close(struct leases *leases);

/* A URI. Any thread. */
const char *leases_folder(const struct leases *leases);
/* Takes the objects, leaving the list empty, and deletes them after a lease's length. */
void leases_add(struct leases *leases, struct object_list *objects);
/* The disk that the objects not yet deleted take. */
uint64_t leases_size_bytes(const struct leases *leases);
void leases_tick(struct leases *leases);
