/* declare.h: adding to a column list, as schema_parse reads it. Any thread. */
#pragma once

#include "columns/schema.h"

/* Fills the empty `out` with the list `declared`, which may be blank, and then those of the list
 * `more` that it lacks. Fails as schema_parse does, and for a column that is given another type. */
bool declare_more(const char *declared, const char *more, struct buffer *out, struct error *err);

/* Adds to `schema` the columns and fields of the list that it lacks. Fails in the same ways, and
 * past SCHEMA_COLUMNS_MAX; some may then have been added. */
bool declare_in_schema(struct schema *schema, const char *columns, struct error *err);
/* Adds COLUMN_KAFKA, COLUMN_RAW and COLUMN_RESCUED at the end. */
void declare_own_columns(struct schema *schema);
/* Adds the fields of COLUMN_KAFKA that few tables need: "message" and "nanos". Gives the last field
 * that it added, or NULL if the schema has them. */
struct field *declare_kafka_extras(struct schema *schema);
