/* dropped_sync.h: the switch that drop_syncs.py puts at each sync, in its copies of the source.
 *
 * A dropped sync still counts as a call, but stores nothing. So a seed meets the same faults with
 * and without it. */
#pragma once

#include <stdbool.h>

extern bool syncs_are_dropped; /* within the call at hand */

/* Sets that if the site is among the words of TARN_DROP_SYNC, and gives what it was. Says on
 * standard output, once for a seed, that such a site was reached. */
bool enter_sync_site(const char *site, bool *was_reached);

#define SWITCHED(site, call)                                                                       \
    ({                                                                                             \
        static bool was_reached;                                                                   \
        bool were_dropped = enter_sync_site(site, &was_reached);                                   \
        __auto_type switched_result = (call);                                                      \
        syncs_are_dropped = were_dropped;                                                          \
        switched_result;                                                                           \
    })
