/* outside.h: reads and changes a table through the REST catalog, as any engine does. Calls block.
 */
#pragma once

#include "client/client.h"
#include "sql/source.h"

/* The committed table, from `lake`. ERROR_NOT_FOUND. */
bool outside_load(struct client *client, struct table_name name, struct metadata **out,
                  struct error *err);

struct outside_table {
    struct client *client;
    struct table_name name;
    bool is_maintenance; /* says so in a header: the commit then yields to a hold */
};

/* Commits what differs between `before`, as it was loaded, and `after`, a changed copy: snapshots,
 * refs, schemas, specs, sort orders and properties. It requires that whatever it changes is still
 * as in `before`. `out`, unless NULL, gets the table as it then is.
 *
 * ERROR_CONFLICT if another change came first. See outside_may_be_applied for the others. */
bool outside_commit(const struct outside_table *table, const struct metadata *before,
                    const struct metadata *after, struct metadata **out, struct error *err);
/* Whether a commit that failed so may have been applied all the same. Keep its files then. */
bool outside_may_be_applied(const struct error *err);

/* Changes `metadata`, a copy of the table as it now is, and lists what it stores in `written`. */
typedef bool outside_edit(void *context, struct metadata *metadata, struct object_list *written,
                          struct error *err);

/* Loads, edits and commits, and starts again whenever another commit came first. So do the slow
 * work before, and in `edit` only check that it still applies. An error of `edit` is final, also
 * ERROR_CONFLICT. What an attempt wrote is deleted if it certainly failed. */
bool outside_change(const struct outside_table *table, struct store *store, outside_edit *edit,
                    void *context, struct error *err);

/* The body of that commit, as a new object: {"requirements": [...], "updates": [...]}. */
json_t *outside_difference(const struct metadata *before, const struct metadata *after);
