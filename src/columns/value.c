#include "columns/value.h"

#include <assert.h>
#include <math.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_reals(double a, double b)
{
    if (isnan(a) || isnan(b))
        return COMPARE(!!isnan(a), !!isnan(b));
    return a == b ? COMPARE(!signbit(a), !signbit(b)) : COMPARE(a, b);
}

int value_compare(struct type type, struct value a, struct value b)
{
    assert(!type_is_nested(type));
    switch (type.id) {
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return compare_reals(a.real, b.real);
    case TYPE_DECIMAL:
        return COMPARE(a.unscaled, b.unscaled);
    case TYPE_STRING:
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        return bytes_compare(a.bytes, b.bytes);
    default:
        return COMPARE(a.integer, b.integer);
    }
}

/* The shortest big-endian two's complement. */
static void serialize_decimal(int128 unscaled, struct buffer *out)
{
    int size = 1;
    for (int128 rest = unscaled < 0 ? ~unscaled : unscaled; rest > INT8_MAX; rest >>= 8)
        size++;
    while (size--)
        buffer_byte(out, (uint8_t)((uint128)unscaled >> (8 * size)));
}

void value_serialize(struct type type, struct value value, struct buffer *out)
{
    assert(!type_is_nested(type));
    switch (type.id) {
    case TYPE_BOOLEAN:
        buffer_byte(out, value.integer != 0);
        break;
    case TYPE_INT:
    case TYPE_DATE:
        store_le32(buffer_extend(out, 4), (uint32_t)value.integer);
        break;
    case TYPE_FLOAT: {
        float narrow = (float)value.real;
        buffer_append(out, &narrow, sizeof narrow);
        break;
    }
    case TYPE_DOUBLE:
        buffer_append(out, &value.real, sizeof value.real);
        break;
    case TYPE_DECIMAL:
        serialize_decimal(value.unscaled, out);
        break;
    case TYPE_STRING:
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        buffer_append(out, value.bytes.data, value.bytes.size);
        break;
    default:
        store_le64(buffer_extend(out, 8), (uint64_t)value.integer);
    }
}

static bool deserialize_integer(struct bytes bytes, bool takes_4, bool takes_8, struct value *out)
{
    if (bytes.size == 4 && takes_4)
        out->integer = (int32_t)load_le32(bytes.data);
    else if (bytes.size == 8 && takes_8)
        out->integer = (int64_t)load_le64(bytes.data);
    else
        return false;
    return true;
}

static bool deserialize_real(struct bytes bytes, bool takes_8, struct value *out)
{
    if (bytes.size == sizeof(float)) {
        float narrow;
        memcpy(&narrow, bytes.data, sizeof narrow);
        out->real = narrow;
    } else if (bytes.size == sizeof(double) && takes_8) {
        memcpy(&out->real, bytes.data, sizeof out->real);
    } else {
        return false;
    }
    return true;
}

static bool deserialize_decimal(struct bytes bytes, struct value *out)
{
    if (bytes.size == 0 || bytes.size > sizeof(int128))
        return false;
    uint128 bits = bytes.data[0] & 0x80 ? ~(uint128)0 : 0;
    for (size_t i = 0; i < bytes.size; i++)
        bits = bits << 8 | bytes.data[i];
    out->unscaled = (int128)bits;
    return true;
}

bool value_deserialize(struct type type, struct bytes bytes, struct value *out)
{
    *out = (struct value){0};
    switch (type.id) {
    case TYPE_BOOLEAN:
        out->integer = bytes.size == 1 && bytes.data[0];
        return bytes.size == 1;
    case TYPE_INT:
    case TYPE_DATE:
    case TYPE_LONG:
        return deserialize_integer(bytes, true, type.id == TYPE_LONG, out);
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return deserialize_integer(bytes, false, true, out);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return deserialize_real(bytes, type.id == TYPE_DOUBLE, out);
    case TYPE_DECIMAL:
        return deserialize_decimal(bytes, out);
    case TYPE_UUID:
        out->bytes = bytes;
        return bytes.size == 16;
    case TYPE_STRING:
    case TYPE_FIXED: /* Other writers cut its bounds, as they do binary's. */
    case TYPE_BINARY:
        out->bytes = bytes;
        return true;
    case TYPE_STRUCT:
    case TYPE_LIST:
    case TYPE_MAP:
        break;
    }
    return false;
}
