#include "table/periods.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/zone.h"
#include "iceberg/calendar.h"

static void format_name(int64_t start_us, int64_t length_us, char out[PERIOD_NAME_BYTES])
{
    struct civil_date date = civil_date_of(floor_divide(start_us, MICROS_PER_DAY));
    int second = (int)(floor_remainder(start_us, MICROS_PER_DAY) / MICROS_PER_SECOND);
    size_t size = (size_t)snprintf(out, PERIOD_NAME_BYTES, "%04" PRId64 "-%02d-%02dT%02d:%02d:%02d",
                                   date.year, date.month, date.day, second / 3600, second / 60 % 60,
                                   second % 60);
    const int64_t units_us[] = {60 * MICROS_PER_SECOND, MICROS_PER_HOUR, MICROS_PER_DAY};
    for (size_t i = 0; i < ARRAY_COUNT(units_us) && length_us % units_us[i] == 0; i++)
        size -= strlen(":00");
    out[size] = 0;
}

static int64_t local_us_of(const struct zone *zone, int64_t unix_ms)
{
    return zone ? zone_local(zone, unix_ms * 1000) : unix_ms * 1000;
}

static int64_t instant_ms_of(const struct zone *zone, int64_t local_us)
{
    return (zone ? zone_first_instant(zone, local_us) : local_us) / 1000;
}

struct period period_of_length(const struct zone *zone, int64_t length_ms, int64_t unix_ms)
{
    struct period period;
    int64_t length_us = length_ms * 1000;
    int64_t start_us = floor_divide(local_us_of(zone, unix_ms), length_us) * length_us;
    while ((period.end_ms = instant_ms_of(zone, start_us + length_us)) <= unix_ms)
        start_us += length_us;
    period.start_ms = instant_ms_of(zone, start_us);
    format_name(start_us, length_us, period.name);
    return period;
}

static int64_t first_of_month(int64_t day)
{
    return day - civil_date_of(day).day + 1;
}

struct period period_of_months(const struct zone *zone, int months, int64_t unix_ms)
{
    int64_t start = first_of_month(floor_divide(local_us_of(zone, unix_ms), MICROS_PER_DAY));
    while ((civil_date_of(start).month - 1) % months != 0)
        start = first_of_month(start - 1);
    int64_t end = start;
    for (int i = 0; i < months; i++)
        end = first_of_month(end + 31);
    struct period period = {.start_ms = instant_ms_of(zone, start * MICROS_PER_DAY),
                            .end_ms = instant_ms_of(zone, end * MICROS_PER_DAY)};
    format_name(start * MICROS_PER_DAY, MICROS_PER_DAY, period.name);
    period.name[strlen(period.name) - strlen(months == 1 ? "-01" : "-01-01")] = 0;
    return period;
}

struct period period_at(const struct settings *settings, int64_t unix_ms)
{
    struct zone *zone = settings->tag_every_ms ? zone_open(settings->time_zone) : NULL;
    if (!zone)
        return (struct period){.end_ms = INT64_MAX};
    struct period period = period_of_length(zone, settings->tag_every_ms, unix_ms);
    zone_close(zone);
    return period;
}
