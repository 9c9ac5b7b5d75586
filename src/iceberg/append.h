/* append.h: a snapshot that adds files. Blocks. */
#pragma once

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

/* Unless commit.manifest.target-size-bytes is set. */
enum { MANIFEST_TARGET_BYTES_DEFAULT = 8 << 20 };

struct append {
    const struct data_file *files; /* of any of the table's specs; may be none */
    size_t file_count;
    const json_t *summary; /* more entries for the snapshot's summary, all strings; or NULL */
    int64_t now_ms;
};

/* Stores manifests and a manifest list durably, and makes their snapshot the current one in
 * `metadata`, which the caller then writes. Set the schema and specs first. Recent manifests are
 * merged into the new one, so that their number stays logarithmic.
 *
 * Whatever may have been stored is added to `written`, after a failure too; `metadata` is then as
 * it was. */
bool append_commit(struct metadata *metadata, struct store *store, const struct append *append,
                   struct object_list *written, struct error *err);
