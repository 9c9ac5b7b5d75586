/* totals.h: the few figures of the whole stream that are sampled often. Call on the loop. */
#pragma once

#include <stdint.h>

struct stream;

struct stream_totals {
    uint64_t records, bytes, fetched_bytes; /* since the start */
    uint64_t disk_bytes, free_bytes;        /* the journal's, and what its disk has left */
    uint64_t refusals;                      /* of producers, for want of room */
};

struct stream_totals stream_totals(struct stream *stream);
