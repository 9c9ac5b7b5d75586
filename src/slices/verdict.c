#include "slices/verdict.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* The index of the first byte from `at` on that is not zero, or `size`. */
static size_t skip_zeros(const uint8_t *bits, size_t at, size_t size)
{
    static const uint8_t zeros[64];
    while (at + sizeof zeros <= size && memcmp(bits + at, zeros, sizeof zeros) == 0)
        at += sizeof zeros;
    while (at < size && !bits[at])
        at++;
    return at;
}

struct verdict *verdict_new(struct slice_range range, const uint8_t *bits)
{
    size_t size = slice_bits_size(range);
    size = skip_zeros(bits, 0, size) < size ? size : 0;
    struct verdict *verdict = mem_alloc(sizeof *verdict + size);
    *verdict = (struct verdict){range, sizeof *verdict + size, 1, .has_matches = size > 0};
    memcpy(verdict->bits, bits, size);
    return verdict;
}

void verdict_release(struct verdict *verdict)
{
    if (verdict && --verdict->references == 0)
        free(verdict);
}

int64_t verdict_next(const struct verdict *verdict, int64_t offset)
{
    const struct slice_range *range = &verdict->range;
    if (!verdict->has_matches)
        return range->end;
    while (offset < range->end && !verdict_has(verdict, offset)) {
        size_t bit = (size_t)(++offset - range->first);
        if (bit % 8 == 0)
            offset = range->first +
                     8 * (int64_t)skip_zeros(verdict->bits, bit / 8, slice_bits_size(*range));
    }
    return offset < range->end ? offset : range->end;
}
