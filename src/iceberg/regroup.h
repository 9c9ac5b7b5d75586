/* regroup.h: rewrites a table's manifests into fewer, each with a narrow range of partitions. No
 * file is added or removed. Calls block; one thread at a time. */
#pragma once

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

/* Leaves in `list` only the manifests that are worth rewriting: the small ones of a spec and
 * content that has `small_min` of them, or all of one whose ranges overlap badly. */
bool regroup_choose(const struct metadata *metadata, struct manifest_list *list, size_t small_min,
                    struct error *err);

/* Stores their entries in new manifests, and last a list of only those, for regroup_commit. All is
 * added to `written`, after a failure too. */
bool regroup_write(const struct metadata *metadata, struct store *store,
                   const struct manifest_list *chosen, struct object_list *written,
                   struct error *err);

struct regrouping {
    const json_t *replaced; /* an array of the chosen manifests' URIs */
    const char *list_uri;   /* from regroup_write, on this or an earlier version of the table */
    const json_t *summary;  /* more entries for the snapshot's summary */
    int64_t now_ms;
};

/* Adds the snapshot that swaps them, as append_commit does. ERROR_CONFLICT unless the current one
 * has all that are replaced. */
bool regroup_commit(struct metadata *metadata, struct store *store,
                    const struct regrouping *regrouping, struct object_list *written,
                    struct error *err);
