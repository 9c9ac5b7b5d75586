#include "formats/mysql_types.h"

#include <ctype.h>
#include <stdlib.h>

enum { SPELLING_BYTES = 64, UNSIGNED_LONG_DIGITS = 20 };

static const struct mysql_type {
    const char *name;
    enum type_id type;
} mysql_types[] = {
    {"tinyint", TYPE_INT},     {"smallint", TYPE_INT},       {"mediumint", TYPE_INT},
    {"int", TYPE_INT},         {"integer", TYPE_INT},        {"bigint", TYPE_LONG},
    {"bool", TYPE_INT},        {"boolean", TYPE_INT},        {"year", TYPE_INT},
    {"float", TYPE_FLOAT},     {"double", TYPE_DOUBLE},      {"real", TYPE_DOUBLE},
    {"decimal", TYPE_DECIMAL}, {"numeric", TYPE_DECIMAL},    {"date", TYPE_DATE},
    {"time", TYPE_TIME},       {"datetime", TYPE_TIMESTAMP}, {"timestamp", TYPE_TIMESTAMPTZ},
    {"binary", TYPE_BINARY},   {"varbinary", TYPE_BINARY},   {"tinyblob", TYPE_BINARY},
    {"blob", TYPE_BINARY},     {"mediumblob", TYPE_BINARY},  {"longblob", TYPE_BINARY},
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

static struct type find_type(const struct spelling *spelling)
{
    if (bytes_equal(spelling->name, bytes_of("bit"))) { /* Its value is written as a number. */
        if (spelling->length == 0 || spelling->length >= 64)
            return carried_decimal(UNSIGNED_LONG_DIGITS, 0);
        return (struct type){.id = spelling->length == 1 ? TYPE_BOOLEAN : TYPE_LONG};
    }
    for (const struct mysql_type *row = mysql_types; row < mysql_types + ARRAY_COUNT(mysql_types);
         row++) {
        if (!bytes_equal(spelling->name, bytes_of(row->name)))
            continue;
        /* TiCDC may leave the precision out, and then only a string is sure to hold every value. */
        if (row->type == TYPE_DECIMAL)
            return carried_decimal(spelling->length, spelling->scale);
        bool is_unsigned = strstr(spelling->text, "unsigned") != NULL;
        if (is_unsigned && row->type == TYPE_LONG)
            return carried_decimal(UNSIGNED_LONG_DIGITS, 0);
        bool is_32_bits = strncmp(row->name, "int", 3) == 0;
        return (struct type){.id = is_unsigned && is_32_bits ? TYPE_LONG : row->type};
    }
    return (struct type){.id = TYPE_STRING};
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
        struct type type = find_type(&spelling);
        struct encoding encoding = {.kind = ENCODING_PLAIN};
        if (type.id == TYPE_BINARY)
            encoding.kind = ENCODING_LATIN1;
        else if (type.id >= TYPE_INT && type.id <= TYPE_DECIMAL)
            encoding.kind = ENCODING_NUMERAL;
        (void)carried_add(out, &out->types->root, name.text, type, encoding);
    }
    json_walk_free(&walk);
}
