/* values.h: a stretch of a column's values as Parquet stores them, with the nulls left out. */
#pragma once

#include "columns/rows.h"
#include "parquet/format.h"

/* A range of a column's slots. */
struct slots {
    uint32_t first;
    uint32_t end;
};

/* Borrows from a column, a dictionary or a scratch buffer. A byte array's `data` is always a
 * buffer's, so reads may pass its end by BUFFER_SLACK_BYTES. */
struct values {
    struct physical physical;
    size_t count;
    const uint8_t *data;
    const uint32_t *offsets; /* for byte arrays: value i is data[offsets[i]..offsets[i + 1]) */
};

/* The slots that are not null. */
size_t values_count(const struct column *column, struct slots slots);
/* Points into the column where it can, and otherwise into `scratch`, which it overwrites. */
struct values values_take(const struct column *column, struct slots slots, struct buffer *scratch);
/* Appends the PLAIN encoding. */
void values_encode_plain(const struct values *values, struct buffer *out);

/* Stores a decimal in `physical.width` bytes. */
void values_store_decimal(struct physical physical, int128 unscaled, uint8_t *out);

static inline struct bytes values_bytes(const struct values *values, size_t i)
{
    if (!values->offsets)
        return bytes_make(values->data + i * values->physical.width, values->physical.width);
    return bytes_make(values->data + values->offsets[i],
                      values->offsets[i + 1] - values->offsets[i]);
}

/* Copies a byte array into a buffer. Both have slack, so a short one takes a copy of a fixed size,
 * which has no branch to mispredict. */
static inline void values_copy_bytes(uint8_t *out, struct bytes value)
{
    if (value.size <= BUFFER_SLACK_BYTES)
        memcpy(out, value.data, BUFFER_SLACK_BYTES);
    else
        memcpy(out, value.data, value.size);
}
