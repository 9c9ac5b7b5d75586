/* handover.h: gives a finished compaction to the node. Blocks. */
#pragma once

#include "client/client.h"
#include "table/rewrite.h"

/* Has the node commit `rewrite` to the topic's table; fails as rewrite_store and tables_rewrite do.
 * The outputs are this call's from now on: it deletes those that are certainly not in the table.
 * Several rewrites of different files may share one base. */
bool handover_rewrite(struct client *client, struct store *store, const char *topic,
                      const struct rewrite *rewrite, struct error *err);
