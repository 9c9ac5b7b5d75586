/* filter.h: whether a view only filters one table, and so can be a topic. Binds nothing. */
#pragma once

#include "sql/duckdb.h"

#define FILTER_PARTITION "tarn_partition"
#define FILTER_OFFSET "tarn_offset"

/* `sql` has no macros. ERROR_INVALID says why it is no such filter. */
bool slice_check_filter(struct duck_session *session, const char *sql, struct error *err);
/* Appends a query of FILTER_PARTITION and FILTER_OFFSET for each of the view's rows. Fails as
 * slice_check_filter does. */
bool slice_format_places(struct duck_session *session, const char *sql, struct buffer *out,
                         struct error *err);
