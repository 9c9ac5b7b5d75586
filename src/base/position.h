/* position.h: a place in the node's one order of events. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Lies between two journal entries. Only the journal knows what the number means: others compare
 * positions and store them. `{0}` comes before everything. */
struct position {
    uint64_t opaque;
};

static inline bool position_before(struct position a, struct position b)
{
    return a.opaque < b.opaque;
}
