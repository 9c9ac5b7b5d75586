#include "iceberg/transform.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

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

static int32_t hash_integer(int64_t value)
{
    uint8_t bytes[sizeof value];
    store_le64(bytes, (uint64_t)value);
    return murmur3(bytes, sizeof bytes);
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
        return hash_integer(value.integer);
    }
}

static size_t size_of_code_points(struct bytes text, int32_t count)
{
    size_t size = 0;
    while (size < text.size && ((text.data[size] & 0xc0) == 0x80 || count-- > 0))
        size++;
    return size;
}

static int32_t bucket_of(int32_t hash, int32_t count)
{
    return (hash & INT32_MAX) % count;
}

static int64_t days_of(enum type_id source, int64_t value)
{
    return source == TYPE_DATE ? value : floor_divide(value, MICROS_PER_DAY);
}

int64_t transform_integer(struct transform transform, enum type_id source, int64_t value)
{
    switch (transform.id) {
    case TRANSFORM_BUCKET:
        return bucket_of(hash_integer(value), transform.parameter);
    case TRANSFORM_TRUNCATE: {
        uint64_t wrapped = (uint64_t)value - (uint64_t)floor_remainder(value, transform.parameter);
        return source == TYPE_INT ? (int32_t)wrapped : (int64_t)wrapped;
    }
    case TRANSFORM_YEAR:
        return civil_date_of(days_of(source, value)).year - EPOCH_YEAR;
    case TRANSFORM_MONTH: {
        struct civil_date date = civil_date_of(days_of(source, value));
        return (date.year - EPOCH_YEAR) * 12 + date.month - 1;
    }
    case TRANSFORM_DAY:
        return days_of(source, value);
    case TRANSFORM_HOUR:
        return (int32_t)floor_divide(value, MICROS_PER_HOUR);
    default:
        return value;
    }
}

struct value transform_apply(struct transform transform, struct type source, struct value value)
{
    if (transform.id == TRANSFORM_VOID)
        return (struct value){.is_null = true};
    if (value.is_null || transform.id == TRANSFORM_IDENTITY)
        return value;
    int32_t parameter = transform.parameter;
    if (transform.id == TRANSFORM_BUCKET)
        value = (struct value){.integer = bucket_of(transform_hash(source, value), parameter)};
    else if (source.id == TYPE_STRING)
        value.bytes.size = size_of_code_points(value.bytes, parameter);
    else if (source.id == TYPE_BINARY)
        value.bytes.size = MIN(value.bytes.size, (size_t)parameter);
    else if (source.id == TYPE_DECIMAL)
        value.unscaled -= floor_remainder((int64_t)(value.unscaled % parameter), parameter);
    else
        value.integer = transform_integer(transform, source.id, value.integer);
    return value;
}
