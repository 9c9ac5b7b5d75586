/* relic.h: what the folder of a table or view tells of it, once the metastore is lost. Blocks. */
#pragma once

#include "base/arena.h"
#include "iceberg/metadata.h"

struct relic {
    const char *folder;
    uint64_t folder_id;
    const char *file; /* its current metadata */
    /* As catalog/label.h has it. Where the files have none, it is made from the folder's name and
     * the metadata, with no "uuid" and no "cluster-id". */
    json_t *label;
    const char *location;
    const char *passed_over; /* why a file with a higher number was not taken; or NULL */
    int64_t set_aside_ms; /* for the caller: when it counts as dropped, if it comes back as that */
    bool is_dropped;
};

/* `folder` is ROOT/tables/NAMESPACE/NAME-ID, or the same in "views". Texts live in `arena`.
 * ERROR_NOT_FOUND if it has no metadata; ERROR_CORRUPT if none is whole. */
bool relic_find(struct store *store, const char *folder, bool is_view, struct arena *arena,
                struct relic *out, struct error *err);
