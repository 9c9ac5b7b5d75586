#include "formats/connect_schema.h"

#include <jansson.h>
#include <stdlib.h>

#define CONNECT "org.apache.kafka.connect.data."
#define DEBEZIUM "io.debezium."

enum { PARAMETER_MAX = 100000 };

struct connect_type {
    const char *name;
    enum type_id type;
    struct encoding encoding;
};

static const struct connect_type base_types[] = {
    {"boolean", .type = TYPE_BOOLEAN},
    {"int8", .type = TYPE_INT},
    {"int16", .type = TYPE_INT},
    {"int32", .type = TYPE_INT},
    {"int64", .type = TYPE_LONG},
    {"float", .type = TYPE_FLOAT},
    {"float32", .type = TYPE_FLOAT},
    {"double", .type = TYPE_DOUBLE},
    {"float64", .type = TYPE_DOUBLE},
    {"string", .type = TYPE_STRING},
    {"bytes", .type = TYPE_BINARY},
    {"struct", .type = TYPE_STRUCT},
    {"array", .type = TYPE_LIST},
    {"map", .type = TYPE_MAP},
    {0},
};

/* Others, such as Json, Enum, Bits, Year and ZonedTime, are best kept in their base types. */
static const struct connect_type logical_types[] = {
    {CONNECT "Decimal", TYPE_DECIMAL, {ENCODING_DECIMAL, 0}},
    {CONNECT "Date", TYPE_DATE, {ENCODING_DAYS, 0}},
    {CONNECT "Time", TYPE_TIME, {ENCODING_TIME, 3}},
    {CONNECT "Timestamp", TYPE_TIMESTAMP, {ENCODING_EPOCH, 3}},
    {DEBEZIUM "data.VariableScaleDecimal", TYPE_STRING, {ENCODING_VARIABLE_DECIMAL, 0}},
    {DEBEZIUM "data.Uuid", TYPE_UUID, {ENCODING_PLAIN, 0}},
    {DEBEZIUM "time.Date", TYPE_DATE, {ENCODING_DAYS, 0}},
    {DEBEZIUM "time.Time", TYPE_TIME, {ENCODING_TIME, 3}},
    {DEBEZIUM "time.MicroTime", TYPE_TIME, {ENCODING_TIME, 6}},
    {DEBEZIUM "time.NanoTime", TYPE_TIME, {ENCODING_TIME, 9}},
    {DEBEZIUM "time.Timestamp", TYPE_TIMESTAMP, {ENCODING_WALL_CLOCK, 3}},
    {DEBEZIUM "time.MicroTimestamp", TYPE_TIMESTAMP, {ENCODING_WALL_CLOCK, 6}},
    {DEBEZIUM "time.NanoTimestamp", TYPE_TIMESTAMP, {ENCODING_WALL_CLOCK, 9}},
    {DEBEZIUM "time.ZonedTimestamp", TYPE_TIMESTAMPTZ, {ENCODING_PLAIN, 0}},
    {DEBEZIUM "time.IsoDate", TYPE_DATE, {ENCODING_FALSE_ZONE, 0}},
    {DEBEZIUM "time.IsoTime", TYPE_TIME, {ENCODING_FALSE_ZONE, 0}},
    {DEBEZIUM "time.IsoTimestamp", TYPE_TIMESTAMP, {ENCODING_FALSE_ZONE, 0}},
    {0},
};

static struct bytes text_at(const json_t *object, const char *name)
{
    const json_t *text = json_object_get(object, name);
    return bytes_make(json_string_value(text), json_string_length(text));
}

static const struct connect_type *find_type(const struct connect_type *types, struct bytes name)
{
    for (; types->name; types++)
        if (bytes_equal(name, bytes_of(types->name)))
            return types;
    return NULL;
}

bool connect_find_logical(const char *name, enum type_id *type, struct encoding *encoding)
{
    const struct connect_type *found = find_type(logical_types, bytes_of(name));
    TRY(found);
    *type = found->type;
    *encoding = found->encoding;
    return true;
}

static int parameter(const json_t *schema, const char *name, int otherwise)
{
    const json_t *value = json_object_get(json_object_get(schema, "parameters"), name);
    double number =
        json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
    return value && number >= -PARAMETER_MAX && number <= PARAMETER_MAX ? (int)number : otherwise;
}

static bool add_field(struct carried *carried, struct field *parent, struct bytes name,
                      const json_t *schema);

static bool add_fields(struct carried *carried, struct field *parent, const json_t *schema)
{
    const json_t *fields = json_object_get(schema, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        (void)add_field(carried, parent, text_at(field, "field"), field);
    }
    return parent->child_count > 0;
}

static bool add_entries(struct carried *carried, struct field *map, const json_t *schema)
{
    /* With other keys, a map is written as an array of pairs. */
    const json_t *keys = json_object_get(schema, "keys");
    TRY(bytes_equal(text_at(keys, "type"), bytes_of("string")));
    struct field *key = carried_add(carried, map, bytes_of("key"), (struct type){.id = TYPE_STRING},
                                    (struct encoding){0});
    TRY(key);
    key->required = true;
    return add_field(carried, map, bytes_of("value"), json_object_get(schema, "values"));
}

static bool add_field(struct carried *carried, struct field *parent, struct bytes name,
                      const json_t *schema)
{
    const struct connect_type *found = find_type(logical_types, text_at(schema, "name"));
    found = found ? found : find_type(base_types, text_at(schema, "type"));
    TRY(found);
    struct type type = {.id = found->type};
    struct encoding encoding = found->encoding;
    if (type.id == TYPE_DECIMAL) {
        encoding.scale = parameter(schema, "scale", 0);
        int widest = DECIMAL_PRECISION_MAX + (encoding.scale < 0 ? encoding.scale : 0);
        type =
            carried_decimal(parameter(schema, "connect.decimal.precision", widest), encoding.scale);
    }
    struct field *field = carried_add(carried, parent, name, type, encoding);
    TRY(field);
    bool whole = true;
    if (type.id == TYPE_STRUCT)
        whole = add_fields(carried, field, schema);
    else if (type.id == TYPE_LIST)
        whole = add_field(carried, field, bytes_of("element"), json_object_get(schema, "items"));
    else if (type.id == TYPE_MAP)
        whole = add_entries(carried, field, schema);
    if (!whole)
        schema_remove(field);
    return whole;
}

/* A default value may be a number of any size, or text with a NUL in it. */
json_t *connect_load(struct bytes text)
{
    return json_loadb((const char *)text.data, text.size,
                      JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
}

static json_t *find_defaults(const json_t *row)
{
    json_t *defaults = json_object();
    const json_t *fields = json_object_get(row, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(fields, i), "field"));
        json_t *value = json_object_get(json_array_get(fields, i), "default");
        if (name && value)
            json_object_set(defaults, name, value);
    }
    return defaults;
}

bool connect_is_default(const struct carried *carried, struct bytes name, struct bytes value)
{
    const json_t *expected =
        carried ? json_object_getn(carried->defaults, (const char *)name.data, name.size) : NULL;
    json_t *found = expected ? connect_load(value) : NULL;
    bool is_equal = json_equal(expected, found);
    json_decref(found);
    return is_equal;
}

void connect_parse_event(struct bytes text, struct carried *out)
{
    json_t *schema = connect_load(text);
    const json_t *fields = json_object_get(schema, "fields");
    const json_t *row = NULL;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        struct bytes name = text_at(field, "field");
        if (bytes_equal(name, bytes_of("after")) || (!row && bytes_equal(name, bytes_of("before"))))
            row = field;
    }
    (void)add_fields(out, &out->types->root, row);
    out->defaults = find_defaults(row);
    json_decref(schema);
}

void connect_parse_key(struct bytes text, struct carried *out)
{
    json_t *schema = connect_load(text);
    (void)add_fields(out, &out->types->root, schema);
    json_decref(schema);
}
