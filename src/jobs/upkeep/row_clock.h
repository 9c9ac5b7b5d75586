/* row_clock.h: how old a table's rows are: by tarn.event-time, or where that is null by their
 * records' times. Times are microseconds since 1970 in UTC. Any thread. */
#pragma once

#include "catalog/settings.h"
#include "columns/rows.h"
#include "iceberg/manifest.h"

/* The time of a row that has none, and so never grows old. */
#define ROW_TIME_NONE INT64_MAX

struct row_clock {
    /* The columns that the table has, in the order in which they count. */
    int32_t field_ids[2];
    enum type_id types[2];
    size_t count;
    int64_t zone_offset_us; /* of a time or a date without a zone */
};

/* Takes the offset that tarn.time-zone has at `around_us`. ERROR_INVALID if the column that
 * tarn.event-time names is missing or holds no times. */
bool row_clock_init(struct row_clock *clock, const struct schema *schema,
                    const struct settings *settings, int64_t around_us, struct error *err);

/* A date counts from its end. */
int64_t row_clock_read(const struct row_clock *clock, const struct column *const *columns,
                       uint32_t row);

struct time_range {
    int64_t oldest;
    int64_t newest;
};

/* From its statistics: no row of the file lies outside. */
struct time_range row_clock_range(const struct row_clock *clock, const struct data_file *file);
