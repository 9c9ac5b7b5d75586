/* identifier.h: what engines call a table or a view. Any thread; nothing blocks. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define NAMESPACE_DEFAULT "default"
/* Joins a namespace's levels, here as in the catalog's paths. */
#define NAMESPACE_SEPARATOR "\x1f"

enum {
    IDENTIFIER_PART_BYTES_MAX = 249, /* of a name, and of a namespace with all its levels */
    NAMESPACE_LEVELS_MAX = 16,
};

/* Both parts are any UTF-8 without control characters, so neither may go raw into a path. */
struct identifier {
    const char *namespace_name;
    const char *name;
};

/* Whether anything could have this name, whatever else there is: ERROR_INVALID if not. */
bool identifier_check(struct identifier identifier, struct error *err);
bool namespace_check(const char *namespace_name, struct error *err);

struct identifier_text {
    char text[2 * IDENTIFIER_PART_BYTES_MAX + 32];
};

/* "sales.eu.orders", for messages; only the namespace if `name` is NULL. The text is in `out`. */
const char *identifier_format(struct identifier identifier, struct identifier_text *out);

/* A new array of the levels. */
json_t *namespace_to_json(const char *namespace_name);
/* The reverse, into `out`. ERROR_INVALID unless it passes namespace_check. */
bool namespace_from_json(const json_t *levels, struct identifier_text *out, struct error *err);
