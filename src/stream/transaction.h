/* transaction.h: the coordinator of transactions. As in stream.h, call on the loop.
 *
 *   EMPTY -> OPEN -> COMMITTED or ABORTED -> OPEN ...
 *
 * A transaction ends in one atomic append, markers and offsets included, so there is no state
 * between open and ended. Requests for one id take their turns in order. */
#pragma once

#include "stream/stream.h"

enum {
    TRANSACTION_ID_BYTES_MAX = 1024,
    TRANSACTION_TIMEOUT_MS_MAX = 24 * 60 * 60 * 1000,
    TRANSACTION_PARTITIONS_MAX = 10000,
    TRANSACTION_RECORDS_MAX = 130000000, /* a changelog's marks can count no further than 2^27 */
    /* An id with no open transaction is forgotten after this long, or to make room for another. */
    TRANSACTION_ID_EXPIRY_MS = 7 * 24 * 60 * 60 * 1000,
    TRANSACTION_IDS_MAX = 50000,
    TRANSACTIONS_BYTES_MAX = 32 << 20,  /* of memory, for the partitions and offsets of open ones */
    TRANSACTIONS_ABORTED_MAX = 1000000, /* within retention, counted once for each partition */
    RECEIPT_BYTES_MAX = 256,
    RECEIPTS_MAX = 10000, /* of one topic; past this the oldest is forgotten */
};

enum transaction_state {
    TRANSACTION_EMPTY,
    TRANSACTION_OPEN,
    TRANSACTION_COMMITTED,
    TRANSACTION_ABORTED,
};

enum transaction_action {
    /* Aborts what is open, and fences every earlier producer of the id. */
    TRANSACTION_INIT,
    /* Opens a transaction unless one is open, and lets it write to the partitions given. */
    TRANSACTION_ADD,
    TRANSACTION_STAGE_OFFSETS,
    /* Either succeeds again when it is repeated. */
    TRANSACTION_COMMIT,
    TRANSACTION_ABORT,
    TRANSACTION_TIME_OUT, /* the coordinator's own */
};

enum transaction_result {
    TRANSACTION_OK,
    TRANSACTION_UNKNOWN_PRODUCER, /* the id is unknown, or has another producer id */
    TRANSACTION_FENCED,           /* by a newer producer, or by a time-out */
    TRANSACTION_WRONG_STATE,
    TRANSACTION_BAD_ID,
    TRANSACTION_BAD_TIMEOUT,
    TRANSACTION_FAILED, /* ERROR_LIMIT, or as any write fails */
};

struct transaction_partition {
    uint64_t topic_id;
    int64_t partition; /* wide, so that the struct has no padding */
};

/* Embed one, zeroed. All that it points to must last until `done`. */
struct transaction_request {
    void (*done)(struct transaction_request *request);
    enum transaction_action action;
    struct bytes id;
    /* For INIT: those that the producer has had, or -1; and after it, the new ones. */
    int64_t producer_id;
    int16_t epoch;
    int32_t timeout_ms; /* INIT */

    const struct transaction_partition *partitions; /* ADD */
    size_t partition_count;
    struct bytes group; /* STAGE_OFFSETS; these three are copied */
    const struct stream_offset *offsets;
    size_t offset_count;
    /* COMMIT: a text that the topic remembers from then on, even if the transaction is empty. */
    uint64_t receipt_topic_id;
    struct bytes receipt;
    struct bytes notes; /* COMMIT: changes to the id's notes, from notes_add */

    enum transaction_result result;
    struct stream_request write; /* its error explains every result but TRANSACTION_OK */
    /* If it stored anything: a table has that once its position is past this one. */
    struct position start;

    /* The stream's. */
    struct stream *stream;
    struct transactor *transactor;
    struct buffer staged;
    struct task task;
};

void stream_transact(struct stream *stream, struct transaction_request *request);
/* Counts the time-out of the producer's open transaction from now. A restart forgets that. */
void stream_prolong_transaction(struct stream *stream, int64_t producer_id);
bool stream_has_receipt(struct stream *stream, uint64_t topic_id, struct bytes receipt);
/* Whether a transaction that has yet to end would move this offset. */
bool stream_offset_is_staged(struct stream *stream, struct bytes group, uint64_t topic_id,
                             int32_t partition);

/* ---- Describing. What these give is valid until the caller returns to the loop. ---- */

struct transaction_view {
    struct bytes id;
    int64_t producer_id;
    int16_t epoch;
    enum transaction_state state;
    int32_t timeout_ms;
    int64_t started_ms;                             /* -1 before the first transaction */
    const struct transaction_partition *partitions; /* sorted */
    size_t partition_count;
};

/* These give NULL for none, and the last also after the last. Pass it NULL for the first. */
const struct transaction_view *stream_transaction(struct stream *stream, struct bytes id);
const struct transaction_view *stream_transaction_of(struct stream *stream, int64_t producer_id);
const struct transaction_view *stream_next_transaction(struct stream *stream,
                                                       const struct transaction_view *after);

struct producer_view {
    struct transaction_partition at;
    int64_t producer_id;
    int16_t epoch;
    int32_t last_sequence; /* or -1 */
    int64_t last_ms;       /* or -1 */
    int64_t open_offset;   /* where its open transaction starts, or -1 */
};

typedef void producer_visit(void *context, const struct producer_view *view);
/* Visits each remembered pair of producer and partition. */
void stream_visit_producers(struct stream *stream, producer_visit *visit, void *context);

/* ---- For table writers ---- */

/* The producer id, with epoch 0, for a marked batch that is one part of a whole. Such batches are
 * transactional, with no id and no time-out, and stay open until stream_commit_parts. */
#define STREAM_PARTS_PRODUCER INT64_MAX

bool stream_has_open_parts(struct stream *stream, uint64_t topic_id);
/* Once they are all durable. */
void stream_commit_parts(struct stream *stream, uint64_t topic_id, struct stream_request *request);

/* The records that an open transaction has stored in a topic so far, and then STREAM_EVENT_END. */
struct stream_cursor *stream_cursor_open_pending(struct stream *stream, uint64_t topic_id,
                                                 int64_t producer_id);
