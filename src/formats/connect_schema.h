/* connect_schema.h: Kafka Connect's schemas in JSON, with Debezium's logical types. */
#pragma once

#include "formats/carried.h"

/* The row in an event's schema, and the fields of a key's. */
carried_parser connect_parse_event;
carried_parser connect_parse_key;

/* Whether a JSON value is the default of a top-level column. `carried` may be NULL. */
bool connect_is_default(const struct carried *carried, struct bytes name, struct bytes value);
