/* outbox.h: records that a writer makes for a companion topic, on their way to the journal.
 * Each carries a mark of where it came from, so that a replay repeats none. One thread at a time.
 */
#pragma once

#include "records/batch.h"
#include "stream/stream.h"

enum { OUTBOX_BYTES_MAX = 768 << 10 }; /* and one record more */

/* `{0}` is empty. */
struct outbox {
    struct buffer batch;
    struct batch_builder builder;
    struct stream_mark mark; /* of the last record made */
    /* The records of a transaction that take more than one append are sent as parts of a whole, so
     * that the companion shows all or none. This is set until that whole has been committed. */
    bool has_open_parts;
};

/* Where to add the record that has this mark; NULL if it has been made before. */
static inline struct batch_builder *outbox_open(struct outbox *outbox, struct stream_mark mark)
{
    if (!stream_mark_before(outbox->mark, mark))
        return NULL;
    if (outbox->batch.size == 0)
        outbox->builder = batch_begin(&outbox->batch);
    outbox->mark = mark;
    return &outbox->builder;
}

static inline bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->batch.size >= OUTBOX_BYTES_MAX;
}
