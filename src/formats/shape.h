/* shape.h: a table's schema between two commits, growing to fit the records that arrive.
 *
 * Columns that the last commit did not have are provisional: each has the narrowest type that
 * holds all of its values so far, and changes when a value needs it. One thread at a time. */
#pragma once

#include "catalog/settings.h"
#include "columns/schema.h"
#include "formats/json_scan.h"

struct shape;

/* The fields of COLUMN_KAFKA, in order. */
enum kafka_field {
    KAFKA_FIELD_PARTITION,
    KAFKA_FIELD_OFFSET,
    KAFKA_FIELD_TIMESTAMP,
    KAFKA_FIELD_KEY,
    KAFKA_FIELD_HEADERS,
    KAFKA_FIELD_SCHEMA_ID,
};

/* Starts from the committed schema and adds tarn's own columns. Copies what it needs. */
struct shape *shape_new(const struct schema *committed, const struct settings *settings);
void shape_free(struct shape *shape); /* takes NULL */

/* Valid, and unchanged, until the next shape_learn. */
const struct schema *shape_schema(const struct shape *shape);

/* The child of a struct that a record's field fills, whatever its letter case; or NULL. Never one
 * of tarn's own columns. */
const struct field *shape_find(struct shape *shape, int32_t parent_id, struct bytes name);
bool shape_is_provisional(const struct shape *shape, int32_t field_id);
/* Whether tarn.columns names the field. */
bool shape_is_declared(const struct shape *shape, int32_t field_id);

/* Whether shape_learn might change anything for this value: in a field that shape_find does not
 * know, and in a provisional primitive column. */
bool shape_may_add(const struct shape *shape);
bool shape_may_retype(const struct shape *shape, int32_t field_id, const struct json_token *token);

enum shape_change { SHAPE_SAME, SHAPE_ADDED, SHAPE_RETYPED };

/* Makes the schema fit `text`, from json_object_text and known to be JSON. Gives the greatest
 * change made. What still does not fit is the decoder's to rescue. */
enum shape_change shape_learn(struct shape *shape, struct bytes text);
