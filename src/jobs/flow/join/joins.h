/* joins.h: a query's joins of keyed tables, its dimensions. Calls block.
 *
 * Before each run of the query the worker looks up the rows that the batch needs, in its cache or
 * the node's key index, and shows DuckDB those in the table's place. */
#pragma once

#include "jobs/flow/operator.h"

enum { JOINS_MAX = 16 };

/* `{0}` has none. */
struct joins {
    json_t *tree;
    struct dimension *dimensions[JOINS_MAX]; /* each after those that its key may need */
    size_t count;
    const struct mixing *mixings; /* the outermost first */
};

/* `syntax` is from flow_read_sql. Names a relation of the database "temp" in place of each table
 * that it joins, and adds the table to the plan's "reads". Leaves any other use of a table for
 * rowwise_check to refuse. */
bool joins_find(struct joins *joins, struct flow *flow, struct syntax *syntax, struct error *err);
/* Changes a query that has passed rowwise_check, so that it gives rows in the batch's order despite
 * joins of any kind. Call before flow_adapt_sql. */
bool joins_keep_order(struct joins *joins, struct flow *flow, struct error *err);
/* Makes the relations, for the `sql` that flow_adapt_sql has since given. ERROR_INVALID unless each
 * join is by its dimension's whole key. */
bool joins_plan(struct joins *joins, struct flow *flow, const char *sql, struct error *err);
/* Call for each batch, before the query runs. Fails as flow_lookup_run does. */
bool joins_fetch(struct joins *joins, struct flow *flow, struct error *err);
void joins_free(struct joins *joins);
