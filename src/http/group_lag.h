/* group_lag.h: how far consumer groups are behind. Call on the loop. */
#pragma once

#include "catalog/catalog.h"
#include "stream/stream.h"

/* The topic whose offsets this one has: its source for a view's, and otherwise itself. */
uint64_t group_log_of(const struct topic *topic);
/* The offsets that are left to read after a committed one. Those that have gone do not count. */
int64_t group_lag(const struct stream_bounds *bounds, int64_t offset);
/* The sum over every committed offset of every group. */
int64_t group_lag_of_all(struct catalog *catalog, struct stream *stream);
