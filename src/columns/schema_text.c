/* Column lists as people write them.
 *
 *   columns = column {"," column} [","]
 *   column  = name [":"] type
 *   name    = bare text, or any text between double quotes or backticks, where a doubled one
 *             stands for itself
 *   type    = primitive | "list<" type ">" | "map<" primitive "," type ">" | "struct<" columns ">"
 *
 * "array" and "row" stand for "list" and "struct". */
#include <stdlib.h>
#include <strings.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "columns/schema.h"

#define NAME_ENDS TYPE_SPACES ",:<>()[]\"`"

struct parser {
    const char *at;
    struct schema *schema;
    size_t leaf_count;
    size_t leaf_count_max;
    unsigned depth_max;
    struct map paths;          /* of all fields so far, folded */
    struct buffer scratch;     /* a name or a primitive type */
    const struct field *place; /* the field being read */
};

static void format_name(const char *name, struct buffer *out)
{
    if (*name && !strpbrk(name, NAME_ENDS)) {
        buffer_text(out, name);
        return;
    }
    buffer_byte(out, '"');
    for (; *name; name++) {
        if (*name == '"')
            buffer_byte(out, '"');
        buffer_byte(out, (uint8_t)*name);
    }
    buffer_byte(out, '"');
}

void field_format_type(const struct field *field, struct buffer *out)
{
    type_format(field->type, out);
    if (!type_is_nested(field->type))
        return;
    buffer_byte(out, '<');
    for (size_t i = 0; i < field->child_count; i++) {
        if (i)
            buffer_text(out, ", ");
        if (field->type.id == TYPE_STRUCT) {
            format_name(field->children[i]->name, out);
            buffer_text(out, ": ");
        }
        field_format_type(field->children[i], out);
    }
    buffer_byte(out, '>');
}

void schema_format(const struct schema *schema, struct buffer *out)
{
    for (size_t i = 0; i < schema->root.child_count; i++) {
        buffer_text(out, i ? ", " : "");
        format_name(schema->root.children[i]->name, out);
        buffer_byte(out, ' ');
        field_format_type(schema->root.children[i], out);
    }
}

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, TYPE_SPACES);
    return *parser->at;
}

static bool take(struct parser *parser, char mark)
{
    bool found = peek(parser) == mark;
    parser->at += found;
    return found;
}

static bool fail_expected(struct parser *parser, const char *what, struct error *err)
{
    if (peek(parser))
        error_format(err, ERROR_INVALID, "expected %s at \"%.40s\"", what, parser->at);
    else
        error_format(err, ERROR_INVALID, "expected %s, but the list ends", what);
    return error_hint(err, "Write columns like this: id long, \"unit price\" decimal(12, 2), "
                           "tags list<string>, geo struct<lat: double, lon: double>");
}

static bool read_quoted_name(struct parser *parser, struct error *err)
{
    char quote = *parser->at++;
    for (; *parser->at; parser->at++) {
        if (*parser->at == quote && *++parser->at != quote)
            return true;
        buffer_byte(&parser->scratch, (uint8_t)*parser->at);
    }
    return fail_expected(parser, "a closing quote", err);
}

/* Leaves the name in `scratch`. */
static bool read_name(struct parser *parser, struct error *err)
{
    struct buffer *name = &parser->scratch;
    name->size = 0;
    if (peek(parser) == '"' || peek(parser) == '`') {
        TRY(read_quoted_name(parser, err));
    } else {
        buffer_append(name, parser->at, strcspn(parser->at, NAME_ENDS));
        parser->at += name->size;
    }
    if (name->size == 0)
        return fail_expected(parser, "a column's name", err);
    if (name->size > SCHEMA_NAME_BYTES_MAX) {
        error_format(err, ERROR_LIMIT, "the name \"%.40s...\" is longer than %d bytes",
                     buffer_string(name), SCHEMA_NAME_BYTES_MAX);
        return error_hint(err, "Use a shorter name.");
    }
    return true;
}

static bool claim_path(struct parser *parser, struct field *field, struct error *err)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    parser->scratch.size = 0;
    name_fold(buffer_bytes(&path), &parser->scratch);
    buffer_free(&path);
    struct bytes folded = buffer_bytes(&parser->scratch);
    if (name_is_own(folded)) {
        error_format(err, ERROR_INVALID, "tarn adds a column of this name itself");
        return error_hint(err, "Leave it out, or choose another name.");
    }
    if (map_put(&parser->paths, folded, field)) {
        error_format(err, ERROR_INVALID, "an earlier column has the same name or dotted path");
        return error_hint(err, "Rename one of them. Letter case does not tell names apart.");
    }
    return true;
}

/* Takes "list<" and the like, if one is next. */
static bool take_nested(struct parser *parser, enum type_id *out)
{
    static const struct {
        const char *word;
        enum type_id id;
    } kinds[] = {{"struct", TYPE_STRUCT},
                 {"row", TYPE_STRUCT},
                 {"list", TYPE_LIST},
                 {"array", TYPE_LIST},
                 {"map", TYPE_MAP}};
    peek(parser);
    const char *start = parser->at;
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        size_t size = strlen(kinds[i].word);
        if (strncasecmp(start, kinds[i].word, size) != 0)
            continue;
        parser->at = start + size;
        if (take(parser, '<')) {
            *out = kinds[i].id;
            return true;
        }
    }
    parser->at = start;
    return false;
}

static bool read_primitive(struct parser *parser, struct field *field, struct error *err)
{
    size_t size = 0;
    for (bool in_brackets = false; parser->at[size]; size++) {
        char next = parser->at[size];
        if (next == '>' || next == '<' || (next == ',' && !in_brackets))
            break;
        in_brackets = next == '(' || next == '[' || (in_brackets && next != ')' && next != ']');
    }
    while (size && strchr(TYPE_SPACES, parser->at[size - 1]))
        size--;
    if (size == 0)
        return fail_expected(parser, "a type", err);
    if (++parser->leaf_count > parser->leaf_count_max) {
        error_format(err, ERROR_LIMIT, "a table has at most %zu columns", parser->leaf_count_max);
        return error_hint(err, "Keep rare fields in one map column.");
    }
    parser->scratch.size = 0;
    buffer_append(&parser->scratch, parser->at, size);
    parser->at += size;
    return type_parse(buffer_string(&parser->scratch), &field->type, err);
}

static bool read_field(struct parser *parser, struct field *parent, struct bytes name,
                       unsigned depth, struct error *err);

static bool read_columns(struct parser *parser, struct field *parent, unsigned depth,
                         struct error *err)
{
    do {
        TRY(read_name(parser, err));
        take(parser, ':');
        TRY(read_field(parser, parent, buffer_bytes(&parser->scratch), depth, err));
    } while (take(parser, ',') && peek(parser) && peek(parser) != '>');
    return true;
}

static bool read_entries(struct parser *parser, struct field *map, unsigned depth,
                         struct error *err)
{
    TRY(read_field(parser, map, bytes_of("key"), depth, err));
    map->children[0]->required = true;
    if (type_is_nested(map->children[0]->type)) {
        error_format(err, ERROR_INVALID, "a map's key cannot be a struct, list or map");
        return error_hint(err, "Use list<struct<key: ..., value: ...>> instead.");
    }
    if (!take(parser, ','))
        return fail_expected(parser, "a comma and the type of the map's values", err);
    return read_field(parser, map, bytes_of("value"), depth, err);
}

/* Adds a field, and reads its type. */
static bool read_field(struct parser *parser, struct field *parent, struct bytes name,
                       unsigned depth, struct error *err)
{
    struct field *field =
        schema_add(parser->schema, parent, parent->child_count, name, (struct type){0});
    parser->place = field;
    if (depth > parser->depth_max) {
        error_format(err, ERROR_LIMIT, "types nest more than %u deep", parser->depth_max);
        return error_hint(err, "Keep the deepest part as JSON in a string column.");
    }
    TRY(claim_path(parser, field, err));
    if (!take_nested(parser, &field->type.id))
        TRY(read_primitive(parser, field, err));
    else if (field->type.id == TYPE_STRUCT)
        TRY(read_columns(parser, field, depth + 1, err));
    else if (field->type.id == TYPE_LIST)
        TRY(read_field(parser, field, bytes_of("element"), depth + 1, err));
    else
        TRY(read_entries(parser, field, depth + 1, err));
    if (type_is_nested(field->type) && !take(parser, '>'))
        return fail_expected(parser, "\">\"", err);
    parser->place = parent;
    return true;
}

static bool read_schema(struct parser *parser, struct error *err)
{
    if (!utf8_valid(bytes_of(parser->at))) {
        error_format(err, ERROR_INVALID, "the column list is not UTF-8");
        return error_hint(err, "Save or type it as UTF-8.");
    }
    TRY(read_columns(parser, &parser->schema->root, 1, err));
    return !peek(parser) || fail_expected(parser, "a comma", err);
}

static bool parse(const char *text, size_t leaf_count_max, unsigned depth_max, struct schema **out,
                  struct error *err)
{
    struct parser parser = {.at = text,
                            .schema = schema_new(),
                            .leaf_count_max = leaf_count_max,
                            .depth_max = depth_max};
    bool ok = read_schema(&parser, err);
    if (!ok && parser.place && parser.place->parent) {
        parser.scratch.size = 0;
        field_format_path(parser.place, &parser.scratch);
        error_format_context(err, "column \"%.200s\"", buffer_string(&parser.scratch));
    }
    if (ok)
        *out = parser.schema;
    else
        schema_free(parser.schema);
    map_free(&parser.paths, NULL);
    buffer_free(&parser.scratch);
    return ok;
}

bool schema_parse(const char *text, struct schema **out, struct error *err)
{
    return parse(text, SCHEMA_COLUMNS_MAX, SCHEMA_DEPTH_MAX, out, err);
}

bool schema_parse_wide(const char *text, struct schema **out, struct error *err)
{
    return parse(text, SCHEMA_WIDE_COLUMNS_MAX, SCHEMA_WIDE_DEPTH_MAX, out, err);
}
