/* grain.h: how a table's rows fall into time partitions. Any thread.
 *
 * Its time column is that of `tarn.event-time`, or else the first that it is partitioned by. If
 * Iceberg partitions by that column, those are the time partitions. Otherwise they are the periods
 * of `tarn.tag-every`, or else days, on the clocks of `tarn.time-zone`. */
#pragma once

#include "columns/schema.h"
#include "table/periods.h"

struct grain {
    const struct field *field; /* of the schema; NULL if the table has no time column */
    int64_t length_ms;         /* or 0 */
    int months;                /* or 0 */
    struct zone *zone;         /* `tarn.time-zone`; NULL for UTC */
    bool cuts_in_utc;          /* as Iceberg does a timestamptz */
};

/* Whether it is a date or a timestamp, outside any list or map. */
bool field_holds_row_time(const struct field *field);

void grain_init(struct grain *grain, const struct settings *settings, const struct schema *schema);
void grain_free(struct grain *grain); /* takes `{0}` */

struct period grain_partition_at(const struct grain *grain, int64_t unix_ms);
