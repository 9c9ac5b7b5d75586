/* replace.h: what an overwrite takes out of a table. Calls block. */
#pragma once

#include "iceberg/append.h"
#include "jobs/table_writer.h"

/* Zero it and set the first four. */
struct replacement {
    const struct job_site *site;
    const struct metadata *base; /* the snapshot to replace, under the new rows' schema and spec */
    const struct settings *settings;
    const struct map *partitions; /* keys under the default spec; NULL for the whole table */

    struct map paths;  /* the data files that go */
    int64_t row_count; /* the rows that go */
    /* A file of an older spec may also hold rows of other partitions. They move to these. */
    bool moves_rows;
    const struct data_file *files;
    size_t file_count;

    struct table_writer *writer;
    struct schema *schema;
    struct removal *removals;
    size_t removal_count;
    struct arena arena;
};

/* Finds all that, and unless `is_dry_run` writes `files`. */
bool replacement_plan(struct replacement *replacement, bool is_dry_run, struct error *err);
/* Sets the removals of a commit on top of `metadata`, the table as it is now: those data files, and
 * the delete files that are for no others. ERROR_CONFLICT if one of the data files has gone. */
bool replacement_fill(struct replacement *replacement, const struct metadata *metadata,
                      struct append *append, struct error *err);
void replacement_free(struct replacement *replacement, bool keeps_files);
