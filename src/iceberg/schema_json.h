/* schema_json.h: a schema in the JSON of Iceberg's metadata. Any thread. */
#pragma once

#include <jansson.h>

#include "columns/schema.h"

/* A new object: {"type": "struct", "schema-id": ..., "fields": [...]}. */
json_t *schema_to_json(const struct schema *schema, int32_t schema_id);
/* The reverse; `last_field_id` becomes the highest id in it. ERROR_INVALID; ERROR_LIMIT past
 * SCHEMA_WIDE_DEPTH_MAX; ERROR_UNSUPPORTED for a type of Iceberg's that tarn does not have. */
bool schema_from_json(const json_t *json, struct schema **out, struct error *err);
/* The same, but such a type becomes an empty struct, which holds nothing and suits no use. */
bool schema_from_any_json(const json_t *json, struct schema **out, struct error *err);
/* Gives `to`, fresh from schema_to_json, what `from` says of the same fields and a `struct schema`
 * cannot: those types, defaults, and identifier fields below the top level. */
void schema_json_carry(const json_t *from, json_t *to);
