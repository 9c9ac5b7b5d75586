/* macros.h: the node's SQL macros, as text that only workers understand. Any thread. */
#pragma once

#include "catalog/catalog.h"

enum { MACROS_MAX = 1000, MACROS_BYTES_MAX = 1 << 20 }; /* of all their SQL together */

/* A new array of {"name", "sql", "calls"}, ordered by name. */
json_t *catalog_macros(struct catalog *catalog);

/* These block, and ERROR_IO leaves the outcome unknown. */

/* `macro` is one of those objects. `*result` is "created", "unchanged" or "replaced". ERROR_EXISTS
 * for another text, unless `replaces`. */
bool catalog_put_macro(struct catalog *catalog, const json_t *macro, bool replaces, bool dry_run,
                       const char **result, struct error *err);
/* ERROR_NOT_FOUND; ERROR_CONFLICT while another calls it. */
bool catalog_drop_macro(struct catalog *catalog, const char *name, bool dry_run, struct error *err);
