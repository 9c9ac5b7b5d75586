/* renames.h: makes the settings that name columns follow a change of schema. Any thread. */
#pragma once

#include <jansson.h>

#include "columns/schema.h"

/* Gives, as a new object, the explicit settings for a table whose schema goes from `before` to
 * `after`. `explicit` names columns as `before` does: so leave out a setting that the same change
 * replaces, and put it in afterwards. Text that needs no change keeps its spelling.
 *
 * A renamed column is renamed in every setting, and its notes (column_notes.h) keep the old name.
 * A dropped one leaves tarn.columns, tarn.aggregate, the sequence groups and the Bloom filters.
 * tarn.columns follows types too.
 *
 * ERROR_INVALID if the change drops a column of the key, the sequence, a sequence group's guard,
 * the partitioning, the sort order or the event time; gives the key or the sequence a new id; or
 * alters one of tarn's own columns. */
bool renames_follow(const json_t *explicit, const struct schema *before, const struct schema *after,
                    json_t **out, struct error *err);

/* The field of `after` that continues `field` of `before`, or NULL if it was dropped. That is the
 * one with its id, or else a new one with its name under the same parent, as a rewrite leaves. */
const struct field *renames_successor(const struct field *field, const struct schema *before,
                                      const struct schema *after);
