#include "avro/schema.h"

#include <jansson.h>

#include "base/map.h"

static const char *const type_names[] = {
    [AVRO_NULL] = "null",   [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
    [AVRO_LONG] = "long",   [AVRO_FLOAT] = "float",     [AVRO_DOUBLE] = "double",
    [AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",   [AVRO_RECORD] = "record",
    [AVRO_ENUM] = "enum",   [AVRO_ARRAY] = "array",     [AVRO_MAP] = "map",
    [AVRO_FIXED] = "fixed",
};

struct parser {
    struct arena *arena;
    struct map named; /* full name to schema */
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

static bool lacks(struct parser *parser, const char *what)
{
    return error_set(parser->err, ERROR_INVALID, "an Avro schema lacks a valid \"%s\"", what);
}

static const char *qualify(struct parser *parser, struct bytes namespace, const char *name)
{
    if (namespace.size == 0 || strchr(name, '.'))
        return arena_strdup(parser->arena, name);
    return arena_printf(parser->arena, "%.*s.%s", (int)namespace.size, namespace.data, name);
}

static bool resolve(struct parser *parser, const char *name, struct scope scope,
                    const struct avro_schema **out)
{
    *out = map_get(&parser->named, bytes_of(qualify(parser, scope.namespace, name)));
    if (!*out)
        *out = map_get(&parser->named, bytes_of(name));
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
    schema->name = qualify(parser, namespace ? bytes_of(namespace) : scope->namespace, name);
    const char *dot = strrchr(schema->name, '.');
    scope->namespace = bytes_make(schema->name, dot ? (size_t)(dot - schema->name) : 0);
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
    const char *logical_type = attribute(json, "logicalType");
    schema->type = (enum avro_type)type;
    schema->logical_type = logical_type ? arena_strdup(parser->arena, logical_type) : NULL;
    *out = schema;
    return parse_details(parser, json, scope, schema);
}

bool avro_schema_parse(struct bytes json, struct arena *arena, const struct avro_schema **out,
                       struct error *err)
{
    json_error_t fault;
    json_t *root = json_loadb((const char *)json.data, json.size, JSON_DECODE_ANY, &fault);
    if (!root)
        return error_set(err, ERROR_INVALID, "an Avro schema is not JSON: %s", fault.text);
    struct parser parser = {.arena = arena, .err = err};
    bool ok = parse(&parser, root, (struct scope){0}, out);
    map_free(&parser.named, NULL);
    json_decref(root);
    return ok;
}
