/* reindex.h: what the node asks of a worker that rebuilds a key index.
 *
 * Both are the same executable, so nothing here has a version. The input is the order, as JSON. The
 * answer is the number of keys with a row, as a uint64_t. */
#pragma once

#include "catalog/catalog.h"

#define WORK_REINDEX "reindex"

struct reindex_order {
    const char *folder; /* the index's */
    const char *metadata_location;
    struct position position;
    uint8_t uuid[UUID_BYTES];
    const json_t *explicit_settings;
    const json_t *node_defaults; /* or NULL */
};

/* Borrows from `json`. */
bool reindex_order_read(json_t *json, struct reindex_order *out, struct error *err);
