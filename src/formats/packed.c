#include "formats/packed.h"

#include <math.h>

static size_t varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static bool is_integer(enum type_id type)
{
    return type <= TYPE_LONG || (type >= TYPE_DATE && type <= TYPE_TIMESTAMPTZ);
}

static bool is_null(const struct column *column, uint32_t slot)
{
    return slot >= column->count || !column->valid[slot];
}

/* A size is written before its value is known, so it gets one byte, and more if it needs them. */
static size_t open_sized(struct buffer *out)
{
    buffer_byte(out, 0);
    return out->size;
}

static void close_sized(struct buffer *out, size_t start, size_t bias)
{
    size_t size = out->size - start;
    size_t more = varint_size(size + bias) - 1;
    if (more) {
        buffer_extend(out, more);
        memmove(out->data + start + more, out->data + start, size);
    }
    put_varint(out->data + start - 1, size + bias);
}

static void write_primitive(struct type type, struct value value, struct buffer *out)
{
    if (is_integer(type.id)) {
        buffer_zigzag(out, value.integer);
    } else if (type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE) {
        value.real = isnan(value.real) ? NAN : value.real;
        value_serialize((struct type){.id = TYPE_DOUBLE}, value, out);
    } else {
        value_serialize(type, value, out);
    }
}

static void write_value(const struct column *column, uint32_t slot, struct buffer *out);

static void write_elements(const struct column *column, uint32_t slot, struct buffer *out)
{
    for (uint32_t element = column->offsets[slot]; element < column->offsets[slot + 1]; element++) {
        for (size_t i = 0; i < column->field->child_count; i++) {
            size_t start = open_sized(out);
            if (is_null(&column->children[i], element))
                continue;
            write_value(&column->children[i], element, out);
            close_sized(out, start, 1);
        }
    }
}

static void write_value(const struct column *column, uint32_t slot, struct buffer *out)
{
    const struct field *field = column->field;
    if (!type_is_nested(field->type))
        write_primitive(field->type, column_get(column, slot), out);
    else if (field->type.id != TYPE_STRUCT)
        write_elements(column, slot, out);
    else
        for (size_t i = 0; i < field->child_count; i++)
            packed_write_field(&column->children[i], slot, out);
}

static inline void write_text(const struct column *column, uint32_t slot, struct buffer *out)
{
    const uint8_t *text = column->data.data + column->offsets[slot];
    size_t size = column->offsets[slot + 1] - column->offsets[slot];
    uint8_t *at = put_varint(buffer_reserve(out, size + 16), (uint64_t)column->field->id);
    at = put_varint(at, size);
    if (size - 1 < 48) /* Both buffers have slack, and a fixed size needs no call. */
        memcpy(at, text, 48);
    else if (size)
        memcpy(at, text, size);
    out->size = (size_t)(at - out->data) + size;
}

static inline void write_integer(int32_t id, int64_t value, struct buffer *out)
{
    uint8_t *size = put_varint(buffer_reserve(out, 16), (uint64_t)id);
    uint8_t *end = put_varint(size + 1, zigzag(value));
    *size = (uint8_t)(end - size - 1);
    out->size = (size_t)(end - out->data);
}

static inline void write_field(const struct column *column, uint32_t slot, struct buffer *out)
{
    const struct field *field = column->field;
    if (is_null(column, slot))
        return;
    if (field->type.id == TYPE_STRING || field->type.id == TYPE_BINARY) {
        write_text(column, slot, out);
    } else if (is_integer(field->type.id) && column->width == sizeof(int64_t)) {
        write_integer(field->id, ((const int64_t *)column->values)[slot], out);
    } else if (is_integer(field->type.id) && column->width == sizeof(int32_t)) {
        write_integer(field->id, ((const int32_t *)column->values)[slot], out);
    } else {
        buffer_varint(out, (uint64_t)field->id);
        size_t start = open_sized(out);
        write_value(column, slot, out);
        close_sized(out, start, 0);
    }
}

void packed_write_field(const struct column *column, uint32_t row, struct buffer *out)
{
    write_field(column, row, out);
}

void packed_write(const struct rows *rows, uint32_t row, struct buffer *out)
{
    for (size_t i = 0; i < rows->schema->root.child_count; i++) {
        const struct column *column = &rows->root.children[i];
        if (column->field->type.id != TYPE_STRUCT || strcmp(column->field->name, COLUMN_KAFKA) != 0)
            write_field(column, row, out);
    }
}

void packed_write_value(const struct field *field, struct value value, struct buffer *out)
{
    if (is_integer(field->type.id)) {
        write_integer(field->id, value.integer, out);
    } else if (field->type.id >= TYPE_STRING) {
        uint8_t *at = put_varint(buffer_reserve(out, 16), (uint64_t)field->id);
        out->size = (size_t)(put_varint(at, value.bytes.size) - out->data);
        buffer_append(out, value.bytes.data, value.bytes.size);
    } else {
        buffer_varint(out, (uint64_t)field->id);
        size_t start = open_sized(out);
        write_primitive(field->type, value, out);
        close_sized(out, start, 0);
    }
}

void packed_write_element(struct type type, struct value value, struct buffer *out)
{
    size_t start = open_sized(out);
    if (value.is_null)
        return;
    write_primitive(type, value, out);
    close_sized(out, start, 1);
}

bool packed_next_element(struct wire *elements, struct bytes *out)
{
    if (elements->left == 0)
        return false;
    uint64_t size = wire_varint(elements);
    *out = size ? wire_bytes(elements, size - 1) : bytes_make(NULL, 0);
    return !elements->failed;
}

struct bytes packed_find(struct bytes packed, int32_t field_id)
{
    struct wire fields = wire_make(packed);
    for (struct packed_field field; packed_next(&fields, &field);)
        if (field.id == field_id)
            return field.value;
    return bytes_make(NULL, 0);
}

struct value packed_value(struct type type, struct bytes value)
{
    struct value out = {.is_null = !value.data};
    struct wire wire = wire_make(value);
    if (out.is_null)
        return out;
    if (is_integer(type.id))
        out.integer = wire_zigzag(&wire);
    else if (type.id == TYPE_FLOAT)
        out.is_null = !value_deserialize((struct type){.id = TYPE_DOUBLE}, value, &out);
    else
        out.is_null = !value_deserialize(type, value, &out);
    return out;
}

int packed_compare(const struct field *field, struct bytes a, struct bytes b)
{
    if (!a.data || !b.data)
        return (a.data != NULL) - (b.data != NULL);
    struct type type = field->type;
    return type_is_nested(type) ? 0
                                : value_compare(type, packed_value(type, a), packed_value(type, b));
}

static bool same_value(const struct field *field, struct bytes a, struct bytes b);

/* Steps through both together for as long as they have the same fields, as most pairs do. */
static bool same_fields(const struct field *parent, struct bytes a, struct bytes b)
{
    struct wire left = wire_make(a);
    struct wire right = wire_make(b);
    size_t index = 0;
    for (struct packed_field x, y;
         packed_next(&left, &x) && packed_next(&right, &y) && x.id == y.id;) {
        if (!bytes_equal(x.value, y.value) && packed_locate(parent, x.id, &index))
            TRY(same_value(parent->children[index], x.value, y.value));
        a = bytes_make(left.next, left.left);
        b = bytes_make(right.next, right.left);
    }
    for (int side = 0; side < 2; side++) {
        struct wire fields = wire_make(side ? b : a);
        for (struct packed_field x; packed_next(&fields, &x);)
            if (packed_locate(parent, x.id, &index))
                TRY(same_value(parent->children[index], x.value, packed_find(side ? a : b, x.id)));
    }
    return true;
}

static bool same_value(const struct field *field, struct bytes a, struct bytes b)
{
    if (!a.data || !b.data)
        return a.data == b.data;
    if (!type_is_nested(field->type))
        return bytes_equal(a, b);
    if (field->type.id == TYPE_STRUCT)
        return same_fields(field, a, b);
    struct wire left = wire_make(a);
    struct wire right = wire_make(b);
    for (size_t i = 0; packed_next_element(&left, &a); i++)
        TRY(packed_next_element(&right, &b) &&
            same_value(field->children[i % field->child_count], a, b));
    return right.left == 0;
}

bool packed_same(const struct schema *schema, struct bytes a, struct bytes b)
{
    return same_fields(&schema->root, a, b);
}

static void read_value(struct column *column, uint32_t slot, struct bytes value);

static void read_fields(struct column *parent, uint32_t slot, struct bytes packed)
{
    struct wire fields = wire_make(packed);
    size_t index = 0;
    for (struct packed_field field; packed_next(&fields, &field);)
        if (packed_locate(parent->field, field.id, &index))
            read_value(&parent->children[index], slot, field.value);
}

static void read_elements(struct column *column, uint32_t slot, struct bytes packed)
{
    struct wire elements = wire_make(packed);
    struct bytes value;
    uint32_t element = 0;
    column_open_list(column, slot);
    for (size_t i = 0; packed_next_element(&elements, &value); i++) {
        size_t child = i % column->field->child_count;
        if (child == 0)
            element = column_add_element(column);
        if (value.data)
            read_value(&column->children[child], element, value);
    }
}

static void read_value(struct column *column, uint32_t slot, struct bytes value)
{
    struct type type = column->field->type;
    if (!type_is_nested(type)) {
        column_put(column, slot, packed_value(type, value));
    } else if (type.id == TYPE_STRUCT) {
        column_open(column, slot);
        read_fields(column, slot, value);
    } else {
        read_elements(column, slot, value);
    }
}

void packed_read(struct bytes packed, struct rows *rows)
{
    read_fields(&rows->root, rows->count, packed);
}
