/* arena.h: memory with one lifetime. `{0}` is an empty arena. One thread at a time. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"

struct arena {
    struct arena_block *blocks;
    uint8_t *next;
    size_t left;
};

/* Zeroed, and aligned for any type. */
RETURNS_NONNULL void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* A copy with a NUL after it. */
RETURNS_NONNULL char *arena_copy(struct arena *arena, const void *data, size_t size);
RETURNS_NONNULL char *arena_strdup(struct arena *arena, const char *text);
RETURNS_NONNULL PRINTF(2) char *arena_printf(struct arena *arena, const char *format, ...);
/* Releases everything, and leaves the arena empty and usable. */
void arena_free(struct arena *arena);
