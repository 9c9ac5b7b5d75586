/* utf8.h: checks that bytes are UTF-8, with no overlong form, surrogate or value past U+10FFFF. */
#pragma once

#include "base/bytes.h"

/* The size of the valid sequence that starts at `at`, or 0. `left` is at least 1. */
static inline size_t utf8_sequence_size(const uint8_t *at, size_t left)
{
    uint8_t lead = at[0];
    if (lead < 0x80)
        return 1;
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || size > left)
        return 0;
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < low || at[1] > high)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return size;
}

static inline bool utf8_valid(struct bytes text)
{
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        bool is_ascii = text.size - at >= 8 && !(load_le64(text.data + at) & 0x8080808080808080);
        size = is_ascii ? 8 : utf8_sequence_size(text.data + at, text.size - at);
        if (size == 0)
            return false;
    }
    return true;
}
