/* dimension.h: one join of a keyed table. */
#pragma once

#include "jobs/flow/join/inspect.h"
#include "jobs/flow/join/joins.h"
#include "jobs/flow/lookup.h"
#include "jobs/flow/relation.h"

/* Where in the query's tree a join is. */
struct join_place {
    const struct with *with;
    json_t *select;
    bool is_filtered; /* a row of the join is of no use if the select's WHERE drops it */
};

/* A SELECT over the source that has a join or a subquery, and so may mix its rows up. */
struct mixing {
    const struct with *with;
    json_t *select;
    json_t *holder; /* whose `member` is the item of FROM that the source's rows come from */
    const char *member;
    bool is_first; /* that item, in FROM */
    const struct mixing *next;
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
