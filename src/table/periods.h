/* periods.h: the periods of `tarn.tag-every`, on the clocks of `tarn.time-zone`. Any thread.
 *
 * A period ends when those clocks first show its end, or jump past it. So an hour that they repeat
 * is one long period, and an hour that they skip is none. */
#pragma once

#include "catalog/settings.h"

enum { PERIOD_NAME_BYTES = 48 };

struct period {
    int64_t end_ms;               /* INT64_MAX if the table has no periods */
    char name[PERIOD_NAME_BYTES]; /* its start: 2026-12-24, 2026-12-24T13 or 2026-12-24T13:05 */
};

struct period period_at(const struct settings *settings, int64_t unix_ms);
