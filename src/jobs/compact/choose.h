/* choose.h: which files are worth rewriting, and in which order. docs/compaction.md gives the
 * rules. Nothing here blocks. */
#pragma once

#include "jobs/compact/inventory.h"

/* The longer a partition has been left alone, the less a rewrite must gain. */
enum mood { MOOD_BUSY, MOOD_QUIET, MOOD_IDLE, MOOD_FORCED };

struct extent {
    int64_t bytes;
    int64_t rows; /* deleted ones included */
    int64_t files;
};

/* What a table's files should be like. */
struct aims {
    int64_t file_bytes;
    struct sort_order order;
    int32_t order_id;
    struct label label;         /* for its marks */
    struct extent most;         /* in one rewrite */
    int64_t reordered_rows_max; /* likewise, if the rows change their order */
    bool needs_map;             /* so the limits on rows hold for a single file too */
    bool is_partitioned;
    bool keeps_runs_short; /* for replay, which reads a whole run for any of its offsets */
};

/* Files of one shelf that are to be written anew, together. */
struct merger {
    const struct shelf *shelf;
    struct stock_file **files;
    struct extent extent;
    bool sorts;
    int64_t run_count; /* into which its rows are cut, as they come */
    bool reorders;     /* by sorting, or by partition */
    double worth;      /* what readers gain, over what it costs */
};

/* `{0}` is empty. */
struct mergers {
    struct merger *items;
    size_t count;
    size_t oversized_count; /* of files that are left as they are, for the limits */
    struct arena arena;
};

void aims_init(struct aims *aims, const struct metadata *metadata, const struct settings *settings,
               size_t memory_bytes);
/* Whether one rewrite can take so much. */
bool aims_allow(const struct aims *aims, struct extent extent, bool reorders);

static inline struct extent extent_add(struct extent a, struct extent b)
{
    return (struct extent){a.bytes + b.bytes, a.rows + b.rows, a.files + b.files};
}

/* Adds the shelf's mergers, which share no file. With `spares_deletes`, a forced choice folds in
 * only the deletes that a busy one would. */
void mergers_choose(struct mergers *mergers, const struct aims *aims, const struct shelf *shelf,
                    enum mood mood, bool spares_deletes);
/* Puts the most worthwhile first. */
void mergers_rank(struct mergers *mergers);
void mergers_free(struct mergers *mergers);
