#include "iceberg/term.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static size_t bare_name_size(const char *at)
{
    size_t size = 0;
    while (at[size] &&
           ((uint8_t)at[size] >= 0x80 || isalnum((uint8_t)at[size]) || strchr("_-$@", at[size])))
        size++;
    return size;
}

static const char *after_space(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

bool term_accept(struct term_parser *parser, char symbol)
{
    parser->at = after_space(parser->at);
    if (*parser->at != symbol)
        return false;
    parser->at += symbol != '\0';
    return true;
}

bool term_accept_word(struct term_parser *parser, const char *word)
{
    parser->at = after_space(parser->at);
    size_t size = strlen(word);
    if (bare_name_size(parser->at) != size || strncasecmp(parser->at, word, size) != 0)
        return false;
    parser->at += size;
    return true;
}

bool term_expected(struct term_parser *parser, const char *what)
{
    if (*parser->at)
        error_format(parser->err, ERROR_INVALID, "expected %s at position %zu, before \"%.20s\"",
                     what, (size_t)(parser->at - parser->text) + 1, parser->at);
    else
        error_format(parser->err, ERROR_INVALID, "expected %s at the end", what);
    return error_hint(parser->err, "%s", parser->example);
}

static bool parse_quoted_name(struct term_parser *parser, char quote)
{
    for (;; parser->at++) {
        if (!*parser->at)
            return term_expected(parser, "a closing quote");
        if (*parser->at == quote && *++parser->at != quote)
            return true;
        buffer_byte(&parser->path, (uint8_t)*parser->at);
    }
}

static bool parse_name(struct term_parser *parser)
{
    size_t start = parser->path.size;
    if (term_accept(parser, '"') || term_accept(parser, '`')) {
        TRY(parse_quoted_name(parser, parser->at[-1]));
    } else {
        size_t size = bare_name_size(parser->at);
        buffer_append(&parser->path, parser->at, size);
        parser->at += size;
    }
    return parser->path.size > start || term_expected(parser, "a column's name");
}

static bool parse_path(struct term_parser *parser)
{
    parser->path.size = 0;
    TRY(parse_name(parser));
    while (term_accept(parser, '.')) {
        buffer_byte(&parser->path, '.');
        TRY(parse_name(parser));
    }
    return true;
}

static bool parse_parameter(struct term_parser *parser, struct transform *transform)
{
    char *end = NULL;
    parser->at = after_space(parser->at);
    long long parameter = strtoll(parser->at, &end, 10);
    if (parameter < 1 || parameter > INT32_MAX)
        return term_expected(parser, transform->id == TRANSFORM_BUCKET
                                         ? "a number of buckets from 1 to 2147483647"
                                         : "a width from 1 to 2147483647");
    transform->parameter = (int32_t)parameter;
    parser->at = end;
    return term_accept(parser, ',') || term_expected(parser, "\",\" and a column");
}

bool term_parse(struct term_parser *parser, struct transform *transform)
{
    parser->at = after_space(parser->at);
    struct bytes name = bytes_make(parser->at, bare_name_size(parser->at));
    const char *next = after_space(parser->at + name.size);
    if (name.size == 0 || *next != '(')
        return parse_path(parser);
    if (!transform_find(name, &transform->id)) {
        error_format(parser->err, ERROR_INVALID, "\"%.*s\" is not a partition transform",
                     (int)name.size, name.data);
        return error_hint(parser->err,
                          "Use identity, bucket, truncate, year, month, day, hour or void.");
    }
    parser->at = next + 1;
    if (transform_has_parameter(transform->id))
        TRY(parse_parameter(parser, transform));
    TRY(parse_path(parser));
    return term_accept(parser, ')') || term_expected(parser, "\")\"");
}

static void format_path(const struct field *field, struct buffer *out)
{
    if (field->parent->parent) {
        format_path(field->parent, out);
        buffer_byte(out, '.');
    }
    if (field->name[bare_name_size(field->name)] == '\0') {
        buffer_text(out, field->name);
        return;
    }
    buffer_byte(out, '"');
    for (const char *at = field->name; *at; at++) {
        if (*at == '"')
            buffer_byte(out, '"');
        buffer_byte(out, (uint8_t)*at);
    }
    buffer_byte(out, '"');
}

void term_format(struct transform transform, const struct field *source, const char *otherwise,
                 struct buffer *out)
{
    if (transform.id != TRANSFORM_IDENTITY)
        buffer_printf(out, "%s(", transform_name(transform.id));
    if (transform_has_parameter(transform.id))
        buffer_printf(out, "%d, ", transform.parameter);
    if (source && source->parent)
        format_path(source, out);
    else
        buffer_text(out, otherwise);
    buffer_text(out, transform.id == TRANSFORM_IDENTITY ? "" : ")");
}
