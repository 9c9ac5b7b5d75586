/* rewrite.h: a compaction, from the worker that made it to the node that commits it.
 *
 * The worker publishes its outputs, stores a rewrite, and sends {"uri": ...} to
 * POST /api/v1/tables/T/rewrites; jobs/handover.h does the last two. The node swaps the files in
 * one `replace` snapshot, in which the deletes that have arrived since the base apply to the
 * outputs. rewrite_format.c describes the stored object. */
#pragma once

#include <roaring/roaring.h>

#include "iceberg/manifest.h"
#include "iceberg/metadata.h"
#include "table/tables.h"

enum {
    REWRITE_FILES_MAX = 100000, /* inputs; and likewise outputs, and dropped files */
    REWRITE_BYTES_MAX = 192 << 20,
    /* Only for a map. The node takes three bits for each row of the inputs, deleted ones included,
     * and if their order changes, 4 bytes for each row of the outputs. */
    REWRITE_INPUT_ROWS_MAX = 1 << 28,
    REWRITE_REORDERED_ROWS_MAX = 1 << 25,
};

/* In the summary of a rewrite's snapshot: the name of its object. */
#define SUMMARY_REWRITE "tarn.rewrite"

struct rewrite_input {
    const char *path;
    int64_t row_count;               /* deleted rows included */
    const roaring_bitmap_t *deleted; /* every position that the outputs leave out; or NULL */
};

struct rewrite_output {
    struct data_file file; /* under the table's data/ folder, of any of its specs, with rows */
    /* For each of its rows, where that came from: its position, plus the `row_count` of all the
     * inputs before its own. NULL for all outputs, or for none: then the outputs, one after
     * another, have the inputs' rows in the inputs' order. */
    const uint32_t *origins;
};

/* Borrows all that it points to. In format 3 the outputs spell out each row's lineage. */
struct rewrite {
    const struct metadata *base; /* whose current snapshot was read, under its current schema */
    /* A keyed table needs a map from old positions to new. Without one, `origins` are ignored. */
    bool has_map;
    const struct rewrite_input *inputs;
    size_t input_count;
    const struct rewrite_output *outputs; /* none if all rows were deleted */
    size_t output_count;
    /* Optional: the paths of delete files that hold nothing for any data file but the inputs. The
     * node itself drops those that manifests, or a keyed table's ledger, show to be so. */
    const char *const *dropped;
    size_t dropped_count;
};

/* Stores it, not durably, in the table's metadata/ folder. The caller frees `*uri`, and deletes the
 * object once the node has answered. ERROR_LIMIT; ERROR_INVALID if the outputs do not have each
 * of the inputs' rows once. Blocks. */
bool rewrite_store(const struct rewrite *rewrite, struct store *store, char **uri,
                   struct error *err);

/* Commits the rewrite at `uri`, which is copied. Call on the loop. After success `request->rows`
 * has this JSON, where "unused" lists the outputs whose rows had all been deleted meanwhile:
 *   {"snapshot_id": 7, "carried_deletes": 120, "unused": ["file:///..."]}
 *
 * ERROR_CONFLICT if the table is held, or has changed since the base by anything but appends,
 * tarn's own upserts and deletes, and rewrites of other files. Only ERROR_IO leaves the outcome
 * unknown. Sending a committed rewrite again succeeds, and changes nothing. */
void tables_rewrite(struct tables *tables, uint64_t topic_id, const char *uri,
                    struct table_request *request);
