/* history.h: the files of all of a table's snapshots, and the rows in them, deleted or not. Calls
 * block. */
#pragma once

#include "jobs/table_reader.h"

struct past_file {
    const char *uri;
    struct bytes partition;
    int64_t record_count, sequence_number;
    /* Snapshots that have it: the oldest, and the current one or else the newest. */
    int64_t first_id, last_id;
    size_t first_rank, last_rank;
    int32_t spec_id;
    int32_t first_schema_id;
    roaring_bitmap_t *erased;            /* positions; or NULL */
    const struct data_file *replacement; /* once it is rewritten, unless nothing is left */
};

/* Set the first, and zero the rest. */
struct table_history {
    const struct job_site *site;
    struct map files; /* data files, by URI */
    struct map
        deletes; /* the URIs of delete files, to the set of data files that vectors there are for */
    struct past_file **fresh; /* those that the last history_extend added */
    size_t fresh_count;
    int64_t equality_count; /* files of equality deletes */

    struct map snapshots, manifests;
    struct arena arena;
};

/* Adds the snapshots that it does not know. */
bool history_extend(struct table_history *history, const struct metadata *metadata,
                    struct error *err);
void history_free(struct table_history *history);

/* Some rows of one file. They have the current schema's columns, as far as the file does. */
struct past_rows {
    const struct rows *rows;
    const int64_t *positions;
    uint32_t first, end;
    struct past_file *file;
    bool is_in_head;                 /* the current snapshot has the file */
    const roaring_bitmap_t *deleted; /* there; or NULL */
};

static inline bool past_row_is_current(const struct past_rows *past, uint32_t row)
{
    return past->is_in_head &&
           !(past->deleted &&
             roaring_bitmap_contains(past->deleted, (uint32_t)past->positions[row]));
}

struct history_scan {
    const struct schema *schema; /* the current one, or that with more columns */
    const int32_t *field_ids;    /* to read; NULL for all */
    size_t field_count;
    bool only_head;
    /* Runs for each piece of the same rows in turn, from the one that begins at 0. */
    bool (*take)(void *context, const struct past_rows *past, struct error *err);
    void *context;
};

/* Goes through the fresh files. */
bool history_scan(const struct table_history *history, const struct metadata *metadata,
                  const struct history_scan *scan, struct error *err);
/* Opens a reader of all the file's rows, under the schema of its oldest snapshot. */
bool history_open_file(const struct table_history *history, const struct metadata *metadata,
                       const struct past_file *file, struct table_reader *reader,
                       struct error *err);
