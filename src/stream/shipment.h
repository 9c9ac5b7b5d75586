/* shipment.h: what a worker hands its node for one transaction's next step. Any thread.
 *
 * SHIPMENT. Both ends are the same executable, so no version is sent. Integers are little-endian.
 *
 *   size  field
 *   4, N  for a commit, changes to the job's notes (stream/notes.h)
 *   rest  any number of parts: a topic id (8), a partition (4) and one transactional batch */
#pragma once

#include "stream/stream.h"

enum { STREAM_SHIPMENT_BYTES_MAX = 16 << 20 };

struct stream_shipment {
    struct bytes notes;
    struct stream_produce_part *parts;
    size_t part_count;
};

void stream_shipment_begin(struct buffer *shipment, struct bytes notes);
void stream_shipment_add_to(struct buffer *shipment, uint64_t topic_id, int32_t partition,
                            struct bytes batch);
/* To partition 0. */
void stream_shipment_add(struct buffer *shipment, uint64_t topic_id, struct bytes batch);

/* Checks all that the stream takes for granted, and that the batches are that producer's. `out`
 * starts zeroed, and points into the shipment. The caller frees its parts, after a failure too. */
bool stream_shipment_read(struct buffer *shipment, int64_t producer_id, struct stream_shipment *out,
                          struct error *err);
