/* travel.h: finds a point in a table's history, and shows the table as it was then.
 * sql/point.h reads such a point from what a user typed. */
#pragma once

#include "iceberg/metadata.h"

/* Each fails with ERROR_NOT_FOUND, and says what there is instead. `*out` borrows from `metadata`.
 */
bool travel_find_id(const struct metadata *metadata, int64_t id, struct snapshot *out,
                    struct error *err);
/* A tag, or the head of a branch. */
bool travel_find_ref(const struct metadata *metadata, const char *name, struct snapshot *out,
                     struct error *err);
/* The snapshot that was current at that time, even if a rollback has since undone it. */
bool travel_find_time(const struct metadata *metadata, int64_t unix_ms, struct snapshot *out,
                      struct error *err);

/* Whether it is the snapshot `id`, or only "replace" operations lie between the two. */
bool travel_has_rows_of(const struct metadata *metadata, struct snapshot snapshot, int64_t id);

enum travel_schema { TRAVEL_SCHEMA_NOW, TRAVEL_SCHEMA_THEN };

/* A copy, only for reading, in which one of the table's snapshots is the current one. So whatever
 * reads a current snapshot reads any. One whose schema is not recorded keeps today's. */
bool travel_to(const struct metadata *metadata, const struct snapshot *snapshot,
               enum travel_schema schema, struct metadata **out, struct error *err);

enum { TRAVEL_TIME_BYTES = 64 };

/* Writes a time such as 2024-06-01T10:00:00.250Z, and gives `out`. */
const char *travel_format_time(int64_t unix_ms, char out[TRAVEL_TIME_BYTES]);
