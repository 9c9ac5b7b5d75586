/* match.h: writes a query again over a materialized view of its table. Both are in normal form, and
 * the session is sealed, is in UTC, and knows the table. */
#pragma once

#include "sql/rollup.h"

/* The columns of a prepared query. Their text lives in an arena. */
struct columns_of {
    const char **names;
    const char **types; /* DuckDB's */
    size_t count;
};

bool match_describe(struct duck_session *session, const char *sql, struct arena *arena,
                    struct columns_of *out, struct error *err);

/* Set all but the last three. */
struct match {
    struct duck_session *session;
    struct arena *arena;
    const char *source; /* these two are tables, as SQL names them */
    const char *stored;
    const struct rollup *query;
    const struct rollup *view;
    struct columns_of query_columns;
    struct columns_of view_columns; /* as its query gives them */

    const char *obstacle; /* why the view cannot answer, as "it lacks ..."; or NULL */
    const char *sql;      /* otherwise a query with the same rows, names and types */
    bool regroups;
};

/* The obstacle that shows without binding anything, or NULL. */
const char *match_find_obstacle(const struct rollup *query, const struct rollup *view);
/* For a pair that has none. Reads no rows. */
bool match_rewrite(struct match *match, struct error *err);
