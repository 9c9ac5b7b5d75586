/* run.h: one run of a flow, as operator.h describes it. */
#pragma once

#include "jobs/flow/keys.h"
#include "jobs/flow/operator.h"

struct flow_run {
    struct flow flow;
    const struct flow_operator *kind;
    void *state;
    bool is_planned; /* false while the source has no columns */

    struct relation *coming;
    struct relation *changes;
    struct key_set keys;
    uint32_t *picks;
};

/* Takes a run as far as its operator's plan. Set `kind`, and the flow's `site`, `engine` and
 * `order`. Call flow_run_end after a failure too. */
bool flow_run_plan(struct flow_run *run, struct error *err);
/* Has the operator take a batch. */
bool flow_run_take(struct flow_run *run, struct flow_batch batch, struct error *err);
void flow_run_end(struct flow_run *run);

/* Feeds a run until it fails, its operator ends the job, or it must be planned again. */
bool flow_run_follow(struct flow_run *run, struct error *err);
