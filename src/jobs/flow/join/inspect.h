/* inspect.h: questions about the parts of a query's tree. */
#pragma once

#include "jobs/flow/operator.h"

/* The definitions that one WITH has made so far: the first `count` of them. */
struct with {
    const json_t *definitions;
    size_t count;
    const struct with *outer;
};

/* Whether `test` holds for some object in a tree. */
bool join_tree_has(json_t *node, bool (*test)(json_t *node, void *context), void *context);
/* The name by which a query's columns refer to an item of its FROM. */
const char *join_binding_name(const json_t *item);
/* Part `index` of a column's dotted name; "" if it has fewer, or `node` is no column. */
const char *join_name_part(const json_t *node, size_t index);
/* The name of something in `node`, or in the definitions of `with`, on which two runs could
 * disagree, or that makes different strings equal; or NULL. */
const char *join_find_unsteady(struct flow *flow, json_t *node, const struct with *with);
