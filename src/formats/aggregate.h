/* aggregate.h: an aggregate over numbers as JSON spells them. An integer column cannot take in a
 * fraction, so its fractions are aggregated in COLUMN_RESCUED until a retype joins the two. */
#pragma once

#include "base/buffer.h"
#include "catalog/keying.h"

/* Whether a JSON value is a number with a point or an exponent, perhaps in quotes. */
bool aggregate_is_fraction(struct bytes value);

/* Appends the aggregate of two JSON values, with a point. A sum is exact up to 18 places, and
 * otherwise a double's. False, with nothing appended, unless both are numbers that it can take. */
bool aggregate_fold(enum aggregate_op op, struct bytes earlier, struct bytes later,
                    struct buffer *out);
