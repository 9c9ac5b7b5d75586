/* shipment.h: what a mirror's worker hands its node to store. Any thread.
 *
 * SHIPMENT. Both ends are the same executable, so no version is sent. It is any number of parts,
 * each a `struct stream_copy_part`. Integers are little-endian.
 *
 *   size  field
 *      8  topic id
 *      4  partition
 *   8, 8  from, to
 *      1  1 if it starts the log
 *   4, N  the note
 *   4, N  the batches */
#pragma once

#include "stream/copy.h"

void shipment_add(struct buffer *shipment, const struct stream_copy_part *part);

/* Checks all that stream_copy takes for granted, down to each record. The parts point into the
 * shipment. The caller frees their array, after a failure too. */
bool shipment_read(struct buffer *shipment, struct stream_copy_part **parts, size_t *count,
                   struct error *err);
