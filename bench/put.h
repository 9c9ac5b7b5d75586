/* put.h: writes text and numbers with no NUL after them. Each call returns where it stopped.
 * printf would make a producer the slowest part of its benchmark. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline char *put(char *out, const char *text)
{
    return mempcpy(out, text, strlen(text));
}

static inline char *put_digits(char *out, uint64_t value, unsigned base, int digits)
{
    for (int i = digits - 1; i >= 0; i--, value /= base)
        out[i] = "0123456789abcdef"[value % base];
    return out + digits;
}

static inline char *put_number(char *out, uint32_t value)
{
    int digits = 1;
    for (uint32_t rest = value; rest >= 10; rest /= 10)
        digits++;
    return put_digits(out, value, 10, digits);
}
