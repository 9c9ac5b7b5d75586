/* commit.h: makes a build's files, and an alter, part of their table. Blocks.
 *
 * WRITER STATE, version 1: the JSON object that the metastore keeps with each commit. It counts
 * over the table's life.
 *
 *   {"version": 1, "raw_rows": 0, "rescued": {"price": 2}, "dead_letters": {"invalid_json": 1}}
 *
 * While transactions are open at the commit's position, "open_since" is the position where the
 * oldest starts. watermark.h describes "watermark". */
#pragma once

#include "formats/tally.h"
#include "iceberg/metadata.h"
#include "table/alter.h"
#include "table/resolver.h"
#include "table/watermark.h"

enum { WRITER_STATE_VERSION = 1 };

#define STATE_RESTATEMENTS "restatements" /* in the writer's state: see edit.h */

struct commit {
    struct catalog *catalog;
    struct store *store;
    const struct topic *topic;       /* as last committed */
    const struct metadata *metadata; /* likewise */
    struct position position;
    struct position open_since;
    const struct build *build; /* finished; or NULL */
    const struct mishaps *mishaps;
    const struct watermark *watermark;
    const struct altered *altered; /* or NULL */
    const json_t *offsets;         /* the next of each partition; or NULL */
    struct object_list *unwanted;  /* for commit_discard */

    /* For a keyed table; otherwise NULL. */
    struct keystore *keystore;
    const struct resolved *resolved; /* with a build */
    const int64_t *changelog_end;    /* NULL if it has no changelog, or that may be further on */
    struct workbench *bench;
    struct object_list *retired; /* gets the files that only live reads needed */
};

/* Gives the new metadata. After a failure the table is as it was, and `*is_unsent` says whether it
 * came before the key index and the catalog were touched. */
bool commit_run(const struct commit *commit, struct metadata **out, bool *is_unsent,
                struct error *err);

/* Deletes files that a commit has made needless, or that a failed one wrote. Remote ones are only
 * added to `unwanted`, so that the table does not wait for them. */
void commit_discard(const struct object_list *files, struct store *store,
                    struct object_list *unwanted);

/* How far the topic's last commit had read. */
struct stream_progress commit_read_progress(const struct topic *topic);
/* Adds the counts that the topic's last commit stored. */
void commit_read_mishaps(const struct topic *topic, struct mishaps *out);

/* The spec that `tarn.partition-by` gives under `schema`. `*left_out` has ERROR_NONE, or the reason
 * why a column that exists is not in it. */
void commit_bind_spec(const struct settings *settings, const struct schema *schema,
                      struct partition_spec *out, struct error *left_out);
