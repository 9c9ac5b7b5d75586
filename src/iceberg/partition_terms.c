/* The text of `tarn.partition-by`:
 *
 *   terms  [term {"," term}]
 *   term   path | transform "(" [number ","] path ")"
 *   path   name {"." name}
 *   name   letters, digits, "_", "-", "$", "@" and all beyond ASCII; or any text in double quotes
 *          or backticks, with that quote doubled inside it */
#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/partition.h"

#define EXAMPLE "Write terms such as: day(at), bucket(16, id), truncate(4, \"zip code\"), country."

struct parser {
    const char *text;
    const char *at;
    struct buffer path;
    struct error *err;
};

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

static bool accept(struct parser *parser, char symbol)
{
    parser->at = after_space(parser->at);
    if (*parser->at != symbol)
        return false;
    parser->at += symbol != '\0';
    return true;
}

static bool expected(struct parser *parser, const char *what)
{
    if (*parser->at)
        error_format(parser->err, ERROR_INVALID, "expected %s at position %zu, before \"%.20s\"",
                     what, (size_t)(parser->at - parser->text) + 1, parser->at);
    else
        error_format(parser->err, ERROR_INVALID, "expected %s at the end", what);
    return error_hint(parser->err, EXAMPLE);
}

static bool parse_quoted_name(struct parser *parser, char quote)
{
    for (;; parser->at++) {
        if (!*parser->at)
            return expected(parser, "a closing quote");
        if (*parser->at == quote && *++parser->at != quote)
            return true;
        buffer_byte(&parser->path, (uint8_t)*parser->at);
    }
}

static bool parse_name(struct parser *parser)
{
    size_t start = parser->path.size;
    if (accept(parser, '"') || accept(parser, '`')) {
        TRY(parse_quoted_name(parser, parser->at[-1]));
    } else {
        size_t size = bare_name_size(parser->at);
        buffer_append(&parser->path, parser->at, size);
        parser->at += size;
    }
    return parser->path.size > start || expected(parser, "a column's name");
}

static bool parse_path(struct parser *parser)
{
    parser->path.size = 0;
    TRY(parse_name(parser));
    while (accept(parser, '.')) {
        buffer_byte(&parser->path, '.');
        TRY(parse_name(parser));
    }
    return true;
}

static bool parse_parameter(struct parser *parser, struct transform *transform)
{
    char *end = NULL;
    parser->at = after_space(parser->at);
    long long parameter = strtoll(parser->at, &end, 10);
    if (parameter < 1 || parameter > INT32_MAX)
        return expected(parser, transform->id == TRANSFORM_BUCKET
                                    ? "a number of buckets from 1 to 2147483647"
                                    : "a width from 1 to 2147483647");
    transform->parameter = (int32_t)parameter;
    parser->at = end;
    return accept(parser, ',') || expected(parser, "\",\" and a column");
}

/* Leaves the column in `parser->path`. */
static bool parse_term(struct parser *parser, struct transform *transform)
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
    return accept(parser, ')') || expected(parser, "\")\"");
}

static bool add_term(struct partition_terms *terms, struct transform transform, const char *path,
                     struct error *err)
{
    for (size_t i = 0; i < terms->count; i++) {
        if (transform_equal(terms->items[i].transform, transform) &&
            strcmp(terms->items[i].path, path) == 0) {
            error_format(err, ERROR_INVALID, "%s of \"%s\" is given twice",
                         transform_name(transform.id), path);
            return error_hint(err, "Remove one of the two.");
        }
    }
    if (terms->count == PARTITION_FIELDS_MAX) {
        error_format(err, ERROR_LIMIT, "there are more than %d partition terms",
                     PARTITION_FIELDS_MAX);
        return error_hint(err, "Partition by fewer columns.");
    }
    terms->items[terms->count++] = (struct partition_term){transform, mem_strdup(path)};
    return true;
}

static bool parse_terms(struct parser *parser, struct partition_terms *out)
{
    do {
        struct transform transform = {.id = TRANSFORM_IDENTITY};
        TRY(parse_term(parser, &transform));
        TRY(add_term(out, transform, buffer_string(&parser->path), parser->err));
    } while (accept(parser, ','));
    return accept(parser, '\0') || expected(parser, "\",\"");
}

bool partition_terms_parse(const char *text, struct partition_terms *out, struct error *err)
{
    struct parser parser = {.text = text, .at = text, .err = err};
    *out = (struct partition_terms){0};
    bool ok = accept(&parser, '\0') || parse_terms(&parser, out);
    buffer_free(&parser.path);
    if (!ok)
        partition_terms_free(out);
    return ok;
}

void partition_terms_free(struct partition_terms *terms)
{
    for (size_t i = 0; i < terms->count; i++)
        free(terms->items[i].path);
    terms->count = 0;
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

void partition_spec_format(const struct partition_spec *spec, const struct schema *schema,
                           struct buffer *out)
{
    for (size_t i = 0; i < spec->count; i++) {
        struct transform transform = spec->fields[i].transform;
        const struct field *source = schema_find_id(schema, spec->fields[i].source_id);
        buffer_text(out, i ? ", " : "");
        if (transform.id != TRANSFORM_IDENTITY)
            buffer_printf(out, "%s(", transform_name(transform.id));
        if (transform_has_parameter(transform.id))
            buffer_printf(out, "%d, ", transform.parameter);
        if (source && source->parent)
            format_path(source, out);
        else /* The column was dropped. */
            buffer_text(out, spec->fields[i].name);
        buffer_text(out, transform.id == TRANSFORM_IDENTITY ? "" : ")");
    }
}
