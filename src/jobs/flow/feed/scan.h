/* scan.h: a feed's rows from its table's files. Calls block. */
#pragma once

#include "jobs/flow/feed/offsets.h"
#include "jobs/flow/operator.h"

/* Of one batch, which may pass either by a little. */
enum { FEED_ROWS_MAX = 1 << 16, FEED_BYTES_MAX = 16 << 20 };

/* Which rows to take. A keyed table gives all. */
struct scan_range {
    int64_t snapshot_id;        /* or -1 for `live` */
    const struct offsets *from; /* NULL for the flow's start */
    const struct offsets *until;
    const struct offsets *written; /* the topic had no later record when the snapshot was made */
};

/* A file among those that the range reads, and a position in it. */
struct scan_place {
    int64_t file;
    int64_t row;
};

struct scan;

/* What `range` points to must outlive the scan. Free `*out` after a failure too. */
bool feed_scan_open(struct flow *flow, const struct scan_range *range, struct scan_place place,
                    struct scan **out, struct error *err);
void feed_scan_free(struct scan *scan); /* takes NULL */

/* Appends to `rows`, perhaps nothing, and moves `*place` past them. */
bool feed_scan_next(struct scan *scan, struct rows *rows, struct scan_place *place, bool *is_done,
                    struct error *err);
