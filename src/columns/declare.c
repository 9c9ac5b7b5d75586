#include "columns/declare.h"

#include "columns/schema.h"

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
