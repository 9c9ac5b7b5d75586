/* owner.h: whose rights a flow has, and who may see and steer it. Call on the loop.
 *
 * Its owner is whoever last defined it. One from before the node had users has all rights. */
#pragma once

#include "auth/auth.h"
#include "scheduler/scheduler.h"

/* Whether the principal has RIGHT_SEE or RIGHT_ADMIN on the flow. False if there is none. */
bool flow_allows(struct scheduler *scheduler, const char *name, const struct principal *principal,
                 unsigned right);
/* ERROR_FORBIDDEN unless the worker acts for the flow's owner, who has all that it needs. */
bool flow_check_worker(struct scheduler *scheduler, const char *name,
                       const struct principal *worker, struct error *err);

/* ERROR_FORBIDDEN unless the principal may write the tables that a rerun would roll back. */
bool flow_check_rerun(struct scheduler *scheduler, const char *name,
                      const struct principal *principal, struct error *err);

/* ---- For this folder ---- */

struct flow;
struct flows;

struct principal owner_of(const struct flow *flow);
/* True if that changes it. */
bool owner_set(struct flow *flow, const struct principal *principal);
/* Whether the principal could run the flow as it is now. */
bool owner_check(const struct flow *flow, const struct principal *principal, struct error *err);
/* The parts of that. `inputs` is a list of names, or NULL. */
bool owner_check_reach(const struct flows *flows, const struct principal *principal,
                       const json_t *definition, const json_t *inputs, struct error *err);
/* `target` says whether it "is_own". `settings` are those that the user asks for, or NULL. */
bool owner_check_target(const struct flows *flows, const struct principal *principal,
                        const char *table, const json_t *target, json_t *settings,
                        struct error *err);
/* For job_kind. */
bool owner_vouch(struct job *job, struct principal *out, struct error *err);
