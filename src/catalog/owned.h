/* owned.h: what may change in a materialized view's tables. Its job writes only the rows that
 * change, and trusts the others to stay as it wrote them. Any thread. */
#pragma once

#include "catalog/catalog.h"
#include "columns/schema.h"

/* ERROR_FORBIDDEN if the table stays a view's, and would lose or rename a field, or merge its rows
 * in another way. `explicit` has the settings after the change; NULL if they stay. */
bool owned_check_change(const struct topic *topic, const struct schema *before,
                        const struct schema *after, const json_t *explicit, struct error *err);
