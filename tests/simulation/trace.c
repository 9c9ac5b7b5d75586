#include "trace.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "heap.h"
#include "support/random.h"

static struct {
    uint64_t dice;
    uint64_t hash;
    bool is_printed;
} trace;

void trace_start(uint64_t seed, bool is_printed)
{
    trace.dice = test_random(&seed);
    trace.is_printed = is_printed;
}

uint32_t roll(uint64_t sides)
{
    return (uint32_t)(test_random(&trace.dice) % sides);
}

bool one_in(uint32_t count)
{
    return roll(count) == 0;
}

uint32_t roll_scale(uint32_t most)
{
    uint32_t bits = (uint32_t)(32 - __builtin_clz(most));
    return 1 + roll(1 + (most >> roll(bits))) % most;
}

void note(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    trace_mix(bytes_of(text));
    if (trace.is_printed)
        fprintf(stderr, "%s\n", text);
}

void trace_mix(struct bytes data)
{
    trace.hash = XXH3_64bits_withSeed(data.data, data.size, trace.hash);
}

bool trace_is_printed(void)
{
    return trace.is_printed;
}

uint64_t trace_hash(void)
{
    return trace.hash;
}

void fail(const char *format, ...)
{
    act_as(ACTOR_CHECKER);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}
