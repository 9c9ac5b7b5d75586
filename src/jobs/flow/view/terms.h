/* terms.h: plans a view with groups, as two queries. DuckDB turns a batch into *terms*: each row's
 * group and arguments. tarn folds those into the groups' state, and shows the groups that changed
 * as *totals*, of which DuckDB makes the view's rows. */
#pragma once

#include "catalog/keying.h"
#include "jobs/flow/view/measure.h"
#include "jobs/flow/view/outlet.h"

/* `{0}` is empty. */
struct terms {
    const struct rollup *rollup;
    size_t group_count;

    /* Its rows have the groups, an argument for each measure, and COLUMN_SIGN as a long. */
    struct flow_query query;
    struct schema *schema;
    struct measure_plan plans[ROLLUP_TERMS_MAX + 1];
    size_t measure_count;
    /* Of each aggregate; TERMS_ROWS for count(*). */
    size_t measures[ROLLUP_TERMS_MAX + 1];

    /* The groups, the aggregates, COLUMN_VIEW_KEY and then the row's own number, as a long. A group
     * with no rows left has a null for that. */
    struct schema *totals_schema;
    struct relation *totals;
    bool has_view_key;
    size_t key[KEY_COLUMNS_MAX]; /* the totals' column for each of the table's key, in its order */
    size_t key_count;
};

#define TERMS_ROWS SIZE_MAX

/* `columns` are the query's, and `rollup` must outlive the terms. If a type rules this way out,
 * sets
 * `*obstacle`, in the flow's arena. */
bool terms_plan(struct terms *terms, struct outlet *outlet, struct flow *flow,
                const struct rollup *rollup, const struct schema *columns, const char **obstacle,
                struct error *err);
/* Differs if the stored state would mean something else. */
uint32_t terms_fingerprint(const struct terms *terms);
void terms_free(struct terms *terms);
