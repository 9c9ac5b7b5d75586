/* real_sum.h: a sum of doubles with no rounding until it is read. So it does not depend on the
 * order of its terms, and a term that is taken out leaves no trace. `{0}` is zero.
 *
 * REAL SUM, part of a view's state: zigzag varints for the numbers of NaNs, of positive and of
 * negative infinities; varints F and N; and limbs F to F + N - 1, little-endian. Those below are
 * zero, and those above repeat the sign. */
#pragma once

#include "base/buffer.h"
#include "base/wire.h"

/* A double spans 2,098 bits, which leaves 77 for carries and one for the sign. */
enum { REAL_SUM_LIMBS = 34 };

struct real_sum {
    uint64_t limbs[REAL_SUM_LIMBS]; /* two's complement, lowest first, in units of 2^-1074 */
    int64_t odd_counts[3];          /* of NaN, infinity and its negative */
};

/* `sign` is +1, or -1 to take the term out. */
void real_sum_add(struct real_sum *sum, double term, int sign);
/* The nearest double. */
double real_sum_value(const struct real_sum *sum);
void real_sum_write(const struct real_sum *sum, struct buffer *out);
/* Into a sum that is zero. */
void real_sum_read(struct real_sum *sum, struct wire *wire);
