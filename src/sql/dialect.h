/* dialect.h: reading the SQL that another engine stored in a view. For DIALECT_OWN these change
 * nothing. */
#pragma once

#include <jansson.h>

#include "base/arena.h"

#define DIALECT_OWN "duckdb"
#define DIALECT_SPARK "spark"

/* The text with DuckDB's quotes. */
const char *dialect_respell(const char *dialect, const char *sql, struct arena *arena);
/* Puts Spark's order of nulls into the tree. ERROR_UNSUPPORTED for what is known to run in DuckDB
 * with another meaning. */
bool dialect_adapt(const char *dialect, json_t *tree, struct error *err);
