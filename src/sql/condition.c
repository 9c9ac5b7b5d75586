#include "sql/condition.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "sql/tree.h"

#define DAY_MICROS ((int64_t)86400 * 1000 * 1000)
/* No zone's clock is this far from UTC. */
#define ZONE_SLACK_MICROS (2 * DAY_MICROS)
/* Far from the infinities, and from overflow in the sums below. */
#define CAST_MICROS_MAX (INT64_MAX / 4)

static const struct comparison {
    const char *name;
    enum filter_kind kind;
    enum filter_kind mirrored; /* with the sides swapped */
    enum filter_kind negated;
} comparisons[] = {
    {"COMPARE_EQUAL", FILTER_EQUAL, FILTER_EQUAL, FILTER_NOT_EQUAL},
    {"COMPARE_NOTEQUAL", FILTER_NOT_EQUAL, FILTER_NOT_EQUAL, FILTER_EQUAL},
    {"COMPARE_LESSTHAN", FILTER_BELOW, FILTER_ABOVE, FILTER_AT_LEAST},
    {"COMPARE_LESSTHANOREQUALTO", FILTER_AT_MOST, FILTER_AT_LEAST, FILTER_ABOVE},
    {"COMPARE_GREATERTHAN", FILTER_ABOVE, FILTER_BELOW, FILTER_AT_MOST},
    {"COMPARE_GREATERTHANOREQUALTO", FILTER_AT_LEAST, FILTER_AT_MOST, FILTER_BELOW},
};

static const struct {
    const char *name;
    enum type_id id;
} type_names[] = {
    {"BOOLEAN", TYPE_BOOLEAN},     {"INTEGER", TYPE_INT},
    {"BIGINT", TYPE_LONG},         {"FLOAT", TYPE_FLOAT},
    {"DOUBLE", TYPE_DOUBLE},       {"DECIMAL", TYPE_DECIMAL},
    {"DATE", TYPE_DATE},           {"TIME", TYPE_TIME},
    {"TIMESTAMP", TYPE_TIMESTAMP}, {"TIMESTAMP WITH TIME ZONE", TYPE_TIMESTAMPTZ},
    {"VARCHAR", TYPE_STRING},      {"UUID", TYPE_UUID},
    {"BLOB", TYPE_BINARY},
};

static const json_t *child_at(const json_t *expression, size_t index)
{
    return json_array_get(json_object_get(expression, "children"), index);
}

static size_t child_count(const json_t *expression)
{
    return json_array_size(json_object_get(expression, "children"));
}

/* ---- Constants ---- */

/* A decimal's precision is left out, since it changes no value. */
static bool read_type(const json_t *json, struct type *out)
{
    const json_t *details = json_object_get(json, "type_info");
    int64_t scale = 0;
    tree_integer(json_object_get(details, "scale"), &scale);
    if (*tree_text(details, "collation"))
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(type_names); i++) {
        *out = (struct type){.id = type_names[i].id, .scale = (uint8_t)scale};
        if (tree_is(json, "id", type_names[i].name))
            return true;
    }
    return false;
}

static bool read_wide_integer(const json_t *json, int128 *out)
{
    int64_t upper = 0;
    if (tree_integer(json, &upper)) {
        *out = upper;
        return true;
    }
    const char *lower = tree_number(json_object_get(json, "lower"));
    if (!lower || !tree_integer(json_object_get(json, "upper"), &upper))
        return false;
    *out = (int128)((uint128)(uint64_t)upper << 64 | strtoull(lower, NULL, 10));
    return true;
}

static bool read_uuid(struct arena *arena, const json_t *json, struct bytes *out)
{
    int128 number = 0;
    TRY(read_wide_integer(json, &number));
    uint8_t *bytes = arena_alloc(arena, UUID_BYTES, 1);
    store_be64(bytes, (uint64_t)((uint128)number >> 64));
    store_be64(bytes + sizeof(uint64_t), (uint64_t)number);
    bytes[0] ^= 0x80; /* DuckDB flips it, to order UUIDs as signed numbers. */
    *out = bytes_make(bytes, UUID_BYTES);
    return true;
}

/* A blob is spelled in ASCII, with \xHH for any other byte and for the backslash. */
static struct bytes read_bytes(struct arena *arena, const json_t *json, bool is_blob)
{
    size_t size = json_string_length(json);
    char *text = arena_copy(arena, json_string_value(json), size);
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        char byte = text[i];
        if (is_blob && byte == '\\' && i + 3 < size) {
            byte = (char)strtoul((char[]){text[i + 2], text[i + 3], '\0'}, NULL, 16);
            i += 3;
        }
        text[kept++] = byte;
    }
    return bytes_make(text, kept);
}

static bool read_value(struct arena *arena, const json_t *json, struct type type, struct value *out)
{
    switch (type.id) {
    case TYPE_BOOLEAN:
        out->integer = json_is_true(json);
        return json_is_boolean(json);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        TRY(tree_number(json));
        out->real = strtod(tree_number(json), NULL);
        out->real = type.id == TYPE_FLOAT ? (float)out->real : out->real;
        return !isnan(out->real);
    case TYPE_DECIMAL:
        return read_wide_integer(json, &out->unscaled);
    case TYPE_UUID:
        return read_uuid(arena, json, &out->bytes);
    case TYPE_STRING:
    case TYPE_BINARY:
        TRY(json_is_string(json));
        out->bytes = read_bytes(arena, json, type.id == TYPE_BINARY);
        return true;
    default:
        return tree_integer(json, &out->integer);
    }
}

/* False unless the expression is a constant that is neither null nor NaN. */
static bool read_constant(struct arena *arena, const json_t *expression, struct type *type,
                          struct value *out)
{
    const json_t *constant = json_object_get(expression, "value");
    *out = (struct value){0};
    return tree_is(expression, "expression_class", "BOUND_CONSTANT") &&
           json_is_false(json_object_get(constant, "is_null")) &&
           read_type(json_object_get(constant, "type"), type) &&
           read_value(arena, json_object_get(constant, "value"), *type, out);
}

/* ---- Columns ---- */

const struct field *condition_field(const struct condition_scope *scope, const json_t *expression)
{
    int64_t index = 0;
    if (tree_is(expression, "expression_class", "BOUND_REF")) {
        bool known = tree_integer(json_object_get(expression, "index"), &index) && index >= 0 &&
                     (size_t)index < scope->input_count;
        return known ? scope->inputs[index] : NULL;
    }
    if (!tree_is(expression, "name", "struct_extract"))
        return NULL;
    const struct field *parent = condition_field(scope, child_at(expression, 0));
    const char *name = tree_text(json_object_get(child_at(expression, 1), "value"), "value");
    for (size_t i = 0; parent && parent->type.id == TYPE_STRUCT && i < parent->child_count; i++)
        if (strcasecmp(parent->children[i]->name, name) == 0)
            return parent->children[i];
    return NULL;
}

static bool holds_values_of(const struct field *field, struct type type)
{
    enum type_id id = field->type.id == TYPE_FIXED ? TYPE_BINARY : field->type.id;
    if (id == TYPE_DECIMAL && field->type.scale != type.scale)
        return false;
    return id == type.id || (id == TYPE_FLOAT && type.id == TYPE_DOUBLE);
}

static bool has_date(struct type type)
{
    return type.id == TYPE_DATE || type.id == TYPE_TIMESTAMP || type.id == TYPE_TIMESTAMPTZ;
}

/* ---- Tests of one column ---- */

static struct filter *any_row(const struct condition_scope *scope)
{
    return filter_group(scope->arena, FILTER_AND);
}

static struct filter *bound_time(const struct condition_scope *scope, enum filter_kind kind,
                                 const struct field *field, int64_t micros)
{
    int64_t days = micros / DAY_MICROS - (micros % DAY_MICROS < 0);
    struct value value = {.integer = field->type.id == TYPE_DATE ? days : micros};
    return filter_new(scope->arena, kind, field, value);
}

/* For `at::date = '2024-06-01'`, and for a timestamp against now(), which has a zone. */
static struct filter *compare_cast_time(const struct condition_scope *scope, enum filter_kind kind,
                                        const struct field *field, struct type type, int64_t time)
{
    struct filter *bounds = any_row(scope);
    int64_t unit = type.id == TYPE_DATE ? DAY_MICROS : 1;
    if (kind == FILTER_NOT_EQUAL || time < -CAST_MICROS_MAX / unit || time > CAST_MICROS_MAX / unit)
        return bounds;
    bool shifts = (type.id == TYPE_TIMESTAMPTZ) != (field->type.id == TYPE_TIMESTAMPTZ);
    int64_t slack = shifts && !scope->zone_is_utc ? ZONE_SLACK_MICROS : 0;
    int64_t first = (time + (kind == FILTER_ABOVE)) * unit - slack;
    int64_t last = (time + (kind != FILTER_BELOW)) * unit - 1 + slack;
    if (kind != FILTER_BELOW && kind != FILTER_AT_MOST)
        filter_add(bounds, bound_time(scope, FILTER_AT_LEAST, field, first));
    if (kind != FILTER_ABOVE && kind != FILTER_AT_LEAST)
        filter_add(bounds, bound_time(scope, FILTER_AT_MOST, field, last));
    return bounds;
}

static struct filter *compare(const struct condition_scope *scope, enum filter_kind kind,
                              const json_t *operand, const json_t *constant)
{
    bool is_cast = tree_is(operand, "expression_class", "BOUND_CAST");
    const struct field *field =
        condition_field(scope, is_cast ? json_object_get(operand, "child") : operand);
    struct type type;
    struct type operand_type;
    struct value value;
    if (!field || !read_constant(scope->arena, constant, &type, &value) ||
        !read_type(json_object_get(operand, "return_type"), &operand_type) ||
        operand_type.id != type.id || operand_type.scale != type.scale)
        return any_row(scope);
    if (holds_values_of(field, type))
        return filter_new(scope->arena, kind, field, value);
    if (has_date(type) && has_date(field->type))
        return compare_cast_time(scope, kind, field, type, value.integer);
    return any_row(scope);
}

static struct filter *test_null(const struct condition_scope *scope, enum filter_kind kind,
                                const json_t *operand)
{
    const struct field *field = condition_field(scope, operand);
    if (!field || type_is_nested(field->type))
        return any_row(scope);
    return filter_new(scope->arena, kind, field, (struct value){.is_null = true});
}

/* ---- Expressions. With `negated`, each matches the rows for which it is false, not null. ---- */

static struct filter *translate(const struct condition_scope *scope, const json_t *expression,
                                bool negated);

static const struct comparison *find_comparison(enum filter_kind kind)
{
    const struct comparison *comparison = comparisons;
    while (comparison->kind != kind)
        comparison++;
    return comparison;
}

static struct filter *compare_sides(const struct condition_scope *scope, enum filter_kind kind,
                                    const json_t *left, const json_t *right, bool negated)
{
    kind = negated ? find_comparison(kind)->negated : kind;
    if (tree_is(left, "expression_class", "BOUND_CONSTANT"))
        return compare(scope, find_comparison(kind)->mirrored, right, left);
    return compare(scope, kind, left, right);
}

static struct filter *translate_conjunction(const struct condition_scope *scope,
                                            const json_t *expression, bool negated)
{
    bool needs_all = tree_is(expression, "type", "CONJUNCTION_AND") != negated;
    struct filter *group = filter_group(scope->arena, needs_all ? FILTER_AND : FILTER_OR);
    for (size_t i = 0; i < child_count(expression); i++)
        filter_add(group, translate(scope, child_at(expression, i), negated));
    return group;
}

static struct filter *translate_not(const struct condition_scope *scope, const json_t *expression,
                                    bool negated)
{
    return translate(scope, child_at(expression, 0), !negated);
}

static struct filter *translate_null_test(const struct condition_scope *scope,
                                          const json_t *expression, bool negated)
{
    bool wants_null = tree_is(expression, "type", "OPERATOR_IS_NULL") != negated;
    return test_null(scope, wants_null ? FILTER_IS_NULL : FILTER_NOT_NULL, child_at(expression, 0));
}

static struct filter *translate_in(const struct condition_scope *scope, const json_t *expression,
                                   bool negated)
{
    bool excludes = tree_is(expression, "type", "COMPARE_NOT_IN") != negated;
    struct filter *group = filter_group(scope->arena, excludes ? FILTER_AND : FILTER_OR);
    for (size_t i = 1; i < child_count(expression); i++)
        filter_add(group, compare_sides(scope, FILTER_EQUAL, child_at(expression, 0),
                                        child_at(expression, i), excludes));
    return group;
}

static struct filter *translate_between(const struct condition_scope *scope,
                                        const json_t *expression, bool negated)
{
    const json_t *input = json_object_get(expression, "input");
    bool from_lower = json_is_true(json_object_get(expression, "lower_inclusive"));
    bool to_upper = json_is_true(json_object_get(expression, "upper_inclusive"));
    struct filter *group = filter_group(scope->arena, negated ? FILTER_OR : FILTER_AND);
    filter_add(group, compare_sides(scope, from_lower ? FILTER_AT_LEAST : FILTER_ABOVE, input,
                                    json_object_get(expression, "lower"), negated));
    filter_add(group, compare_sides(scope, to_upper ? FILTER_AT_MOST : FILTER_BELOW, input,
                                    json_object_get(expression, "upper"), negated));
    return group;
}

/* A boolean column that is the whole condition. */
static struct filter *translate_flag(const struct condition_scope *scope, const json_t *expression,
                                     bool negated)
{
    const struct field *field = condition_field(scope, expression);
    if (!field || field->type.id != TYPE_BOOLEAN)
        return any_row(scope);
    return filter_new(scope->arena, FILTER_EQUAL, field, (struct value){.integer = !negated});
}

static struct filter *translate_function(const struct condition_scope *scope,
                                         const json_t *expression, bool negated)
{
    /* The optimizer has made `LIKE 'abc%'` into prefix(). */
    bool tests_prefix = tree_is(expression, "name", "prefix") ||
                        tree_is(expression, "name", "starts_with") ||
                        tree_is(expression, "name", "^@");
    if (tests_prefix && !negated)
        return compare(scope, FILTER_STARTS_WITH, child_at(expression, 0), child_at(expression, 1));
    return translate_flag(scope, expression, negated);
}

static struct filter *translate(const struct condition_scope *scope, const json_t *expression,
                                bool negated)
{
    static const struct {
        const char *type;
        struct filter *(*translate)(const struct condition_scope *scope, const json_t *expression,
                                    bool negated);
    } forms[] = {
        {"CONJUNCTION_AND", translate_conjunction},
        {"CONJUNCTION_OR", translate_conjunction},
        {"OPERATOR_NOT", translate_not},
        {"OPERATOR_IS_NULL", translate_null_test},
        {"OPERATOR_IS_NOT_NULL", translate_null_test},
        {"COMPARE_IN", translate_in},
        {"COMPARE_NOT_IN", translate_in},
        {"COMPARE_BETWEEN", translate_between},
        {"BOUND_FUNCTION", translate_function},
        {"BOUND_REF", translate_flag},
    };
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
        if (tree_is(expression, "type", forms[i].type))
            return forms[i].translate(scope, expression, negated);
    for (size_t i = 0; i < ARRAY_COUNT(comparisons); i++)
        if (tree_is(expression, "type", comparisons[i].name))
            return compare_sides(scope, comparisons[i].kind, json_object_get(expression, "left"),
                                 json_object_get(expression, "right"), negated);
    return any_row(scope);
}

struct filter *condition_to_filter(const struct condition_scope *scope, const json_t *expression)
{
    return translate(scope, expression, false);
}
