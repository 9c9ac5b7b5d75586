/* flows.h: the jobs that follow tables. work.h specifies their steps. Call on the loop.
 *
 * A flow feeds another if it writes a table that the other reads. No flow feeds itself, however
 * indirectly, and the catalog keeps every table and view that one uses. */
#pragma once

#include "auth/principal.h"
#include "base/position.h"
#include "scheduler/scheduler.h"

extern const struct job_kind flow_kind;

/* Valid until the loop runs on. ERROR_NOT_FOUND. */
bool flow_find(struct scheduler *scheduler, const char *name, struct job **out, struct error *err);
/* Its transactional id, which no other job ever has. */
const char *flow_owner(const struct job *job);
/* The ids of the tables that it writes for others to read, which the caller frees. */
uint64_t *flow_result_ids(const struct job *job, size_t *count);
bool flow_writes(const struct job *job, const char *topic, uint64_t topic_id);

struct topic;

/* A new array of the materialized views that read the table, as GET tables/T/views has them. */
json_t *flows_list_materialized(struct scheduler *scheduler, const struct topic *source);

/* A new array of the flows that its rows reach, however indirectly: {"job", "tables": [NAME]}. */
json_t *flows_list_downstream(struct scheduler *scheduler, const struct topic *source);

/* ---- Defining ---- */

/* Embed one, zeroed, and set the first six. It stays in place until it is done or cancelled. */
struct flow_wish {
    void (*done)(struct flow_wish *wish);
    const char *name;
    json_t *definition;
    struct principal principal; /* who becomes its owner */
    bool replaces;
    bool is_dry_run;

    struct error
        error; /* ERROR_NONE on success; ERROR_EXISTS if it differs, unless it `replaces` */
    /* After success: {"name", "kind", "result", "source", "mode", "targets": [...]}. It lasts until
     * `done` returns. */
    json_t *answer;

    struct defining *defining; /* the folder's */
};

/* Has one of `workers` plan the job, makes its targets fit, and stores it. `done` may run before
 * this returns. */
void flow_define(struct scheduler *scheduler, struct workers *workers, struct flow_wish *wish);
/* The same for one more target of a job. Its `definition` is that target, and the answer {"id"}. */
void flow_add_target(struct scheduler *scheduler, struct flow_wish *wish);
/* `done` does not run after this. Tables that were made stay. */
void flow_wish_cancel(struct flow_wish *wish);

/* ---- For its worker ---- */

/* ERROR_CONFLICT while a rerun is resetting it. */
bool flow_check_session(const struct job *job, struct error *err);
/* The notes of the flow with that owner, if there is one, are past `position` as they are now.
 */
void flow_settled(struct scheduler *scheduler, const char *owner, struct position position);
void flow_report(struct job *job, json_t *status);

/* ---- For an operator ---- */

/* Has a check accept all that is complete by now, which is before `*until_ms`. Completes once that
 * is durable, and fails at once as job_run does. */
bool flow_release(struct job *job, struct job_request *request, int64_t *until_ms,
                  struct error *err);

/* ---- Rerunning ---- */

/* Embed one, zeroed, and set the first four. It stays in place until it is done or cancelled. */
struct flow_rerun {
    void (*done)(struct flow_rerun *rerun);
    const char *name;
    const char *since; /* a snapshot, a tag or a time; NULL for the beginning */
    bool is_dry_run;

    struct error error; /* ERROR_NONE on success */
    json_t *answer;     /* as docs/layers.md has it; lasts until `done` returns */

    struct rerunning *rerunning; /* the folder's */
};

/* Takes the job, those that share a table with it and all that they feed back to that point. It is
 * done once their tables are rolled back. `done` never runs before this returns. */
void flow_rerun(struct scheduler *scheduler, struct flow_rerun *rerun);
/* `done` does not run after this. A rerun that has begun goes on, after a restart too. */
void flow_rerun_cancel(struct flow_rerun *rerun);
