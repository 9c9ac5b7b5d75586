/* binary.h: Avro's binary encoding.
 *
 * An int, a long, an enum and a union's branch are buffer_zigzag; a boolean is one byte; a fixed is
 * its bytes; a record is its fields in turn; an array is a count and that many items, any number of
 * times, and then a zero. */
#pragma once

#include "avro/schema.h"
#include "base/buffer.h"
#include "base/wire.h"

/* In one decoded value, counting all below it. Items of no size could otherwise be endless. */
enum { AVRO_VALUES_MAX = 1 << 20 };

/* For bytes and strings. */
static inline void avro_put_bytes(struct buffer *out, struct bytes value)
{
    buffer_zigzag(out, (int64_t)value.size);
    buffer_append(out, value.data, value.size);
}

static inline struct bytes avro_take_bytes(struct wire *wire)
{
    return wire_bytes(wire, (size_t)wire_zigzag(wire));
}

void avro_put_float(struct buffer *out, float value);
void avro_put_double(struct buffer *out, double value);

/* The number of items in the next block of an array or map; 0 at its end. */
uint64_t avro_take_count(struct wire *wire);

struct avro_value {
    const struct avro_schema *schema; /* for a union, that of the branch taken */
    union {
        int64_t integer;    /* boolean, int, long, enum */
        double real;        /* float, double */
        struct bytes bytes; /* bytes, string, fixed; borrowed from the input */
        struct {            /* a record's fields, an array's items, a map's keys and values */
            struct avro_value *items;
            size_t count;
        };
    };
};

/* Decodes the next value into `arena`. ERROR_CORRUPT, also past AVRO_VALUES_MAX or
 * AVRO_DEPTH_MAX. Strings are not checked to be UTF-8. */
bool avro_decode(const struct avro_schema *schema, struct wire *wire, struct arena *arena,
                 struct avro_value *out, struct error *err);

/* Whether it is an array of records that hold an int and then a long or bytes: Iceberg's maps of
 * statistics, and most of a manifest. */
bool avro_is_pairs(const struct avro_schema *schema);
/* As avro_decode, but such an array is only measured: its value's `bytes` are its encoding. */
bool avro_decode_but_pairs(const struct avro_schema *schema, struct wire *wire, struct arena *arena,
                           struct avro_value *out, struct error *err);

/* The field with that "field-id". NULL if it is missing or null, or if `record` is NULL or not a
 * record. */
const struct avro_value *avro_field(const struct avro_value *record, int32_t id);

/* Appends a value that avro_decode gave under `schema`. Its contents may have been changed since,
 * but not its types. */
void avro_encode(const struct avro_schema *schema, const struct avro_value *value,
                 struct buffer *out);
