/* library.h: the SQL that a node keeps, as a worker gets it. Calls block. Each `out` is the
 * caller's, and is the answer of the route named, as docs/views.md specifies it. */
#pragma once

#include <jansson.h>

#include "sql/source.h"

struct sql_library {
    void *context;
    /* GET views/NAME, for a plain view. ERROR_NOT_FOUND. */
    bool (*load_view)(void *context, struct table_name name, json_t **out, struct error *err);
    /* GET views */
    bool (*list_views)(void *context, json_t **out, struct error *err);
    /* GET tables/T/views */
    bool (*list_materialized)(void *context, struct table_name table, json_t **out,
                              struct error *err);
    /* GET outline; with `table`, only what has that name in any namespace */
    bool (*outline)(void *context, const char *table, json_t **out, struct error *err);
    /* GET macros */
    bool (*list_macros)(void *context, json_t **out, struct error *err);
};
