/* table_reader.h: the rows of a table's current snapshot, as its writer held them. They come in no
 * order, and deleted ones are left out. Calls block; one thread at a time. */
#pragma once

#include "columns/rows.h"
#include "jobs/job.h"
#include "sql/duckdb.h"

struct table_reader {
    /* The table's fields and, in format 3, COLUMN_ROW_ID, which is null unless a file stores it. */
    struct schema *schema;
    struct source source; /* for its files */

    /* After table_reader_next: some rows, and for each its index in `source.files` and its
     * position. */
    struct rows rows;
    const int64_t *files;
    const int64_t *positions;

    struct arena arena;
    struct duck_session session;
    duckdb_result result;
    duckdb_data_chunk chunk;
    bool is_reading;
};

/* Takes over `metadata`. COLUMN_KAFKA is left out of the schema unless `with_kafka`. Close the
 * reader after a failure too. */
bool table_reader_open(struct table_reader *reader, const struct job_site *site,
                       struct metadata *metadata, bool with_kafka, struct error *err);
/* Replaces `rows` with the next ones: none at the end. */
bool table_reader_next(struct table_reader *reader, struct error *err);
void table_reader_close(struct table_reader *reader); /* takes a zeroed one */
