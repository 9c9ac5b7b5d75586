/* expiry.h: which snapshots and refs a table no longer keeps. Any thread; nothing blocks. */
#pragma once

#include "iceberg/snapshot_index.h"

/* A ref's own retention comes before these. */
struct expiry_policy {
    int64_t age_ms;
    int64_t count_min;
    int64_t count_max; /* of a branch that sets no age; `count_min` comes first */
    int64_t ref_age_ms;
};

struct expiry {
    struct snapshot_index snapshots;
    bool *is_kept; /* for each of them */
    size_t expired_count;
    json_t *expired_refs; /* their names */
    int64_t next_ms;      /* before which no more expire unless the table changes; or INT64_MAX */
};

/* `out` borrows from the metadata. */
void expiry_plan(const struct metadata *metadata, const struct expiry_policy *policy,
                 int64_t now_ms, struct expiry *out);
void expiry_free(struct expiry *expiry);

static inline bool expiry_keeps(const struct expiry *expiry, const struct snapshot *snapshot)
{
    return expiry->is_kept[snapshot - expiry->snapshots.items];
}

/* A new array of the ids of schemas that can go: older than that of every snapshot, and with no
 * field that the current one lacks. */
json_t *expiry_unused_schemas(const struct metadata *metadata);
