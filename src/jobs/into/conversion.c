/* The SQL that gives each of a result's values its column's type, or fails. */
#include "jobs/into/result.h"
#include "sql/layout.h"

#define RESULT_LOSS_MARK " without loss"

struct conversion {
    const struct result *result;
    struct arena arena;
    struct buffer text; /* for one piece at a time */
};

/* A value as the result has it, and the field that it goes to. */
struct pairing {
    const char *value; /* an expression */
    const struct field *given;
    const struct field *field;
};

#define FORMAT(conversion, ...) arena_printf(&(conversion)->arena, __VA_ARGS__)

static const char *take_text(struct conversion *conversion)
{
    const char *text = arena_strdup(&conversion->arena, buffer_string(&conversion->text));
    conversion->text.size = 0;
    return text;
}

static const char *type_text(struct conversion *conversion, const struct field *field)
{
    layout_format_type(field, &conversion->text);
    return take_text(conversion);
}

static const char *quoted(struct conversion *conversion, const char *text)
{
    duck_quote_string(&conversion->text, text);
    return take_text(conversion);
}

/* `converted` where `is_exact` holds, and otherwise an error that shows the value. */
static const char *guarded(struct conversion *conversion, struct pairing pairing,
                           const char *is_exact, const char *converted)
{
    struct buffer *text = &conversion->text;
    buffer_text(text, "column \"");
    field_format_path(pairing.field, text);
    buffer_text(text, "\" has type ");
    field_format_type(pairing.field, text);
    buffer_text(text, ", which cannot hold ");
    const char *message = quoted(conversion, take_text(conversion));
    return FORMAT(conversion,
                  "CASE WHEN %s IS NULL THEN NULL WHEN %s THEN %s "
                  "ELSE error(%s || left(%s::VARCHAR, 100) || '" RESULT_LOSS_MARK "') END::%s",
                  pairing.value, is_exact, converted, message, pairing.value,
                  type_text(conversion, pairing.field));
}

/* DuckDB rounds '1.5' to an integer and cuts a time off a date, so a wider type must agree. */
static const char *text_is_exact(struct conversion *conversion, struct pairing pairing,
                                 const char *cast)
{
    const char *value = pairing.value;
    switch (pairing.field->type.id) {
    case TYPE_INT:
    case TYPE_LONG:
    case TYPE_DECIMAL:
        return FORMAT(conversion,
                      "coalesce(TRY_CAST(%s AS DECIMAL(38, 18)) = TRY_CAST(%s AS DECIMAL(38, 18)), "
                      "TRY_CAST(%s AS DOUBLE) = %s::VARCHAR::DOUBLE)",
                      value, cast, value, cast);
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
        return FORMAT(conversion, "TRY_CAST(%s AS TIMESTAMPTZ) = %s::TIMESTAMPTZ", value, cast);
    default:
        return FORMAT(conversion, "%s IS NOT NULL", cast);
    }
}

static const char *convert_primitive(struct conversion *conversion, struct pairing pairing)
{
    const char *value = pairing.value;
    const char *from = conversion->result->duck_types[pairing.given->id];
    const char *to = type_text(conversion, pairing.field);
    enum type_id given = pairing.given->type.id;
    enum type_id id = pairing.field->type.id;
    if (id == TYPE_STRING && given == TYPE_BINARY) {
        const char *decoded = FORMAT(conversion, "TRY(decode(%s))", value);
        return guarded(conversion, pairing, FORMAT(conversion, "%s IS NOT NULL", decoded), decoded);
    }
    if (id == TYPE_STRING)
        return FORMAT(conversion, "%s::VARCHAR", value);
    if (given == TYPE_STRING)
        value = pairing.value = FORMAT(conversion, "%s::VARCHAR", value);
    if (id == TYPE_BINARY || id == TYPE_FIXED) {
        if (given != TYPE_STRING && given != TYPE_BINARY)
            return guarded(conversion, pairing, "false", "NULL");
        const char *bytes = given == TYPE_STRING ? FORMAT(conversion, "encode(%s)", value) : value;
        const char *fits =
            FORMAT(conversion, "octet_length(%s) = %u", bytes, pairing.field->type.length);
        return id == TYPE_FIXED ? guarded(conversion, pairing, fits, bytes) : bytes;
    }
    bool may_be_infinite = id == TYPE_DATE || id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMPTZ;
    if (strcmp(from, to) == 0 && !may_be_infinite)
        return value;
    const char *cast = FORMAT(conversion, "TRY_CAST(%s AS %s)", value, to);
    const char *is_exact = given == TYPE_STRING
                               ? text_is_exact(conversion, pairing, cast)
                               : FORMAT(conversion, "TRY_CAST(%s AS %s) = %s", cast, from, value);
    if (may_be_infinite)
        is_exact = FORMAT(conversion, "%s AND isfinite(%s)", is_exact, cast);
    return guarded(conversion, pairing, is_exact, cast);
}

static const char *convert_value(struct conversion *conversion, struct pairing pairing);

static const char *convert_struct(struct conversion *conversion, struct pairing pairing)
{
    struct buffer members = {0};
    for (size_t i = 0; i < pairing.field->child_count; i++) {
        const struct field *field = pairing.field->children[i];
        struct pairing member = {.given = field_find_child(pairing.given, bytes_of(field->name)),
                                 .field = field};
        if (member.given)
            member.value = FORMAT(conversion, "struct_extract(%s, %s)", pairing.value,
                                  quoted(conversion, member.given->name));
        buffer_text(&members, i ? ", " : "");
        duck_quote_string(&members, field->name);
        buffer_printf(&members, ": %s", convert_value(conversion, member));
    }
    const char *text = FORMAT(conversion, "CASE WHEN %s IS NOT NULL THEN {%s} END", pairing.value,
                              buffer_string(&members));
    buffer_free(&members);
    return text;
}

static const char *convert_child(struct conversion *conversion, struct pairing parent, size_t index,
                                 const char *value)
{
    return convert_value(conversion, (struct pairing){value, parent.given->children[index],
                                                      parent.field->children[index]});
}

static const char *convert_value(struct conversion *conversion, struct pairing pairing)
{
    if (!pairing.given)
        return FORMAT(conversion, "NULL::%s", type_text(conversion, pairing.field));
    struct type type = pairing.field->type;
    if (!type_is_nested(type) && !type_is_nested(pairing.given->type))
        return convert_primitive(conversion, pairing);
    /* A bare NULL has some primitive type, and suits any column. */
    if (type.id != pairing.given->type.id)
        return guarded(conversion, pairing, "false", "NULL");
    if (type.id == TYPE_STRUCT)
        return convert_struct(conversion, pairing);
    const char *item = FORMAT(conversion, "item%d", pairing.given->id);
    if (type.id == TYPE_LIST)
        return FORMAT(conversion, "list_transform(%s, lambda %s: %s)", pairing.value, item,
                      convert_child(conversion, pairing, 0, item));
    const char *key = convert_child(conversion, pairing, 0, FORMAT(conversion, "%s['key']", item));
    const char *value =
        convert_child(conversion, pairing, 1, FORMAT(conversion, "%s['value']", item));
    return FORMAT(conversion,
                  "map_from_entries(list_transform(map_entries(%s), "
                  "lambda %s: {'key': %s, 'value': %s}))",
                  pairing.value, item, key, value);
}

void result_format_query(const struct result *result, const char *sql, const struct schema *schema,
                         struct buffer *out)
{
    struct conversion conversion = {.result = result};
    const struct field *root = &result->schema->root;
    buffer_printf(out, "FROM (%s\n) AS given(", sql);
    for (size_t i = 0; i < root->child_count; i++)
        buffer_printf(out, "%sgiven%d", i ? ", " : "", root->children[i]->id);
    buffer_text(out, ") SELECT ");
    for (size_t i = 0; i < schema->root.child_count; i++) {
        const struct field *field = schema->root.children[i];
        struct pairing pairing = {.given = field_find_child(root, bytes_of(field->name)),
                                  .field = field};
        if (pairing.given)
            pairing.value = FORMAT(&conversion, "given%d", pairing.given->id);
        const char *value = convert_value(&conversion, pairing);
        buffer_printf(out, "%s(%s)::%s AS ", i ? ", " : "", value, type_text(&conversion, field));
        duck_quote_name(out, field->name);
    }
    buffer_free(&conversion.text);
    arena_free(&conversion.arena);
}

void result_explain_failure(struct error *err)
{
    char *start = strstr(err->message, "column \"");
    char *end = strstr(err->message, RESULT_LOSS_MARK);
    if (!start || !end || end < start)
        return;
    end[strlen(RESULT_LOSS_MARK)] = '\0';
    memmove(err->message, start, strlen(start) + 1);
    error_format_hint(err, "Nothing was written. Round or cast the value in the query, or change "
                           "the column with `tarn alter --retype`.");
}
