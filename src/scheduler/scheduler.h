/* scheduler.h: the node's jobs: background work that survives restarts, done a step at a time by
 * workers of its own. Call on the loop; requests complete there, never before the call returns.
 *
 * A job runs one step at a time. Steps that somebody asked for go first. The others go in the order
 * of their worth, while the CPU budget lasts. A job whose step fails is tried again with back-off.
 */
#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "base/executor.h"
#include "workers/workers.h"

struct job;
struct job_kind;
struct scheduler;

enum { JOB_REQUESTS_MAX = 1000 }; /* that wait at once */

/* What the kinds work on. All of it must outlive the scheduler. */
struct job_services {
    const struct runtime *runtime;
    struct catalog *catalog;
    struct tables *tables;
    int64_t lease_ms; /* live.lease */
    json_t *catalogs; /* outside ones, as outside_open takes them */
    struct stream *stream;
    struct auth *auth;
    struct secrets *secrets;
    const char *data_folder;
};

struct scheduler_options {
    const struct job_kind *const *kinds; /* ends with NULL */
    struct job_services services;
    /* `count_max` steps run at once, and one more if somebody asked for it. */
    struct workers_options workers;
    double cores; /* the budget: CPU time for each unit of time, on average */
};

/* Blocks, before the loop runs. If `*out` is set, stop and close it after a failure too. */
bool scheduler_open(uv_loop_t *loop, const struct scheduler_options *options,
                    struct scheduler **out, struct error *err);
/* Call about ten times a second. */
void scheduler_tick(struct scheduler *scheduler);
/* Fails every request and ends every step, at once and from now on, but for the kinds that have
 * workers of their own. */
void scheduler_wind_down(struct scheduler *scheduler);
/* After that: whether one of those has work left that is not failing. */
bool scheduler_has_last_work(struct scheduler *scheduler);
/* Kills the workers and fails every request, at once and from now on. Takes NULL; may be repeated.
 */
void scheduler_stop(struct scheduler *scheduler);
/* After a stop, once the executors are idle. Blocks, to store the jobs' progress. Takes NULL. */
void scheduler_close(struct scheduler *scheduler);

/* These start the names of a table's jobs, which go on with its topic's. */
#define JOB_MAINTENANCE_PREFIX "maintenance:"
#define JOB_PUBLISH_PREFIX "publish:"

/* For a name that a user gives. ERROR_INVALID. */
bool job_check_name(const char *name, struct error *err);

/* The job, valid until the loop runs on. A topic's name stands for its maintenance.
 * ERROR_NOT_FOUND. */
bool scheduler_find(struct scheduler *scheduler, const char *name, struct job **out,
                    struct error *err);
/* New values, as docs/maintenance.md describes them. The list is ordered by name. */
json_t *job_describe(struct job *job);
json_t *scheduler_describe(struct scheduler *scheduler);
void scheduler_metrics(const struct scheduler *scheduler, struct buffer *out);

/* Embed one, zeroed, and set `done`. It must stay in place until that runs or it is cancelled. */
struct job_request {
    void (*done)(struct job_request *request);
    /* For job_run. Borrowed. */
    const char *task;        /* the only one to run, such as "retype"; NULL for all */
    const json_t *arguments; /* for that task; or NULL */
    bool is_dry_run;

    struct error error; /* ERROR_NONE on success */
    /* After job_run, even if it failed: [{"task", "summary", "details"}], for each step that had
     * something to do. It lasts until `done` returns. */
    json_t *reports;

    /* The scheduler's and the kind's. */
    struct scheduler *scheduler;
    struct job *job;
    int stage;
    int conflict_count;
    int64_t not_before_ms;
    struct job_requests *queue;
    TAILQ_ENTRY(job_request) link;
};

/* Runs the job's work now, in turn with what it is doing: outside the budget, and even if it is
 * paused. On failure `done` does not run: ERROR_UNAVAILABLE past JOB_REQUESTS_MAX, or after a stop.
 */
bool job_run(struct job *job, struct job_request *request, struct error *err);
/* Pauses the job, ending the step under way, or resumes it. Completes once that is durable, and
 * fails at once as job_run does. */
bool job_set_paused(struct job *job, bool is_paused, struct job_request *request,
                    struct error *err);
/* Completes once every change of a job so far is durable, and fails likewise. */
bool scheduler_store(struct scheduler *scheduler, struct job_request *request, struct error *err);
/* No callback runs after this. Ends the request's step, if one is under way. */
void job_request_cancel(struct job_request *request);

/* Forgets the job's back-off and what it has seen, so that it looks at everything again. */
void job_rerun(struct job *job);
/* Removes the job for good, if its kind allows. */
bool job_drop(struct job *job, struct error *err);
