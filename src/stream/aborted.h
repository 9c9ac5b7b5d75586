/* aborted.h: the aborted transactions of one partition, which its consumers must be told of.
 * `{0}` has none. One thread at a time. */
#pragma once

#include "base/wire.h"
#include "stream/stream.h"

struct aborted_item {
    struct stream_aborted range;
    int64_t stable_offset; /* the last stable offset after it: later ones start no earlier */
};

struct aborted {
    struct aborted_item *items; /* by last offset */
    size_t count;
};

void aborted_add(struct aborted *aborted, struct aborted_item item);
/* Appends those with a record or their marker in [from, to) to an array that ARRAY_PUSH grows. */
void aborted_list(const struct aborted *aborted, int64_t from, int64_t to,
                  struct stream_aborted **out, size_t *count);
/* Forgets those that end before `offset`. */
void aborted_trim(struct aborted *aborted, int64_t offset);

void aborted_encode(const struct aborted *aborted, struct buffer *out);
void aborted_decode(struct aborted *aborted, struct wire *wire);
void aborted_free(struct aborted *aborted);
