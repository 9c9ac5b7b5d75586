/* event_times.h: reads the times of a batch's rows, for its table's watermark. One thread at a
 * time.
 *
 * What a batch brings is kept apart until its end, since a commit may yet be made without it. */
#pragma once

#include "columns/rows.h"
#include "table/grain.h"
#include "table/watermark.h"

/* A time that is further ahead of the node's clock is taken for a mistake. */
enum { EVENT_AHEAD_MS_MAX = 3600 * 1000 };

/* Start with `{0}`. */
struct event_reader {
    bool is_reading; /* the batch in hand has times that matter */

    const struct settings *settings;
    struct grain grain;
    int64_t
        quarter; /* of an hour on the zone's clocks, in which the last time without a zone was */
    int64_t offset_ms; /* of the zone then */

    /* Of the batch. */
    int32_t partition;
    int64_t stored_ms;
    int64_t watermark_ms; /* at its start */
    bool counts_only_complete;
    struct input input;
    int64_t leap_ms;  /* how far a row may be beyond those before it */
    int64_t reach_ms; /* so a row up to this time is believed */
    int64_t first_ms; /* the earliest time that is believed; or INT64_MAX */
    bool has_times;
    struct arrivals arrivals;
};

/* Call again whenever the schema changes. Both must last until then. */
void event_reader_bind(struct event_reader *reader, const struct settings *settings,
                       const struct schema *schema);
void event_reader_free(struct event_reader *reader);

/* A batch that reached the node at `stored_ms`. No time counts as later than that. */
void event_reader_begin(struct event_reader *reader, const struct watermark *watermark,
                        int32_t partition, int64_t stored_ms);
/* Its rows from `first_row` on. */
void event_reader_add_rows(struct event_reader *reader, const struct rows *rows,
                           uint32_t first_row);
/* Gives the watermark what the batch has brought. watermark_follow_inputs then moves it. */
void event_reader_end(struct event_reader *reader, struct watermark *watermark,
                      int32_t partition_count);
