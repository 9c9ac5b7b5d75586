/* alter_columns.h: changes to a table's columns. Any thread.
 *
 * Columns are named by dotted paths, such as "geo.lat" or "items.element.price". A failure is the
 * change's fault, and may leave the schema half changed. */
#pragma once

#include <jansson.h>

#include "columns/schema.h"

/* One of the user's columns. ERROR_INVALID suggests the nearest path. */
bool alter_find_column(const struct schema *schema, const char *path, struct field **out,
                       struct error *err);

/* `paths` is an array of strings, or NULL. */
bool alter_drop_columns(struct schema *schema, const json_t *paths, struct error *err);
/* `names` is an object from path to new name, or NULL. All are renamed at once. */
bool alter_rename_columns(struct schema *schema, const json_t *names, struct error *err);

/* Appends `declared`, a value of tarn.columns, with the columns of `list` too. In `list` a dotted
 * name is a path into a struct of `schema`. */
bool alter_declare_paths(const struct schema *schema, const char *declared, const char *list,
                         struct buffer *out, struct error *err);
/* Makes tarn.columns in `explicit` name a column of a table's schema. */
void alter_declare_column(json_t *explicit, const struct field *field);

/* Gives each column of `types`, an object from path to type, that type. Where Iceberg allows that
 * as a promotion it keeps its id. Any other is replaced by a new field if `may_replace`, and
 * otherwise left as it is. Then `fields` gets each column that has its type, and NULL for others.
 */
bool alter_retype_columns(struct schema *schema, const json_t *types, bool may_replace,
                          const struct field **fields, struct error *err);

/* ERROR_INVALID or ERROR_LIMIT if `after` breaks a rule for names or sizes that `before` keeps. */
bool alter_check_columns(const struct schema *before, const struct schema *after,
                         int64_t format_version, struct error *err);
