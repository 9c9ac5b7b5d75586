/* route.h: which blocks of rows one job reads. Partitions share blocks, so they advance together:
 * a route takes the blocks in the order in which their records came, and each is decoded once.
 * One thread at a time. */
#pragma once

#include "jobs/replay/chart.h"

/* What a block has of one range. */
struct visit {
    struct block *block;
    size_t range;
    struct interval offsets;
};

struct block {
    size_t fonds, file;
    int64_t first_row, row_count;
    int64_t size_bytes; /* in the file, about */
    struct visit *visits;
    size_t visit_count;
    bool is_reached, is_taken;
};

struct route {
    struct block **blocks; /* in the order in which to read them */
    size_t count;
    struct arena arena;
};

/* For an archive whose files are charted. Ends each of its ranges where a block that is not taken
 * goes on with it. The first range is never left empty. */
void route_plan(struct route *route, struct archive *archive);
void route_free(struct route *route); /* takes a zeroed one */

/* Those of its offsets that are in its range now. With none, `low` is above `high`. */
struct interval visit_wanted(const struct visit *visit, const struct range *ranges);
