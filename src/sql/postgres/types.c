#include "sql/postgres/types.h"

#include <stdlib.h>

#include "sql/text.h"

const struct pg_type pg_types[] = {
    {"text", "text", "VARCHAR", 25, 1009, PG_TEXT, -1, 'S'},
    {"bool", "boolean", "BOOLEAN", 16, 1000, PG_BOOL, 1, 'B'},
    {"int2", "smallint", "SMALLINT", 21, 1005, PG_INTEGER, 2, 'N'},
    {"int4", "integer", "INTEGER", 23, 1007, PG_INTEGER, 4, 'N'},
    {"int8", "bigint", "BIGINT", 20, 1016, PG_INTEGER, 8, 'N'},
    {"float4", "real", "FLOAT", 700, 1021, PG_FLOAT, 4, 'N'},
    {"float8", "double precision", "DOUBLE", 701, 1022, PG_FLOAT, 8, 'N'},
    {"numeric", "numeric", "DECIMAL", 1700, 1231, PG_NUMERIC, -1, 'N'},
    {"bytea", "bytea", "BLOB", 17, 1001, PG_BYTEA, -1, 'U'},
    {"date", "date", "DATE", 1082, 1182, PG_DATE, 4, 'D'},
    {"time", "time without time zone", "TIME", 1083, 1183, PG_TIME, 8, 'D'},
    {"timestamp", "timestamp without time zone", "TIMESTAMP", 1114, 1115, PG_TIMESTAMP, 8, 'D'},
    {"timestamptz", "timestamp with time zone", "TIMESTAMPTZ", 1184, 1185, PG_TIMESTAMPTZ, 8, 'D'},
    {"interval", "interval", "INTERVAL", 1186, 1187, PG_INTERVAL, 16, 'T'},
    {"uuid", "uuid", "UUID", 2950, 2951, PG_UUID, 16, 'U'},
    {"json", "json", "JSON", 114, 199, PG_JSON, -1, 'U'},
    /* These two are for the catalog. */
    {"char", "\"char\"", "VARCHAR", 18, 1002, PG_TEXT, -1, 'Z'},
    {"oid", "oid", "UINTEGER", 26, 1028, PG_INTEGER, 4, 'N'},
    /* No column has these, but a parameter may. */
    {"jsonb", "jsonb", "JSON", 3802, 3807, PG_JSONB, -1, 'U'},
    {"varchar", "character varying", "VARCHAR", 1043, 1015, PG_TEXT, -1, 'S'},
    {"bpchar", "character", "VARCHAR", 1042, 1014, PG_TEXT, -1, 'S'},
    {"name", "name", "VARCHAR", 19, 1003, PG_TEXT, 64, 'S'},
};

const size_t pg_type_count = ARRAY_COUNT(pg_types);

struct pg_typing pg_typing_of_oid(uint32_t oid)
{
    for (const struct pg_type *type = pg_types; type < pg_types + pg_type_count; type++)
        if (type->oid == oid || type->array_oid == oid)
            return (struct pg_typing){type, -1, type->array_oid == oid};
    return (struct pg_typing){NULL, -1, false};
}

struct pg_typing pg_typing_of_cast(const char *text)
{
    for (const struct pg_type *type = pg_types; type < pg_types + pg_type_count; type++) {
        const char *rest = text;
        if (text_take_words(&rest, type->sql_name) || text_take_words(&rest, type->name))
            if (!text_take_words(&rest, "with"))
                return (struct pg_typing){type, -1, *text_skip_blank(rest) == '['};
    }
    return (struct pg_typing){NULL, -1, false};
}

static int32_t numeric_modifier(long precision, long scale)
{
    return (int32_t)(precision << 16 | scale) + 4;
}

static const struct pg_type *find_scalar(struct bytes name)
{
    static const char *const wider[][2] = {
        {"TINYINT", "SMALLINT"},       {"UTINYINT", "SMALLINT"},     {"USMALLINT", "INTEGER"},

        {"UBIGINT", "DECIMAL"},        {"HUGEINT", "DECIMAL"},       {"UHUGEINT", "DECIMAL"},
        {"BIGNUM", "DECIMAL"},         {"TIMESTAMP_S", "TIMESTAMP"}, {"TIMESTAMP_MS", "TIMESTAMP"},
        {"TIMESTAMP_NS", "TIMESTAMP"}, {"STRUCT", "JSON"},           {"MAP", "JSON"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(wider); i++)
        if (bytes_equal(name, bytes_of(wider[i][0])))
            name = bytes_of(wider[i][1]);
    for (const struct pg_type *type = pg_types; type < pg_types + pg_type_count; type++)
        if (bytes_equal(name, bytes_of(type->duck)))
            return type;
    return &pg_types[0];
}

struct pg_typing pg_typing_of_duck(const char *name)
{
    const char *rest = name + strcspn(name, "([");
    struct pg_typing typing = {find_scalar(bytes_make(name, (size_t)(rest - name))), -1, false};
    if (typing.type->kind == PG_NUMERIC && *rest == '(') {
        char *end = NULL;
        long precision = strtol(rest + 1, &end, 10);
        typing.modifier = numeric_modifier(precision, strtol(end + 1, &end, 10));
        rest = end + 1;
    }
    typing.is_array = strcmp(rest, "[]") == 0;
    if (typing.type->kind == PG_JSON || (*rest && !typing.is_array))
        return (struct pg_typing){find_scalar(bytes_of("JSON")), -1, false};
    return typing;
}

struct pg_typing pg_typing_of_field(const struct field *field)
{
    static const char *const names[] = {
        [TYPE_BOOLEAN] = "BOOLEAN",
        [TYPE_INT] = "INTEGER",
        [TYPE_LONG] = "BIGINT",
        [TYPE_FLOAT] = "FLOAT",
        [TYPE_DOUBLE] = "DOUBLE",
        [TYPE_DECIMAL] = "DECIMAL",
        [TYPE_DATE] = "DATE",
        [TYPE_TIME] = "TIME",
        [TYPE_TIMESTAMP] = "TIMESTAMP",
        [TYPE_TIMESTAMPTZ] = "TIMESTAMPTZ",
        [TYPE_STRING] = "VARCHAR",
        [TYPE_UUID] = "UUID",
        [TYPE_FIXED] = "BLOB",
        [TYPE_BINARY] = "BLOB",
        [TYPE_STRUCT] = "JSON",
        [TYPE_LIST] = "JSON",
        [TYPE_MAP] = "JSON",
    };
    bool is_array = field->type.id == TYPE_LIST && !type_is_nested(field->children[0]->type);
    struct type type = is_array ? field->children[0]->type : field->type;
    return (struct pg_typing){
        find_scalar(bytes_of(names[type.id])),
        type.id == TYPE_DECIMAL ? numeric_modifier(type.precision, type.scale) : -1, is_array};
}
