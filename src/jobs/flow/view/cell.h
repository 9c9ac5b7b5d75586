/* cell.h: a primitive value as bytes that compare as SQL compares the values.
 *
 * CELL, part of a view's state. A string, uuid, fixed or binary is its bytes. Any other value is an
 * integer: a byte 128 + N, or 127 - N if it is negative, and the N low bytes that say more than its
 * sign, highest first. A float or double stands as a double's bits, of which all but the sign are
 * inverted if that is set. There is one NaN, above all numbers, and one zero. */
#pragma once

#include "columns/value.h"

/* Appends a value that is not null. */
void cell_write(struct type type, struct value value, struct buffer *out);
/* Borrows from `cell`. */
struct value cell_read(struct type type, struct bytes cell);
