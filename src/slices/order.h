/* order.h: what the node asks of a worker about a filter view, and its answer. Never stored.
 *
 * The order is JSON: {"view": the file of its metadata, "source": its table's location,
 * "after": a sequence number, "ranges": [[partition, first, end], ...]}, with each partition at
 * most once. Files of sequence numbers up to "after" hold none of those offsets, and need not be
 * read.
 *
 * The answer starts with a sequence number (8 bytes, little-endian) whose files were all committed
 * before the worker ended. Then for each range come slice_bits_size bytes, with a bit set for each
 * offset that matches: the lowest bit of the first byte stands for `first`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define WORK_SLICE "slice"

enum { SLICE_ANSWER_HEAD_BYTES = 8 };

struct slice_range {
    int32_t partition;
    int64_t first, end;
};

static inline size_t slice_bits_size(struct slice_range range)
{
    return (size_t)(range.end - range.first + 7) / 8;
}
