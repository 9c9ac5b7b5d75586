/* internal.h: what the scheduler's own files share. */
#pragma once

#include "base/map.h"
#include "scheduler/kind.h"

TAILQ_HEAD(job_requests, job_request);

/* One piece of a job's work, in a worker. */
struct job_step {
    struct work work;
    struct job *job;
    struct job_request *request; /* or NULL */
    json_t *input;
    struct buffer answer;
    int64_t started_ms;
    int64_t charged_cpu_us;
    LIST_ENTRY(job_step) link;
};

enum step_outcome { STEP_WORKED, STEP_NOTHING, STEP_CONFLICT, STEP_FAILED, STEP_OUTCOMES };

struct task_totals {
    uint64_t counts[STEP_OUTCOMES];
    int64_t cpu_us;
};

struct scheduler {
    struct scheduler_options options;
    void **states;           /* for each kind */
    struct workers *workers; /* NULL after a stop */
    bool is_winding_down;
    struct map jobs;   /* by name */
    struct map wanted; /* those with any worth, by address */
    LIST_HEAD(, job_step) steps;
    struct job_requests asked;    /* to run */
    struct job_requests finished; /* whose `done` has yet to run */
    size_t request_count;
    double credit_us; /* of the budget */
    int64_t credited_ms;
    struct map totals; /* by task */

    struct map unsaved; /* by key: a job, or the scheduler itself for a row to delete */
    struct job_requests to_save;
    struct job_requests being_saved;
    struct saving *saving; /* under way; or NULL */
    int64_t saved_ms;
    bool is_save_wanted; /* by job_store */
};

static inline bool kind_outlasts_stop(const struct job_kind *kind)
{
    return kind->own_steps_max && !kind->is_endless;
}

void scheduler_refresh(struct scheduler *scheduler);

void job_request_move(struct job_request *request, struct job_requests *queue);
/* Its `done` runs at the next job_requests_deliver. `err` is NULL for success. */
void job_request_finish(struct job_request *request, const struct error *err);
void job_requests_deliver(struct scheduler *scheduler);

const char *job_hindrance(struct job *job);

/* Starts as many steps as may run. */
void steps_dispatch(struct scheduler *scheduler);
void step_cancel(struct job_step *step);

bool saving_restore(struct scheduler *scheduler, struct error *err);
/* Starts storing what has changed, if somebody waits for that or it is time. */
void saving_start(struct scheduler *scheduler);
void saving_finish(struct scheduler *scheduler); /* blocks */
