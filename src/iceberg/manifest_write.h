/* manifest_write.h: encodes manifests and manifest lists into uploads. Private to this folder. */
#pragma once

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

/* Where an encoded file goes. */
struct manifest_output {
    struct io *io;
    struct upload *upload;
    bool deflate;
    int format_version;
    bool keeps_numbers; /* even an added file has its entry's, as in the copy of a manifest */
};

struct manifest_writer;

/* Starts a manifest that `snapshot` adds. `spec` is one of the table's, and outlives the writer. */
struct manifest_writer *manifest_writer_new(struct manifest_output output,
                                            const struct metadata *metadata,
                                            const struct snapshot *snapshot,
                                            const struct partition_spec *spec,
                                            enum manifest_content content);
/* An entry with the status ENTRY_ADDED takes its numbers from the snapshot. */
bool manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *entry,
                         struct error *err);
/* Describes the whole manifest in `out`, all but its path, with summaries that live in `arena`. */
bool manifest_writer_finish(struct manifest_writer *writer, struct arena *arena,
                            struct manifest *out, struct error *err);
void manifest_writer_free(struct manifest_writer *writer); /* takes NULL */

bool manifest_list_write(struct manifest_output output, const struct snapshot *snapshot,
                         const struct manifest_list *list, struct error *err);
