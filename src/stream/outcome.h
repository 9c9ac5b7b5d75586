/* outcome.h: the entry that tells a topic's table how a transaction ended, and where its batches
 * are. It follows the topic's markers in the same append. Any thread.
 *
 * OUTCOME. Integers are little-endian.
 *
 *   producer id (8), 1 for a commit or 0 (1), `open_since` (8),
 *   a count (4) of spans, each a start and an end position (8 each),
 *   a count (4) of contests, each a partition (4) and an offset (8) */
#pragma once

#include "base/buffer.h"
#include "base/position.h"
#include "base/wire.h"

/* A stretch of the journal. Others' entries may lie among the transaction's. */
struct span {
    struct position start, end;
};

/* A partition in which others have written after the transaction's first record, at `offset`. */
struct contest {
    int32_t partition;
    int64_t offset;
};

struct outcome {
    int64_t producer_id;
    bool is_commit;
    /* No transaction that is still open in the topic starts before this; `{0}` if none is. */
    struct position open_since;
    struct span *spans; /* in order; none for an abort */
    size_t span_count;
    struct contest *contests; /* likewise none */
    size_t contest_count;
};

void outcome_encode(const struct outcome *outcome, struct buffer *out);
/* Fails the wire if it is malformed. The caller frees `out` either way. */
void outcome_decode(struct wire *wire, struct outcome *out);
void outcome_free(struct outcome *outcome); /* leaves `{0}` */
