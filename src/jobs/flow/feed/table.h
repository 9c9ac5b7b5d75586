/* table.h: what a feed asks its node about the source. Calls block. */
#pragma once

#include "catalog/settings.h"
#include "jobs/flow/feed/offsets.h"
#include "jobs/flow/operator.h"

/* They borrow from `metadata` and the flow. */
bool table_read_settings(const struct flow *flow, const struct metadata *metadata,
                         struct settings *out, struct error *err);
/* The topic that a feed reads: the source's, or its changelog. */
const char *table_stream(struct flow *flow);
/* That topic's "start", "end" or "high" offsets, as flows/work.h has them. */
bool table_read_ends(struct flow *flow, const char *which, struct offsets *out, struct error *err);

/* Whether records now become other rows than under `flow->source`. Unless it `may_be_uncommitted`,
 * a change that is not yet committed may go unseen, and the node has less work. */
bool table_has_changed(struct flow *flow, bool may_be_uncommitted, bool *out, struct error *err);

/* Sums up how records fill the source's fields with ids up to `last_id`. It stays the same while
 * the table only gains columns for records that come later. */
int64_t table_digest(const struct flow *flow, const struct settings *settings, int32_t last_id);

/* Finds a committed snapshot, or -1, with every row up to `until`, which it sets. For a keyed table
 * those are all its rows. May have the table committed. */
bool table_pin(struct flow *flow, int64_t *snapshot_id, struct offsets *until, struct error *err);
/* The table with the flow's columns, at that snapshot; with -1, as `live` has it. */
bool table_load_at(struct flow *flow, int64_t snapshot_id, struct metadata **out,
                   struct error *err);
