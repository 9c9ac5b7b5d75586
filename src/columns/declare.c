#include "columns/declare.h"

static bool check_same_type(const struct field *known, const struct field *column,
                            struct error *err)
{
    struct buffer has = {0};
    struct buffer wants = {0};
    field_format_type(known, &has);
    field_format_type(column, &wants);
    bool ok = bytes_equal(buffer_bytes(&has), buffer_bytes(&wants)) ||
              error_set(err, ERROR_INVALID, "column \"%s\" is already declared as %s, not %s",
                        known->name, buffer_string(&has), buffer_string(&wants));
    buffer_free(&has);
    buffer_free(&wants);
    return ok;
}

/* Appends those of `added`, which was parsed from `spelling`, that are not declared already. */
static bool declare_columns(const struct schema *declared, struct schema *added,
                            const char *spelling, struct buffer *text, struct error *err)
{
    size_t given_count = added->root.child_count;
    for (size_t i = given_count; i-- > 0;) {
        struct field *column = added->root.children[i];
        const struct field *known = field_find_child(&declared->root, bytes_of(column->name));
        if (known) {
            TRY(check_same_type(known, column, err));
            schema_remove(column);
        }
    }
    if (added->root.child_count == 0)
        return true;
    buffer_text(text, declared->root.child_count ? ", " : "");
    if (added->root.child_count == given_count) {
        buffer_text(text, spelling);
        return true;
    }
    struct buffer rest = {0};
    field_format_type(&added->root, &rest);
    buffer_append(text, rest.data + strlen("struct<"), rest.size - strlen("struct<>"));
    buffer_free(&rest);
    return true;
}

bool declare_more(const char *declared, const char *more, struct buffer *out, struct error *err)
{
    buffer_text(out, declared);
    while (out->size > 0 && strchr(", \t\r\n", out->data[out->size - 1]))
        out->size--;
    struct schema *known = out->size == 0 ? schema_new() : NULL;
    struct schema *added = NULL;
    bool ok = (known || schema_parse(buffer_string(out), &known, err)) &&
              schema_parse(more, &added, err) && declare_columns(known, added, more, out, err);
    schema_free(added);
    schema_free(known);
    return ok;
}

static bool refuse_type(const struct field *field, const struct field *declared, struct error *err)
{
    struct buffer text = {0};
    buffer_text(&text, "column \"");
    field_format_path(field, &text);
    buffer_text(&text, "\" has type ");
    field_format_type(field, &text);
    buffer_text(&text, ", and tarn.columns gives it ");
    field_format_type(declared, &text);
    error_format(err, ERROR_INVALID, "%s", buffer_string(&text));
    buffer_free(&text);
    return error_hint(err, "Declare the type that the column has, or change that with --retype.");
}

static bool refuse_clash(const struct schema *schema, const struct field *declared,
                         struct error *err)
{
    struct buffer path = {0};
    field_format_path(declared, &path);
    bool clashes = schema_find_path(schema, buffer_string(&path)) != NULL;
    if (clashes) {
        error_format(err, ERROR_INVALID, "another column already has the dotted path \"%s\"",
                     buffer_string(&path));
        error_format_hint(err, "Give the new column another name.");
    }
    buffer_free(&path);
    for (size_t i = 0; !clashes && i < declared->child_count; i++)
        clashes = refuse_clash(schema, declared->children[i], err);
    return clashes;
}

/* New top-level columns go before tarn's own. */
static size_t place_for_column(const struct field *parent)
{
    size_t index = 0;
    while (index < parent->child_count &&
           (parent->parent || strcmp(parent->children[index]->name, COLUMN_KAFKA) != 0))
        index++;
    return index;
}

static bool add_declared(struct schema *schema, struct field *parent, const struct field *declared,
                         struct error *err)
{
    for (size_t i = 0; i < declared->child_count; i++) {
        const struct field *wanted = declared->children[i];
        struct field *field = field_find_child(parent, bytes_of(wanted->name));
        if (!field) {
            TRY(!refuse_clash(schema, wanted, err));
            schema_add_copy(schema, parent, place_for_column(parent), wanted);
        } else if (type_equal(field->type, wanted->type)) {
            TRY(add_declared(schema, field, wanted, err));
        } else {
            return refuse_type(field, wanted, err);
        }
    }
    return true;
}

static bool check_column_count(const struct schema *schema, struct error *err)
{
    size_t count = 0;
    for (size_t i = place_for_column(&schema->root); i > 0; i--)
        count += field_count_leaves(schema->root.children[i - 1]);
    if (count <= SCHEMA_COLUMNS_MAX)
        return true;
    error_format(err, ERROR_LIMIT, "the table would have %zu columns, and the limit is %d", count,
                 SCHEMA_COLUMNS_MAX);
    return error_hint(err, "Declare fewer, or keep rarely used fields in a map or a string.");
}

bool declare_in_schema(struct schema *schema, const char *columns, struct error *err)
{
    if (columns[0] == '\0')
        return true;
    struct schema *declared = NULL;
    bool ok = schema_parse(columns, &declared, err) &&
              add_declared(schema, &schema->root, &declared->root, err) &&
              check_column_count(schema, err);
    schema_free(declared);
    return ok;
}

static struct field *add_last(struct schema *schema, struct field *parent, const char *name,
                              enum type_id type)
{
    return schema_add(schema, parent, parent->child_count, bytes_of(name),
                      (struct type){.id = type});
}

static void add_kafka_column(struct schema *schema)
{
    struct field *kafka = add_last(schema, &schema->root, COLUMN_KAFKA, TYPE_STRUCT);
    add_last(schema, kafka, "partition", TYPE_INT);
    add_last(schema, kafka, "offset", TYPE_LONG);
    add_last(schema, kafka, "timestamp", TYPE_TIMESTAMPTZ);
    add_last(schema, kafka, "key", TYPE_BINARY);
    struct field *headers = add_last(schema, kafka, "headers", TYPE_LIST);
    struct field *header = add_last(schema, headers, "element", TYPE_STRUCT);
    add_last(schema, header, "key", TYPE_STRING);
    add_last(schema, header, "value", TYPE_BINARY);
    add_last(schema, kafka, "schema_id", TYPE_INT);
}

/* Another engine may have dropped any of them. */
void declare_own_columns(struct schema *schema)
{
    if (!field_find_child(&schema->root, bytes_of(COLUMN_KAFKA)))
        add_kafka_column(schema);
    if (!field_find_child(&schema->root, bytes_of(COLUMN_RAW)))
        add_last(schema, &schema->root, COLUMN_RAW, TYPE_BINARY);
    if (!field_find_child(&schema->root, bytes_of(COLUMN_RESCUED)))
        add_last(schema, &schema->root, COLUMN_RESCUED, TYPE_STRING);
}

struct field *declare_kafka_extras(struct schema *schema)
{
    struct field *kafka = field_find_child(&schema->root, bytes_of(COLUMN_KAFKA));
    if (field_find_child(kafka, bytes_of("message")))
        return NULL;
    add_last(schema, kafka, "message", TYPE_STRING);
    struct field *nanos = add_last(schema, kafka, "nanos", TYPE_MAP);
    add_last(schema, nanos, "key", TYPE_INT)->required = true;
    return add_last(schema, nanos, "value", TYPE_INT);
}
