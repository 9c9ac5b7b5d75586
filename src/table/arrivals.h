/* arrivals.h: the newest time partitions that rows have come to, and how many came late. Any
 * thread. */
#pragma once

#include "table/periods.h"

enum { ARRIVALS_MAX = 100 };

struct arrival {
    struct period period;
    uint64_t rows; /* the late ones too */
    uint64_t late_rows;
};

/* `{0}` has none. */
struct arrivals {
    struct arrival *items; /* from the oldest; none overlaps another */
    size_t count;
    uint64_t late_rows; /* also of the partitions that are no longer listed */
};

/* Adds to the counts of its partition. It replaces those of another grain that it overlaps. */
void arrivals_add(struct arrivals *arrivals, const struct arrival *arrival);
/* Adds all of `from`, and leaves that empty. */
void arrivals_take(struct arrivals *arrivals, struct arrivals *from);
/* The one that holds this time, or NULL. */
struct arrival *arrivals_find(const struct arrivals *arrivals, int64_t unix_ms);
/* Whether a partition at this time is too old to be listed. */
bool arrivals_are_past(const struct arrivals *arrivals, int64_t unix_ms);
/* The newest that ends by then, or NULL. */
const struct arrival *arrivals_last_by(const struct arrivals *arrivals, int64_t unix_ms);

struct arrivals arrivals_copy(const struct arrivals *arrivals);
void arrivals_free(struct arrivals *arrivals);

/* As members of the object `state`: see watermark.h. */
void arrivals_store(const struct arrivals *arrivals, json_t *state);
struct arrivals arrivals_read(const json_t *state);
