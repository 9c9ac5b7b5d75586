/* dropped_sync.h: the switch that drop_syncs.py puts at each sync, in its copies of the source. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whether TARN_DROP_SYNC names that site. Each seed says so on standard output, the first time. */
static bool sync_is_dropped(const char *site)
{
    static const char news[] = "a sync is dropped\n";
    static bool has_said;
    const char *dropped = getenv("TARN_DROP_SYNC");
    if (!dropped || strcmp(dropped, site) != 0)
        return false;
    has_said = has_said || write(STDOUT_FILENO, news, sizeof news - 1) > 0;
    return true;
}
