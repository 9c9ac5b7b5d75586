/* padded.h: text that has BUFFER_SLACK_BYTES readable after it, and so needs no loop for its tail.
 */
#pragma once

#include "columns/rows.h"
#include "formats/simd.h"

static inline void padded_put(struct column *column, uint32_t slot, struct bytes text)
{
    column_open(column, slot);
    uint8_t *out = buffer_extend(&column->data, text.size);
    /* Both sides have slack, and a copy of a fixed size needs no call and no branch. */
    if (LIKELY(text.size <= 48))
        memcpy(out, text.data, 48);
    else
        memcpy(out, text.data, text.size);
    column->offsets[slot + 1] = (uint32_t)column->data.size;
}

static inline bool padded_is_ascii(struct bytes text)
{
    enum { ROUND_BYTES = 3 * SIMD_BYTES };
    /* Most text takes one round, whose steps need no branch. */
    for (size_t at = 0;; at += ROUND_BYTES) {
        size_t first = simd_first(simd_load(text.data + at) < 0);
        size_t second = simd_first(simd_load(text.data + at + SIMD_BYTES) < 0);
        size_t third = simd_first(simd_load(text.data + at + ROUND_BYTES - SIMD_BYTES) < 0);
        size_t plain = first + first / SIMD_BYTES * (second + second / SIMD_BYTES * third);
        if (at + plain >= text.size || plain < ROUND_BYTES)
            return at + plain >= text.size;
    }
}
