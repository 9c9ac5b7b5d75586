/* macros.h: the node's SQL macros. They are expanded in a query's text, and DuckDB never learns of
 * them. So whatever then checks the text sees all that the query does. */
#pragma once

#include "sql/duckdb.h"
#include "sql/library.h"

enum {
    MACRO_DEPTH_MAX = 16,      /* of macros that call macros */
    MACRO_NODES_MAX = 1000000, /* of syntax that one expansion may copy */
};

/* Sets `*out` to the query with each call of a macro replaced by its body; its columns keep their
 * names. With no such call that is `sql` itself, which then need not even parse. Binds nothing. */
bool macros_expand(const struct sql_library *library, struct duck_session *session, const char *sql,
                   struct arena *arena, const char **out, struct error *err);

/* Checks a CREATE MACRO statement against the others and DuckDB's functions. `*out` is a new object
 * as in GET macros, with "replace" for whether the statement says OR REPLACE. */
bool macros_check(const struct sql_library *library, struct duck_session *session,
                  const char *statement, struct arena *arena, json_t **out, struct error *err);
