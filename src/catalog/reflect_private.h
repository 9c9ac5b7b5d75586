/* reflect_private.h: what the two halves of reflect.h share. */
#pragma once

#include "catalog/reflect.h"

struct reflection {
    const struct topic *topic; /* NULL for a new table, as `before` is */
    const json_t *node_defaults;
    const struct metadata *before;
    struct metadata *after;
    json_t *changes;         /* of properties: a string sets one, and a null removes it */
    json_t *only_properties; /* those of them that do not become settings */
    json_t *wanted;          /* the explicit settings, not yet checked */
    json_t *explicit;        /* once they are */
    struct settings settings;
    struct error *err;
};

static inline bool reflect_sets(const struct reflection *reflection, const char *property)
{
    return json_object_get(reflection->changes, property) != NULL;
}

/* Whether tarn's writer would find its own columns in `schema` as it needs them, or none of them.
 */
bool reflect_check_columns(const struct reflection *reflection, const struct schema *schema);
/* Checks the key against the table's past, and makes it the identifier fields of `schema`. */
bool reflect_key(const struct reflection *reflection, struct schema *schema);
