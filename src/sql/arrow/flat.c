#include "sql/arrow/flat.h"

void flat_pad(struct buffer *out, size_t alignment, size_t ahead)
{
    while ((out->size + ahead) % alignment)
        buffer_byte(out, 0);
}

static void put(struct buffer *out, int64_t value, size_t size)
{
    uint8_t bytes[8];
    store_le64(bytes, (uint64_t)value);
    buffer_append(out, bytes, size);
}

size_t flat_hole(struct buffer *out)
{
    put(out, 0, 4);
    return out->size - 4;
}

/* Aligns an object that starts with 4 bytes of its own, and points the hole at it. */
static void begin(struct buffer *out, size_t hole, int64_t first)
{
    flat_pad(out, 8, 4);
    store_le32(out->data + hole, (uint32_t)(out->size - hole));
    put(out, first, 4);
}

void flat_table(struct buffer *out, size_t hole, struct flat_field *fields, size_t count)
{
    /* Every field gets 8 bytes, which keeps each aligned. */
    flat_pad(out, 2, 0);
    size_t layout = out->size;
    put(out, (int64_t)(4 + 2 * count), 2);
    put(out, (int64_t)(4 + 8 * count), 2);
    for (size_t i = 0; i < count; i++)
        put(out, fields[i].size ? (int64_t)(4 + 8 * i) : 0, 2);
    flat_pad(out, 8, 4);
    begin(out, hole, (int64_t)(out->size - layout));
    for (size_t i = 0; i < count; i++) {
        fields[i].place = out->size;
        put(out, fields[i].value, 8);
    }
}

void flat_string(struct buffer *out, size_t hole, struct bytes text)
{
    flat_structs(out, hole, text, text.size);
    buffer_byte(out, 0);
}

void flat_structs(struct buffer *out, size_t hole, struct bytes structs, size_t count)
{
    begin(out, hole, (int64_t)count);
    buffer_append(out, structs.data, structs.size);
}

size_t flat_holes(struct buffer *out, size_t hole, size_t count)
{
    begin(out, hole, (int64_t)count);
    size_t first = out->size;
    for (size_t i = 0; i < count; i++)
        flat_hole(out);
    return first;
}
