/* dimension.h: one join of a keyed table. */
#pragma once

#include "jobs/flow/join/joins.h"
#include "jobs/flow/lookup.h"
#include "jobs/flow/relation.h"

/* The definitions that one WITH has made so far: the first `count` of them. */
struct with {
    const json_t *definitions;
    size_t count;
    const struct with *outer;
};

/* Where in the query's tree a join is. */
struct join_place {
    const struct with *with;
    json_t *select;
    bool is_filtered; /* a row of the join is of no use if the select's WHERE drops it */
};

struct dimension {
    struct join_place place;
    json_t *join;
    json_t *side;        /* the join's other one */
    const char *binding; /* the table's name in the query */
    const char *view;    /* its relation's */

    struct flow_lookup lookup;
    struct flow_query keys; /* those that the batch needs, each once */
    struct schema *schema;  /* the columns that the query may use */
    struct rows rows;
    struct relation *relation;
};

/* Opens the table that `reference` names, and makes that name its relation. */
bool dimension_open(struct dimension *dimension, struct flow *flow, json_t *reference,
                    struct error *err);
bool dimension_create_view(struct dimension *dimension, struct flow *flow, struct error *err);
/* Prepares `keys`. */
bool dimension_plan_keys(struct dimension *dimension, struct flow *flow, struct error *err);
/* The batch's rows may take `bytes_max`, and the cache as much again. */
bool dimension_fetch(struct dimension *dimension, size_t bytes_max, struct error *err);
void dimension_free(struct dimension *dimension);

/* Whether `test` holds for some object in a tree. */
bool join_tree_has(json_t *node, bool (*test)(json_t *node, void *context), void *context);
/* The name by which a query's columns refer to an item of its FROM. */
const char *join_binding_name(const json_t *item);
/* Part `index` of a column's dotted name; "" if it has fewer, or `node` is no column. */
const char *join_name_part(const json_t *node, size_t index);
