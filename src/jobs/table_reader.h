/* table_reader.h: the rows of a table's current snapshot, as its writer held them: file by file, in
 * the order of their positions, without the deleted ones. To sort them, see table_writer.h. Calls
 * block; one thread at a time. */
#pragma once

#include "columns/rows.h"
#include "jobs/job.h"
#include "sql/duckdb.h"

/* The id of COLUMN_LAST_UPDATED. */
enum { FIELD_ID_LAST_UPDATED = 2147483539 };

struct table_reader {
    struct schema *schema; /* of `rows` */
    struct source source;  /* for its files */

    /* After table_reader_next: some rows, and for each its index in `source.files` and its
     * position. */
    struct rows rows;
    const int64_t *files;
    const int64_t *positions;

    struct arena arena;
    struct duck_session session;
    struct table_scan *scan;
};

/* Reads the whole table. Its schema has the table's fields, but COLUMN_KAFKA only `with_kafka`, and
 * in format 3 COLUMN_ROW_ID, which is null unless a file stores it. Takes over `metadata`. Close
 * the reader after a failure too. */
bool table_reader_open(struct table_reader *reader, const struct job_site *site,
                       struct metadata *metadata, bool with_kafka, struct error *err);

typedef bool table_reader_filter(void *context, const struct manifest_entry *entry);
/* The same with just the table's fields, for the data files that `wants` takes, in the order of its
 * calls. */
bool table_reader_open_some(struct table_reader *reader, const struct job_site *site,
                            struct metadata *metadata, table_reader_filter *wants, void *context,
                            struct error *err);

/* The same, to rewrite the data files at `uris`, which become `source.files` in that order; NULL
 * stands for all. The schema has every field, and in format 3 ends with COLUMN_ROW_ID and
 * COLUMN_LAST_UPDATED, with what rows inherit filled in. ERROR_CONFLICT if a file is not in the
 * snapshot; ERROR_CORRUPT if a local one fails its checksums. */
bool table_reader_open_files(struct table_reader *reader, const struct job_site *site,
                             struct metadata *metadata, const char *const *uris, size_t count,
                             struct error *err);

/* Starts again, on `count` of `source.files` from `first`. Unless `ids` is NULL, only the top-level
 * columns that hold those fields are read, and the others are null. */
void table_reader_seek(struct table_reader *reader, size_t first, size_t count, const int32_t *ids,
                       size_t id_count);

/* Replaces `rows` with the next ones: none at the end. */
bool table_reader_next(struct table_reader *reader, struct error *err);
void table_reader_close(struct table_reader *reader); /* takes a zeroed one */

/* ERROR_UNSUPPORTED, with the reason, if reading and writing the table's files could lose anything.
 */
bool table_reader_check_lossless(const struct metadata *metadata, struct error *err);
