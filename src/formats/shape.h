/* shape.h: a table's schema between two commits, growing to fit the records that arrive.
 *
 * Columns that the last commit did not have are provisional: each has the narrowest type that
 * holds all of its values so far, and changes when a value needs it. One thread at a time. */
#pragma once

#include "catalog/keying.h"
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
    /* Only after shape_add_kafka_extras. */
    KAFKA_FIELD_MESSAGE,
    KAFKA_FIELD_NANOS, /* a column's field id, to the nanoseconds that were cut from its time */
};

/* Starts from the committed schema and adds tarn's own columns. Copies what it needs. */
struct shape *shape_new(const struct schema *committed, const struct settings *settings);
void shape_free(struct shape *shape); /* takes NULL */

/* Valid, and unchanged, until a call that gives a shape_change. */
const struct schema *shape_schema(const struct shape *shape);

/* The child of a struct that a record's field fills, by its name or a former one, whatever the
 * letter case; or NULL. Never one of tarn's own columns. */
const struct field *shape_find(struct shape *shape, int32_t parent_id, struct bytes name);
/* An array of strings, or NULL. */
const json_t *shape_former_names(const struct shape *shape, const struct field *field);
bool shape_is_provisional(const struct shape *shape, int32_t field_id);
/* Whether it is provisional, and no record has declared its type. */
bool shape_is_inferring(const struct shape *shape, int32_t field_id);
bool shape_can_name(struct bytes name);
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

/* Adds the columns that a record declares, as far as the limits and tarn.evolve allow. Those that
 * are provisional take their types, widened to hold any that were declared before. */
enum shape_change shape_declare(struct shape *shape, const struct field *row);

/* Widens the committed columns for which `row` has a wider type, where Iceberg allows that and
 * neither tarn.columns nor the keying names them. */
enum shape_change shape_promote(struct shape *shape, const struct field *row);
bool shape_would_promote(struct shape *shape, const struct field *field, struct type type);
enum shape_change shape_add_kafka_extras(struct shape *shape);

static inline enum shape_change shape_change_max(enum shape_change a, enum shape_change b)
{
    return a > b ? a : b;
}

/* The key's columns, which may not all exist yet; none until a change format's first message.
 * They are added whatever the limits and tarn.evolve say. */
struct name_list shape_key(const struct shape *shape);
/* Whether tarn.key gives them. */
bool shape_key_is_set(const struct shape *shape);
const char *shape_sequence(const struct shape *shape); /* or NULL */
/* Whether a top-level column is the sequence, a guard or an aggregate. It need not exist yet. */
bool shape_computes_with(struct shape *shape, const char *name);
/* Whether a new child of `parent` would be one of the key's columns. */
bool shape_names_key(struct shape *shape, const struct field *parent, struct bytes name);
bool shape_can_key(struct shape *shape, const char *name);
/* For a shape with no key. Copies the names. */
enum shape_change shape_set_key(struct shape *shape, struct name_list key);
/* The type that a key's value must fit: the column's if that is fixed, or else the one that the
 * record declares, or if that is NULL the widest that the column can come to have. */
struct type shape_key_type(struct shape *shape, const char *name, const struct type *declared);
/* Gives a provisional key column that widest type. */
enum shape_change shape_widen_key(struct shape *shape, int32_t field_id);
