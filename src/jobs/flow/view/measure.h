/* measure.h: what a group remembers of one argument's values, for all the aggregates of it.
 *
 * MEASURE, part of a view's state. A varint with the number of values that are not null. Then, of
 * these, what its plan needs: their sum; the root of their multiset and a varint of how many
 * differ; the sum of those; the least; the greatest. A root is a varint size and a page. A sum is a
 * REAL SUM, or like the least and the greatest a varint size and a CELL. The multiset has CELLs
 * too, but unless it gives the least or the greatest, one of 20 bytes or more is its BLAKE2b-160.
 */
#pragma once

#include "jobs/flow/view/multiset.h"
#include "jobs/flow/view/real_sum.h"
#include "sql/rollup.h"

/* Set the first two, and the rest with measure_plan_add. */
struct measure_plan {
    struct type type;
    bool can_shrink; /* values also go */
    bool has_sum;
    bool has_distinct_sum;
    bool has_multiset;
    bool has_least; /* these two come from the multiset if `can_shrink` */
    bool has_greatest;
};

struct total {
    int128 whole;
    struct real_sum *real; /* in its place, for floats and doubles; NULL is zero */
};

/* `{0}` has no values. */
struct measure {
    int64_t count;
    int64_t distinct_count;
    struct total sum;
    struct total distinct_sum;
    struct buffer root;
    struct buffer least;
    struct buffer greatest;
};

/* Provides for an aggregate, and gives the type of its result. False if there is no way. */
bool measure_plan_add(struct measure_plan *plan, const struct rollup_aggregate *aggregate,
                      struct type *out);

/* `value` is not null, and `sign` is +1 or -1. `cell` is for its own use. */
bool measure_change(const struct measure_plan *plan, struct measure *measure, struct value value,
                    int sign, struct pages *pages, struct buffer *cell, struct error *err);
/* Bytes are valid until the measure changes. */
bool measure_result(const struct measure_plan *plan, const struct measure *measure,
                    const struct rollup_aggregate *aggregate, struct pages *pages,
                    struct value *out, struct error *err);
/* As multiset_want, for those two. */
void measure_want_change(const struct measure_plan *plan, const struct measure *measure,
                         struct value value, struct pages *pages, struct buffer *cell);
void measure_want_results(const struct measure_plan *plan, const struct measure *measure,
                          struct pages *pages);

void measure_write(const struct measure_plan *plan, const struct measure *measure,
                   struct buffer *cell, struct buffer *out);
/* Into one that has no values. */
void measure_read(const struct measure_plan *plan, struct measure *measure, struct wire *wire);
void measure_free(struct measure *measure);
