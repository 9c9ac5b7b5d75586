/* snapshot_index.h: all snapshots of a table, for walks that look up many. Any thread. */
#pragma once

#include "base/map.h"
#include "iceberg/metadata.h"

/* Borrows from the metadata. */
struct snapshot_index {
    struct snapshot *items; /* the oldest first */
    size_t count;
    const struct snapshot *current; /* or NULL */
    struct map by_id;
};

void snapshot_index_init(struct snapshot_index *index, const struct metadata *metadata);
void snapshot_index_free(struct snapshot_index *index);

/* These give NULL if the table has none. A parent comes before its child in `items`, so every walk
 * ends, whatever the metadata says. */
const struct snapshot *snapshot_index_find(const struct snapshot_index *index, int64_t id);
const struct snapshot *snapshot_index_parent(const struct snapshot_index *index,
                                             const struct snapshot *child);
