/* json_schema.h: the columns that a JSON Schema declares. What it leaves open is inferred. */
#pragma once

#include "formats/carried.h"
#include "registry/registry.h"

/* Fills `out->types`, and `(*allows_null)[field id]`, which the caller frees. The last of the
 * sources is the schema, and the others are for its "$ref"s. ERROR_INVALID if one is not JSON. */
bool json_schema_declare(const struct schema_source *sources, size_t count, struct carried *out,
                         bool **allows_null, struct error *err);
