#include "iceberg/transform.h"

#include <stdlib.h>
#include <strings.h>

#include "iceberg/calendar.h"
#include "iceberg/decimal.h"

#define TYPE_BIT(name) (1u << TYPE_##name)

enum {
    PRIMITIVES = TYPE_BIT(STRUCT) - 1,
    HASHED = PRIMITIVES & ~(TYPE_BIT(BOOLEAN) | TYPE_BIT(FLOAT) | TYPE_BIT(DOUBLE)),
    TRUNCATED =
        TYPE_BIT(INT) | TYPE_BIT(LONG) | TYPE_BIT(DECIMAL) | TYPE_BIT(STRING) | TYPE_BIT(BINARY),
    TIMESTAMPS = TYPE_BIT(TIMESTAMP) | TYPE_BIT(TIMESTAMPTZ),
    DATED = TIMESTAMPS | TYPE_BIT(DATE),
};

static const struct {
    const char *name;
    unsigned types;
    const char *types_in_words;
} transforms[] = {
    [TRANSFORM_IDENTITY] = {"identity", PRIMITIVES, "any type but struct, list and map"},
    [TRANSFORM_BUCKET] = {"bucket", HASHED,
                          "int, long, decimal, date, time, timestamp, timestamptz, string, uuid, "
                          "fixed or binary"},
    [TRANSFORM_TRUNCATE] = {"truncate", TRUNCATED, "int, long, decimal, string or binary"},
    [TRANSFORM_YEAR] = {"year", DATED, "date, timestamp or timestamptz"},
    [TRANSFORM_MONTH] = {"month", DATED, "date, timestamp or timestamptz"},
    [TRANSFORM_DAY] = {"day", DATED, "date, timestamp or timestamptz"},
    [TRANSFORM_HOUR] = {"hour", TIMESTAMPS, "timestamp or timestamptz"},
    [TRANSFORM_VOID] = {"void", PRIMITIVES, "any type but struct, list and map"},
};

const char *transform_name(enum transform_id id)
{
    return transforms[id].name;
}

bool transform_find(struct bytes name, enum transform_id *out)
{
    for (size_t i = 0; i < ARRAY_COUNT(transforms); i++) {
        if (name.size == strlen(transforms[i].name) &&
            strncasecmp((const char *)name.data, transforms[i].name, name.size) == 0) {
            *out = (enum transform_id)i;
            return true;
        }
    }
    return false;
}

bool transform_has_parameter(enum transform_id id)
{
    return id == TRANSFORM_BUCKET || id == TRANSFORM_TRUNCATE;
}

static bool parse_parameter(const char *text, struct transform *out)
{
    if (!transform_has_parameter(out->id) || *text != '[')
        return !transform_has_parameter(out->id) && *text == '\0';
    char *end = NULL;
    long long parameter = strtoll(text + 1, &end, 10);
    out->parameter = (int32_t)parameter;
    return parameter >= 1 && parameter <= INT32_MAX && strcmp(end, "]") == 0;
}

bool transform_parse(const char *text, struct transform *out, struct error *err)
{
    size_t name_size = strcspn(text, "[");
    *out = (struct transform){0};
    if (transform_find(bytes_make(text, name_size), &out->id) &&
        parse_parameter(text + name_size, out))
        return true;
    return error_set(err, ERROR_UNSUPPORTED, "the partition transform \"%s\" is unknown", text);
}

void transform_format(struct transform transform, struct buffer *out)
{
    buffer_text(out, transform_name(transform.id));
    if (transform_has_parameter(transform.id))
        buffer_printf(out, "[%d]", transform.parameter);
}

bool transform_accepts(struct transform transform, struct type source)
{
    return transforms[transform.id].types >> source.id & 1;
}

const char *transform_accepted_types(struct transform transform)
{
    return transforms[transform.id].types_in_words;
}

struct type transform_result_type(struct transform transform, struct type source)
{
    switch (transform.id) {
    case TRANSFORM_IDENTITY:
    case TRANSFORM_TRUNCATE:
    case TRANSFORM_VOID:
        return source;
    case TRANSFORM_DAY:
        return (struct type){.id = TYPE_DATE};
    default:
        return (struct type){.id = TYPE_INT};
    }
}

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

static uint32_t scramble(uint32_t word)
{
    return rotate(word * 0xcc9e2d51, 15) * 0x1b873593;
}

/* MurmurHash3 for x86, 32 bits, seed 0. Inlined, so that hashing an integer has no loop. */
static inline int32_t murmur3(const uint8_t *data, size_t size)
{
    uint32_t hash = 0;
    size_t at = 0;
    for (; at + 4 <= size; at += 4)
        hash = rotate(hash ^ scramble(load_le32(data + at)), 13) * 5 + 0xe6546b64;
    uint32_t rest = 0;
    for (unsigned shift = 0; at < size; shift += 8)
        rest |= (uint32_t)data[at++] << shift;
    hash ^= scramble(rest) ^ (uint32_t)size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return (int32_t)(hash ^ hash >> 16);
}

int32_t transform_hash(struct type source, struct value value)
{
    uint8_t bytes[sizeof(int128)];
    switch (source.id) {
    case TYPE_STRING:
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        return murmur3(value.bytes.data, value.bytes.size);
    case TYPE_DECIMAL: {
        size_t size = decimal_size(value.unscaled);
        decimal_store(bytes, value.unscaled, size);
        return murmur3(bytes, size);
    }
    default:
        store_le64(bytes, (uint64_t)value.integer);
        return murmur3(bytes, sizeof(uint64_t));
    }
}

static size_t size_of_code_points(struct bytes text, int32_t count)
{
    size_t size = 0;
    while (size < text.size && ((text.data[size] & 0xc0) == 0x80 || count-- > 0))
        size++;
    return size;
}

static struct value truncate_value(int32_t width, struct type source, struct value value)
{
    switch (source.id) {
    case TYPE_STRING:
        value.bytes.size = size_of_code_points(value.bytes, width);
        break;
    case TYPE_BINARY:
        if (value.bytes.size > (size_t)width)
            value.bytes.size = (size_t)width;
        break;
    case TYPE_DECIMAL:
        value.unscaled -= floor_remainder((int64_t)(value.unscaled % width), width);
        break;
    default: {
        uint64_t wrapped =
            (uint64_t)value.integer - (uint64_t)floor_remainder(value.integer, width);
        value.integer = source.id == TYPE_INT ? (int32_t)wrapped : (int64_t)wrapped;
    }
    }
    return value;
}

static int64_t days_of(struct type source, struct value value)
{
    return source.id == TYPE_DATE ? value.integer : floor_divide(value.integer, MICROS_PER_DAY);
}

static struct value int_value(int64_t integer)
{
    return (struct value){.integer = (int32_t)integer};
}

struct value transform_apply(struct transform transform, struct type source, struct value value)
{
    if (value.is_null)
        return value;
    switch (transform.id) {
    case TRANSFORM_IDENTITY:
        return value;
    case TRANSFORM_BUCKET:
        return int_value((transform_hash(source, value) & INT32_MAX) % transform.parameter);
    case TRANSFORM_TRUNCATE:
        return truncate_value(transform.parameter, source, value);
    case TRANSFORM_YEAR:
        return int_value(civil_date_of(days_of(source, value)).year - EPOCH_YEAR);
    case TRANSFORM_MONTH: {
        struct civil_date date = civil_date_of(days_of(source, value));
        return int_value((date.year - EPOCH_YEAR) * 12 + date.month - 1);
    }
    case TRANSFORM_DAY:
        return int_value(days_of(source, value));
    case TRANSFORM_HOUR:
        return int_value(floor_divide(value.integer, MICROS_PER_HOUR));
    case TRANSFORM_VOID:
        break;
    }
    return (struct value){.is_null = true};
}
