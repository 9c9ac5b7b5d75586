/* ring.h: the newest frames, in a few reused chunks of aligned memory. Frames are built there,
 * written from there and read there. The journal's lock guards everything but the bytes. */
#pragma once

#include "base/bytes.h"

struct chunk_frame {
    uint64_t position;
    struct bytes bytes;
};

struct chunk {
    uint8_t *data; /* aligned to a block, with 64 readable bytes past `capacity` */
    size_t capacity;
    size_t used;
    unsigned references;        /* the ring's, each unwritten frame's and each reader's */
    struct chunk_frame *frames; /* the durable ones, in order */
    size_t frame_count;
    struct chunk *next;
};

struct ring {
    size_t chunk_bytes;
    size_t bytes, bytes_max;
    struct chunk *oldest, *newest;
    struct chunk *spares;
    size_t spare_count;
    uint64_t floor; /* the files have other bytes than the frames before this position */
};

struct ring ring_make(size_t bytes_max);
void ring_free(struct ring *ring);

/* An empty chunk outside the ring, with at least `size` bytes and one reference. */
struct chunk *ring_borrow(struct ring *ring, size_t size);
void ring_release(struct ring *ring, struct chunk *chunk); /* takes NULL */

/* The newest chunk, with a new reference and `size` bytes after `used`. May drop the oldest. */
struct chunk *ring_make_room(struct ring *ring, size_t size);
/* The durable bytes at `position` and their chunk, with a new reference; or NULL. */
const uint8_t *ring_find(struct ring *ring, uint64_t position, struct chunk **out);
