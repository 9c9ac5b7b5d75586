/* numeric.h: between a decimal's text and PostgreSQL's binary numeric: a count of digits, the
 * weight of the first, a sign and the scale, and then the digits in base 10,000. Each has 2 bytes.
 */
#pragma once

#include "base/buffer.h"

/* `text` is an optional minus, digits, and perhaps a point and more digits. */
void numeric_encode(struct bytes text, struct buffer *out);
/* Appends the text, which may be "NaN", "Infinity" or "-Infinity". False if `data` is no numeric,
 * or has more than a thousand digits on either side of its point. */
bool numeric_decode(struct bytes data, struct buffer *out);
