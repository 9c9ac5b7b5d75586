/* functions.h: what a call in a syntax tree depends on, besides its arguments. */
#pragma once

#include <jansson.h>

#include "sql/duckdb.h"

enum function_kind {
    FUNCTION_PLAIN,     /* one value for each row, and always the same; or unknown to DuckDB */
    FUNCTION_VOLATILE,  /* random(), now() */
    FUNCTION_EXPANDING, /* unnest() */
    FUNCTION_AGGREGATE,
};

/* One of DuckDB's macros is of the last kind that its body has. Asks the session's catalog, which
 * takes some milliseconds, unless the function is a common one. */
bool functions_classify(struct duck_session *session, const char *name, size_t argument_count,
                        enum function_kind *out, struct error *err);
/* Whether a syntax tree, which may be NULL, has a volatile call anywhere. */
bool functions_find_volatile(struct duck_session *session, json_t *tree, bool *found,
                             struct error *err);
/* Whether DuckDB takes a bare name that is no column's for a volatile call, as current_date. */
bool functions_is_bare_call(const char *name);
