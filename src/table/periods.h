/* periods.h: the periods of `tarn.tag-every`, on the clocks of `tarn.time-zone`. Any thread.
 *
 * A period ends when those clocks first show its end, or jump past it. So an hour that they repeat
 * is one long period, and an hour that they skip is none. */
#pragma once

#include "catalog/settings.h"

struct zone;

enum { PERIOD_NAME_BYTES = 48 };

struct period {
    int64_t start_ms;
    int64_t end_ms;               /* INT64_MAX if the table has no periods */
    char name[PERIOD_NAME_BYTES]; /* its start: 2026-12-24, 2026-12-24T13 or 2026-12-24T13:05 */
};

struct period period_at(const struct settings *settings, int64_t unix_ms);

/* The same for periods of any length that divides a day, and of 1 or 12 months, which are named
 * 2026-12 and 2026. A NULL zone is UTC. */
struct period period_of_length(const struct zone *zone, int64_t length_ms, int64_t unix_ms);
struct period period_of_months(const struct zone *zone, int months, int64_t unix_ms);
