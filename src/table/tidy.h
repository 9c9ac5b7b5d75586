/* tidy.h: the commits of a table's maintenance, but for compaction and retyping.
 *
 * A worker does the slow part on one version of the table, and sends what it found to
 * POST /api/v1/tables/T/tidyings. The node applies that, as an edit, to the version that it has
 * then. So a table that commits all the time cannot starve its maintenance, and a tag or a rollback
 * made meanwhile is seen. The body has "topic-id", "table-uuid" and at most one of:
 *
 *   "expire":  {"snapshots": [id, ...], "refs": [name, ...],
 *               "tombstones": the new MEMBER_TOMBSTONES, unless there is none}
 *   "remove":  {"files": {uri: null for a whole data file, or its rows as "skip count skip ..."},
 *               "base": the id of the snapshot that was read, "terms": as tidy_ttl_terms gave them}
 *   "regroup": {"replaced": [uri, ...], "list": uri}, as iceberg/regroup.h has them
 *
 * With none it changes nothing, and answers once the commit under way has ended. */
#pragma once

#include "catalog/settings.h"
#include "iceberg/expiry.h"
#include "table/tables.h"

/* In the summary of a snapshot that such a commit made: the task. */
#define SUMMARY_TIDYING "tarn.maintenance"

/* Call on the loop. `body` must stay in place until `done`. ERROR_CONFLICT if the table is held or
 * is another, or if a new policy or a rollback may keep something that was to go. Only ERROR_IO
 * leaves the outcome unknown. */
void tables_tidy(struct tables *tables, struct catalog *catalog, uint64_t topic_id,
                 struct bytes body, struct table_request *request);

/* Any thread. */
struct expiry_policy tidy_expiry_policy(const struct settings *settings);
/* A new object of all but the rows that decides what a "remove" lists. Any thread. */
json_t *tidy_ttl_terms(const struct settings *settings, const struct metadata *metadata);

struct edit_subject;
/* Removes the "files" of a "remove". Those that have left the table are passed over. Blocks. */
bool tidy_remove(struct edit_subject *subject, const json_t *files, struct error *err);
