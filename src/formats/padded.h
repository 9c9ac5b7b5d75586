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
    for (size_t at = 0;; at += SIMD_BYTES) {
        size_t plain = simd_first(simd_load(text.data + at) < 0);
        if (at + plain >= text.size || plain < SIMD_BYTES)
            return at + plain >= text.size;
    }
}
