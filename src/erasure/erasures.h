/* erasures.h: the jobs that erase rows from all that a table has stored. Call on the loop.
 *
 * A worker does each step, as order.h specifies. The condition is personal data, so it lies only in
 * the job's folder, DATA/erasures/NUMBER, which goes when the job ends.
 *
 * JOB ROW, version 1. The definition is {"version": 1, "number", "table", "topic_id", "started_ms",
 * "cut"}, where the last is the topic's end in the journal when the job was made. The progress is
 * {"stage", "found", "unreached", "finished_ms"}. */
#pragma once

#include "scheduler/scheduler.h"

struct topic;

enum {
    ERASURE_CONDITION_BYTES_MAX = 256 << 10,
    ERASURES_MAX = 1000, /* past it, the oldest that is done makes room */
};

extern const struct job_kind erasure_kind;

/* A new object: a worker's input for that task. */
json_t *erasure_order(struct catalog *catalog, const struct topic *topic, const char *task,
                      const char *condition);

/* Embed one, zeroed, and set the first four. All of it stays in place until `done`. */
struct erasure_wish {
    void (*done)(struct erasure_wish *wish);
    const struct topic *topic;
    const char *condition; /* which a worker has checked */
    json_t *unreached;     /* what the node knows of: [{"what", "remedy"}] */

    struct error error; /* ERROR_NONE once the job is durable */
    char *job;          /* its name, which the caller frees */

    struct call call;
    struct job_request storing;
    struct erasures *erasures;
    int64_t number;
};

/* `done` may run before this returns. */
void erasure_start(struct scheduler *scheduler, struct erasure_wish *wish);
/* The id of the job's topic. */
uint64_t erasure_topic_id(const struct job *job);
/* The name of one that erases from that topic and is not done; or NULL. */
const char *erasures_find_unfinished(struct scheduler *scheduler, uint64_t topic_id);
/* Whether an erasure is changing the table's files, or waits to, so that maintenance must not. */
bool erasures_occupy(struct scheduler *scheduler, const struct topic *topic);
