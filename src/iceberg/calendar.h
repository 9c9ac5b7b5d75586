/* calendar.h: the Gregorian calendar, counted from 1970 in both directions. */
#pragma once

#include <stdint.h>

enum { EPOCH_YEAR = 1970 };

#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_HOUR (3600 * MICROS_PER_SECOND)
#define MICROS_PER_DAY (24 * MICROS_PER_HOUR)

struct civil_date {
    int64_t year;
    int month; /* from 1 */
    int day;   /* from 1 */
};

/* Unlike C's, these round down. `divisor` is positive. */
static inline int64_t floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

static inline int64_t floor_remainder(int64_t value, int64_t divisor)
{
    return value % divisor + (value % divisor < 0 ? divisor : 0);
}

/* Counts in years that start in March, so that a leap day comes last in its cycle. */
static inline struct civil_date civil_date_of(int64_t days)
{
    const int64_t days_in_400_years = 146097;
    const int64_t days_in_4_years = 1461;
    days += 719468; /* from 1 March of year 0 */
    int64_t century = floor_divide(4 * days + 3, days_in_400_years);
    int64_t day_of_century = floor_remainder(4 * days + 3, days_in_400_years) / 4;
    int64_t year = 100 * century + (4 * day_of_century + 3) / days_in_4_years;
    int day_of_year = (int)((4 * day_of_century + 3) % days_in_4_years / 4);
    int month = (5 * day_of_year + 2) / 153; /* Any five months from March on have 153 days. */
    int day = day_of_year - (153 * month + 2) / 5 + 1;
    return (struct civil_date){year + (month >= 10), (month + 2) % 12 + 1, day};
}
