/* notices.h: what the engine is told of a logged statement.
 *
 * gh-ost and pt-online-schema-change alter an empty copy of a table, fill it, and swap the two
 * names. What was done to the copy is remembered, and told of the table at the swap. If this run
 * did not see the copy made, the swap is that of any two tables. */
#pragma once

#include "jobs/cdc/mysql/known.h"
#include "jobs/cdc/mysql/statement.h"

enum { NOTICES_COPIES_MAX = 1024 };

/* `{0}` is new. */
struct notices {
    struct cdc_event *events; /* of the last statement */
    size_t count;
    bool has_unlogged_rows; /* it wrote to a wanted table, and its rows are not in the log */

    bool folds_names; /* the server's lower_case_table_names; set it first */
    struct effects effects;
    struct map copies; /* effects, by schema and name */
};

/* `query.text` is UTF-8. */
void notices_read(struct notices *notices, struct known_tables *tables,
                  const struct binlog_query *query);
void notices_free(struct notices *notices);
