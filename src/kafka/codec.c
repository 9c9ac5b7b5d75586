#include "kafka/codec.h"

#include <assert.h>

int8_t read_i8(struct reader *in)
{
    return (int8_t)wire_u8(&in->wire);
}

int16_t read_i16(struct reader *in)
{
    return (int16_t)wire_be16(&in->wire);
}

int32_t read_i32(struct reader *in)
{
    return (int32_t)wire_be32(&in->wire);
}

int64_t read_i64(struct reader *in)
{
    return (int64_t)wire_be64(&in->wire);
}

bool read_bool(struct reader *in)
{
    return read_i8(in) != 0;
}

/* A size that the rest of the request could hold, or -1 for null and after a failure. */
static int64_t read_size(struct reader *in, bool is_string)
{
    int64_t size = in->flexible ? (int64_t)(wire_varint(&in->wire) - 1)
                   : is_string  ? read_i16(in)
                                : read_i32(in);
    if (size < -1 || size > (int64_t)in->wire.left || (is_string && size > INT16_MAX))
        wire_fail(&in->wire);
    return in->wire.failed ? -1 : size;
}

static struct bytes read_sized(struct reader *in, bool is_string)
{
    int64_t size = read_size(in, is_string);
    return size < 0 ? bytes_make(NULL, 0) : wire_bytes(&in->wire, (size_t)size);
}

struct bytes read_nullable_string(struct reader *in)
{
    return read_sized(in, true);
}

struct bytes read_nullable_bytes(struct reader *in)
{
    return read_sized(in, false);
}

struct bytes read_string(struct reader *in)
{
    struct bytes text = read_nullable_string(in);
    if (text.data)
        return text;
    wire_fail(&in->wire);
    return bytes_of("");
}

size_t read_nullable_count(struct reader *in, bool *is_null)
{
    int64_t size = read_size(in, false);
    *is_null = size < 0;
    size_t count = *is_null ? 0 : (size_t)size;
    in->item_count += count;
    if (in->item_count <= REQUEST_ITEMS_MAX)
        return count;
    wire_fail(&in->wire);
    return 0;
}

size_t read_count(struct reader *in)
{
    bool is_null;
    return read_nullable_count(in, &is_null);
}

void read_tags(struct reader *in)
{
    if (!in->flexible)
        return;
    for (uint64_t left = wire_varint(&in->wire); left > 0 && !in->wire.failed; left--) {
        wire_varint(&in->wire);
        wire_take(&in->wire, wire_varint(&in->wire));
    }
}

void write_raw(struct writer *out, struct bytes bytes)
{
    if (out->buffer.size + bytes.size > RESPONSE_BYTES_MAX)
        out->overflowed = true;
    else
        buffer_append(&out->buffer, bytes.data, bytes.size);
}

static void write_integer(struct writer *out, int64_t value, size_t size)
{
    uint8_t bytes[sizeof value];
    store_be64(bytes, (uint64_t)value);
    write_raw(out, bytes_make(bytes + sizeof bytes - size, size));
}

void write_i8(struct writer *out, int8_t value)
{
    write_integer(out, value, sizeof value);
}

void write_i16(struct writer *out, int16_t value)
{
    write_integer(out, value, sizeof value);
}

void write_i32(struct writer *out, int32_t value)
{
    write_integer(out, value, sizeof value);
}

void write_i64(struct writer *out, int64_t value)
{
    write_integer(out, value, sizeof value);
}

void write_bool(struct writer *out, bool value)
{
    write_integer(out, value, 1);
}

static void write_size(struct writer *out, int64_t size, size_t fixed_bytes)
{
    if (!out->flexible)
        write_integer(out, size, fixed_bytes);
    else if (!out->overflowed)
        buffer_varint(&out->buffer, (uint64_t)(size + 1));
}

void write_string(struct writer *out, struct bytes text)
{
    assert(text.size <= INT16_MAX);
    write_size(out, (int64_t)text.size, sizeof(int16_t));
    write_raw(out, text);
}

void write_nullable_string(struct writer *out, struct bytes text)
{
    if (text.data)
        write_string(out, text);
    else
        write_size(out, -1, sizeof(int16_t));
}

void write_text(struct writer *out, const char *text)
{
    write_nullable_string(out, text ? bytes_of(text) : bytes_make(NULL, 0));
}

void write_count(struct writer *out, size_t count)
{
    write_size(out, (int64_t)count, sizeof(int32_t));
}

void write_bytes(struct writer *out, struct bytes bytes)
{
    write_count(out, bytes.size);
    write_raw(out, bytes);
}

void write_tags(struct writer *out)
{
    if (out->flexible)
        write_i8(out, 0);
}
