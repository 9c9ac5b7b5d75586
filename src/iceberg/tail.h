/* tail.h: metadata for the `live` warehouse: the committed table plus one snapshot that never
 * enters its history. Blocks, but syncs nothing. */
#pragma once

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

/* Committed snapshots that a tail keeps, beside those that refs name. */
enum { TAIL_SNAPSHOTS_MAX = 16 };

struct tail_request {
    const struct metadata *committed;
    const struct schema *schema; /* provisional; NULL for the committed one */
    /* Data files get the spec tail_spec_id, whatever they say; delete files keep their own.
     * If nothing is added or removed, there is no new snapshot. */
    const struct data_file *files;
    size_t file_count;
    const char *folder; /* a URI outside the table's, with no slash at its end */
    /* As in `struct append`. */
    const struct removal *removals;
    size_t removal_count;
    bool removes_all;
};

struct tail {
    char *location;             /* of the metadata file */
    struct buffer text;         /* that file's JSON */
    struct object_list objects; /* all that was written, that file included */
};

/* The unpartitioned spec of a tail's data files. */
int32_t tail_spec_id(const struct metadata *committed);

/* A failure leaves `out` empty, and deletes what was written. */
bool tail_write(struct store *store, const struct tail_request *request, struct tail *out,
                struct error *err);
/* Frees the memory, not the objects. Takes a zeroed one. */
void tail_free(struct tail *tail);
