#include "iceberg/schema_json.h"

#include <assert.h>

#include "base/map.h"
#include "base/memory.h"
#include "iceberg/schema_index.h"
#include "iceberg/type_json.h"

static bool slot_is_of(const struct schema_slot *slot, struct type type)
{
    return type.id == (strcmp(slot->owner, "list") == 0 ? TYPE_LIST : TYPE_MAP);
}

static json_t *type_to_json(const struct field *field);

static json_t *fields_to_json(const struct field *parent)
{
    json_t *fields = json_array();
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        json_t *json =
            json_pack("{s:i, s:s, s:b, s:o, s:s*}", "id", field->id, "name", field->name,
                      "required", field->required, "type", type_to_json(field), "doc", field->doc);
        assert(json); /* Names are UTF-8. */
        json_array_append_new(fields, json);
    }
    return fields;
}

static json_t *type_to_json(const struct field *field)
{
    struct buffer name = {0};
    type_format(field->type, &name);
    json_t *json = json_string(buffer_string(&name));
    buffer_free(&name);
    if (!type_is_nested(field->type))
        return json;
    json = json_pack("{s:o}", "type", json);
    if (field->type.id == TYPE_STRUCT)
        json_object_set_new(json, "fields", fields_to_json(field));
    size_t next = 0;
    for (const struct schema_slot *slot = schema_slots; slot->name; slot++) {
        if (!slot_is_of(slot, field->type))
            continue;
        const struct field *child = field->children[next++];
        json_set_integer(json, slot->id_key, child->id);
        json_object_set_new(json, slot->name, type_to_json(child));
        if (slot->required_key)
            json_object_set_new(json, slot->required_key, json_boolean(child->required));
    }
    return json;
}

json_t *schema_to_json(const struct schema *schema, int32_t schema_id)
{
    json_t *key_ids = NULL;
    for (size_t i = 0; i < schema->root.child_count; i++) {
        const struct field *field = schema->root.children[i];
        if (!field->is_key)
            continue;
        key_ids = key_ids ? key_ids : json_array();
        json_array_append_new(key_ids, json_integer(field->id));
    }
    return json_pack("{s:s, s:i, s:o*, s:o}", "type", "struct", "schema-id", schema_id,
                     "identifier-field-ids", key_ids, "fields", fields_to_json(&schema->root));
}

struct reader {
    struct schema *schema;
    struct map ids;
    int32_t highest_id;
    bool takes_foreign;
    struct error *err;
};

/* What a struct, list or map says of one child. */
struct child {
    int32_t id;
    const char *name;
    const char *doc;
    bool required;
    const json_t *type;
};

static bool read_children(struct reader *reader, struct field *parent, const json_t *json,
                          unsigned depth);

static bool read_type(const json_t *json, struct type *out, struct error *err)
{
    static const char *const nested[] = {"struct", "list", "map"};
    if (json_is_string(json))
        return type_parse(json_string_value(json), out, err);
    const char *name = json_text_at(json, "type");
    for (size_t i = 0; name && i < ARRAY_COUNT(nested); i++) {
        if (strcmp(name, nested[i]) == 0) {
            *out = (struct type){.id = (enum type_id)(TYPE_STRUCT + i)};
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "the type is missing or unknown");
}

static bool read_child(struct reader *reader, struct field *parent, struct child child,
                       unsigned depth)
{
    struct error *err = reader->err;
    struct type type = {0};
    if (!child.name || child.id < 0)
        return error_set(err, ERROR_INVALID, "a field lacks its name or id");
    if (depth > SCHEMA_WIDE_DEPTH_MAX)
        return error_set(err, ERROR_LIMIT, "a schema nests more than %d deep",
                         SCHEMA_WIDE_DEPTH_MAX);
    if (map_put(&reader->ids, MAP_KEY(child.id), parent))
        return error_set(err, ERROR_INVALID, "two fields have the id %d", child.id);
    const char *type_name = json_string_value(child.type);
    bool is_foreign = type_json_is_foreign(type_name);
    if (is_foreign && !reader->takes_foreign)
        return error_set(err, ERROR_UNSUPPORTED,
                         "column \"%.200s\" has type %.100s, which tarn cannot read or write",
                         child.name, type_name);
    if (is_foreign)
        type.id = TYPE_STRUCT;
    else if (!read_type(child.type, &type, err))
        return error_wrap(err, "field \"%s\"", child.name);
    struct field *field =
        schema_add(reader->schema, parent, parent->child_count, bytes_of(child.name), type);
    field->id = child.id;
    field->required = child.required;
    field->doc = child.doc ? mem_strdup(child.doc) : NULL;
    if (child.id > reader->highest_id)
        reader->highest_id = child.id;
    return is_foreign || read_children(reader, field, child.type, depth + 1);
}

static bool read_fields(struct reader *reader, struct field *parent, const json_t *fields,
                        unsigned depth)
{
    if (!json_is_array(fields))
        return error_set(reader->err, ERROR_INVALID, "a struct lacks its \"fields\"");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *json = json_array_get(fields, i);
        struct child child = {
            .id = json_id_at(json, "id"),
            .name = json_text_at(json, "name"),
            .doc = json_text_at(json, "doc"),
            .required = json_is_true(json_object_get(json, "required")),
            .type = json_object_get(json, "type"),
        };
        TRY(read_child(reader, parent, child, depth));
    }
    return true;
}

static bool read_children(struct reader *reader, struct field *parent, const json_t *json,
                          unsigned depth)
{
    if (parent->type.id == TYPE_STRUCT)
        return read_fields(reader, parent, json_object_get(json, "fields"), depth);
    for (const struct schema_slot *slot = schema_slots; slot->name; slot++) {
        if (!slot_is_of(slot, parent->type))
            continue;
        struct child child = {
            .id = json_id_at(json, slot->id_key),
            .name = slot->name,
            .required =
                !slot->required_key || json_is_true(json_object_get(json, slot->required_key)),
            .type = json_object_get(json, slot->name),
        };
        TRY(read_child(reader, parent, child, depth));
    }
    return true;
}

static bool read_key(struct schema *schema, const json_t *ids, struct error *err)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct field *field =
            schema_find_id(schema, (int32_t)json_integer_value(json_array_get(ids, i)));
        if (!field)
            return error_set(err, ERROR_INVALID, "an identifier field is not in the schema");
        field->is_key = field->parent == &schema->root;
    }
    return true;
}

static bool read_schema(const json_t *json, bool takes_foreign, struct schema **out,
                        struct error *err)
{
    struct reader reader = {.schema = schema_new(), .takes_foreign = takes_foreign, .err = err};
    bool ok = read_children(&reader, &reader.schema->root, json, 1) &&
              read_key(reader.schema, json_object_get(json, "identifier-field-ids"), err);
    map_free(&reader.ids, NULL);
    reader.schema->last_field_id = reader.highest_id;
    if (ok)
        *out = reader.schema;
    else
        schema_free(reader.schema);
    return ok;
}

bool schema_from_json(const json_t *json, struct schema **out, struct error *err)
{
    return read_schema(json, false, out, err);
}

bool schema_from_any_json(const json_t *json, struct schema **out, struct error *err)
{
    return read_schema(json, true, out, err);
}

static void carry_field(const struct indexed_field *was, const struct indexed_field *is)
{
    static const char *const defaults[] = {"initial-default", "write-default"};
    const json_t *fields = json_object_get(json_object_get(is->owner, is->type_key), "fields");
    if (type_json_is_foreign(was->type) && fields && json_array_size(fields) == 0)
        json_object_set_new(is->owner, is->type_key, json_string(was->type));
    const char *type = json_text_at(is->owner, is->type_key);
    for (size_t i = 0; type && i < ARRAY_COUNT(defaults); i++) {
        json_t *value = json_object_get(was->owner, defaults[i]);
        if (type_json_has_value(type, value))
            json_object_set(is->owner, defaults[i], value);
    }
}

static void carry_nested_identifiers(const json_t *from, const struct map *index, json_t *to)
{
    const json_t *ids = json_object_get(from, "identifier-field-ids");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_t *id = json_array_get(ids, i);
        const struct indexed_field *field =
            schema_index_find(index, (int32_t)json_integer_value(id));
        if (!field || !field->parent || !indexed_field_is_required(field))
            continue;
        if (!json_object_get(to, "identifier-field-ids"))
            json_object_set_new(to, "identifier-field-ids", json_array());
        json_array_append(json_object_get(to, "identifier-field-ids"), id);
    }
}

void schema_json_carry(const json_t *from, json_t *to)
{
    struct map before = schema_index_make(from);
    struct map after = schema_index_make(to);
    carry_nested_identifiers(from, &after, to);
    for (size_t i = 0; i < after.count; i++) {
        const struct indexed_field *is = schema_index_at(&after, i);
        const struct indexed_field *was = schema_index_find(&before, is->id);
        if (was)
            carry_field(was, is);
    }
    schema_index_free(&before);
    schema_index_free(&after);
}
