/* check.h: the two operators of checks, and what they share. */
#pragma once

#include "flows/definition.h"
#include "jobs/flow/operator.h"

extern const struct flow_operator check_batches_operator;
extern const struct flow_operator check_partitions_operator;

/* The one that a check's definition asks for. */
const struct flow_operator *check_operator_for(const json_t *definition);

/* Checks the definition's other members, and gives the plan its "mode" and "webhook". */
bool check_begin_plan(struct flow *flow, const char *when, struct error *err);
