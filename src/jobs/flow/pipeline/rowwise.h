/* rowwise.h: whether a query gives the same rows batch by batch as over the whole table. */
#pragma once

#include "jobs/flow/operator.h"

/* `syntax` is from flow_read_sql. ERROR_INVALID names what would be wrong, and what to use in its
 * place. Any table but the source is refused, unless it is in the database "temp". Adds to the
 * array `suspects`, unless NULL, the SELECTs that only the source's columns can clear. */
bool rowwise_check(struct flow *flow, const struct syntax *syntax, json_t *suspects,
                   struct error *err);
/* Refuses those whose subquery aggregates their own rows. Call once the query has been adapted and
 * its views exist, whether or not it binds. `err` is untouched on success. */
bool rowwise_check_suspects(struct flow *flow, const struct syntax *syntax, const json_t *suspects,
                            struct error *err);

/* For a query that has passed, over a keyed source: gives the names of the result's columns that
 * are the source's key columns unchanged, in their order. ERROR_INVALID if one is missing, or if a
 * row may become several. Call before flow_adapt_sql. */
bool rowwise_find_key(struct flow *flow, const struct syntax *syntax, const char **out,
                      size_t *count, struct error *err);
