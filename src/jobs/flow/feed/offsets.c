#include "jobs/flow/feed/offsets.h"

#include <stdlib.h>

#include "base/memory.h"

void offsets_set(struct offsets *offsets, size_t partition, int64_t offset)
{
    while (offsets->count <= partition)
        (void)ARRAY_PUSH(offsets->items, offsets->count);
    offsets->items[partition] = offset;
}

void offsets_raise(struct offsets *offsets, const struct offsets *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (offsets_get(offsets, i) <= other->items[i])
            offsets_set(offsets, i, other->items[i]);
}

bool offsets_trail(const struct offsets *offsets, const struct offsets *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (offsets_get(offsets, i) < other->items[i])
            return true;
    return false;
}

void offsets_read(struct offsets *offsets, const json_t *array)
{
    offsets_clear(offsets);
    for (size_t i = 0; i < json_array_size(array); i++)
        offsets_set(offsets, i, json_integer_value(json_array_get(array, i)));
}

json_t *offsets_to_json(const struct offsets *offsets)
{
    json_t *array = json_array();
    for (size_t i = 0; i < offsets->count; i++)
        json_array_append_new(array, json_integer(offsets->items[i]));
    return array;
}

void offsets_format(const struct offsets *offsets, struct buffer *out)
{
    buffer_integer(out, offsets_get(offsets, 0));
    for (size_t i = 1; i < offsets->count; i++) {
        buffer_byte(out, ',');
        buffer_integer(out, offsets->items[i]);
    }
}

void offsets_clear(struct offsets *offsets)
{
    free(offsets->items);
    *offsets = (struct offsets){0};
}
