/* condition.h: from an expression in DuckDB's plan to a filter. */
#pragma once

#include <jansson.h>

#include "sql/filter.h"

struct condition_scope {
    struct arena *arena;
    const struct field **inputs; /* of the expression; NULL for one that is computed */
    size_t input_count;
    bool zone_is_utc;
};

/* The column, or the field of a struct in one, that the expression merely names; or NULL. */
const struct field *condition_field(const struct condition_scope *scope, const json_t *expression);
/* A filter that matches at least the rows for which `expression` is true. */
struct filter *condition_to_filter(const struct condition_scope *scope, const json_t *expression);
