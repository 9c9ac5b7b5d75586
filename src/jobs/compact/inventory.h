/* inventory.h: a snapshot's data files by partition, with what deletes cost each, from its
 * manifests alone. Blocks. */
#pragma once

#include "base/map.h"
#include "catalog/settings.h"
#include "iceberg/manifest.h"
#include "jobs/compact/label.h"

/* Opening a file costs a reader about as much as scanning this many bytes. */
enum { FILE_COST_BYTES = 128 << 10 };

struct stock_file {
    const char *path;
    int64_t row_count; /* deleted rows included */
    int64_t size_bytes;
    int64_t sequence_number;
    int64_t first_offset; /* the lowest of its records', or 0 */
    int64_t last_offset;  /* the highest, or 0 */
    int32_t sort_order_id;
    struct label label; /* without one, `origin` and `run` tell the commit that added it */

    /* Estimates, where delete files do not say which data file they are for. */
    double deleted_share;     /* of its rows; above 0 if any delete may apply */
    double delete_file_bytes; /* its part of the cost of opening delete files */
    int delete_file_count;    /* of those that are for it alone */
};

/* The files of one partition of the default spec, or all the files of the other specs. */
struct shelf {
    bool is_misplaced;
    bool is_foreign; /* its rows would pass for records among tarn's own: see provenance.h */
    struct bytes partition;
    struct stock_file **files; /* as their rows came */
    size_t count;
    int64_t changed_at; /* the sequence number of its newest rows or deletes */
};

/* `{0}` is empty. */
struct inventory {
    struct map shelves;
    struct map idle_deletes; /* its keys are the paths of delete files that apply to nothing */
    struct arena arena;
};

/* ERROR_UNSUPPORTED, with the reason, if the table has a file that tarn cannot read. Free the
 * inventory after a failure too. */
bool inventory_take(struct inventory *inventory, const struct metadata *metadata,
                    const struct settings *settings, struct store *store, struct error *err);
void inventory_free(struct inventory *inventory);
