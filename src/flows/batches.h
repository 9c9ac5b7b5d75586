/* batches.h: committed records, as a node hands them to a worker. Any thread.
 *
 * BATCHES. Both ends are the same executable, so no version is sent. Integers are little-endian.
 *
 *   size  field
 *      8  a number that is another after each commit of the topic's table, and so each alter
 *      4  P, the topic's partitions
 *  P*16   for each, the offset to ask for next (8), and its last stable offset (8)
 *   rest  any number of parts: a partition (4), and one batch as it was stored
 *
 * There is no marker and no aborted batch. A partition's batches come in order, and the first may
 * begin before the offset that was asked for. */
#pragma once

#include "base/wire.h"
#include "records/batch.h"

struct flow_batches {
    uint64_t version;
    size_t partition_count;
    const uint8_t *ends;
    struct wire parts; /* while any are left, flow_batches_next gives one */
};

/* `out` points into `answer`. */
bool flow_batches_open(struct bytes answer, struct flow_batches *out, struct error *err);
int64_t flow_batches_next_offset(const struct flow_batches *batches, size_t partition);
int64_t flow_batches_end_offset(const struct flow_batches *batches, size_t partition);
bool flow_batches_next(struct flow_batches *batches, int32_t *partition, struct batch *out,
                       struct error *err);

/* Starts an answer, to which the other two add. */
void flow_batches_begin(struct buffer *answer, uint64_t version, size_t partition_count);
void flow_batches_set_offsets(struct buffer *answer, size_t partition, int64_t next, int64_t end);
void flow_batches_add(struct buffer *answer, int32_t partition, struct bytes batch);
