/* schema_index.h: the fields of a schema's JSON by id, with all that `struct schema` leaves out.
 * Private to this folder. */
#pragma once

#include "base/map.h"
#include "iceberg/json.h"

/* It borrows from the JSON. */
struct indexed_field {
    int32_t id;
    const char *name;
    const char *type; /* a primitive's name, "struct", "list" or "map" */
    bool required;
    const struct indexed_field *parent; /* NULL at the top level */
    json_t *owner; /* the field's own object; for an element, key or value, its parent's type */
    const char *id_key;   /* the member of `owner` that holds the id */
    const char *type_key; /* and the type */
};

/* Entries are `struct indexed_field`s: siblings in order, and before their children. A field
 * without a proper id is passed over, and so is one that repeats an id. Takes NULL. */
struct map schema_index_make(const json_t *schema);
void schema_index_free(struct map *index);
const struct indexed_field *schema_index_find(const struct map *index, int32_t id);

static inline const struct indexed_field *schema_index_at(const struct map *index, size_t at)
{
    return index->entries[at].value;
}

bool indexed_field_is_nested(const struct indexed_field *field);
/* Whether it is, and all above it. */
bool indexed_field_is_required(const struct indexed_field *field);
/* Whether a list or a map is above it. */
bool indexed_field_repeats(const struct indexed_field *field);
/* Replaces `path` with the dotted path, and gives its text. */
const char *indexed_field_path(const struct indexed_field *field, struct buffer *path);

/* How JSON spells the children of a list and of a map. */
struct schema_slot {
    const char *owner;
    const char *name;
    const char *id_key;
    const char *required_key; /* NULL where the child is always required */
};

/* Ends with `{0}`. */
extern const struct schema_slot schema_slots[];
