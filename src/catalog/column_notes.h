/* column_notes.h: what tarn remembers of a table's columns beside their schema. Any thread.
 *
 * COLUMN NOTES, version 1: the JSON text of the setting tarn.column-notes.
 *
 *   {"version": 1, "columns": {"geo.lat": {"was": ["latitude"], "fixed": true, "settled": 2}}}
 *
 * Each member is named by the dotted path that its column has now.
 *   was      earlier names, oldest first. A record's field of such a name fills the column.
 *   fixed    maintenance leaves its type alone
 *   settled  how many of the rescues that were counted for it are no longer in COLUMN_RESCUED */
#pragma once

#include <jansson.h>

#include "columns/schema.h"

#define SETTING_COLUMN_NOTES "tarn.column-notes"

enum { FORMER_NAMES_MAX = 8 }; /* of one column; older ones are forgotten */

/* ERROR_INVALID unless the setting is absent or has the form above. */
bool column_notes_check(const json_t *explicit, struct error *err);
/* A new object from path to note, from explicit settings or NULL. */
json_t *column_notes_read(const json_t *explicit);
/* Sets the setting, or removes it if there is nothing to say. */
void column_notes_write(const json_t *notes, json_t *explicit);

/* The column's note, or NULL. */
json_t *column_notes_find(const json_t *notes, const struct field *field);
/* The same, but adds an empty one if need be. */
json_t *column_notes_open(json_t *notes, const struct field *field);

/* The child of `parent` that has this name or else had it, whatever its letter case; or NULL. */
const struct field *column_notes_child(const json_t *notes, const struct field *parent,
                                       struct bytes name);
/* The same for a dotted path below `parent`. */
const struct field *column_notes_path(const json_t *notes, const struct field *parent,
                                      struct bytes path);
