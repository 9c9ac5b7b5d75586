/* transactors.h: what the coordinator knows of each transactional id. For this folder alone.
 *
 * In entries and checkpoints a TRANSACTOR is: its id as text, producer id (8), epoch (2), the
 * producer id (8) and epoch (2) that asked for those, state (1), time-out (4), start (8), the time
 * of the change (8), a count (4) of partitions, each a topic id (8) and a number (4), and staged
 * offsets as text that holds groups (offsets.c). The last two add to those of an open transaction.
 * In a checkpoint its record count (8) follows. */
#pragma once

#include "stream/internal.h"

enum { TRANSACTION_PARTITION_BYTES = 2 * sizeof(struct transaction_partition) }; /* in memory */

/* All of a transactor but its lists. */
struct standing {
    struct transaction_view view; /* its producer id is -1 until its first entry is durable */
    /* Those of the INIT that gave the present ones, so that it can be repeated; or -1. */
    int64_t asker_id;
    int16_t asker_epoch;
    int64_t changed_ms;
};

struct transactor {
    struct standing standing;
    struct transaction_partition *partitions; /* the view's */
    struct buffer staged;
    int64_t record_count;

    int64_t deadline_ms;
    int64_t unsynced_record_count;
    bool is_ending; /* it takes no more batches */
    struct transaction_request *current;
    struct task_queue waiting;
    TAILQ_ENTRY(transactor) link; /* among the open ones, or the others */
};

int transaction_partition_compare(const void *a, const void *b);
bool transactor_has_partition(const struct transactor *transactor, struct transaction_partition at);

/* Makes one that is not yet durable. */
struct transactor *transactor_new(struct stream *stream, struct bytes id);
void transactor_remove(struct stream *stream, struct transactor *transactor);
/* Forgets the longest idle one if there is no room for another. False if all are in use. */
bool transactors_make_room(struct stream *stream);
void transactor_encode(const struct standing *standing, struct bytes staged, struct buffer *out);

/* Whether a transactional batch may be stored: STREAM_OK, OLD_EPOCH, UNKNOWN_PRODUCER, NOT_ADDED or
 * TRANSACTION_FULL. */
enum stream_result transactors_check(const struct stream *stream, struct transaction_partition at,
                                     const struct batch *batch);
/* Such a batch now waits for a sync; and is durable. */
void transactors_accept(struct stream *stream, const struct batch *batch);
void transactors_apply_batch(struct stream *stream, const struct batch *batch);
void transactors_roll_back(struct stream *stream);

entry_applier transactors_apply;
void transactors_expire(struct stream *stream, int64_t now_ms);
/* In transact.c: aborts the transactions that are past their deadline. */
void transactors_time_out(struct stream *stream, int64_t now_ms);

void transactors_encode(const struct stream *stream, struct buffer *out);
void transactors_decode(struct stream *stream, struct wire *wire);
void transactors_free(struct stream *stream);
