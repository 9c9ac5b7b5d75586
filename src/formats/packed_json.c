/* A packed value as JSON. */
#include "formats/packed.h"
#include "formats/value_json.h"

static void format_primitive(struct type type, struct bytes packed, bool as_name,
                             struct buffer *out)
{
    value_format_json(type, packed_value(type, packed), as_name, out);
}

/* Whether the fields that `parent` still has come in its order. */
static bool is_in_order(const struct field *parent, struct bytes packed)
{
    struct wire fields = wire_make(packed);
    size_t last = 0;
    for (struct packed_field field; packed_next(&fields, &field);) {
        size_t index = last;
        if (!packed_locate(parent, field.id, &index))
            continue;
        TRY(index >= last);
        last = index;
    }
    return true;
}

static void format_fields(const struct field *parent, struct bytes packed, struct buffer *out)
{
    struct wire fields = wire_make(packed);
    struct packed_field next = {0};
    size_t next_index = 0;
    bool has_next = false;
    enum { ORDER_UNKNOWN, ORDER_KEPT, ORDER_CHANGED } order = ORDER_UNKNOWN;
    uint8_t separator = '{';
    for (size_t i = 0; i < parent->child_count; i++) {
        while (!has_next && packed_next(&fields, &next))
            has_next = packed_locate(parent, next.id, &next_index);
        struct bytes value = has_next && next_index == i ? next.value : bytes_make(NULL, 0);
        has_next &= next_index != i;
        const struct field *field = parent->children[i];
        /* A field that is not next is null, unless the columns have been reordered. */
        if (has_next && order == ORDER_UNKNOWN)
            order = is_in_order(parent, packed) ? ORDER_KEPT : ORDER_CHANGED;
        if (order == ORDER_CHANGED)
            value = packed_find(packed, field->id);
        buffer_byte(out, separator);
        separator = ',';
        buffer_json_string(out, bytes_of(field->name));
        buffer_byte(out, ':');
        packed_format_value(field, value, out);
    }
    buffer_text(out, separator == '{' ? "{}" : "}");
}

static void format_elements(const struct field *field, struct bytes packed, struct buffer *out)
{
    bool is_map = field->type.id == TYPE_MAP;
    struct wire elements = wire_make(packed);
    struct bytes value;
    buffer_byte(out, is_map ? '{' : '[');
    for (size_t i = 0; packed_next_element(&elements, &value); i++) {
        if (i > 0)
            buffer_byte(out, is_map && i % 2 ? ':' : ',');
        if (is_map && i % 2 == 0)
            format_primitive(field->children[0]->type, value, true, out);
        else
            packed_format_value(field->children[is_map], value, out);
    }
    buffer_byte(out, is_map ? '}' : ']');
}

void packed_format_value(const struct field *field, struct bytes value, struct buffer *out)
{
    if (!value.data)
        buffer_text(out, "null");
    else if (!type_is_nested(field->type))
        format_primitive(field->type, value, false, out);
    else if (field->type.id == TYPE_STRUCT)
        format_fields(field, value, out);
    else
        format_elements(field, value, out);
}
