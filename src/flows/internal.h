/* internal.h: what the files that keep flows share.
 *
 * A flow's row in the metastore has this definition. Its position is in the journal, as notes.
 *
 *   {"version": 1, "name", "id", "definition", "plan",
 *    "source": TOPIC,      absent if it follows none
 *    "restatements",       the source's, as table/edit.h counts them, when the flow last began
 *    "inputs": [NAME],     the source, and all else that it reads
 *    "targets": {TOPIC: {"id", "restatements", "is_own",
 *                        "is_added",     by the worker, and not by the plan
 *                        "had_rows"}},   before the flow wrote any, or from a flow that has left
 *    "runs_as": {"user", "id"},          its owner; absent if the node had no users
 *    "is_done": true,      its worker has answered
 *    "rewind": {"snapshot", "notes"},    what a rerun has yet to restore; {} for the beginning
 *    "released",           of a check, as check.h has it
 *    "awaits": true}       it starts once the flows that feed it have caught up with their rerun
 *
 * Its progress is {"checkpoints": [{"after", "until", "at_ms", "notes", "read", "written"}]}, the
 * oldest first. A snapshot of its target whose journal position lies between the first two has
 * exactly the rows that go with those notes. The last two are offsets in partition 0 of its source
 * and its target. */
#pragma once

#include "base/map.h"
#include "catalog/catalog.h"
#include "flows/flows.h"
#include "flows/work.h"
#include "iceberg/json.h"
#include "scheduler/kind.h"

enum { FLOW_ROW_VERSION = 1, LAG_SAMPLES_MAX = 64, RELAY_SAMPLES_MAX = 32 };

/* Some of the flows: a bit for each place in `all`. */
typedef uint64_t flow_set;
_Static_assert(FLOWS_MAX <= 64, "a set has a bit for each flow");

struct flows {
    struct scheduler *scheduler;
    const struct job_services *services;
    struct flow *all[FLOWS_MAX];
    size_t count;
    uint64_t link_count;            /* rises whenever the graph may have changed */
    struct map leftovers;           /* by owner: the dropped flows whose notes are still there */
    TAILQ_HEAD(, rerunning) reruns; /* only the first is under way */
    bool is_rewinding;
    int64_t rewind_due_ms;
    struct error rewind_error; /* of the last attempt */
};

/* The sum of the source's last stable offsets at one time. */
struct lag_sample {
    int64_t end;
    int64_t at_ms;
};

/* How far the input was ready at one time, and the high watermarks of the topic that is followed.
 */
struct relay_sample {
    int64_t ms;
    int64_t at_ms;
    json_t *ends;
};

/* What relay.c knows of a flow. */
struct relay {
    struct relay_sample samples[RELAY_SAMPLES_MAX]; /* those that it has yet to read */
    size_t sample_count;
    int64_t read_ms; /* its commits stand for all before this; or WATERMARK_NONE */
    int64_t sent_ms;
    int64_t repeat_due_ms;
    uint64_t link_count;
    bool is_rewound;
    bool is_source;      /* of its targets */
    uint64_t guarded_id; /* or 0 */
};

struct flow {
    struct job job;
    struct flows *flows;
    json_t *row; /* one of a newer version is kept as it is */
    flow_set feeders;
    bool lends_targets; /* a replacement may drop them */
    bool is_fencing;

    json_t *checkpoints;
    json_t *recent; /* like those: its commits since the last that the target has */
    struct lag_sample samples[LAG_SAMPLES_MAX];
    size_t sample_count;
    struct relay relay;
};

static inline struct flow *flow_of(const struct job *job)
{
    return CONTAINER_OF(job, struct flow, job);
}

static inline json_t *flow_get(const struct flow *flow, const char *member)
{
    bool is_readable = json_integer_at(flow->row, "version", 0) == FLOW_ROW_VERSION;
    return is_readable ? json_object_get(flow->row, member) : NULL;
}

static inline json_t *flow_targets(const struct job *job)
{
    return flow_get(flow_of(job), "targets");
}

static inline flow_set flow_bit(size_t place)
{
    return (flow_set)1 << place;
}

/* ---- kind.c ---- */

/* These give NULL for none. */
struct flow *flows_find(const struct flows *flows, const char *name);
struct flow *flows_find_owner(const struct flows *flows, const char *owner);
struct flow *flows_add(struct flows *flows, const char *name);
/* 0 for NULL, or a name that no topic has. */
uint64_t flows_topic_id(const struct flows *flows, const char *topic);
/* A new object: the input of a worker's task. */
json_t *flows_order(const struct flows *flows, const char *task, const char *name,
                    json_t *definition);

/* ---- graph.c ---- */

/* Call whenever a flow comes or goes, or gets other inputs or targets. */
void graph_link(struct flows *flows);
size_t graph_place(const struct flow *flow);
/* The flows that write one of the tables: an object's names. */
flow_set graph_writers(const struct flows *flows, json_t *tables);
/* For a flow that goes on to write only the tables in `kept`, which may be NULL. Whoever still
 * writes one of its others then has rows there that no rerun would bring back. */
void graph_leave_targets(const struct flow *flow, const json_t *kept);
/* Those, and all that they feed. */
flow_set graph_downstream(const struct flows *flows, flow_set from);
/* ERROR_INVALID if the flow `name` would feed itself with these, which are as in a row. */
bool graph_check_cycle(const struct flows *flows, const char *name, const json_t *inputs,
                       json_t *targets, struct error *err);
/* The table whose rows were changed behind the flow's back, or NULL. */
const char *graph_restated_table(const struct flow *flow);
/* The earliest of it and those that feed it to have such a table; or NULL. */
const struct flow *graph_restated_upstream(const struct flow *flow);
/* For a flow that is about to read its whole source. */
void graph_accept_source(struct flow *flow);
/* As table/edit.h counts them; 0 for NULL, or a table that has gone. */
int64_t graph_restatements(const struct flows *flows, const char *topic);

/* ---- position.c ---- */

/* A new value: one of its notes; NULL if it lacks that, and while a rerun is resetting it. */
json_t *position_note(const struct flow *flow, const char *name);
/* A new value: the "offsets" of its note; NULL until it has them, and while it is rewound. */
json_t *position_offsets(const struct flow *flow);
/* The topic that those are of, for the caller to release; or NULL. */
const struct topic *position_topic(const struct flow *flow);
/* How many offsets it has yet to read; -1 if it has no position. */
int64_t position_lag(const struct flow *flow);
/* Sets the time since which the job is behind. */
void position_appraise(struct flow *flow);
/* Makes a checkpoint, if the target has committed since the last. */
void position_follow_target(struct flow *flow);
/* Its only target, or NULL. */
const char *flow_only_target(const struct flow *flow);

/* ---- relay.c ---- */

/* Call about ten times a second, and before its worker can write to a table or a rerun resets one.
 */
void relay_tick(struct flow *flow);
/* Forgets how far it has come. */
void relay_reset(struct flow *flow);
/* Gives the table the guards that the checks ask for, and no others. */
void relay_follow(struct flows *flows, uint64_t topic_id);
/* For a flow that is dropped. */
void relay_end(struct flow *flow);

/* ---- checks.c ---- */

bool flow_is_check(const struct flow *flow);
bool check_holds(const struct flow *flow);
const char *check_table(const struct flow *flow);
/* How far it lets its table be ready, if its commits stand for all before `read_ms`. */
int64_t check_passed_ms(const struct flow *flow, int64_t read_ms);
/* Does nothing for another kind of flow. Hides the secrets in the details' "definition". */
void check_add_details(const struct flow *flow, json_t *details);
void checks_metrics(const struct flows *flows, struct buffer *out);

/* ---- rerun.c ---- */

void reruns_tick(struct flows *flows);
/* Orders a rerun from the beginning. */
void rerun_everything(struct flow *flow);

/* ---- rewind.c ---- */

/* Carries out what the rows order, once they are durable. */
void rewind_tick(struct flows *flows);

/* ---- fence.c ---- */

typedef void fence_done(void *context, const struct error *err);

/* Ends the open transaction of every worker so far, and then applies `notes` unless that is NULL:
 * the text of each note that the owner is to have, by its name. `err` is NULL on success. */
void fence_start(struct flows *flows, const char *owner, json_t *notes, fence_done *done,
                 void *context);

/* ---- describe.c ---- */

/* A new list of its targets' names. */
json_t *flow_outputs(const struct flow *flow);
json_t *flow_details(const struct job *job);
void flows_metrics(const void *state, struct buffer *out);
