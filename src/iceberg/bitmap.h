/* bitmap.h: reads a portable 32-bit Roaring bitmap. Any thread. */
#pragma once

#include <roaring/roaring.h>

#include "base/wire.h"

/* Takes one from `wire`, for the caller to free; NULL if it is malformed. Use nothing else to read
 * one: CRoaring's "safe" call takes the order and the counts on trust, and later overruns its
 * memory if they are wrong. */
roaring_bitmap_t *bitmap_take(struct wire *wire);
