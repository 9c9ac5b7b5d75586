/* event_times.h: the span of the times in rows' `tarn.event-time` column. Any thread. */
#pragma once

#include "catalog/settings.h"
#include "columns/rows.h"

/* A time that is further ahead of the node's clock is taken for a mistake. */
enum { EVENT_AHEAD_MS_MAX = 3600 * 1000 };

struct event_span {
    int64_t first_ms;
    int64_t last_ms;
};

#define EVENT_SPAN_EMPTY ((struct event_span){INT64_MAX, INT64_MIN})

/* Whether it is a date or a timestamp, outside any list or map. */
bool field_holds_row_time(const struct field *field);

void event_span_add(struct event_span *span, struct event_span more);
/* Adds the rows from `first_row` on, which reached the node at `stored_ms`. No time counts as later
 * than that. Adds nothing unless the column is there, and holds dates or timestamps. */
void event_span_add_rows(struct event_span *span, const struct settings *settings,
                         const struct rows *rows, uint32_t first_row, int64_t stored_ms);
