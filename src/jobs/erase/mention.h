/* mention.h: whether bytes that fit no columns hold what a condition looks for.
 *
 * Only `column = constant` and `column IN (constants)` can be told from bytes, joined by AND and
 * OR. The other terms of an AND are taken to hold. A constant must stand as a word of its own, and
 * unless it is a long string, just after its column's name. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"

/* `condition` is DuckDB's tree of it. With `needs_name`, a long string too must follow the name. */
bool mentions(const json_t *condition, struct bytes text, bool needs_name);
