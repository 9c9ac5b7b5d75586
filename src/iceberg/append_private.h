/* append_private.h: what commits and live tails share. */
#pragma once

#include "base/map.h"
#include "iceberg/append.h"

struct append_options {
    const char *folder; /* the URI under which manifests and their list go */
    enum store_durability durability;
    bool deflate;
    bool merge;
    bool lists_removed;   /* as entries with ENTRY_DELETED, which only history needs */
    int64_t target_bytes; /* of a manifest */
};

/* As append_commit. */
bool append_snapshot(struct metadata *metadata, struct store *store, const struct append *append,
                     const struct append_options *options, struct object_list *written,
                     struct error *err);

/* Counts of the files that a snapshot adds, or of those that it removes. */
struct file_totals {
    int64_t data_files;
    int64_t records;
    int64_t bytes;
    int64_t delete_files; /* vectors included */
    int64_t position_files;
    int64_t vectors;
    int64_t position_deletes;
    int64_t equality_deletes;
};

/* `{0}` is no change. */
struct summary {
    struct file_totals added;
    struct file_totals removed;
    struct map partitions;
    struct buffer key;
};

/* Counts a file in `totals`, which is one of the summary's two. */
void summary_count(struct summary *summary, struct file_totals *totals,
                   const struct data_file *file);
/* For the snapshot that follows the current one, as a new object. */
json_t *summary_to_json(const struct summary *summary, const struct metadata *metadata,
                        const struct append *append);
void summary_free(struct summary *summary);

/* A snapshot's removals, and where they are. */
struct removals {
    const struct append *append;
    struct summary *summary;
    struct map wanted; /* to a flag in `found` */
    bool *found;
    struct buffer key;
    int64_t *counts; /* for each of the parent's manifests, the entries that it loses */
};

void removals_init(struct removals *removals, const struct append *append, struct summary *summary);
/* Fills `counts`, and counts the files in the summary. */
bool removals_find(struct removals *removals, const struct metadata *metadata, struct store *store,
                   const struct manifest_list *parent, struct error *err);
bool removals_contain(struct removals *removals, const struct data_file *file);
void removals_free(struct removals *removals);
