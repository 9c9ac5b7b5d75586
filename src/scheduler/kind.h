/* kind.h: what a kind of job gives the scheduler, and what it gets. All on the loop. */
#pragma once

#include "auth/principal.h"
#include "scheduler/scheduler.h"

/* Embed one, zeroed, in the kind's own state. */
struct job {
    /* For the kind to keep up to date. */
    int64_t behind_since_ms; /* the wall time since which it has had work; or 0 */

    /* The scheduler's. */
    struct scheduler *scheduler;
    const struct job_kind *kind;
    char *name;
    char *key; /* of its row in the metastore, which outlasts a change of name */
    double worth;
    bool is_paused;
    struct job_step *step; /* under way; or NULL */
    int setback_count;     /* failures and conflicts in a row */
    json_t *setback_task;  /* the last to have one */
    int64_t not_before_ms;
    bool is_failing;
    bool is_blocked; /* it fails with ERROR_EXISTS: somebody else's work is in its way */
    json_t *last_error;
    json_t *last_work;
    json_t *status;   /* what the worker of an endless step last reported; or NULL */
    bool is_unstored; /* since job_restart */
};

struct job_kind {
    const char *name; /* also that of the work that `tarn worker` does for it */
    /* For a kind whose steps mostly wait for other systems: how many run at once. They have workers
     * of their own, cost no budget, and go on while the node stops. 0 for any other kind. */
    unsigned own_steps_max;
    /* For such a kind: a step that nobody asked for goes on until it fails, and tells how it does
     * through job_report. It gives way to a request, and to a stop of the node. */
    bool is_endless;
    int64_t back_off_max_ms;
    /* The member of its definition, perhaps within another, that is stored encrypted: a string, or
     * a list with some. See sealing.h. */
    struct {
        const char *within, *name;
    } secret;

    /* Gives the kind's state. The stored rows follow, and then every topic. */
    void *(*open)(struct scheduler *scheduler, const struct job_services *services);
    /* Takes up a stored row. NULL has the row deleted. */
    struct job *(*restore)(void *state, const json_t *definition, const json_t *progress);
    /* Optional: the topic may have come, gone, changed or got another policy. */
    void (*follow)(void *state, uint64_t topic_id);
    void (*tick)(void *state); /* optional */
    /* Removes all of its jobs. */
    void (*close)(void *state);

    /* These give new values. */
    json_t *(*definition)(const struct job *job);
    json_t *(*progress)(const struct job *job);
    /* Optional: a new object, which the job's description has as "details". */
    json_t *(*details)(const struct job *job);
    /* Optional: what the job's description calls its kind. */
    const char *(*label)(const struct job *job);
    /* Optional: appends the kind's own. */
    void (*metrics)(const void *state, struct buffer *out);
    /* Optional: NULL, or a word for why the job does no work unasked, such as "held". */
    const char *(*hindrance)(struct job *job);
    /* Optional: false while its next step has to wait. */
    bool (*is_ready)(struct job *job);

    /* Optional: whose rights its steps have, if not the node's. False fails the step. */
    bool (*vouch)(struct job *job, struct principal *out, struct error *err);

    /* The input of the next step, as a new object with its "task"; NULL if there is none.
     * `request` is NULL unless somebody asked. */
    json_t *(*begin)(struct job *job, struct job_request *request);
    /* That step has ended. `answer` is the worker's: an object, with a "summary" and "details" if
     * it had something to do. It is NULL if the step failed or was cancelled. */
    void (*end)(struct job *job, struct job_request *request, const json_t *answer);

    void (*rerun)(struct job *job); /* for job_rerun; a flow has flow_rerun in its place */
    bool (*drop)(struct job *job, struct error *err);
};

/* Both texts are copied. */
void scheduler_add(struct scheduler *scheduler, const struct job_kind *kind, struct job *job,
                   const char *name, const char *key);
/* Ends its step, fails its requests and deletes its row. The kind then frees it. */
void job_remove(struct job *job);
void job_rename(struct job *job, const char *name);
/* How useful its next step would be, beside those of other jobs; 0 if it has none. */
void job_set_worth(struct job *job, double worth);
/* Has the job's progress stored before long. */
void job_touch(struct job *job);
/* Has it stored at the next tick, and tells when that is durable. */
void job_store(struct job *job);
bool job_is_stored(const struct job *job);
/* Ends its step, unless somebody asked for that. */
void job_interrupt(struct job *job);
/* For a changed row: interrupts the job, and starts its next step as soon as the row is durable. */
void job_restart(struct job *job);
bool job_restart_is_stored(struct job *job);
/* Unless it is behind already, it is from now. */
void job_fall_behind(struct job *job);
/* Keeps the report of an endless step's worker: {"summary", "behind_since_ms", ...}. `trouble` is
 * {"message", "hint"} for what the worker cannot do, which gets `code`; or NULL. False, with
 * nothing done, if the worker has just been killed. */
bool job_report(struct job *job, json_t *status, const json_t *trouble, enum error_code code);
/* For work that the node does for the job. */
void job_fail(struct job *job, const char *task, const struct error *err);
/* Ends its back-off. */
void job_forgive(struct job *job);

/* Whether the row of that key, or its removal, is durable. */
bool scheduler_has_stored(const struct scheduler *scheduler, const char *key);
/* From then on a kind must ask nothing more of the services. */
bool scheduler_is_stopping(const struct scheduler *scheduler);
int64_t scheduler_steady_ms(const struct scheduler *scheduler);
int64_t scheduler_wall_ms(const struct scheduler *scheduler);
bool scheduler_has(const struct scheduler *scheduler, const char *name);
/* What that kind's `open` gave. */
void *scheduler_state(const struct scheduler *scheduler, const struct job_kind *kind);
