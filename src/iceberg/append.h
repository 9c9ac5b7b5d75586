/* append.h: a snapshot that adds and removes files. Blocks. */
#pragma once

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

/* Unless commit.manifest.target-size-bytes is set. */
enum { MANIFEST_TARGET_BYTES_DEFAULT = 8 << 20 };

/* A live data file, delete file or deletion vector of the current snapshot. */
struct removal {
    enum manifest_content content;
    int32_t spec_id;
    int64_t sequence_number; /* of its data, which spares reading most manifests */
    const char *path;
    const char *vector_of; /* for a deletion vector, its data file; otherwise NULL */
};

struct append {
    const struct data_file *files; /* data or deletes, of any of the table's specs; may be none */
    size_t file_count;
    const json_t *summary; /* more entries for the snapshot's summary, all strings; or NULL */
    int64_t now_ms;
    const struct removal *removals;
    size_t removal_count;
    bool removes_all; /* of the current snapshot's files */
    /* NULL, or a place for each of `files`. In format 3 it gets a data file's first row id. */
    int64_t *first_row_ids;
    const char *operation; /* such as "replace"; NULL for the one that its changes make it */
};

/* Stores manifests and a manifest list durably, and makes their snapshot the current one in
 * `metadata`, which the caller then writes. Set the schema and specs first. Recent manifests are
 * merged into the new one, so that their number stays logarithmic. ERROR_CONFLICT if a file to
 * remove is not in the table.
 *
 * Whatever may have been stored is added to `written`, after a failure too; `metadata` is then as
 * it was. */
bool append_commit(struct metadata *metadata, struct store *store, const struct append *append,
                   struct object_list *written, struct error *err);
