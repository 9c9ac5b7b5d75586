/* append_private.h: what commits and live tails share. */
#pragma once

#include "iceberg/append.h"

struct append_options {
    const char *folder; /* the URI under which manifests and their list go */
    enum store_durability durability;
    bool deflate;
    bool merge;
    int64_t target_bytes; /* of a manifest */
};

/* As append_commit. */
bool append_snapshot(struct metadata *metadata, struct store *store, const struct append *append,
                     const struct append_options *options, struct object_list *written,
                     struct error *err);

/* The summary of the snapshot that follows the current one, as a new object. */
json_t *append_summarize(const struct metadata *metadata, const struct append *append);
