/* statement.h: the query that gives each row of a batch with the name of its table. */
#pragma once

#include "jobs/flow/operator.h"

/* They follow the source's columns, in this order. The second is null, for the route to fill. */
#define COLUMN_ROUTE "_route"
#define COLUMN_ROUTE_REASON "_route_reason"

/* Makes it from the definition, and sets `flow->text`. The caller frees `syntax` after a failure
 * too. ERROR_INVALID unless it gives exactly one row for each, provided that it joins by key. */
bool route_read_statement(struct flow *flow, struct syntax *syntax, struct error *err);
