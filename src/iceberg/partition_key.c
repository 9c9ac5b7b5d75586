/* PARTITION KEY. For each field in turn, a byte that is 0 for null, or 1 and then the value:
 *
 *   decimal                      16 bytes
 *   string, uuid, fixed, binary  a 4-byte size, and that many bytes
 *   float, double                8 bytes of a double, with one pattern for all NaNs
 *   all others                   8 bytes
 *
 * Numbers are in the machine's order. Keys are never stored, so there is no version. */
#include <assert.h>
#include <math.h>

#include "base/wire.h"
#include "iceberg/partition.h"

static bool holds_bytes(enum type_id type)
{
    return type == TYPE_STRING || type == TYPE_UUID || type == TYPE_FIXED || type == TYPE_BINARY;
}

static inline void put_value(enum type_id type, struct value value, struct buffer *out)
{
    buffer_byte(out, !value.is_null);
    if (value.is_null)
        return;
    if (holds_bytes(type)) {
        uint32_t size = (uint32_t)value.bytes.size;
        buffer_append(out, &size, sizeof size);
        buffer_append(out, value.bytes.data, size);
    } else if (type == TYPE_DECIMAL) {
        buffer_append(out, &value.unscaled, sizeof value.unscaled);
    } else {
        if ((type == TYPE_FLOAT || type == TYPE_DOUBLE) && isnan(value.real))
            value.real = NAN;
        buffer_append(out, &value.integer, sizeof value.integer);
    }
}

static void take(struct wire *wire, void *out, size_t size)
{
    const uint8_t *at = wire_take(wire, size);
    assert(at);
    memcpy(out, at, size);
}

static struct value take_value(enum type_id type, struct wire *wire)
{
    struct value value = {.is_null = !wire_u8(wire)};
    if (value.is_null)
        return value;
    if (holds_bytes(type)) {
        uint32_t size = 0;
        take(wire, &size, sizeof size);
        value.bytes = wire_bytes(wire, size);
    } else if (type == TYPE_DECIMAL) {
        take(wire, &value.unscaled, sizeof value.unscaled);
    } else {
        take(wire, &value.integer, sizeof value.integer);
    }
    return value;
}

void partitioner_init(struct partitioner *partitioner, const struct partition_spec *spec,
                      const struct rows *rows)
{
    partitioner->spec = spec;
    for (size_t i = 0; i < spec->count; i++) {
        const struct field *source = schema_find_id(rows->schema, spec->fields[i].source_id);
        assert(source);
        partitioner->columns[i] = rows_column(rows, source);
    }
}

static bool holds_i64(enum type_id type)
{
    return type == TYPE_LONG || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

void partitioner_key(const struct partitioner *partitioner, uint32_t row, struct buffer *out)
{
    for (size_t i = 0; i < partitioner->spec->count; i++) {
        const struct partition_field *field = &partitioner->spec->fields[i];
        const struct column *column = partitioner->columns[i];
        struct transform transform = field->transform;
        enum type_id source = field->source_type.id;
        /* Times and ids are the usual sources, and passing `struct value`s costs more than their
         * transforms do. */
        if (holds_i64(source) && transform.id != TRANSFORM_VOID && row < column->count &&
            column->valid[row]) {
            int64_t result = transform_integer(transform, source, ((int64_t *)column->values)[row]);
            uint8_t *at = buffer_extend(out, 1 + sizeof result);
            at[0] = 1;
            memcpy(at + 1, &result, sizeof result);
        } else if (transform.id == TRANSFORM_IDENTITY) {
            put_value(source, column_get(column, row), out);
        } else {
            put_value(field->type.id,
                      transform_apply(transform, field->source_type, column_get(column, row)), out);
        }
    }
}

void partition_key_make(const struct partition_spec *spec, const struct value *values,
                        struct buffer *out)
{
    for (size_t i = 0; i < spec->count; i++)
        put_value(spec->fields[i].type.id, values[i], out);
}

void partition_key_values(const struct partition_spec *spec, struct bytes key, struct value *out)
{
    struct wire wire = wire_make(key);
    for (size_t i = 0; i < spec->count; i++)
        out[i] = take_value(spec->fields[i].type.id, &wire);
    assert(!wire.failed && wire.left == 0);
}
