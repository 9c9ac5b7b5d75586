/* file.h: a Parquet file in the making. Calls block; one thread at a time.
 *
 * Bytes wait in the workbench until file_pause or file_finish, one of which must come before the
 * workbench serves another file. After a failure the file can only be freed. */
#pragma once

#include "catalog/settings.h"
#include "iceberg/manifest.h"
#include "table/workbench.h"

struct file {
    struct upload *upload;
    struct parquet_placement *groups;
    size_t group_count;
    uint64_t size_bytes;
    uint64_t row_count;
};

/* Borrows what the settings borrow. */
struct parquet_options file_options(const struct settings *settings);
/* The rate of false positives that a table's properties, or its explicit settings, ask of the
 * column's Bloom filter; 0 if it is to have none. */
double file_bloom_rate(const json_t *properties, const struct field *field);

/* `{0}` is a file not yet begun. */
void file_begin(struct file *file, struct store *store, struct workbench *bench);
void file_free(struct file *file);

/* Adds rows [first, first + count) as a row group. */
bool file_add_rows(struct file *file, struct workbench *bench,
                   const struct parquet_options *options, const struct rows *rows, uint32_t first,
                   uint32_t count, struct error *err);
/* Adds a row group of a paused file, without encoding it again. */
bool file_add_copy(struct file *file, struct workbench *bench, const struct file *source,
                   size_t group, struct error *err);
bool file_pause(struct file *file, struct workbench *bench, struct error *err);

/* Ends the file, ready to publish, and describes it in `arena`: all but its path and partition. */
bool file_finish(struct file *file, struct workbench *bench, const struct schema *schema,
                 struct arena *arena, struct data_file *out, struct error *err);

/* A new, random URI for a file in `folder`. */
char *file_make_uri(struct store *store, const char *folder, const char *extension,
                    struct arena *arena);
