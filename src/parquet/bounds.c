#include "parquet/bounds.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>
#include <utf8proc.h>

enum { SURROGATE_FIRST = 0xd800, SURROGATE_END = 0xe000, CODE_POINT_MAX = 0x10ffff };

void bounds_reset(struct bounds *bounds)
{
    bounds->lower.known = false;
    bounds->upper.known = false;
    bounds->nan_count = 0;
}

void bounds_free(struct bounds *bounds)
{
    buffer_free(&bounds->lower.bytes);
    buffer_free(&bounds->upper.bytes);
    *bounds = (struct bounds){0};
}

struct bytes bound_bytes(const struct bound *bound)
{
    if (!bound->known)
        return bytes_make(NULL, 0);
    return bound->bytes.size ? buffer_bytes(&bound->bytes) : bytes_of("");
}

static struct value deserialize(struct type type, struct bytes bytes)
{
    struct value value;
    bool ok = value_deserialize(type, bytes, &value);
    assert(ok);
    return value;
}

/* Iceberg's serialization is Parquet's PLAIN, but for two things: a decimal takes its column's
 * width, and a zero takes the sign that makes the bound hold for both zeros. */
struct bytes bound_as_plain(struct type type, struct bytes bound, bool is_upper,
                            uint8_t room[BOUND_ROOM_BYTES])
{
    struct physical physical = physical_of(type);
    struct value value = deserialize(type, bound);
    if (type.id == TYPE_DECIMAL) {
        values_store_decimal(physical, value.unscaled, room);
    } else if ((type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE) && value.real == 0) {
        memset(room, 0, physical.width);
        room[physical.width - 1] = is_upper ? 0 : 0x80;
    } else {
        return bound;
    }
    return bytes_make(room, physical.width);
}

/* `direction` is -1 for a lower bound and 1 for an upper. */
static void widen(struct bound *bound, int direction, struct type type, struct value value)
{
    if (bound->known) {
        int order = value_compare(type, value, deserialize(type, bound_bytes(bound)));
        if (direction < 0 ? order >= 0 : order <= 0)
            return;
    }
    bound->known = true;
    bound->bytes.size = 0;
    value_serialize(type, value, &bound->bytes);
}

static void add_range(struct bounds *bounds, struct type type, struct value low, struct value high)
{
    widen(&bounds->lower, -1, type, low);
    widen(&bounds->upper, 1, type, high);
}

void bounds_add_serialized(struct bounds *bounds, struct type type, struct bytes bytes)
{
    struct value value = deserialize(type, bytes);
    add_range(bounds, type, value, value);
}

static struct value integer_value(struct type type, int64_t integer)
{
    return type.id == TYPE_DECIMAL ? (struct value){.unscaled = integer}
                                   : (struct value){.integer = integer};
}

#define DEFINE_ADD_INTEGERS(bits)                                                                  \
    static void add_int##bits(struct bounds *bounds, struct type type,                             \
                              const struct values *values)                                         \
    {                                                                                              \
        const int##bits##_t *numbers = (const int##bits##_t *)values->data;                        \
        int##bits##_t low = numbers[0];                                                            \
        int##bits##_t high = numbers[0];                                                           \
        for (size_t i = 0; i < values->count; i++) {                                               \
            low = MIN(low, numbers[i]);                                                            \
            high = MAX(high, numbers[i]);                                                          \
        }                                                                                          \
        add_range(bounds, type, integer_value(type, low), integer_value(type, high));              \
    }
DEFINE_ADD_INTEGERS(8)
DEFINE_ADD_INTEGERS(32)
DEFINE_ADD_INTEGERS(64)

/* Turns a double's bits into an integer of the same order, with -0.0 below +0.0, and back. */
static inline int64_t flip_negative(int64_t bits)
{
    return bits ^ (int64_t)((uint64_t)(bits >> 63) >> 1);
}

static struct value real_value(int64_t ordered)
{
    int64_t bits = flip_negative(ordered);
    struct value value = {0};
    memcpy(&value.real, &bits, sizeof bits);
    return value;
}

static void add_reals(struct bounds *bounds, struct type type, const struct values *values)
{
    int64_t low = INT64_MAX;
    int64_t high = INT64_MIN;
    size_t nan_count = 0;
    for (size_t i = 0; i < values->count; i++) {
        double real = type.id == TYPE_FLOAT ? ((const float *)values->data)[i]
                                            : ((const double *)values->data)[i];
        if (UNLIKELY(isnan(real))) {
            nan_count++;
            continue;
        }
        int64_t ordered = flip_negative((int64_t)load_le64(&real));
        low = MIN(low, ordered);
        high = MAX(high, ordered);
    }
    bounds->nan_count += nan_count;
    if (nan_count < values->count)
        add_range(bounds, type, real_value(low), real_value(high));
}

static void add_wide_decimals(struct bounds *bounds, struct type type, const struct values *values)
{
    struct value low = deserialize(type, values_bytes(values, 0));
    struct value high = low;
    for (size_t i = 1; i < values->count; i++) {
        int128 unscaled = deserialize(type, values_bytes(values, i)).unscaled;
        low.unscaled = MIN(low.unscaled, unscaled);
        high.unscaled = MAX(high.unscaled, unscaled);
    }
    add_range(bounds, type, low, high);
}

/* The first 8 bytes as a number, padded with zeros. Unequal prefixes order as their values do. */
static inline uint64_t prefix_of(struct bytes bytes, bool has_slack)
{
    if (bytes.size >= 8)
        return load_be64(bytes.data);
    if (has_slack)
        return load_be64(bytes.data) & ~(UINT64_MAX >> 8 * bytes.size);
    uint8_t padded[8] = {0};
    memcpy(padded, bytes.data, bytes.size);
    return load_be64(padded);
}

static void add_bytes(struct bounds *bounds, struct type type, const struct values *values)
{
    bool has_slack = values->physical.id == PHYSICAL_BYTE_ARRAY;
    struct bytes low = values_bytes(values, 0);
    struct bytes high = low;
    uint64_t low_prefix = prefix_of(low, has_slack);
    uint64_t high_prefix = low_prefix;
    for (size_t i = 1; i < values->count; i++) {
        struct bytes bytes = values_bytes(values, i);
        uint64_t prefix = prefix_of(bytes, has_slack);
        if (UNLIKELY(prefix <= low_prefix) && bytes_compare(bytes, low) < 0) {
            low = bytes;
            low_prefix = prefix;
        } else if (UNLIKELY(prefix >= high_prefix) && bytes_compare(bytes, high) > 0) {
            high = bytes;
            high_prefix = prefix;
        }
    }
    add_range(bounds, type, (struct value){.bytes = low}, (struct value){.bytes = high});
}

void bounds_add_values(struct bounds *bounds, struct type type, const struct values *values)
{
    /* Java orders UUIDs as signed numbers, and would skip files and row groups that it needs. */
    if (values->count == 0 || type.id == TYPE_UUID)
        return;
    switch (values->physical.id) {
    case PHYSICAL_BOOLEAN:
        add_int8(bounds, type, values);
        break;
    case PHYSICAL_INT32:
        add_int32(bounds, type, values);
        break;
    case PHYSICAL_INT64:
        add_int64(bounds, type, values);
        break;
    case PHYSICAL_FLOAT:
    case PHYSICAL_DOUBLE:
        add_reals(bounds, type, values);
        break;
    case PHYSICAL_BYTE_ARRAY:
    case PHYSICAL_FIXED:
        (type.id == TYPE_DECIMAL ? add_wide_decimals : add_bytes)(bounds, type, values);
        break;
    }
}

static bool continues_code_point(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

bool bound_cut_lower(struct bound *bound, struct type type, size_t length)
{
    struct buffer *bytes = &bound->bytes;
    if (!bound->known || bytes->size <= length ||
        (type.id != TYPE_STRING && type.id != TYPE_BINARY))
        return true;
    for (size_t at = 0; at < bytes->size; at++) {
        if (type.id == TYPE_STRING && continues_code_point(bytes->data[at]))
            continue;
        if (length-- == 0) {
            bytes->size = at;
            return false;
        }
    }
    return true;
}

/* Raises the last byte that can be raised, and drops those after it. */
static bool increment_binary(struct buffer *bytes)
{
    while (bytes->size && bytes->data[bytes->size - 1] == UINT8_MAX)
        bytes->size--;
    if (bytes->size)
        bytes->data[bytes->size - 1]++;
    return bytes->size > 0;
}

/* The same for code points. */
static bool increment_string(struct buffer *text)
{
    while (text->size) {
        size_t end = text->size--;
        while (text->size && continues_code_point(text->data[text->size]))
            text->size--;
        utf8proc_int32_t point = 0;
        utf8proc_ssize_t size =
            utf8proc_iterate(text->data + text->size, (utf8proc_ssize_t)(end - text->size), &point);
        if (size < 0 || point == CODE_POINT_MAX)
            continue;
        point = point + 1 == SURROGATE_FIRST ? SURROGATE_END : point + 1;
        uint8_t *at = buffer_reserve(text, 4);
        text->size += (size_t)utf8proc_encode_char(point, at);
        return true;
    }
    return false;
}

bool bound_cut_upper(struct bound *bound, struct type type, size_t length)
{
    if (bound_cut_lower(bound, type, length))
        return true;
    bound->known = (type.id == TYPE_STRING ? increment_string : increment_binary)(&bound->bytes);
    return false;
}
