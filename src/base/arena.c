#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>

#include "base/buffer.h"

enum { BLOCK_BYTES = 8192 };

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

static uint8_t *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = mem_alloc(sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    return (uint8_t *)block->data;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    assert(size == 0 || count < SIZE_MAX / 2 / size);
    size_t wanted = count * size;
    size_t rounded =
        wanted ? (wanted + alignof(max_align_t) - 1) & -alignof(max_align_t) : alignof(max_align_t);
    if (rounded > BLOCK_BYTES / 4)
        return memset(add_block(arena, rounded), 0, rounded);
    if (rounded > arena->left) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->left = BLOCK_BYTES;
    }
    uint8_t *start = arena->next;
    arena->next += rounded;
    arena->left -= rounded;
    return memset(start, 0, rounded);
}

char *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = arena_alloc(arena, size + 1, 1);
    if (size)
        memcpy(copy, data, size);
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = arena_copy(arena, text.data, text.size);
    buffer_free(&text);
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
