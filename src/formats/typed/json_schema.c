#include "formats/typed/json_schema.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum { STEPS_MAX = 100000, HOPS_MAX = 16, REFERENCE_BYTES_FOR_A_STEP = 256 };

struct declarer {
    struct carried *carried;
    const json_t *documents; /* by name */
    bool *allows_null;
    size_t steps_left;
    const json_t *path[SCHEMA_DEPTH_MAX + 1]; /* the schemas around the one in hand */
    size_t depth;
};

/* A schema, and the document whose "#" it means. */
struct place {
    const json_t *schema;
    const json_t *document;
    bool allows_null;
};

static const char *text_at(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static const json_t *follow_pointer(const json_t *json, const char *pointer)
{
    struct buffer name = {0};
    while (json && *pointer == '/') {
        name.size = 0;
        for (pointer++; *pointer && *pointer != '/'; pointer++) {
            bool is_escape = pointer[0] == '~' && pointer[1];
            pointer += is_escape;
            buffer_byte(&name, !is_escape ? (uint8_t)*pointer : *pointer == '1' ? '/' : '~');
        }
        json = json_is_array(json) ? json_array_get(json, strtoul(buffer_string(&name), NULL, 10))
                                   : json_object_get(json, buffer_string(&name));
    }
    buffer_free(&name);
    return *pointer ? NULL : json;
}

static void follow_reference(struct declarer *declarer, const char *reference, struct place *place)
{
    declarer->steps_left -=
        MIN(declarer->steps_left, strlen(reference) / REFERENCE_BYTES_FOR_A_STEP);
    size_t size = strcspn(reference, "#");
    if (size > 0)
        place->document = json_object_getn(declarer->documents, reference, size);
    place->schema = follow_pointer(place->document, reference + size + (reference[size] == '#'));
}

/* The only one that is not null, among a "type"'s names or a "oneOf"'s schemas; or NULL. */
static const json_t *only_other(struct declarer *declarer, const json_t *choices, bool *allows_null)
{
    const json_t *other = NULL;
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(choices) && declarer->steps_left > 0; i++) {
        const json_t *choice = json_array_get(choices, i);
        const char *type =
            json_is_string(choice) ? json_string_value(choice) : text_at(choice, "type");
        bool is_null = strcmp(type, "null") == 0;
        *allows_null |= is_null;
        other = is_null ? other : choice;
        count += !is_null;
        declarer->steps_left--;
    }
    return count == 1 && declarer->steps_left > 0 ? other : NULL;
}

/* Goes through references and choices with null, to the schema that has a type. */
static struct place settle(struct declarer *declarer, struct place place)
{
    for (unsigned hops = 0; hops < HOPS_MAX; hops++) {
        const json_t *choices = json_object_get(place.schema, "oneOf");
        choices = choices ? choices : json_object_get(place.schema, "anyOf");
        if (*text_at(place.schema, "$ref"))
            follow_reference(declarer, text_at(place.schema, "$ref"), &place);
        else if (choices && !json_object_get(place.schema, "type"))
            place.schema = only_other(declarer, choices, &place.allows_null);
        else
            return place;
    }
    place.schema = NULL;
    return place;
}

static bool find_type(struct declarer *declarer, struct place *place, enum type_id *out)
{
    static const struct {
        const char *type;
        const char *format; /* NULL for any */
        enum type_id id;
    } types[] = {
        {"string", "date-time", TYPE_TIMESTAMPTZ},
        {"string", "date", TYPE_DATE},
        {"string", "uuid", TYPE_UUID},
        {"string", NULL, TYPE_STRING},
        {"integer", NULL, TYPE_LONG},
        {"number", NULL, TYPE_DOUBLE},
        {"boolean", NULL, TYPE_BOOLEAN},
        {"array", NULL, TYPE_LIST},
        {"object", NULL, TYPE_STRUCT},
    };
    const json_t *schema = place->schema;
    const json_t *type = json_object_get(schema, "type");
    type = json_is_array(type) ? only_other(declarer, type, &place->allows_null) : type;
    bool has_fields = json_object_get(schema, "properties") || json_object_get(schema, "allOf");
    const char *name = json_is_string(type) ? json_string_value(type) : has_fields ? "object" : "";
    for (size_t i = 0; i < ARRAY_COUNT(types); i++) {
        if (strcmp(name, types[i].type) == 0 &&
            (!types[i].format || strcmp(text_at(schema, "format"), types[i].format) == 0)) {
            *out = types[i].id == TYPE_STRUCT && !has_fields ? TYPE_MAP : types[i].id;
            return true;
        }
    }
    return false;
}

static bool add_field(struct declarer *declarer, struct field *parent, const char *name,
                      struct place place);

static struct place inside(struct place place, const json_t *schema)
{
    return (struct place){schema, place.document, false};
}

static void add_properties(struct declarer *declarer, struct field *parent, struct place place,
                           unsigned hops)
{
    const json_t *parts = json_object_get(place.schema, "allOf");
    for (size_t i = 0; i < json_array_size(parts) && hops < HOPS_MAX && declarer->steps_left; i++) {
        declarer->steps_left--;
        add_properties(declarer, parent, settle(declarer, inside(place, json_array_get(parts, i))),
                       hops + 1);
    }
    const char *name;
    json_t *property;
    json_object_foreach(json_object_get(place.schema, "properties"), name, property) {
        if (declarer->steps_left == 0)
            break;
        (void)add_field(declarer, parent, name, inside(place, property));
    }
}

static bool add_children(struct declarer *declarer, struct field *field, struct place place)
{
    if (field->type.id == TYPE_LIST)
        return add_field(declarer, field, "element",
                         inside(place, json_object_get(place.schema, "items")));
    if (field->type.id == TYPE_STRUCT) {
        add_properties(declarer, field, place, 0);
        return field->child_count > 0;
    }
    struct field *key = carried_add(declarer->carried, field, bytes_of("key"),
                                    (struct type){.id = TYPE_STRING}, (struct encoding){0});
    TRY(key);
    key->required = true;
    return add_field(declarer, field, "value",
                     inside(place, json_object_get(place.schema, "additionalProperties")));
}

static bool add_field(struct declarer *declarer, struct field *parent, const char *name,
                      struct place place)
{
    struct type type = {0};
    TRY(declarer->steps_left > 0);
    declarer->steps_left--;
    place = settle(declarer, place);
    TRY(find_type(declarer, &place, &type.id));
    for (size_t i = 0; i < declarer->depth; i++)
        TRY(declarer->path[i] != place.schema);
    struct field *field =
        carried_add(declarer->carried, parent, bytes_of(name), type, (struct encoding){0});
    TRY(field);
    declarer->allows_null[field->id] = place.allows_null;
    declarer->path[declarer->depth++] = place.schema;
    bool is_whole = !type_is_nested(type) || add_children(declarer, field, place);
    declarer->depth--;
    if (!is_whole)
        schema_remove(field);
    return is_whole;
}

bool json_schema_declare(const struct schema_source *sources, size_t count, struct carried *out,
                         bool **allows_null, struct error *err)
{
    json_t *documents = json_object();
    json_t *last = NULL;
    json_error_t fault;
    for (size_t i = 0; i < count && (i == 0 || last); i++) {
        last = json_loadb((const char *)sources[i].text.data, sources[i].text.size,
                          JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
        json_object_set_new_nocheck(documents, sources[i].name, last);
    }
    if (last) {
        *allows_null = mem_zalloc(SCHEMA_WIDE_COLUMNS_MAX + 1, sizeof(bool));
        struct declarer declarer = {out, documents, *allows_null, STEPS_MAX, .depth = 1};
        struct place root = settle(&declarer, (struct place){last, last, false});
        declarer.path[0] = root.schema;
        add_properties(&declarer, &out->types->root, root, 0);
    }
    json_decref(documents);
    return last || error_set(err, ERROR_INVALID, "it is not JSON: %s", count ? fault.text : "");
}
