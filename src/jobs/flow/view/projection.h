/* projection.h: plans a view that only filters and projects, and so needs no state. */
#pragma once

#include "jobs/flow/view/outlet.h"
#include "sql/rollup.h"

/* `columns` are the query's. Running the outlet takes a batch. */
bool projection_plan(struct outlet *outlet, struct flow *flow, const struct rollup *rollup,
                     const struct schema *columns, struct error *err);
