#include "parquet/values.h"

#include <sys/param.h>

static struct slots clip_to_stored(const struct column *column, struct slots slots)
{
    return (struct slots){MIN(slots.first, column->count), MIN(slots.end, column->count)};
}

size_t values_count(const struct column *column, struct slots slots)
{
    slots = clip_to_stored(column, slots);
    if (column->null_count == 0)
        return slots.end - slots.first;
    uint32_t count = 0;
    for (size_t slot = slots.first; slot < slots.end; slot++)
        count += column->valid[slot];
    return count;
}

/* Copies every slot and steps past only those that hold a value, so that no branch depends on
 * where the nulls are. Inlined, so that a constant `width` makes each copy one move. */
static inline __attribute__((always_inline)) void
drop_nulls(const struct column *column, struct slots slots, size_t width, uint8_t *out)
{
    const uint8_t *values = column->values;
    const uint8_t *valid = column->valid;
    for (size_t slot = slots.first; slot < slots.end; slot++) {
        memcpy(out, values + slot * width, width);
        out += valid[slot] * width;
    }
}

/* For byte arrays this takes the start offsets, which is right because a null holds no bytes. */
static uint8_t *copy_without_nulls(const struct column *column, struct slots slots, size_t count,
                                   struct buffer *scratch)
{
    uint8_t *out = buffer_reserve(scratch, (count + 1) * column->width);
    if (column->width == 8)
        drop_nulls(column, slots, 8, out);
    else if (column->width == 4)
        drop_nulls(column, slots, 4, out);
    else if (column->width == 1)
        drop_nulls(column, slots, 1, out);
    else
        drop_nulls(column, slots, column->width, out);
    return out;
}

void values_store_decimal(struct physical physical, int128 unscaled, uint8_t *out)
{
    if (physical.id == PHYSICAL_INT32) {
        store_le32(out, (uint32_t)unscaled);
    } else if (physical.id == PHYSICAL_INT64) {
        store_le64(out, (uint64_t)unscaled);
    } else { /* Big-endian, in 9 to 16 bytes: the second store overwrites the first's spare end. */
        store_be64(out, (uint64_t)((uint128)unscaled >> 8 * (physical.width - 8)));
        store_be64(out + physical.width - 8, (uint64_t)unscaled);
    }
}

static const uint8_t *convert_decimals(const struct column *column, struct slots slots,
                                       const struct values *values, struct buffer *scratch)
{
    uint8_t *out = buffer_reserve(scratch, (values->count + 1) * values->physical.width);
    for (size_t slot = slots.first; slot < slots.end; slot++) {
        values_store_decimal(values->physical, ((const int128 *)column->values)[slot], out);
        out += column->valid[slot] * values->physical.width;
    }
    return scratch->data;
}

struct values values_take(const struct column *column, struct slots slots, struct buffer *scratch)
{
    static const uint8_t no_data[BUFFER_SLACK_BYTES];
    slots = clip_to_stored(column, slots);
    struct values values = {physical_of(column->field->type), values_count(column, slots), no_data,
                            NULL};
    if (values.count == 0)
        return values;
    scratch->size = 0;
    bool has_nulls = values.count < slots.end - slots.first;
    if (column->field->type.id == TYPE_DECIMAL) {
        values.data = convert_decimals(column, slots, &values, scratch);
    } else if (values.physical.id != PHYSICAL_BYTE_ARRAY) {
        values.data = has_nulls
                          ? copy_without_nulls(column, slots, values.count, scratch)
                          : (const uint8_t *)column->values + (size_t)slots.first * column->width;
    } else {
        values.data = column->data.data ? column->data.data : no_data;
        values.offsets = column->offsets + slots.first;
        if (has_nulls) {
            uint32_t *offsets =
                (uint32_t *)copy_without_nulls(column, slots, values.count, scratch);
            offsets[values.count] = column->offsets[slots.end];
            values.offsets = offsets;
        }
    }
    return values;
}

static void encode_booleans(const struct values *values, struct buffer *out)
{
    /* Multiplying by this gathers the low bits of eight bytes in the top one. */
    const uint64_t gather = UINT64_C(0x0102040810204080);
    uint8_t *at = buffer_extend(out, (values->count + 7) / 8);
    size_t whole = values->count / 8;
    for (size_t i = 0; i < whole; i++)
        at[i] = (uint8_t)(load_le64(values->data + 8 * i) * gather >> 56);
    if (values->count % 8) {
        uint64_t rest = 0;
        memcpy(&rest, values->data + 8 * whole, values->count % 8);
        at[whole] = (uint8_t)(rest * gather >> 56);
    }
}

static void encode_byte_arrays(const struct values *values, struct buffer *out)
{
    const uint32_t *offsets = values->offsets;
    const uint8_t *data = values->data;
    size_t count = values->count;
    uint8_t *at = buffer_extend(out, 4 * count + (offsets[count] - offsets[0]));
    for (size_t i = 0; i < count; i++) {
        uint32_t size = offsets[i + 1] - offsets[i];
        store_le32(at, size);
        values_copy_bytes(at + 4, bytes_make(data + offsets[i], size));
        at += 4 + size;
    }
}

void values_encode_plain(const struct values *values, struct buffer *out)
{
    if (values->count == 0)
        return;
    if (values->physical.id == PHYSICAL_BOOLEAN)
        encode_booleans(values, out);
    else if (values->physical.id == PHYSICAL_BYTE_ARRAY)
        encode_byte_arrays(values, out);
    else
        buffer_append(out, values->data, values->count * values->physical.width);
}
