/* mean.h: an average from a sum and a count, rounded exactly as DuckDB's avg() rounds it. */
#pragma once

#include "sql/duckdb.h"

/* Gives the session a function of a HUGEINT, a BIGINT count above 0 and an INTEGER scale, and sets
 * `name` to its name. */
bool mean_register(struct duck_session *session, struct buffer *name, struct error *err);
