/* target.h: the table that a pipeline's query fills. */
#pragma once

#include "jobs/flow/operator.h"

/* Marks the key in the query's result, and adds the target to the flow's plan. `carried` names the
 * `count` columns that hold a keyed source's key; with none, the definition's "key" counts. */
bool target_plan(struct flow *flow, struct flow_query *query, const char *const *carried,
                 size_t count, struct error *err);
/* Opens it, and binds the query to its columns. */
bool target_open(struct flow *flow, struct flow_query *query, struct sink_target **out,
                 struct error *err);
