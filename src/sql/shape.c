#include "sql/shape.h"

#include <ctype.h>
#include <jansson.h>

enum shape_kind {
    SHAPE_STRING,
    SHAPE_LITERAL, /* its text is JSON: a boolean, an integer or a decimal */
    SHAPE_REAL,
    SHAPE_TIME,
    SHAPE_ZONED_TIME,
    SHAPE_JSON,
    SHAPE_LIST,
    SHAPE_MAP,
    SHAPE_STRUCT,
    SHAPE_TUPLE, /* a struct whose fields have no names */
};

struct shape {
    enum shape_kind kind;
    const char *type;
    const char *text_type;
    const char *arrow_type;
    const char *name; /* in a struct */
    struct shape **children;
    size_t child_count;
    const void *data;
    const uint64_t *validity;
};

static const struct {
    const char *name;
    enum shape_kind kind;
    const char *arrow_type; /* if it is another */
} scalars[] = {
    [DUCKDB_TYPE_BOOLEAN] = {"BOOLEAN", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_TINYINT] = {"TINYINT", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_SMALLINT] = {"SMALLINT", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_INTEGER] = {"INTEGER", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_BIGINT] = {"BIGINT", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_HUGEINT] = {"HUGEINT", SHAPE_LITERAL, "DECIMAL(38,0)"},
    [DUCKDB_TYPE_UTINYINT] = {"UTINYINT", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_USMALLINT] = {"USMALLINT", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_UINTEGER] = {"UINTEGER", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_UBIGINT] = {"UBIGINT", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_UHUGEINT] = {"UHUGEINT", SHAPE_LITERAL, "DECIMAL(38,0)"},
    [DUCKDB_TYPE_BIGNUM] = {"BIGNUM", SHAPE_LITERAL, "VARCHAR"},
    [DUCKDB_TYPE_DECIMAL] = {"DECIMAL", SHAPE_LITERAL, NULL},
    [DUCKDB_TYPE_FLOAT] = {"FLOAT", SHAPE_REAL, NULL},
    [DUCKDB_TYPE_DOUBLE] = {"DOUBLE", SHAPE_REAL, NULL},
    [DUCKDB_TYPE_DATE] = {"DATE", SHAPE_STRING, NULL},
    [DUCKDB_TYPE_TIME] = {"TIME", SHAPE_STRING, NULL},
    [DUCKDB_TYPE_TIME_NS] = {"TIME_NS", SHAPE_STRING, NULL},
    [DUCKDB_TYPE_TIME_TZ] = {"TIMETZ", SHAPE_ZONED_TIME, "VARCHAR"},
    [DUCKDB_TYPE_TIMESTAMP] = {"TIMESTAMP", SHAPE_TIME, NULL},
    [DUCKDB_TYPE_TIMESTAMP_S] = {"TIMESTAMP_S", SHAPE_TIME, NULL},
    [DUCKDB_TYPE_TIMESTAMP_MS] = {"TIMESTAMP_MS", SHAPE_TIME, NULL},
    [DUCKDB_TYPE_TIMESTAMP_NS] = {"TIMESTAMP_NS", SHAPE_TIME, NULL},
    [DUCKDB_TYPE_TIMESTAMP_TZ] = {"TIMESTAMPTZ", SHAPE_ZONED_TIME, NULL},
    [DUCKDB_TYPE_INTERVAL] = {"INTERVAL", SHAPE_STRING, NULL},
    [DUCKDB_TYPE_BLOB] = {"BLOB", SHAPE_STRING, NULL},
    [DUCKDB_TYPE_UUID] = {"UUID", SHAPE_STRING, "VARCHAR"},
    [DUCKDB_TYPE_BIT] = {"BIT", SHAPE_STRING, "VARCHAR"},
};

/* ---- From a type ---- */

static void make_scalar(struct shape *shape, duckdb_logical_type type, struct arena *arena)
{
    duckdb_type id = duck.get_type_id(type);
    bool is_known = id < ARRAY_COUNT(scalars) && scalars[id].name;
    shape->kind = is_known ? scalars[id].kind : SHAPE_STRING;
    shape->type = is_known ? scalars[id].name : "VARCHAR";
    shape->text_type = "VARCHAR";
    if (id == DUCKDB_TYPE_DECIMAL)
        shape->type = arena_printf(arena, "DECIMAL(%d,%d)", duck.decimal_width(type),
                                   duck.decimal_scale(type));
    shape->arrow_type = is_known && scalars[id].arrow_type ? scalars[id].arrow_type : shape->type;
    char *alias = duck.logical_type_get_alias(type);
    if (alias && strcmp(alias, "JSON") == 0) {
        shape->kind = SHAPE_JSON;
        shape->type = "JSON";
    }
    duck.free(alias);
}

static void make_parent(struct shape *shape, enum shape_kind kind, size_t child_count,
                        struct arena *arena)
{
    shape->kind = kind;
    shape->child_count = child_count;
    shape->children = arena_alloc(arena, child_count, sizeof(struct shape *));
}

static void make_list(struct shape *shape, duckdb_logical_type element_type, struct arena *arena)
{
    make_parent(shape, SHAPE_LIST, 1, arena);
    struct shape *element = shape->children[0] = shape_make(element_type, arena);
    shape->type = arena_printf(arena, "%s[]", element->type);
    shape->text_type = arena_printf(arena, "%s[]", element->text_type);
    shape->arrow_type = arena_printf(arena, "%s[]", element->arrow_type);
}

static void make_map(struct shape *shape, duckdb_logical_type type, struct arena *arena)
{
    make_parent(shape, SHAPE_MAP, 2, arena);
    struct shape *key = shape->children[0] = shape_make(duck.map_type_key_type(type), arena);
    struct shape *value = shape->children[1] = shape_make(duck.map_type_value_type(type), arena);
    shape->type = arena_printf(arena, "MAP(%s, %s)", key->type, value->type);
    shape->text_type = arena_printf(arena, "MAP(VARCHAR, %s)", value->text_type);
    shape->arrow_type = arena_printf(arena, "MAP(%s, %s)", key->arrow_type, value->arrow_type);
    /* JSON's keys are strings. */
    if (key->kind != SHAPE_TIME && key->kind != SHAPE_ZONED_TIME)
        *key = (struct shape){.kind = SHAPE_STRING};
}

static const char *format_struct_type(const struct shape *shape,
                                      const char *(*type_of)(const struct shape *shape),
                                      struct arena *arena)
{
    struct buffer text = {0};
    for (size_t i = 0; i < shape->child_count; i++) {
        const struct shape *child = shape->children[i];
        buffer_text(&text, i ? ", " : "");
        duck_quote_name(&text, child->name);
        buffer_printf(&text, " %s", type_of(child));
    }
    const char *type = arena_printf(arena, "STRUCT(%s)", buffer_string(&text));
    buffer_free(&text);
    return type;
}

static void make_struct(struct shape *shape, duckdb_logical_type type, struct arena *arena)
{
    make_parent(shape, SHAPE_STRUCT, duck.struct_type_child_count(type), arena);
    for (size_t i = 0; i < shape->child_count; i++) {
        struct shape *child = shape_make(duck.struct_type_child_type(type, i), arena);
        char *name = duck.struct_type_child_name(type, i);
        child->name = *name ? arena_strdup(arena, name) : arena_printf(arena, "%zu", i + 1);
        shape->kind = *name ? shape->kind : SHAPE_TUPLE;
        shape->children[i] = child;
        duck.free(name);
    }
    shape->type = format_struct_type(shape, shape_type, arena);
    shape->text_type = format_struct_type(shape, shape_text_type, arena);
    shape->arrow_type = format_struct_type(shape, shape_arrow_type, arena);
}

struct shape *shape_make(duckdb_logical_type type, struct arena *arena)
{
    struct shape *shape = arena_alloc(arena, 1, sizeof *shape);
    switch (duck.get_type_id(type)) {
    case DUCKDB_TYPE_LIST:
        make_list(shape, duck.list_type_child_type(type), arena);
        break;
    case DUCKDB_TYPE_ARRAY:
        make_list(shape, duck.array_type_child_type(type), arena);
        break;
    case DUCKDB_TYPE_MAP:
        make_map(shape, type, arena);
        break;
    case DUCKDB_TYPE_STRUCT:
        make_struct(shape, type, arena);
        break;
    default:
        make_scalar(shape, type, arena);
    }
    duck.destroy_logical_type(&type);
    return shape;
}

const char *shape_type(const struct shape *shape)
{
    return shape->type;
}

const char *shape_text_type(const struct shape *shape)
{
    return shape->text_type;
}

const char *shape_arrow_type(const struct shape *shape)
{
    return shape->arrow_type;
}

/* ---- To JSON ---- */

void shape_load(struct shape *shape, duckdb_vector vector)
{
    shape->data = duck.vector_get_data(vector);
    shape->validity = duck.vector_get_validity(vector);
    if (shape->kind == SHAPE_LIST || shape->kind == SHAPE_MAP)
        vector = duck.list_vector_get_child(vector);
    for (size_t i = 0; i < shape->child_count; i++)
        shape_load(shape->children[i],
                   shape->kind == SHAPE_LIST ? vector : duck.struct_vector_get_child(vector, i));
}

void shape_format_number(struct bytes text, struct buffer *out)
{
    /* DuckDB leaves out the zero of a decimal that has only a fraction. */
    size_t sign = text.size > 0 && text.data[0] == '-';
    buffer_append(out, text.data, sign);
    if (text.size > sign && text.data[sign] == '.')
        buffer_byte(out, '0');
    buffer_append(out, text.data + sign, text.size - sign);
}

const char *shape_name_real(struct bytes text)
{
    return text.data[text.size - 1] == 'n' ? "NaN" : text.data[0] == '-' ? "-Infinity" : "Infinity";
}

static void format_real(struct bytes text, struct buffer *out)
{
    if (isdigit(text.data[text.size - 1]))
        buffer_append(out, text.data, text.size);
    else
        buffer_printf(out, "\"%s\"", shape_name_real(text));
}

/* From "2024-06-01 12:00:00+02" to "2024-06-01T12:00:00+02:00". */
static void format_time(struct bytes text, bool has_zone, struct buffer *out)
{
    buffer_byte(out, '"');
    uint8_t *copy = memcpy(buffer_extend(out, text.size), text.data, text.size);
    uint8_t *space = memchr(copy, ' ', text.size);
    if (space && space + 1 < copy + text.size && isdigit(space[1]))
        *space = 'T';
    bool lacks_minutes = has_zone && text.size > 3 && strchr("+-", copy[text.size - 3]);
    buffer_text(out, lacks_minutes ? ":00\"" : "\"");
}

/* DuckDB's JSON may have NaN or a trailing comma. Such a value goes as a string. */
static void format_json(struct bytes text, struct buffer *out)
{
    json_t *parsed = json_loadb((const char *)text.data, text.size,
                                JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    if (!parsed) {
        buffer_json_string(out, text);
        return;
    }
    json_decref(parsed);
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        in_string ^= text.data[i] == '"';
        if (in_string || !isspace(text.data[i]))
            buffer_byte(out, text.data[i]);
        if (text.data[i] == '\\')
            buffer_byte(out, text.data[++i]);
    }
}

static void format_elements(const struct shape *shape, idx_t row, struct buffer *out)
{
    const duckdb_list_entry *list = (const duckdb_list_entry *)shape->data + row;
    bool is_map = shape->kind == SHAPE_MAP;
    buffer_byte(out, is_map ? '{' : '[');
    for (idx_t i = 0; i < list->length; i++) {
        buffer_text(out, i ? "," : "");
        shape_format(shape->children[0], list->offset + i, out);
        if (is_map) {
            buffer_byte(out, ':');
            shape_format(shape->children[1], list->offset + i, out);
        }
    }
    buffer_byte(out, is_map ? '}' : ']');
}

static void format_members(const struct shape *shape, idx_t row, struct buffer *out)
{
    bool has_names = shape->kind == SHAPE_STRUCT;
    buffer_byte(out, has_names ? '{' : '[');
    for (size_t i = 0; i < shape->child_count; i++) {
        buffer_text(out, i ? "," : "");
        if (has_names) {
            buffer_json_string(out, bytes_of(shape->children[i]->name));
            buffer_byte(out, ':');
        }
        shape_format(shape->children[i], row, out);
    }
    buffer_byte(out, has_names ? '}' : ']');
}

void shape_format(const struct shape *shape, idx_t row, struct buffer *out)
{
    if (duck_is_null(shape->validity, row)) {
        buffer_text(out, "null");
        return;
    }
    switch (shape->kind) {
    case SHAPE_STRING:
        buffer_json_string(out, duck_bytes(shape->data, row));
        break;
    case SHAPE_LITERAL:
        shape_format_number(duck_bytes(shape->data, row), out);
        break;
    case SHAPE_REAL:
        format_real(duck_bytes(shape->data, row), out);
        break;
    case SHAPE_TIME:
    case SHAPE_ZONED_TIME:
        format_time(duck_bytes(shape->data, row), shape->kind == SHAPE_ZONED_TIME, out);
        break;
    case SHAPE_JSON:
        format_json(duck_bytes(shape->data, row), out);
        break;
    case SHAPE_LIST:
    case SHAPE_MAP:
        format_elements(shape, row, out);
        break;
    case SHAPE_STRUCT:
    case SHAPE_TUPLE:
        format_members(shape, row, out);
        break;
    }
}
