/* type_json.h: every primitive type of the format, by name, whether or not tarn can read it.
 * Private to this folder. */
#pragma once

#include "iceberg/json.h"

/* Whether the format has such a type and tarn does not. Takes NULL. */
bool type_json_is_foreign(const char *name);
/* Appends the usual spelling. ERROR_INVALID unless that version of the format has the type. */
bool type_json_spell(const char *name, int format_version, struct buffer *out, struct error *err);

/* The rest take names in their usual spelling. */

/* Whether files written with `from` can be read as `to`. */
bool type_json_promotes(const char *from, const char *to, int format_version);
/* Whether engines accept this transform of the type. One that nobody knows passes. */
bool type_json_transforms(const char *name, const char *transform);
/* Whether `value` is the JSON of a value that a column of the type may have as its default. */
bool type_json_has_value(const char *name, const json_t *value);
