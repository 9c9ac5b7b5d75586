/* reindex.h: what the node asks of a worker that rebuilds a key index, or makes a delta.
 *
 * A delta is an index of what an edit changes. It has each key with a row that the base lacks, and
 * with the file REINDEX_REMOVED each other key that loses its row or whose tombstone may change: it
 * then has the tombstone's row and time, if there is one. Files are numbered as by
 * ledger_scan, and its state is that of ledger_serialize_pending.
 *
 * Both are the same executable, so nothing here has a version. The input is the order, as JSON. The
 * answer is the number of keys with a row, as a uint64_t. */
#pragma once

#include "catalog/catalog.h"

#define WORK_REINDEX "reindex"
#define REINDEX_DELTA_TAG "delta"
#define REINDEX_REMOVED UINT32_MAX

struct reindex_order {
    const char *folder; /* the index's */
    const char *metadata_location;
    const char *base_location; /* for a delta: metadata, or "" for no rows; otherwise NULL */
    struct position position;
    uint8_t uuid[UUID_BYTES];
    const json_t *explicit_settings;
    const json_t *node_defaults; /* or NULL */
};

/* Borrows from `json`. */
bool reindex_order_read(json_t *json, struct reindex_order *out, struct error *err);
