/* grain.h: what a query can ask of a time that a view has cut into buckets. */
#pragma once

#include "sql/shortcut/match.h"

/* `from` has expressions over the source, and `to` what each is over the view, as for
 * rollup_substitute. Adds those parts of `expression` that depend on a time only through one of
 * those: a coarser bucket, a part such as the month, a comparison with a bucket's start. */
void grain_extend(const struct match *match, const json_t *expression, json_t *from, json_t *to);
