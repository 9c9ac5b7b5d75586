/* spark.h: a view's query in Spark's SQL.
 *
 * Spark runs whatever text a view has, and much of DuckDB's would run there with another meaning:
 * "at" is a string, and nulls sort first. So only what is known to mean the same is translated. */
#pragma once

#include "jobs/into/result.h"
#include "sql/engine.h"

/* Appends Spark's text for a query with this result. If there is none, sets `*obstacle` to what
 * stands in the way, and the text is one that fails and says so. */
bool spark_translate(struct duck_session *session, const struct sql_definition *definition,
                     const struct result *result, struct arena *arena, struct buffer *out,
                     const char **obstacle, struct error *err);
