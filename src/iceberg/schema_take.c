/* A schema that a client sent: checked as engines check it, and in one spelling. */
#include <xxhash.h>

#include "iceberg/members.h"
#include "iceberg/schema_index.h"
#include "iceberg/type_json.h"
#include "iceberg/update_private.h"

struct taker {
    int format_version;
    size_t field_count;
    json_t *made; /* an array that owns what is being built */
    struct buffer text;
    struct error *err;
};

static json_t *take_nested(struct taker *taker, const json_t *given, unsigned depth);

/* Replaces the client's type in `owner` with the checked one. */
static bool take_type(struct taker *taker, json_t *owner, const char *key, unsigned depth)
{
    const json_t *given = json_object_get(owner, key);
    taker->field_count++;
    if (depth > SCHEMA_WIDE_DEPTH_MAX)
        return error_set(taker->err, ERROR_LIMIT, "the schema nests more than %d deep",
                         SCHEMA_WIDE_DEPTH_MAX);
    if (!json_is_string(given))
        return json_object_set(owner, key, take_nested(taker, given, depth)) == 0;
    taker->text.size = 0;
    TRY(type_json_spell(json_string_value(given), taker->format_version, &taker->text, taker->err));
    json_object_set_new(owner, key, json_string(buffer_string(&taker->text)));
    return true;
}

static bool take_default(struct taker *taker, json_t *field, const char *key)
{
    const char *type = json_text_at(field, "type");
    const json_t *value = json_object_get(field, key);
    if (!value)
        return true;
    if (taker->format_version < 3 && strcmp(key, "initial-default") == 0)
        return error_set(taker->err, ERROR_INVALID,
                         "a non-null default is not supported until v3 of the format");
    if (type && json_is_integer(value) && (!strcmp(type, "float") || !strcmp(type, "double")))
        json_object_set_new(field, key, json_real(json_number_value(value)));
    return (type && type_json_has_value(type, json_object_get(field, key))) ||
           error_set(taker->err, ERROR_INVALID, "\"%s\" is not a value of the field's type", key);
}

static bool take_field(struct taker *taker, const json_t *given, json_t *fields, unsigned depth)
{
    json_t *field = members_take(
        given,
        MEMBERS(MUST("id", ID), MUST("name", NAME), MUST("required", BOOLEAN), MUST("type", ANY),
                MAY("doc", TEXT), MAY("initial-default", ANY), MAY("write-default", ANY)),
        fields, taker->err);
    TRY(field);
    const char *name = json_text_at(field, "name");
    if (strlen(name) > SCHEMA_NAME_BYTES_MAX)
        return error_set(taker->err, ERROR_LIMIT, "field \"%.40s...\" has a name of over %d bytes",
                         name, SCHEMA_NAME_BYTES_MAX);
    return (take_type(taker, field, "type", depth) &&
            take_default(taker, field, "initial-default") &&
            take_default(taker, field, "write-default")) ||
           error_wrap(taker->err, "field \"%.100s\"", name);
}

static json_t *take_struct(struct taker *taker, const json_t *given, unsigned depth)
{
    if (!members_check(given, MEMBERS(MUST("fields", ARRAY)), taker->err))
        return NULL;
    json_t *type = json_pack("{s:s, s:[]}", "type", "struct", "fields");
    json_array_append_new(taker->made, type);
    const json_t *fields = json_object_get(given, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (!take_field(taker, json_array_get(fields, i), json_object_get(type, "fields"),
                        depth + 1))
            return NULL;
    return type;
}

static json_t *take_nested(struct taker *taker, const json_t *given, unsigned depth)
{
    const char *name = json_text_at(given, "type");
    if (name && strcmp(name, "struct") == 0)
        return take_struct(taker, given, depth);
    json_t *type = json_pack("{s:s?}", "type", name);
    json_array_append_new(taker->made, type);
    for (const struct schema_slot *slot = schema_slots; name && slot->name; slot++) {
        if (strcmp(slot->owner, name) != 0)
            continue;
        json_t *child = members_take(given,
                                     MEMBERS(MUST(slot->id_key, ID), MUST(slot->name, ANY),
                                             MUST(slot->required_key, BOOLEAN)),
                                     taker->made, taker->err);
        if (!child || !take_type(taker, child, slot->name, depth + 1))
            return NULL;
        json_object_update(type, child);
    }
    if (json_object_size(type) > 1)
        return type;
    error_format(taker->err, ERROR_INVALID, "the type is no primitive, struct, list or map");
    return NULL;
}

/* Keeps hashes, since the paths of a deep schema are far longer than its text. */
static bool check_fields(struct taker *taker, const struct map *index)
{
    if (index->count != taker->field_count)
        return error_set(taker->err, ERROR_INVALID, "two fields have the same id");
    struct map paths = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < index->count; i++) {
        const struct indexed_field *field = schema_index_at(index, i);
        const char *path = indexed_field_path(field, &taker->text);
        XXH128_hash_t hash = XXH3_128bits(path, taker->text.size);
        if (map_put(&paths, MAP_KEY(hash), taker))
            ok = error_set(taker->err, ERROR_INVALID, "two fields are called \"%.200s\"", path);
        else if (field->required && strcmp(field->type, "unknown") == 0)
            ok = error_set(taker->err, ERROR_INVALID,
                           "field \"%.200s\" has type unknown, so it must be optional", path);
    }
    map_free(&paths, NULL);
    return ok;
}

static bool can_identify(const struct indexed_field *field)
{
    return field && !indexed_field_is_nested(field) && !indexed_field_repeats(field) &&
           indexed_field_is_required(field) && type_json_transforms(field->type, "identity") &&
           strcmp(field->type, "float") != 0 && strcmp(field->type, "double") != 0;
}

/* Lists them in the schema's order, so that equal schemas have equal JSON. */
static bool take_identifiers(const json_t *given, const struct map *index, json_t *schema,
                             struct error *err)
{
    struct map chosen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(given); i++) {
        int32_t id = (int32_t)json_integer_value(json_array_get(given, i));
        map_put(&chosen, MAP_KEY(id), schema);
        ok = can_identify(schema_index_find(index, id)) ||
             error_set(err, ERROR_INVALID,
                       "identifier field %d must be a required primitive other than float and "
                       "double, with only required structs above it",
                       id);
    }
    json_t *ids = json_array();
    for (size_t i = 0; i < index->count; i++)
        if (map_get(&chosen, index->entries[i].key))
            json_array_append_new(ids, json_integer(schema_index_at(index, i)->id));
    if (json_array_size(ids) > 0)
        json_object_set(schema, "identifier-field-ids", ids);
    json_decref(ids);
    map_free(&chosen, NULL);
    return ok;
}

bool update_take_schema(const json_t *given, int format_version, json_t **out, struct error *err)
{
    TRY(members_check(given, MEMBERS(MAY("identifier-field-ids", ID_LIST)), err));
    struct taker taker = {.format_version = format_version, .made = json_array(), .err = err};
    json_t *schema = take_struct(&taker, given, 0);
    struct map index = schema_index_make(schema);
    bool ok = schema && check_fields(&taker, &index) &&
              take_identifiers(json_object_get(given, "identifier-field-ids"), &index, schema, err);
    if (ok)
        *out = json_incref(schema);
    schema_index_free(&index);
    json_decref(taker.made);
    buffer_free(&taker.text);
    return ok;
}
