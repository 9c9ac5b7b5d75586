/* jobs.h: what jobs need of the catalog: their rows, news of tables, and policies. Any thread. */
#pragma once

#include "base/map.h"
#include "catalog/catalog.h"
#include "metastore/metastore.h"

/* These two block, and do what the metastore's do. */
bool catalog_list_jobs(struct catalog *catalog, job_visit *visit, void *context, struct error *err);
bool catalog_put_jobs(struct catalog *catalog, const struct job_row *rows, size_t count,
                      struct error *err);

/* The topics that may have come, gone, changed or got another policy since the last call: all of
 * them at the first. The keys are their ids. Free the map, but not its values. */
struct map catalog_take_changes(struct catalog *catalog);

/* A new object to read the topic's settings with: the node's defaults under its namespace's. */
json_t *catalog_policy_defaults(struct catalog *catalog, const struct topic *topic);
