/* feed.h: each row or change of a flow's source, once and in batches of a bounded size.
 *
 * Rows that the table has at the start, or that its topic no longer has, come from a scan of one
 * snapshot. Then an append table's records are decoded as its writer decodes them, and a keyed
 * table's changelog gives its changes.
 *
 * POSITION, version 1: the note NOTE_POSITION.
 *
 *   {"version": 1, "offsets": [...], "is_keyed", "last_field_id", "digest",
 *    "scan": {"snapshot", "until": [...], "written": [...], "file", "row"}}
 *
 * "digest" tells an alter since, as table_digest does. A scan takes the snapshot's rows from
 * "offsets" up to "until", or with no "offsets" those that the flow starts with. No record of the
 * snapshot is past "written". "file" and "row" say where the scan goes on.
 *
 * START, in the plan: {"offsets": [...]}; or for an append table {"time_us"}, the least time of a
 * record, or {"snapshot"}, whose records are left out. */
#pragma once

#include "jobs/flow/operator.h"

struct feed;

/* Loads `flow->topic` into `flow->source`, and sets `flow->is_keyed`. `*is_usable` is false while
 * it has no columns, or lacks its key's. */
bool feed_load_source(struct flow *flow, bool *is_usable, struct error *err);
/* Gives the START for a definition's "since", or NULL for the beginning. */
bool feed_find_start(struct flow *flow, const char *since, json_t **out, struct error *err);
/* Waits for up to `wait_ms`, or until the source's topic has more than `*seen` records. */
bool feed_await_records(struct flow *flow, int64_t wait_ms, json_t **seen, struct error *err);

/* `notes` are the flow's. Free `*out` after a failure too. */
bool flow_feed_open(struct flow *flow, const json_t *notes, struct feed **out, struct error *err);
void flow_feed_free(struct feed *feed); /* takes NULL */

enum feed_state {
    FEED_BEHIND,
    FEED_CAUGHT_UP,
    FEED_UNSETTLED, /* no position stands for what has been given: do not commit yet */
    FEED_OUTDATED,  /* the source's columns or settings have changed. The batch is empty. */
};

/* Gives the next batch, which may be empty, and lasts until the next call. Waits for up to
 * `wait_ms` if there is nothing new. */
bool flow_feed_next(struct feed *feed, int64_t wait_ms, struct flow_batch *out,
                    enum feed_state *state, struct error *err);
/* A new object of the notes that stand for the batches so far, as sink_commit takes it. */
json_t *flow_feed_notes(const struct feed *feed);
