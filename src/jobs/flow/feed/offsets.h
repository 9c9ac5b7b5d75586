/* offsets.h: an offset for each partition. `{0}` has 0 for all. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

struct offsets {
    int64_t *items;
    size_t count;
};

static inline int64_t offsets_get(const struct offsets *offsets, size_t partition)
{
    return partition < offsets->count ? offsets->items[partition] : 0;
}

void offsets_set(struct offsets *offsets, size_t partition, int64_t offset);
/* Moves each up to the other's. */
void offsets_raise(struct offsets *offsets, const struct offsets *other);
/* Whether any is below the other's. */
bool offsets_trail(const struct offsets *offsets, const struct offsets *other);
/* Replaces them with an array's, which may be NULL. */
void offsets_read(struct offsets *offsets, const json_t *array);
json_t *offsets_to_json(const struct offsets *offsets);
/* With commas between them. */
void offsets_format(const struct offsets *offsets, struct buffer *out);
void offsets_clear(struct offsets *offsets);
