/* memory.h: heap allocation that never returns NULL. Release with free().
 *
 * Whatever a client can grow is bounded before it is allocated. If the heap still runs out the
 * process stops, which loses nothing: acknowledged records are in the journal. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define RETURNS_NONNULL __attribute__((returns_nonnull))

RETURNS_NONNULL void *mem_alloc(size_t size);
RETURNS_NONNULL void *mem_zalloc(size_t count, size_t size);
RETURNS_NONNULL void *mem_aligned(size_t alignment, size_t size);
RETURNS_NONNULL void *mem_resize(void *block, size_t count, size_t size);
/* A copy with a NUL after it. */
RETURNS_NONNULL char *mem_copy(const void *data, size_t size);
RETURNS_NONNULL char *mem_strdup(const char *text);
RETURNS_NONNULL PRINTF(1) char *mem_printf(const char *format, ...);

/* Makes room in an array of `count` items for one more. Keeps no capacity: an array that only
 * ever grows through this doubles at each power of two. */
RETURNS_NONNULL void *mem_grow(void *items, size_t count, size_t size);

/* Appends a zeroed item to `items`, of which there are `count`, and gives its address. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = mem_grow((items), (count), sizeof(__typeof__(*(items)))), &(items)[(count)++])
