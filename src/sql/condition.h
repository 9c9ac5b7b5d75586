/* condition.h: from an expression in DuckDB's plan to a filter. */
#pragma once

#include <jansson.h>

#include "sql/source.h"

struct condition_scope {
    struct arena *arena;
    const struct source *source; /* the expression's inputs are its columns */
    bool zone_is_utc;
};

/* A filter that matches at least the rows for which `expression` is true. */
struct filter *condition_to_filter(const struct condition_scope *scope, const json_t *expression);
