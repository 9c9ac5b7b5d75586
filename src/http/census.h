/* census.h: what a table's manifests say of its files, for `describe`. Blocks.
 * Time and memory are bounded, whatever the table's size. */
#pragma once

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

enum { CENSUS_FILES_MAX = 250000 }; /* data files that are looked at */

/* From the current snapshot's manifest list. */
struct census_totals {
    int64_t data_files;
    int64_t delete_files;
    int64_t stored_rows; /* deleted ones too */
    int64_t delete_rows;
    int64_t old_spec_files; /* data files under another spec than the default */
};

/* How something is spread; all 0 if there is nothing. */
struct spread {
    int64_t count;
    int64_t total;
    int64_t least;
    int64_t median;
    int64_t most;
};

struct census {
    struct census_totals totals;
    bool is_partial; /* some files were not looked at; partitions are then left out */
    struct spread file_bytes;
    /* Of the default spec's partitions. */
    struct spread partition_bytes;
    struct spread partition_rows;
    char largest_partition[PARTITION_PATH_BYTES_MAX + 1]; /* by rows */
    /* For each bucket of the default spec whose column grows from commit to commit: by how much
     * for each row. Otherwise 0. */
    double growth[PARTITION_FIELDS_MAX];
};

bool census_count(struct store *store, const struct metadata *metadata, struct census_totals *out,
                  struct error *err);
bool census_take(struct store *store, const struct metadata *metadata, struct census *out,
                 struct error *err);
