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

struct period period_at(const struct settings *settings, int64_t unix_ms)
{
    struct period period = {.end_ms = INT64_MAX};
    int64_t length_us = settings->tag_every_ms * 1000;
    struct zone *zone = length_us ? zone_open(settings->time_zone) : NULL;
    if (!zone)
        return period;
    int64_t start_us = floor_divide(zone_local(zone, unix_ms * 1000), length_us) * length_us;
    while ((period.end_ms = zone_first_instant(zone, start_us + length_us) / 1000) <= unix_ms)
        start_us += length_us;
    zone_close(zone);
    format_name(start_us, length_us, period.name);
    return period;
}
