/* shares.h: each open transaction's share of a topic: where its durable batches lie, and the
 * offsets that it keeps from being stable. For this folder alone. */
#pragma once

#include "stream/internal.h"
#include "stream/outcome.h"

/* The share's records in one partition. */
struct lane {
    int32_t partition;
    int64_t first_offset;
    int64_t record_count;
};

struct share {
    int64_t producer_id;
    struct span *spans; /* at least one */
    size_t span_count;
    struct map lanes; /* by partition */
    bool is_ending;   /* its outcome waits for a sync */
};

/* NULL if there is none, or no topic. */
struct share *share_find(const struct stream_topic *topic, int64_t producer_id);
/* A transactional batch of records is durable. */
void shares_apply_batch(struct stream *stream, struct stream_topic *topic,
                        const struct journal_entry *entry, const struct batch *batch);
entry_applier shares_apply_outcome;

/* The end of a transaction in its topics. `{0}` has no entries. */
struct ending {
    size_t entry_count;
    size_t payload_bytes;
    struct buffer marker;
    const struct transaction_partition *partitions;
    size_t partition_count;
    struct told *outcomes;
    size_t outcome_count;
};

/* `partitions` are sorted, and last until ending_free. No batch of the producer may be waiting for
 * a sync. */
void ending_prepare(struct stream *stream, int64_t producer_id, int16_t epoch, bool is_commit,
                    const struct transaction_partition *partitions, size_t partition_count,
                    struct ending *out);
/* Adds the entries to an append that has begun. */
void ending_add(struct stream *stream, const struct ending *ending);
void ending_free(struct ending *ending);

/* Forgets the aborted transactions that have left the partition's log. */
void shares_trim(struct stream *stream, struct partition *partition);
void shares_roll_back(struct stream_topic *topic);
void shares_free(struct stream *stream, struct stream_topic *topic);
void shares_encode(const struct stream_topic *topic, struct buffer *out);
void shares_decode(struct stream *stream, struct stream_topic *topic, struct wire *wire);
