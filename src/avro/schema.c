#include "avro/schema.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/map.h"

enum { PARAMETER_MAX = 100000, NAMES_BYTES_MAX = 8 << 20 };

static const char *const type_names[] = {
    [AVRO_NULL] = "null",   [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
    [AVRO_LONG] = "long",   [AVRO_FLOAT] = "float",     [AVRO_DOUBLE] = "double",
    [AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",   [AVRO_RECORD] = "record",
    [AVRO_ENUM] = "enum",   [AVRO_ARRAY] = "array",     [AVRO_MAP] = "map",
    [AVRO_FIXED] = "fixed",
};

struct parser {
    struct arena *arena;
    struct map named;    /* full name to schema */
    struct map imported; /* the same for earlier texts, whose types a later one may repeat */
    size_t name_bytes;
    struct error *err;
};

/* Where in the schema a type stands. */
struct scope {
    struct bytes namespace;
    unsigned depth;
};

static bool parse(struct parser *parser, const json_t *json, struct scope scope,
                  const struct avro_schema **out);

static const char *attribute(const json_t *json, const char *name)
{
    return json_string_value(json_object_get(json, name));
}

const char *avro_type_name(enum avro_type type)
{
    return type == AVRO_UNION ? "union" : type_names[type];
}

static const char *copy_attribute(struct parser *parser, const json_t *json, const char *name)
{
    const char *text = attribute(json, name);
    return text ? arena_strdup(parser->arena, text) : NULL;
}

/* Connect writes its parameters as strings. */
static int parameter(const json_t *json, const char *name, const char *connect_name)
{
    const json_t *value = json_object_get(json, name);
    if (!value)
        value = json_object_get(json_object_get(json, "connect.parameters"), connect_name);
    double number =
        json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
    return number >= -PARAMETER_MAX && number <= PARAMETER_MAX ? (int)number : PARAMETER_MAX;
}

static bool lacks(struct parser *parser, const char *what)
{
    return error_set(parser->err, ERROR_INVALID, "an Avro schema lacks a valid \"%s\"", what);
}

/* Each short name repeats its namespace, so the text's size does not bound the full ones. */
static bool qualify(struct parser *parser, struct bytes namespace, const char *name,
                    const char **out)
{
    if (namespace.size == 0 || strchr(name, '.')) {
        *out = arena_strdup(parser->arena, name);
        return true;
    }
    if ((parser->name_bytes += namespace.size) > NAMES_BYTES_MAX)
        return error_set(parser->err, ERROR_LIMIT, "an Avro schema's full names take over %d MiB",
                         NAMES_BYTES_MAX >> 20);
    *out = arena_printf(parser->arena, "%.*s.%s", (int)namespace.size, namespace.data, name);
    return true;
}

static bool parse_aliases(struct parser *parser, const json_t *json, struct bytes namespace,
                          struct avro_aliases *out)
{
    const json_t *array = json_object_get(json, "aliases");
    if (json_array_size(array) == 0)
        return true;
    const char **names = arena_alloc(parser->arena, json_array_size(array), sizeof *names);
    out->names = names;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *alias = json_string_value(json_array_get(array, i));
        TRY(!alias || qualify(parser, namespace, alias, &names[out->count++]));
    }
    return true;
}

static const struct avro_schema *find_named(const struct parser *parser, const char *name)
{
    const struct avro_schema *found = map_get(&parser->named, bytes_of(name));
    return found ? found : map_get(&parser->imported, bytes_of(name));
}

static bool resolve(struct parser *parser, const char *name, struct scope scope,
                    const struct avro_schema **out)
{
    const char *full_name = NULL;
    TRY(qualify(parser, scope.namespace, name, &full_name));
    *out = find_named(parser, full_name);
    if (!*out)
        *out = find_named(parser, name);
    return *out || error_set(parser->err, ERROR_INVALID, "Avro type \"%s\" is not defined", name);
}

/* Registers a named type, and moves `scope` into its namespace. */
static bool define(struct parser *parser, const json_t *json, struct scope *scope,
                   struct avro_schema *schema)
{
    const char *name = attribute(json, "name");
    const char *namespace = attribute(json, "namespace");
    if (!name)
        return lacks(parser, "name");
    TRY(qualify(parser, namespace ? bytes_of(namespace) : scope->namespace, name, &schema->name));
    const char *dot = strrchr(schema->name, '.');
    scope->namespace = bytes_make(schema->name, dot ? (size_t)(dot - schema->name) : 0);
    TRY(parse_aliases(parser, json, scope->namespace, &schema->aliases));
    if (map_put(&parser->named, bytes_of(schema->name), schema))
        return error_set(parser->err, ERROR_INVALID, "Avro type \"%s\" is defined twice",
                         schema->name);
    return true;
}

static bool parse_member(struct parser *parser, enum avro_type owner, const json_t *json,
                         struct scope scope, struct avro_member *member)
{
    member->id = AVRO_NO_ID;
    if (owner == AVRO_UNION)
        return parse(parser, json, scope, &member->schema);
    const char *name = owner == AVRO_ENUM ? json_string_value(json) : attribute(json, "name");
    if (!name)
        return lacks(parser, "name");
    member->name = arena_strdup(parser->arena, name);
    if (owner == AVRO_ENUM)
        return true;
    TRY(parse_aliases(parser, json, (struct bytes){0}, &member->aliases));
    char *fallback = json_dumps(json_object_get(json, "default"), JSON_ENCODE_ANY | JSON_COMPACT);
    member->default_json = fallback ? arena_strdup(parser->arena, fallback) : NULL;
    free(fallback);
    const json_t *id = json_object_get(json, "field-id");
    if (json_is_integer(id) && json_integer_value(id) >= 0 && json_integer_value(id) <= INT32_MAX)
        member->id = (int32_t)json_integer_value(id);
    return parse(parser, json_object_get(json, "type"), scope, &member->schema);
}

static bool parse_members(struct parser *parser, const json_t *array, struct scope scope,
                          struct avro_schema *schema)
{
    if (!json_is_array(array))
        return lacks(parser, schema->type == AVRO_ENUM ? "symbols" : "fields");
    schema->member_count = json_array_size(array);
    struct avro_member *members = arena_alloc(parser->arena, schema->member_count, sizeof *members);
    schema->members = members;
    for (size_t i = 0; i < schema->member_count; i++)
        TRY(parse_member(parser, schema->type, json_array_get(array, i), scope, &members[i]));
    return true;
}

static bool parse_size(struct parser *parser, const json_t *size, struct avro_schema *schema)
{
    if (!json_is_integer(size) || json_integer_value(size) < 0)
        return lacks(parser, "size");
    schema->size = (size_t)json_integer_value(size);
    return true;
}

static bool parse_details(struct parser *parser, const json_t *json, struct scope scope,
                          struct avro_schema *schema)
{
    switch (schema->type) {
    case AVRO_RECORD:
        TRY(define(parser, json, &scope, schema));
        return parse_members(parser, json_object_get(json, "fields"), scope, schema);
    case AVRO_ENUM:
        TRY(define(parser, json, &scope, schema));
        schema->default_symbol = copy_attribute(parser, json, "default");
        return parse_members(parser, json_object_get(json, "symbols"), scope, schema);
    case AVRO_FIXED:
        TRY(define(parser, json, &scope, schema));
        return parse_size(parser, json_object_get(json, "size"), schema);
    case AVRO_ARRAY:
        return parse(parser, json_object_get(json, "items"), scope, &schema->items);
    case AVRO_MAP:
        return parse(parser, json_object_get(json, "values"), scope, &schema->items);
    case AVRO_UNION:
        return parse_members(parser, json, scope, schema);
    default:
        return true;
    }
}

static bool parse(struct parser *parser, const json_t *json, struct scope scope,
                  const struct avro_schema **out)
{
    if (++scope.depth > AVRO_DEPTH_MAX)
        return error_set(parser->err, ERROR_LIMIT, "an Avro schema nests more than %d deep",
                         AVRO_DEPTH_MAX);
    const json_t *inner = json_object_get(json, "type");
    if (json_is_object(inner) || json_is_array(inner))
        return parse(parser, inner, scope, out);
    size_t type = AVRO_UNION;
    if (!json_is_array(json)) {
        const char *name = json_is_string(json) ? json_string_value(json) : attribute(json, "type");
        if (!name)
            return lacks(parser, "type");
        for (type = 0; type < ARRAY_COUNT(type_names) && strcmp(name, type_names[type]) != 0;)
            type++;
        if (type == ARRAY_COUNT(type_names))
            return resolve(parser, name, scope, out);
    }
    struct avro_schema *schema = arena_alloc(parser->arena, 1, sizeof *schema);
    schema->type = (enum avro_type)type;
    schema->logical_type = copy_attribute(parser, json, "logicalType");
    schema->connect_name = copy_attribute(parser, json, "connect.name");
    schema->precision = parameter(json, "precision", "connect.decimal.precision");
    schema->scale = parameter(json, "scale", "scale");
    *out = schema;
    return parse_details(parser, json, scope, schema);
}

static bool parse_text(struct parser *parser, struct bytes text, const struct avro_schema **out)
{
    /* The default of a bytes field is a string, which may hold a NUL. */
    json_error_t fault;
    json_t *root =
        json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!root)
        return error_set(parser->err, ERROR_INVALID, "an Avro schema is not JSON: %s", fault.text);
    bool ok = parse(parser, root, (struct scope){0}, out);
    json_decref(root);
    return ok;
}

bool avro_schema_parse_all(const struct bytes *texts, size_t count, struct arena *arena,
                           const struct avro_schema **out, struct error *err)
{
    struct parser parser = {.arena = arena, .err = err};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = parse_text(&parser, texts[i], out);
        for (size_t j = 0; i + 1 < count && j < parser.named.count; j++)
            map_put(&parser.imported, parser.named.entries[j].key, parser.named.entries[j].value);
        map_free(&parser.named, NULL);
    }
    map_free(&parser.imported, NULL);
    return ok;
}

bool avro_schema_parse(struct bytes json, struct arena *arena, const struct avro_schema **out,
                       struct error *err)
{
    return avro_schema_parse_all(&json, 1, arena, out, err);
}
