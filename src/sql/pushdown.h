/* pushdown.h: learns from DuckDB's own optimizer which rows of each table a query can use.
 *
 * The query is planned, but not run, over stand-ins for its tables. DuckDB folds constants and
 * moves each condition as near to a scan as joins, windows and subqueries allow. Whatever ends up
 * right above a stand-in is therefore safe to prune by, with no reasoning about SQL here. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* Sets the `filter` of each scanned source, and leaves a stand-in under each one's name. The query
 * must then run in the same transaction, in which now() keeps its value. A query that cannot be
 * planned gets filters that match every row. */
bool pushdown_find_filters(struct duck_session *session, const char *query, bool zone_is_utc,
                           struct source *sources, size_t source_count, struct arena *arena,
                           struct error *err);
