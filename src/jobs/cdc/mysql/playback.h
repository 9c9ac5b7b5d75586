/* playback.h: from a committed transaction's events to the engine's. */
#pragma once

#include "jobs/cdc/mysql/notices.h"
#include "jobs/cdc/mysql/rows.h"
#include "jobs/cdc/mysql/spool.h"

/* Set `tables` and `notices.folds_names` in a zeroed one. */
struct playback {
    struct known_tables *tables;
    struct notices notices;
    size_t notices_told;
    uint64_t transactions;

    struct mapped_table *mapped; /* by this transaction */
    size_t mapped_count;
    struct known_table *table; /* of `rows` */
    enum cdc_event_kind kind;
    struct binlog_rows rows;
    struct binlog_image before;
    struct binlog_image after;
    struct buffer plain;
    struct buffer converted;
};

/* Gives the next change in `spool`, or a bare CDC_COMMIT after the last.
 *
 * A table whose rows a session has kept out of the log, wholly or in part, is CDC_STALE_ROWS.
 * If the server's own settings do so, that would never end, so it is an error. */
bool playback_next(struct playback *playback, struct spool *spool, struct cdc_event *out,
                   struct error *err);
void playback_free(struct playback *playback);
