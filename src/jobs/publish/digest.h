/* digest.h: hashes of a table's metadata that are the same however a catalog spells it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Of a schema, whatever its id. */
uint64_t digest_schema(const json_t *schema);
/* Of the fields of a partition spec or a sort order. */
uint64_t digest_layout(const json_t *layout);
/* Of all that a commit can change and readers can see, but for the property `left_out`. Published
 * tables store it, so it must never change. */
uint64_t digest_table(const json_t *metadata, const char *left_out);
