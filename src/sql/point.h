/* point.h: a point in a table's history, as a user types it: SNAPSHOT, TAG or TIME. Any thread. */
#pragma once

#include "iceberg/travel.h"

/* What the text may be. Digits are a snapshot's id, and a date or time in ISO 8601 is a time. If it
 * may be a tag too, an existing tag of that name comes first. */
enum { POINT_SNAPSHOT_OR_TIME = 1 << 0, POINT_TAG = 1 << 1, POINT_ANY = (1 << 2) - 1 };

/* A time without a zone is in `time_zone`, the table's tarn.time-zone. `*out` borrows from
 * `metadata`. ERROR_INVALID; ERROR_NOT_FOUND if the table keeps no such snapshot. */
bool point_find(const struct metadata *metadata, const char *text, unsigned kinds,
                const char *time_zone, struct snapshot *out, struct error *err);
/* Whether the text, unless it names a tag, is a time. */
bool point_is_time(const char *text);
/* Reads such a time, as microseconds since 1970. */
bool point_read_time(const char *text, const char *time_zone, int64_t *micros, struct error *err);
