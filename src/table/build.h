/* build.h: a table's uncommitted rows, on their way to one Parquet file for each partition.
 *
 * Rows arrive in one buffer, whatever their partition. When it fills, or memory is wanted, it
 * becomes a run: a slice for each partition that it touches. A slice large enough for a row group
 * is encoded into its partition's file at once. The others are spilled, and make row groups
 * together at the commit. So memory does not depend on the number of partitions.
 *
 * The schema is fixed for a build's life. Rows are numbered from 0, and those of the buffer anew
 * when it becomes a run. Calls block; one thread at a time. After a failure, other than
 * build_export's, a build can only be freed. */
#pragma once

#include <roaring/roaring.h>

#include "table/file.h"

enum {
    /* A commit comes early at this many partitions. Rows of one batch that would pass the hard
     * limit go to one unpartitioned file. */
    BUILD_PARTITIONS_SOFT_MAX = 5000,
    BUILD_PARTITIONS_MAX = 20000,
};

struct build;

struct build_options {
    struct store *store;
    struct parquet_options parquet;
    size_t buffer_bytes; /* of rows in memory; also about the most in a row group */
    uint64_t target_file_bytes;
    bool has_row_id; /* the buffer and the files get COLUMN_ROW_ID as a last column */
};

/* Copies all three. */
struct build *build_new(const struct schema *schema, const struct partition_spec *spec,
                        const struct build_options *options);
void build_free(struct build *build); /* takes NULL */

const struct schema *build_schema(const struct build *build); /* the table's */
const struct partition_spec *build_spec(const struct build *build);
/* Where to add rows. Its address never changes, nor its columns' until build_release_buffer. */
struct rows *build_buffer(struct build *build);
uint64_t build_row_count(const struct build *build);
/* The heap that it takes, and the share that build_release_buffer would give back. */
size_t build_allocated(const struct build *build);
size_t build_buffer_allocated(const struct build *build);
/* Whether a file has reached its target size, and whether the build has one of its limits. */
bool build_has_full_file(const struct build *build);
bool build_is_at_limit(const struct build *build);

/* Where a row will be: in the file of which partition, counted in the order of build_file. */
struct build_place {
    uint32_t partition;
    uint32_t position;
};

/* Empties the buffer into a run, leaving out the rows that are deleted. `is_last` says that no more
 * rows will come. Unless it is NULL, `places` gets the place of each other row of the buffer. */
bool build_make_run(struct build *build, struct workbench *bench, bool is_last,
                    struct build_place *places, struct error *err);
/* The number of the buffer's first row, and how often the buffer has been emptied. */
uint64_t build_buffer_first_row(const struct build *build);
uint64_t build_generation(const struct build *build);
/* Frees the memory of the empty buffer. */
void build_release_buffer(struct build *build);
/* Drops the rows from `row` on. False, with nothing done, if some have left the buffer. */
bool build_truncate(struct build *build, uint64_t row);

/* Delete a row of the buffer, a row that has left it, and all rows. */
void build_delete_buffered(struct build *build, uint32_t row);
void build_delete_placed(struct build *build, struct build_place place);
void build_delete_all(struct build *build);
/* The numbers of the deleted rows. */
const roaring_bitmap_t *build_deleted(const struct build *build);

/* Adds to `file` the buffer's rows from `row` on or, if `row` starts a run, that run and the later
 * ones: in order, and deleted or not. Leaves the build as it was. */
bool build_export(struct build *build, struct workbench *bench, uint64_t row, struct file *file,
                  struct error *err);

/* A finished file, which lives as long as the build. Its description has no path and no spec. */
struct built_file {
    struct upload *upload;
    struct data_file description;
    const roaring_bitmap_t *deleted; /* positions; or NULL */
    bool partitioned;                /* false for the rows past BUILD_PARTITIONS_MAX */
};

static inline bool file_is_all_deleted(const struct data_file *file,
                                       const roaring_bitmap_t *deleted)
{
    return deleted && (int64_t)roaring_bitmap_get_cardinality(deleted) == file->record_count;
}

/* Once the buffer is empty: finishes some of the files, and sets `*done` when none is left. No
 * other change may follow. */
bool build_finish_some(struct build *build, struct workbench *bench, bool *done, struct error *err);
/* Once done. */
size_t build_file_count(const struct build *build);
struct built_file build_file(const struct build *build, size_t index);
