/* verdict.h: which offsets of one range match. A verdict never changes, so any thread may read one.
 * Its references are counted on the loop. */
#pragma once

#include <stdbool.h>

#include "slices/order.h"

struct verdict {
    struct slice_range range;
    size_t size_bytes;
    unsigned references;
    int64_t used_ms; /* the loop's */
    bool has_matches;
    uint8_t bits[]; /* none without matches */
};

/* With one reference. Copies `bits`, which are as in order.h. */
struct verdict *verdict_new(struct slice_range range, const uint8_t *bits);
void verdict_release(struct verdict *verdict); /* takes NULL */

/* The first match at or after an offset of the range, or else the range's end. */
int64_t verdict_next(const struct verdict *verdict, int64_t offset);

/* For an offset of the range. */
static inline bool verdict_has(const struct verdict *verdict, int64_t offset)
{
    size_t bit = (size_t)(offset - verdict->range.first);
    return verdict->has_matches && verdict->bits[bit / 8] >> bit % 8 & 1;
}
