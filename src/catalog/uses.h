/* uses.h: the tables and views that jobs or views need, which are neither dropped nor renamed. Any
 * thread.
 */
#pragma once

#include "catalog/catalog.h"

#define USE_FOLLOWS "follows" /* the verb for a job that reads the table's changes */

/* Replaces them all with `uses`, which is copied: a list of [NAME, JOB, VERB], where the name is a
 * topic's or a view's and the verb is such as "reads". A table and its companions count as one. */
void catalog_set_uses(struct catalog *catalog, const json_t *uses);
/* ERROR_CONFLICT if a job needs it, or a view reads it. */
bool catalog_check_unused(struct catalog *catalog, const char *name, struct error *err);
/* The same for any job but this one, which may be NULL. */
bool catalog_check_unused_but(struct catalog *catalog, const char *name, const char *job,
                              struct error *err);
/* The same if the table's changelog is to end, and a job follows it. */
bool catalog_check_unfollowed(struct catalog *catalog, const struct topic *topic,
                              struct error *err);
