/* vitals.h: the node's last quarter of an hour, in memory, for the overview. Call on the loop. */
#pragma once

#include <jansson.h>

#include "base/io.h"

enum { VITALS_INTERVAL_MS = 2000, VITALS_SAMPLES_MAX = 450 };

struct catalog;
struct stream;
struct tables;
struct vitals;

struct vitals *vitals_new(struct io *io, struct catalog *catalog, struct stream *stream,
                          struct tables *tables);
void vitals_free(struct vitals *vitals); /* takes NULL */
/* Call about ten times a second. */
void vitals_tick(struct vitals *vitals);

/* A new object with an array for each series, oldest first, of the samples after `after_ms`. */
json_t *vitals_history(const struct vitals *vitals, int64_t after_ms);
/* Whether a producer has been refused for want of room in the last minute. */
bool vitals_saw_refusals(const struct vitals *vitals);
