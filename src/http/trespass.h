/* trespass.h: keeps a commit from reaching beyond its table. The node and its workers can read
 * every file, so whoever could name another table's would get its rows through their own.
 *
 * For the commits of those who do not administer the node. Calls block. */
#pragma once

#include "catalog/catalog.h"
#include "iceberg/metadata.h"

/* ERROR_FORBIDDEN if `after` has another location, or a new snapshot with a file outside the
 * table's folders. */
bool trespass_check_commit(struct store *store, const struct topic *topic,
                           const struct metadata *before, const struct metadata *after,
                           struct error *err);
/* The same for a table that is being made, and that has a location already. That must be the
 * folder which staging gave to this name. */
bool trespass_check_new(struct catalog *catalog, struct store *store, struct identifier name,
                        const struct metadata *metadata, struct error *err);
/* ERROR_FORBIDDEN if `after` takes a branch back, moves a tag, or gives either another retention.
 * For the commits of those who do not administer the table. */
bool trespass_check_refs(const struct metadata *before, const struct metadata *after,
                         struct error *err);
/* The error for a location that a client has chosen. Returns false. */
bool trespass_refuse_location(struct error *err);
