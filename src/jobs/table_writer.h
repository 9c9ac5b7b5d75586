/* table_writer.h: rows in, a table's data files out, cut by partition and size, with page indexes
 * and the Bloom filters that the table asks for. Memory does not depend on the number of rows or
 * partitions: what must be reordered goes through a spill file. Calls block; one thread at a time.
 * After a failure a writer can only be freed. */
#pragma once

#include "iceberg/sort_order.h"
#include "jobs/job.h"
#include "table/file.h"

enum { TABLE_WRITER_PARTITIONS_MAX = 100000 };

struct table_writer;
struct zorder;

/* All that it points to must outlive the writer. The first three are needed. */
struct table_writer_options {
    const struct metadata *metadata; /* for the table's folder and sort orders */
    const struct settings *settings;
    /* Of the rows and the files: the table's, or its next, perhaps with format 3's lineage. */
    const struct schema *schema;

    const struct partition_spec *spec; /* NULL for the table's default */
    /* If all rows have one partition key, giving it spares them the spill file. */
    const struct bytes *partition;

    /* NULL keeps the rows of each partition as they came; so do ties. A z-order needs `zorder`. */
    const struct sort_order *order;
    const struct zorder *zorder;

    uint64_t file_bytes; /* 0 for the table's target */
    uint32_t group_rows; /* 0 for as many as the settings and memory allow */
    /* NULL gives each file a random UUID for a name. Otherwise files are named by this one with
     * their index added to its last 4 bytes. SQL knows tarn's files by such names. */
    const uint8_t *first_name;
    bool is_foreign; /* the rows are not all their records' own: see provenance.h */

    /* Or NULL. Says which rows come next in the files, taken one after another. Rows are numbered
     * from 0 as they were added. */
    void (*place)(void *context, const uint64_t *numbers, size_t count);
    void *context;
};

/* It takes up to about a quarter of the site's memory. */
struct table_writer *table_writer_new(const struct job_site *site,
                                      const struct table_writer_options *given);
/* The rows' schema has the same fields as the writer's. ERROR_INVALID for a null in a required
 * field; ERROR_LIMIT past TABLE_WRITER_PARTITIONS_MAX. */
bool table_writer_add(struct table_writer *writer, const struct rows *rows, struct error *err);
/* Makes all files durable. They come partition by partition, and live as long as the writer. */
bool table_writer_finish(struct table_writer *writer, const struct data_file **files, size_t *count,
                         struct error *err);
/* Deletes the files too, unless `keeps_files`: say so once a commit may have them. Takes NULL. */
void table_writer_free(struct table_writer *writer, bool keeps_files);
