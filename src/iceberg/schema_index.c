#include "iceberg/schema_index.h"

#include <stdlib.h>

#include "base/memory.h"

const struct schema_slot schema_slots[] = {
    {"list", "element", "element-id", "element-required"},
    {"map", "key", "key-id", NULL},
    {"map", "value", "value-id", "value-required"},
    {0},
};

static void add_field(struct map *index, struct indexed_field field)
{
    const json_t *type = json_object_get(field.owner, field.type_key);
    field.id = json_id_at(field.owner, field.id_key);
    field.type = json_is_string(type) ? json_string_value(type) : json_text_at(type, "type");
    if (field.id >= 0 && field.name && field.type && !schema_index_find(index, field.id))
        map_put(index, MAP_KEY(field.id), memcpy(mem_alloc(sizeof field), &field, sizeof field));
}

static void add_children(struct map *index, const struct indexed_field *parent, json_t *type)
{
    size_t first = index->count;
    const json_t *fields = json_object_get(type, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *json = json_array_get(fields, i);
        add_field(index, (struct indexed_field){
                             .name = json_text_at(json, "name"),
                             .required = json_is_true(json_object_get(json, "required")),
                             .parent = parent,
                             .owner = json,
                             .id_key = "id",
                             .type_key = "type",
                         });
    }
    for (const struct schema_slot *slot = schema_slots; parent && slot->name; slot++)
        if (strcmp(slot->owner, parent->type) == 0)
            add_field(index, (struct indexed_field){
                                 .name = slot->name,
                                 .required = !slot->required_key || json_is_true(json_object_get(
                                                                        type, slot->required_key)),
                                 .parent = parent,
                                 .owner = type,
                                 .id_key = slot->id_key,
                                 .type_key = slot->name,
                             });
    for (size_t i = first, end = index->count; i < end; i++) {
        const struct indexed_field *child = schema_index_at(index, i);
        if (indexed_field_is_nested(child))
            add_children(index, child, json_object_get(child->owner, child->type_key));
    }
}

struct map schema_index_make(const json_t *schema)
{
    struct map index = {0};
    add_children(&index, NULL, (json_t *)schema);
    return index;
}

void schema_index_free(struct map *index)
{
    map_free(index, free);
}

const struct indexed_field *schema_index_find(const struct map *index, int32_t id)
{
    return map_get(index, MAP_KEY(id));
}

bool indexed_field_is_nested(const struct indexed_field *field)
{
    return json_is_object(json_object_get(field->owner, field->type_key));
}

bool indexed_field_is_required(const struct indexed_field *field)
{
    return field->required && (!field->parent || indexed_field_is_required(field->parent));
}

bool indexed_field_repeats(const struct indexed_field *field)
{
    return field->parent &&
           (strcmp(field->parent->type, "struct") != 0 || indexed_field_repeats(field->parent));
}

const char *indexed_field_path(const struct indexed_field *field, struct buffer *path)
{
    path->size = 0;
    if (field->parent) {
        indexed_field_path(field->parent, path);
        buffer_byte(path, '.');
    }
    buffer_text(path, field->name);
    return buffer_string(path);
}
