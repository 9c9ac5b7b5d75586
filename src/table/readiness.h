/* readiness.h: how far a node's tables are ready, for those who wait for that or pass it on. A
 * table is ready before the earliest of its watermark and its guards. Call on the loop. */
#pragma once

#include "table/tables.h"
#include "table/watermark.h"

enum readiness_state { READINESS_REACHED, READINESS_COMING, READINESS_ABSENT };

/* Whether `lake` is ready before `until_ms`. If a commit would make it so, has that made soon,
 * unless the table is held. READINESS_ABSENT if nothing moves its watermark, or it has gone. */
enum readiness_state tables_hasten_readiness(struct tables *tables, uint64_t topic_id,
                                             int64_t until_ms);

/* How far the topic's table has come, uncommitted rows included; for a changelog, the table that it
 * belongs to. Every record of an earlier time, in the topic and in its changelog, is by now below
 * its partition's high watermark. A later call may give less. False if nothing moves it. */
bool tables_level(struct tables *tables, uint64_t topic_id, struct level *out);
/* False while its writer has yet to take a mark that may give it a source or a guard. */
bool tables_know_sources(struct tables *tables, uint64_t topic_id);
/* How far each guard has passed the table, by name; or NULL. Valid until the loop runs on. */
json_t *tables_guards(struct tables *tables, uint64_t topic_id);

/* A long poll. Embed one, zeroed, and set `wake`. */
struct readiness_watch {
    void (*wake)(struct readiness_watch *watch);
    int64_t seen_ms;
    struct readiness_watch *next, **link; /* the table's */
};

/* Wakes once, never before returning: when tables_level gives a later watermark than
 * `seen_ms`, or the table has gone. `wake` must change no table. */
void tables_watch_readiness(struct tables *tables, uint64_t topic_id, int64_t seen_ms,
                            struct readiness_watch *watch);
/* Does nothing if it is not watching. */
void readiness_cancel_watch(struct readiness_watch *watch);

/* New values, null for a table that neither has a watermark nor anything to move or guard one:
 *   {"ms": 1798070400120, "committed_ms": null, "sources": {"shop": 1798070400120}}
 * and as docs/watermarks.md has it. */
json_t *tables_describe_watermark(struct tables *tables, uint64_t topic_id);
json_t *tables_describe_readiness(struct tables *tables, uint64_t topic_id);
