/* misfits.h: what a table's counts of rescued values say about its columns. Any thread.
 *
 * The writer counts rescues over the table's life, by the path that a column had at the time.
 * `notes` are the table's, as column_notes_read gives them. */
#pragma once

#include "catalog/settings.h"
#include "columns/schema.h"

/* The counts as a new object, by today's paths and without those that a retype has settled. */
json_t *misfits_fold(const json_t *counted, const struct schema *schema, const json_t *notes);
/* Notes that of all that was counted for `field` and below it, `remaining` are still rescued. */
void misfits_settle(const json_t *counted, const struct schema *schema, json_t *notes,
                    const struct field *field, int64_t remaining);

/* How many of the column's rescued values were fractions, from the writer's "fractions". */
int64_t misfits_fractions(const json_t *fractions, const struct field *field);
/* Whether tarn.columns names the column, or its notes say that its type is to stay. */
bool misfits_is_fixed(const struct field *field, const struct settings *settings,
                      const json_t *notes);
/* Whether maintenance may make it a double: it is a long, and got that type from the records. */
bool misfits_is_inferred_long(const struct field *field, const struct schema *schema,
                              const struct settings *settings, const json_t *notes);
