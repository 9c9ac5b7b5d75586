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
/* How far one guard has passed the table. False if it has no such guard. */
bool tables_guard(struct tables *tables, uint64_t topic_id, const char *name, int64_t *passed_ms);

/* A long poll. Embed one, zeroed, and set `wake`. */
struct readiness_watch {
    void (*wake)(struct readiness_watch *watch);
    struct level seen;
    struct readiness_watch *next, **link; /* the table's */
};

/* Wakes once, never before returning: when tables_level gives a later watermark or readiness than
 * `seen`, or the table has gone. `wake` must not call into the tables. */
void tables_watch_readiness(struct tables *tables, uint64_t topic_id, struct level seen,
                            struct readiness_watch *watch);
/* Does nothing if it is not watching. */
void readiness_cancel_watch(struct readiness_watch *watch);

/* New values, null for a table that neither has a watermark nor anything to move or guard one:
 *   {"ms": 1798070400120, "committed_ms": null, "sources": {"shop": 1798070400120}}
 * and as docs/watermarks.md has it. */
json_t *tables_describe_watermark(struct tables *tables, uint64_t topic_id);
json_t *tables_describe_readiness(struct tables *tables, uint64_t topic_id);
