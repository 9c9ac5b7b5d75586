/* decimal.h: a decimal's unscaled value as big-endian two's complement. */
#pragma once

#include "columns/value.h"

static inline int128 decimal_highest(unsigned precision)
{
    int128 power = 1;
    while (precision--)
        power *= 10;
    return power - 1;
}

/* The fewest bytes that hold the value. */
static inline size_t decimal_size(int128 unscaled)
{
    size_t size = 1;
    for (; unscaled < INT8_MIN || unscaled > INT8_MAX; unscaled >>= 8)
        size++;
    return size;
}

/* The size of the Avro fixed for a decimal type. */
static inline size_t decimal_type_size(struct type type)
{
    return decimal_size(decimal_highest(type.precision));
}

static inline void decimal_store(uint8_t *out, int128 unscaled, size_t size)
{
    for (; size > 0; unscaled >>= 8)
        out[--size] = (uint8_t)unscaled;
}
