/* connect_schema.h: Kafka Connect's schemas in JSON, with Debezium's logical types. */
#pragma once

#include "formats/carried.h"

/* The row in an event's schema, and the fields of a key's. */
carried_parser connect_parse_event;
carried_parser connect_parse_key;

/* The type and encoding of a logical type, by its name; false if it is best kept as it is. */
bool connect_find_logical(const char *name, enum type_id *type, struct encoding *encoding);

/* A schema or a value, as connect_is_default compares them; or NULL. */
json_t *connect_load(struct bytes text);
/* Whether a JSON value is the default of a top-level column. `carried` may be NULL. */
bool connect_is_default(const struct carried *carried, struct bytes name, struct bytes value);
