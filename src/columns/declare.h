/* declare.h: adding to a column list, as schema_parse reads it. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Fills the empty `out` with the list `declared`, which may be blank, and then those of the list
 * `more` that it lacks. Fails as schema_parse does, and for a column that is given another type. */
bool declare_more(const char *declared, const char *more, struct buffer *out, struct error *err);
