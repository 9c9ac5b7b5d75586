#include "journal/ring.h"

#include <stdlib.h>

#include "base/memory.h"
#include "journal/format.h"

enum {
    CHUNK_BYTES_MAX = 2 << 20, /* two of the batches that clients send by default */
    CHUNK_COUNT_MIN = 6,
    SPARE_COUNT_MAX = 3,
};

struct ring ring_make(size_t bytes_max)
{
    size_t share = block_ceiling(bytes_max / CHUNK_COUNT_MIN);
    return (struct ring){.chunk_bytes = share < CHUNK_BYTES_MAX ? share : CHUNK_BYTES_MAX,
                         .bytes_max = bytes_max};
}

static void free_chunks(struct chunk *chunk)
{
    for (struct chunk *next = NULL; chunk; chunk = next) {
        next = chunk->next;
        free(chunk->data);
        free(chunk->frames);
        free(chunk);
    }
}

void ring_free(struct ring *ring)
{
    free_chunks(ring->oldest);
    free_chunks(ring->spares);
}

struct chunk *ring_borrow(struct ring *ring, size_t size)
{
    struct chunk *chunk = ring->spares;
    if (chunk && size <= ring->chunk_bytes) {
        ring->spares = chunk->next;
        ring->spare_count--;
    } else {
        chunk = mem_zalloc(1, sizeof *chunk);
        chunk->capacity = size > ring->chunk_bytes ? block_ceiling(size) : ring->chunk_bytes;
        chunk->data = mem_aligned(IO_BLOCK_BYTES, chunk->capacity + IO_BLOCK_BYTES);
    }
    *chunk = (struct chunk){.data = chunk->data, .capacity = chunk->capacity, .references = 1};
    return chunk;
}

void ring_release(struct ring *ring, struct chunk *chunk)
{
    if (!chunk || --chunk->references > 0)
        return;
    if (chunk->capacity != ring->chunk_bytes || ring->spare_count == SPARE_COUNT_MAX) {
        chunk->next = NULL;
        free_chunks(chunk);
        return;
    }
    free(chunk->frames);
    chunk->frames = NULL;
    chunk->next = ring->spares;
    ring->spares = chunk;
    ring->spare_count++;
}

static void add_chunk(struct ring *ring, size_t size)
{
    size_t capacity = size > ring->chunk_bytes ? size : ring->chunk_bytes;
    while (ring->oldest && ring->bytes + capacity > ring->bytes_max) {
        struct chunk *oldest = ring->oldest;
        ring->oldest = oldest->next;
        if (!ring->oldest)
            ring->newest = NULL;
        ring->bytes -= oldest->capacity;
        ring_release(ring, oldest);
    }
    struct chunk *chunk = ring_borrow(ring, size);
    *(ring->newest ? &ring->newest->next : &ring->oldest) = chunk;
    ring->newest = chunk;
    ring->bytes += chunk->capacity;
}

struct chunk *ring_make_room(struct ring *ring, size_t size)
{
    if (!ring->newest || size > ring->newest->capacity - ring->newest->used)
        add_chunk(ring, size);
    ring->newest->references++;
    return ring->newest;
}

static const uint8_t *chunk_find(const struct chunk *chunk, uint64_t position)
{
    for (size_t low = 0, high = chunk->frame_count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct chunk_frame *frame = &chunk->frames[middle];
        if (position < frame->position)
            high = middle;
        else if (position - frame->position >= frame->bytes.size)
            low = middle + 1;
        else
            return frame->bytes.data + (position - frame->position);
    }
    return NULL;
}

const uint8_t *ring_find(struct ring *ring, uint64_t position, struct chunk **out)
{
    if (position < ring->floor)
        return NULL;
    for (struct chunk *chunk = ring->oldest; chunk; chunk = chunk->next) {
        const uint8_t *found = chunk_find(chunk, position);
        if (found) {
            chunk->references++;
            *out = chunk;
            return found;
        }
    }
    return NULL;
}
