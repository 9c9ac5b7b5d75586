/* redact.h: replaces files in every snapshot of a table, as if the snapshots had always had the
 * replacements. Ids, sequence numbers, times and refs stay. Calls block; one thread at a time. */
#pragma once

#include "base/map.h"
#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

/* Set the first two, and zero the rest. It remembers what it has rewritten, so a later version of
 * the table costs only what that has added. */
struct redactor {
    struct store *store;
    /* Also meets the entries of removed files. `*out` starts as the entry's own file; NULL takes
     * the entry out. It must last until the next call, and an entry always gets the same answer. */
    bool (*replace)(struct redactor *redactor, const struct manifest_entry *entry,
                    const struct data_file **out, struct error *err);

    struct object_list replaced; /* the manifests and lists that have copies */
    struct map manifests, lists;
    struct arena arena;
};

/* Stores the manifests and lists that change, durably, and has `json`, which is a deep copy of the
 * metadata's, name them. `*has_changed` is left alone if none does. */
bool redact_snapshots(struct redactor *redactor, const struct metadata *metadata, json_t *json,
                      bool *has_changed, struct error *err);
void redactor_free(struct redactor *redactor);

/* As manifest_each, with the entries of removed files too. */
bool manifest_each_listed(struct store *store, const struct manifest *manifest,
                          const struct partition_spec *spec, manifest_visit *visit, void *context,
                          struct error *err);
