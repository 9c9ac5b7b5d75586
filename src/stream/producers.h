/* producers.h: the last batches of each idempotent producer in each partition, which tell a retry
 * from a new batch. `{0}` is empty. One thread at a time. */
#pragma once

#include "base/map.h"
#include "base/wire.h"
#include "records/batch.h"
#include "stream/transaction.h"

enum {
    PRODUCER_BATCHES_KEPT = 5, /* as many as a client may have in flight */
    /* Pairs of producer and partition. Past this the one longest silent is forgotten. */
    PRODUCERS_MAX = 50000,
    PRODUCER_EXPIRY_MS = 24 * 60 * 60 * 1000,
};

struct producers {
    struct map durable;
    struct producer *oldest, *newest; /* the durable ones, by last use */
    struct map pending;               /* those with batches that wait for a sync */
};

/* One batch, as far as idempotence cares. */
struct producer_batch {
    struct producer_key {
        uint64_t topic_id;
        int64_t producer_id;
        int64_t partition; /* wide, so that the key has no padding */
    } key;
    int16_t epoch;
    int32_t first_sequence, last_sequence;
};

struct producer_batch producer_batch_of(uint64_t topic_id, int32_t partition,
                                        const struct batch *batch);

/* STREAM_OK, OUT_OF_ORDER, OLD_EPOCH, or DUPLICATE with the first copy's offset. */
enum stream_result producers_check(const struct producers *producers,
                                   const struct producer_batch *batch, int64_t *base_offset);
/* The batch now waits for a sync. */
void producers_accept(struct producers *producers, const struct producer_batch *batch,
                      int64_t base_offset);
/* The batch is durable. */
void producers_apply(struct producers *producers, const struct producer_batch *batch,
                     int64_t base_offset, int64_t now_ms);
/* The batch was refused and will come again. An unknown producer may start anywhere, so without
 * this its next batch could overtake the retry. */
void producers_expect(struct producers *producers, const struct producer_batch *batch,
                      int64_t now_ms);
/* All batches that waited for a sync were refused. */
void producers_roll_back(struct producers *producers, int64_t now_ms);
void producers_expire(struct producers *producers, int64_t now_ms);
/* One of `durable`, by its index; all but `open_offset`. */
struct producer_view producers_view(const struct producers *producers, size_t index);

void producers_encode(const struct producers *producers, struct buffer *out);
void producers_decode(struct producers *producers, struct wire *wire);
void producers_free(struct producers *producers);
