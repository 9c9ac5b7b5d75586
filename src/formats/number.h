/* number.h: a JSON number, kept as digits so that it reaches each type without rounding. */
#pragma once

#include "base/buffer.h"
#include "columns/value.h"

struct number {
    struct bytes text;
    struct bytes whole;    /* the digits before the point */
    struct bytes fraction; /* those after it */
    int32_t exponent;
    bool negative;
    bool is_integer; /* written with neither point nor exponent */
};

/* False unless all of `text` is a number in JSON's syntax: "007", "+7" and " 7" are not. */
bool number_parse(struct bytes text, struct number *out);
/* The same for a JSON value, which may have the number in quotes. */
bool number_parse_json(struct bytes value, struct number *out);

/* The number times 10^scale, rounded down; `*exact` tells whether nothing was cut.
 * False if that has more than 38 digits. */
bool number_scale(const struct number *number, int scale, int128 *out, bool *exact);

/* These are false where something would be lost. A fraction takes the nearest double or float,
 * but an integer must be held exactly. */
bool number_to_long(const struct number *number, int64_t *out);
bool number_to_decimal(const struct number *number, struct type type, int128 *out);
bool number_to_real(const struct number *number, enum type_id type, double *out);

/* Whether `unscaled` has at most `precision` digits. */
bool decimal_fits(int128 unscaled, unsigned precision);

/* These append a number in JSON's syntax. `value` is finite, and gets a point or an exponent. */
void number_format_decimal(int128 unscaled, size_t scale, struct buffer *out);
void number_format_real(double value, bool as_float, struct buffer *out);
/* For big-endian two's complement. False, with nothing appended, for none or over 512 bytes, or a
 * scale past 100,000. */
bool number_format_big(struct bytes unscaled, int64_t scale, struct buffer *out);
