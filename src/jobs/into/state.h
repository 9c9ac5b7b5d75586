/* state.h: what the files behind into.h share. */
#pragma once

#include "catalog/settings.h"
#include "jobs/into/replace.h"
#include "jobs/into/result.h"
#include "jobs/outside.h"

enum overwrite { OVERWRITE_NONE, OVERWRITE_PARTITIONS, OVERWRITE_ALL };

struct into {
    const struct job_site *site;
    struct arena arena;
    const char *topic;
    struct table_name name; /* NULLs until the table exists */
    enum overwrite overwrite;
    bool is_dry_run;

    /* The table when the work began, and the same with the result's new columns. */
    struct metadata *base;
    struct metadata *next;
    struct settings settings;
    json_t *added_columns;
    bool has_new_layout;
    bool reads_base; /* the new rows depend on the base's */

    struct result result;
    struct source old_rows; /* for a partial merge */
    struct table_writer *writer;
    const struct data_file *files;
    size_t file_count;
    int64_t row_count;
    struct map partitions; /* for OVERWRITE_PARTITIONS, the keys of the new rows */
    struct replacement replacement;

    bool has_created;
    bool keeps_files;
    int64_t parent_id; /* of the snapshot that was committed, or -1 */
};

/* Runs the query, and unless this is a dry run writes `files`. `sql` is the engine's. */
bool into_write_rows(struct into *into, struct duck_session *session, const char *sql,
                     struct error *err);
/* Sets `next` from `base` and the query's columns. */
bool into_plan_columns(struct into *into, struct duck_session *session, const char *sql,
                       struct error *err);
/* Whether it keeps the values of columns that the result leaves out. */
bool into_merges_parts(const struct into *into);

bool into_commit(struct into *into, struct error *err);
