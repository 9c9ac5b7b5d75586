/* zone.h: time zones, by CCTZ and the system's zoneinfo. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zone;

/* Takes a zoneinfo name or an offset such as "+05:30". NULL if there is no such zone. */
struct zone *zone_open(const char *name);
void zone_close(struct zone *zone); /* takes NULL */

/* The instant at which the zone's clocks show `local_micros`. False where they skip that time, or
 * show it twice. */
bool zone_instant(const struct zone *zone, int64_t local_micros, int64_t *utc_micros);
/* The first instant at which they show `local_micros` or more. */
int64_t zone_first_instant(const struct zone *zone, int64_t local_micros);
/* What they show at an instant. */
int64_t zone_local(const struct zone *zone, int64_t utc_micros);

#ifdef __cplusplus
}
#endif
