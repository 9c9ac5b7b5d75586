#include "formats/mysql_types.h"

#include <ctype.h>
#include <stdlib.h>

enum { SPELLING_BYTES = 64, UNSIGNED_LONG_DIGITS = 20 };

static const struct mysql_type {
    const char *name;
    enum type_id type;
} mysql_types[] = {
    {"tinyint", TYPE_INT},
    {"smallint", TYPE_INT},
    {"mediumint", TYPE_INT},
    {"int", TYPE_INT},
    {"integer", TYPE_INT},
    {"bigint", TYPE_LONG},
    {"bool", TYPE_INT},
    {"boolean", TYPE_INT},
    {"year", TYPE_INT},
    {"bit", TYPE_LONG},
    {"float", TYPE_FLOAT},
    {"double", TYPE_DOUBLE},
    {"real", TYPE_DOUBLE},
    {"decimal", TYPE_DECIMAL},
    {"numeric", TYPE_DECIMAL},
    {"date", TYPE_DATE},
    {"time", TYPE_TIME},
    {"datetime", TYPE_TIMESTAMP},
    {"timestamp", TYPE_TIMESTAMPTZ},
    {"binary", TYPE_BINARY},
    {"varbinary", TYPE_BINARY},
    {"tinyblob", TYPE_BINARY},
    {"blob", TYPE_BINARY},
    {"mediumblob", TYPE_BINARY},
    {"longblob", TYPE_BINARY},
    {"vector", TYPE_BINARY},
    {"geometry", TYPE_BINARY},
    {"point", TYPE_BINARY},
    {"linestring", TYPE_BINARY},
    {"polygon", TYPE_BINARY},
    {"multipoint", TYPE_BINARY},
    {"multilinestring", TYPE_BINARY},
    {"multipolygon", TYPE_BINARY},
    {"geomcollection", TYPE_BINARY},
    {"geometrycollection", TYPE_BINARY},
};

/* A type, such as "decimal(8,2) unsigned", in its parts. A number that is left out is 0. */
struct spelling {
    char text[SPELLING_BYTES];
    struct bytes name;
    int length;
    int scale;
};

static void read_spelling(struct bytes text, struct spelling *out)
{
    *out = (struct spelling){0};
    for (size_t i = 0; i < text.size && i < SPELLING_BYTES - 1; i++)
        out->text[i] = (char)tolower(text.data[i]);
    out->name = bytes_make(out->text, strcspn(out->text, "( "));
    char *at = strchr(out->text, '(');
    if (at)
        out->length = (uint8_t)strtol(at + 1, &at, 10);
    if (at && *at == ',')
        out->scale = (uint8_t)strtol(at + 1, NULL, 10);
}

/* Any decimal is TYPE_DECIMAL here. */
static enum type_id find_family(struct bytes name)
{
    for (size_t i = 0; i < ARRAY_COUNT(mysql_types); i++)
        if (bytes_equal(name, bytes_of(mysql_types[i].name)))
            return mysql_types[i].type;
    return TYPE_STRING;
}

static struct type find_type(const struct spelling *spelling, enum type_id family)
{
    if (bytes_equal(spelling->name, bytes_of("bit"))) {
        if (spelling->length == 0 || spelling->length >= 64)
            return carried_decimal(UNSIGNED_LONG_DIGITS, 0);
        return (struct type){.id = spelling->length == 1 ? TYPE_BOOLEAN : TYPE_LONG};
    }
    /* TiCDC may leave the precision out, and then only a string is sure to hold every value. */
    if (family == TYPE_DECIMAL)
        return carried_decimal(spelling->length, spelling->scale);
    bool is_unsigned = strstr(spelling->text, "unsigned") != NULL;
    if (is_unsigned && family == TYPE_LONG)
        return carried_decimal(UNSIGNED_LONG_DIGITS, 0);
    bool is_32_bits = family == TYPE_INT && strncmp(spelling->text, "int", 3) == 0;
    return (struct type){.id = is_unsigned && is_32_bits ? TYPE_LONG : family};
}

struct type mysql_column_type(struct bytes text)
{
    struct spelling spelling;
    read_spelling(text, &spelling);
    return find_type(&spelling, find_family(spelling.name));
}

static enum encoding_kind find_encoding(enum type_id family)
{
    if (family == TYPE_BINARY)
        return ENCODING_LATIN1;
    if (family == TYPE_FLOAT || family == TYPE_DOUBLE) /* TiCDC writes 1e23 as a 1 and its zeros. */
        return ENCODING_REAL;
    return family >= TYPE_INT && family <= TYPE_DECIMAL ? ENCODING_NUMERAL : ENCODING_PLAIN;
}

void mysql_parse_types(struct bytes text, struct carried *out)
{
    struct json_walk walk = {0};
    struct json_token name;
    struct json_token value;
    json_walk_start(&walk, text);
    for (size_t i = 0; json_walk_member(&walk, i, &name) && json_walk_value(&walk, &value); i++) {
        if (value.kind != JSON_KIND_STRING)
            continue;
        struct spelling spelling;
        read_spelling(value.text, &spelling);
        enum type_id family = find_family(spelling.name);
        (void)carried_add(out, &out->types->root, name.text, find_type(&spelling, family),
                          (struct encoding){.kind = find_encoding(family)});
    }
    json_walk_free(&walk);
}
