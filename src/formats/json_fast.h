/* json_fast.h: the usual spellings of the usual types, read in one pass.
 * Each gives the position after the value, or NULL to leave it to json_read, which takes all. */
#pragma once

#include "formats/json_scan.h"

/* A string of printable ASCII with no escape. */
static inline const uint8_t *json_fast_string(const uint8_t *at, const uint8_t *end,
                                              struct bytes *out)
{
    if (*at != '"')
        return NULL;
    const uint8_t *close = json_skip_plain(at + 1, end);
    *out = bytes_make(at + 1, (size_t)(close - at - 1));
    return close < end && *close == '"' ? close + 1 : NULL;
}

/* Appends a run of digits to `*value`, eight at a time, with no branch on the run's length. */
static inline const uint8_t *json_fast_digits(const uint8_t *at, uint64_t *value)
{
    static const uint32_t powers[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    const uint64_t ones = 0x0101010101010101U;
    for (;;) {
        uint64_t digits = load_le64(at) ^ ones * '0';
        uint64_t others = (digits | (digits + ones * 6)) & ones * 0xf0;
        unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;
        if (count == 0)
            return at;
        digits <<= 64 - 8 * count;
        digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ffU;
        digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffffU;
        *value = *value * powers[count] + (uint32_t)(digits * 10000 + (digits >> 32));
        at += count;
        if (count < 8)
            return at;
    }
}

/* The digits before any point: from 1 to 18, with no leading zero. */
static inline const uint8_t *json_fast_whole(const uint8_t *at, uint64_t *value)
{
    *value = 0;
    const uint8_t *after = json_fast_digits(at, value);
    size_t count = (size_t)(after - at);
    return count - 1 < 18 && (*at != '0' || count == 1) ? after : NULL;
}

static inline const uint8_t *json_fast_integer(const uint8_t *at, int64_t *out)
{
    bool negative = *at == '-';
    uint64_t value;
    const uint8_t *after = json_fast_whole(at + negative, &value);
    if (!after || *after == '.' || (*after | 0x20) == 'e')
        return NULL;
    *out = negative ? -(int64_t)value : (int64_t)value;
    return after;
}

/* Up to 15 digits and no exponent. Digits and divisor are then exact doubles, so one division
 * rounds correctly. */
static inline const uint8_t *json_fast_double(const uint8_t *at, double *out)
{
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    bool negative = *at == '-';
    at += negative;
    uint64_t digits;
    const uint8_t *point = json_fast_whole(at, &digits);
    if (!point)
        return NULL;
    const uint8_t *after = *point == '.' ? json_fast_digits(point + 1, &digits) : point;
    size_t places = after == point ? 0 : (size_t)(after - point - 1);
    if (after == point + 1 || (size_t)(point - at) + places > 15 || (*after | 0x20) == 'e')
        return NULL;
    double value = (double)(int64_t)digits / powers[places];
    *out = negative ? -value : value;
    return after;
}

static inline const uint8_t *json_fast_boolean(const uint8_t *at, bool *out)
{
    *out = memcmp(at, "true", 4) == 0;
    return (*out | (memcmp(at, "false", 5) == 0)) ? at + 5 - *out : NULL;
}
