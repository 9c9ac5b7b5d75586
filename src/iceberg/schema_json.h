/* schema_json.h: a schema in the JSON of Iceberg's metadata. Any thread. */
#pragma once

#include <jansson.h>

#include "columns/schema.h"

/* A new object: {"type": "struct", "schema-id": ..., "fields": [...]}. */
json_t *schema_to_json(const struct schema *schema, int32_t schema_id);
/* The reverse; `last_field_id` becomes the highest id in it. ERROR_INVALID, or ERROR_LIMIT past
 * SCHEMA_WIDE_DEPTH_MAX. */
bool schema_from_json(const json_t *json, struct schema **out, struct error *err);
