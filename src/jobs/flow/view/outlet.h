/* outlet.h: the query whose rows change a view's table. Its last column is not the table's, but a
 * BIGINT that is negative for a row to delete. `{0}` is empty. */
#pragma once

#include "jobs/flow/operator.h"

#define OUTLET_MARK "\"#mark\""

struct outlet {
    struct schema *schema; /* the table's; the planner marks its key */
    struct sink_target *target;

    struct flow_query query;
    struct schema *opened; /* what `target` was opened with */
    struct schema *bound;
};

/* Fills `schema`, in which COLUMN_VIEW_KEY is the key if `has_view_key`. `sql` must outlive the
 * query. May be called again, after outlet_drop_query. */
bool outlet_plan(struct outlet *outlet, struct duck_session *session, const char *sql,
                 bool has_view_key, struct error *err);
void outlet_mark_key(struct outlet *outlet, size_t column);
/* Whether the table has just these columns, and then perhaps COLUMN_VIEW_KEY. */
bool outlet_has_columns(const struct outlet *outlet, const struct schema *columns);
bool outlet_open(struct outlet *outlet, struct flow *flow, struct error *err);
/* Runs the query. Unless `written` is NULL, sets its item at the mark of each row that is written.
 */
bool outlet_run(struct outlet *outlet, struct flow *flow, bool *written, struct error *err);
/* Must come before the session closes. */
void outlet_drop_query(struct outlet *outlet);
void outlet_free(struct outlet *outlet);

/* Appends "SELECT " and each output with its column's name, and a comma after each. */
bool outlet_format_outputs(struct duck_session *session, const json_t *outputs,
                           const struct schema *columns, struct buffer *sql, struct error *err);
