/* flat.h: writes FlatBuffers, as far as Arrow's messages need them.
 *
 * It writes front to back. A table comes first, with a hole for each reference, and what a hole
 * refers to is written later. Places are offsets in `out`, which must start 8-aligned. */
#pragma once

#include "base/buffer.h"

/* Field N of a table is item N of an array of these. */
struct flat_field {
    size_t size; /* 1, 2, 4 or 8; 0 leaves it out */
    int64_t value;
    size_t place; /* set by flat_table */
};

#define FLAT_HOLE ((struct flat_field){.size = 4})

/* Adds a hole, such as the one for the root. */
size_t flat_hole(struct buffer *out);
/* Each of these writes an object, and points the hole at it. */
void flat_table(struct buffer *out, size_t hole, struct flat_field *fields, size_t count);
void flat_string(struct buffer *out, size_t hole, struct bytes text);
/* Structs that need 8-byte alignment, already encoded. */
void flat_structs(struct buffer *out, size_t hole, struct bytes structs, size_t count);
/* A vector of holes, 4 bytes apart. Gives the first. */
size_t flat_holes(struct buffer *out, size_t hole, size_t count);
/* Adds zeros until `ahead` more bytes would end at a multiple of `alignment`. */
void flat_pad(struct buffer *out, size_t alignment, size_t ahead);
