/* places.h: a set of records, each by its partition and offset. `{0}` is empty. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/map.h"

struct places {
    struct map bitmaps; /* by the partition and the offset's upper half */
    int64_t count;
};

void places_add(struct places *places, int32_t partition, int64_t offset);
void places_remove(struct places *places, int32_t partition, int64_t offset);
bool places_has(const struct places *places, int32_t partition, int64_t offset);
void places_each(const struct places *places,
                 void (*visit)(void *context, int32_t partition, int64_t offset), void *context);
void places_free(struct places *places);

/* A new array of [partition, upper half, a portable Roaring bitmap of lower halves in base64]. */
json_t *places_format(const struct places *places);
/* Fills an empty set from such an array, or NULL. ERROR_CORRUPT. */
bool places_parse(struct places *places, const json_t *array, struct error *err);
