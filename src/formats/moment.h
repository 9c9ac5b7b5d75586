/* moment.h: dates and times in ISO 8601, from year 1 to 9999, cut to microseconds. */
#pragma once

#include "base/bytes.h"
#include "iceberg/calendar.h"

/* As days since 1970: the first day of year 1, and the day after the last of 9999. */
enum { MOMENT_DAY_FIRST = -719162, MOMENT_DAY_END = 2932897 };

enum moment_kind {
    MOMENT_NONE,
    MOMENT_DATE,  /* 2024-06-01 */
    MOMENT_LOCAL, /* 2024-06-01T10:00, with a space for the T, seconds and a fraction allowed */
    MOMENT_ZONED, /* the same, then Z, UTC, +02, +0200 or +02:00 */
};

/* `*micros` counts from 1970: in UTC for a zoned time, and on the wall clock for the others. */
enum moment_kind moment_parse(struct bytes text, int64_t *micros);

/* 2024-06-01 and nothing more, as days since 1970. */
bool moment_parse_date(struct bytes text, int64_t *days);

/* False if there is no such day. */
bool moment_days_of(unsigned year, unsigned month, unsigned day, int64_t *days);

/* 10:00, 10:00:30 or 10:00:30.5, as microseconds since midnight. */
bool moment_parse_time(struct bytes text, int64_t *micros);

/* Whether a count of microseconds lies in the years that every engine can show. */
static inline bool moment_in_range(__int128 micros)
{
    return micros >= MOMENT_DAY_FIRST * MICROS_PER_DAY && micros < MOMENT_DAY_END * MICROS_PER_DAY;
}
