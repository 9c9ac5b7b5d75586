/* time_zone.h: which values `tarn.time-zone` takes. Any thread. */
#pragma once

#include "base/error.h"

/* Reads the system's zone names, once for the process. After this no check blocks. */
void time_zones_load(void);

/* Takes UTC, an offset such as "+05:30", and the names of the system's zoneinfo. */
bool time_zone_check(const char *name, struct error *err);
