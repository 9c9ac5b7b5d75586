/* work.h: a worker's part in a query that came to the PostgreSQL port.
 *
 * The input is a JSON object:
 *   "query"    one statement, with constants in place of its parameters
 *   "formats"  as pg_rows_send takes them
 *   "types"    only to describe the query, which then keeps its $N: an oid for each, 0 if unknown
 *   "session"  {"user", "database", "pid", "path": as outline.h takes it, "time_zone",
 *               "settings": [{"name", "value"}]}
 * The answer is as in rows.h, after a ParameterDescription if "types" was given. */
#pragma once

#include "sql/engine.h"

#define WORK_POSTGRES "postgres"

/* `cache` is as outline_columns takes it. Call sql_engine_reset afterwards. */
bool pg_work(struct sql_engine *engine, struct map *cache, struct bytes input, struct error *err);
