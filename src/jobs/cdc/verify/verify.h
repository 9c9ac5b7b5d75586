/* verify.h: compares a job's tables with their source, beside the job's own worker. */
#pragma once

#include "jobs/cdc/engine.h"

/* The order also has "only", a list of globs, and "repair". Fills in the answer that
 * docs/cdc-verify.md specifies for POST cdc/NAME/verify. */
bool cdc_verify(struct cdc_run *run, json_t *answer, struct error *err);

/* In the job's own worker, between transactions: begins the repairs that were ordered after
 * `done_order`. */
bool cdc_carry_out_repairs(struct cdc_run *run, int64_t done_order, struct error *err);
