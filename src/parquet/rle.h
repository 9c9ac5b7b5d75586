/* rle.h: Parquet's hybrid of runs and bit-packing, for levels and dictionary indexes. */
#pragma once

#include "base/buffer.h"

/* The bits that numbers up to `max` need, and at least 1. */
static inline unsigned rle_width(uint32_t max)
{
    return 32 - (unsigned)__builtin_clz(max | 1);
}

/* Appends `count` numbers, each less than 2 to the power of `width`, which is 1 to 16. */
void rle_encode(const uint16_t *numbers, size_t count, unsigned width, struct buffer *out);
/* Appends `count` times the same number. */
void rle_encode_run(uint16_t number, size_t count, unsigned width, struct buffer *out);
