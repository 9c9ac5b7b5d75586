/* pushdown.h: learns from DuckDB's own optimizer which rows of each table a query can use.
 *
 * The query is planned, but not run, over stand-ins for its tables. DuckDB folds constants and
 * moves each condition as near to a scan as joins, windows and subqueries allow. Whatever ends up
 * right above a stand-in is therefore safe to prune by, with no reasoning about SQL here. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* Puts a stand-in under the name of each scanned source. */
bool pushdown_create_stand_ins(struct duck_session *session, const struct source *sources,
                               size_t source_count, struct error *err);
/* Then sets the `filter` of each. The query
 * must then run in the same transaction, in which now() keeps its value. A query that cannot be
 * planned gets filters that match every row. */
bool pushdown_find_filters(struct duck_session *session, const char *query, bool zone_is_utc,
                           struct source *sources, size_t source_count, struct arena *arena,
                           struct error *err);
