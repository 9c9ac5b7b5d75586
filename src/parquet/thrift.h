/* thrift.h: writes Thrift's compact protocol, as much of it as Parquet's metadata needs. */
#pragma once

#include <assert.h>

#include "base/buffer.h"

enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE = 2,
    THRIFT_I8 = 3,
    THRIFT_I16 = 4,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_DOUBLE = 7,
    THRIFT_BINARY = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
};

/* One struct being written. Give its fields in rising order, at most 15 apart, then end it. */
struct thrift {
    struct buffer *out;
    int last_id;
};

/* Begins the outermost struct, or one that is a list's item. */
static inline struct thrift thrift_begin(struct buffer *out)
{
    return (struct thrift){.out = out};
}

static inline void thrift_end(struct thrift *thrift)
{
    buffer_byte(thrift->out, 0);
}

static inline void thrift_field(struct thrift *thrift, int id, enum thrift_type type)
{
    assert(id > thrift->last_id && id - thrift->last_id <= 15);
    buffer_byte(thrift->out, (uint8_t)((id - thrift->last_id) << 4 | type));
    thrift->last_id = id;
}

static inline void thrift_bool(struct thrift *thrift, int id, bool value)
{
    thrift_field(thrift, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

static inline void thrift_i32(struct thrift *thrift, int id, int64_t value)
{
    assert(value >= INT32_MIN && value <= INT32_MAX);
    thrift_field(thrift, id, THRIFT_I32);
    buffer_zigzag(thrift->out, value);
}

static inline void thrift_i64(struct thrift *thrift, int id, uint64_t value)
{
    thrift_field(thrift, id, THRIFT_I64);
    buffer_zigzag(thrift->out, (int64_t)value);
}

static inline void thrift_binary_item(struct buffer *out, struct bytes value)
{
    buffer_varint(out, value.size);
    buffer_append(out, value.data, value.size);
}

static inline void thrift_binary(struct thrift *thrift, int id, struct bytes value)
{
    thrift_field(thrift, id, THRIFT_BINARY);
    thrift_binary_item(thrift->out, value);
}

static inline struct thrift thrift_struct(struct thrift *thrift, int id)
{
    thrift_field(thrift, id, THRIFT_STRUCT);
    return thrift_begin(thrift->out);
}

/* A struct with no fields, which is how a union names its choice. */
static inline void thrift_empty(struct thrift *thrift, int id)
{
    struct thrift empty = thrift_struct(thrift, id);
    thrift_end(&empty);
}

/* The items follow; an i32 is a buffer_zigzag. */
static inline void thrift_list(struct thrift *thrift, int id, enum thrift_type type, size_t count)
{
    thrift_field(thrift, id, THRIFT_LIST);
    buffer_byte(thrift->out, (uint8_t)((count < 15 ? count : 15) << 4 | type));
    if (count >= 15)
        buffer_varint(thrift->out, count);
}
