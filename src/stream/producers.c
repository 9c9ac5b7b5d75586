#include "stream/producers.h"

#include <stdlib.h>

#include "base/memory.h"

struct window {
    int16_t epoch;
    uint8_t count;
    int32_t next_sequence;
    struct kept_batch {
        int32_t first_sequence, last_sequence;
        int64_t base_offset;
    } batches[PRODUCER_BATCHES_KEPT]; /* the newest first */
};

struct producer {
    struct producer_key key;
    struct window window;
    int64_t last_ms;
    struct producer *older, *newer;
};

struct pending_producer {
    struct producer_batch first;
    struct window window; /* the durable one, with the waiting batches added */
};

/* Sequences wrap from 2^31 - 1 to 0. */
static int32_t sequence_add(int32_t sequence, int32_t more)
{
    return (int32_t)(((uint32_t)sequence + (uint32_t)more) & INT32_MAX);
}

struct producer_batch producer_batch_of(uint64_t topic_id, int32_t partition,
                                        const struct batch *batch)
{
    return (struct producer_batch){{topic_id, batch->producer_id, partition},
                                   batch->producer_epoch,
                                   batch->base_sequence,
                                   sequence_add(batch->base_sequence, batch->last_offset_delta)};
}

static void window_add(struct window *window, const struct producer_batch *batch,
                       int64_t base_offset)
{
    if (window->epoch != batch->epoch)
        *window = (struct window){.epoch = batch->epoch};
    if (window->count < PRODUCER_BATCHES_KEPT)
        window->count++;
    memmove(window->batches + 1, window->batches, (window->count - 1U) * sizeof *window->batches);
    window->batches[0] =
        (struct kept_batch){batch->first_sequence, batch->last_sequence, base_offset};
    window->next_sequence = sequence_add(batch->last_sequence, 1);
}

static const struct window *latest_window(const struct producers *producers,
                                          const struct producer_key *key)
{
    const struct pending_producer *pending = map_get(&producers->pending, MAP_KEY(*key));
    if (pending)
        return &pending->window;
    const struct producer *producer = map_get(&producers->durable, MAP_KEY(*key));
    return producer ? &producer->window : NULL;
}

enum stream_result producers_check(const struct producers *producers,
                                   const struct producer_batch *batch, int64_t *base_offset)
{
    const struct window *window = latest_window(producers, &batch->key);
    if (!window)
        return STREAM_OK;
    if (batch->epoch < window->epoch)
        return STREAM_OLD_EPOCH;
    if (batch->epoch > window->epoch)
        return batch->first_sequence == 0 ? STREAM_OK : STREAM_OUT_OF_ORDER;
    for (size_t i = 0; i < window->count; i++) {
        const struct kept_batch *kept = &window->batches[i];
        if (kept->first_sequence == batch->first_sequence &&
            kept->last_sequence == batch->last_sequence) {
            *base_offset = kept->base_offset;
            return STREAM_DUPLICATE;
        }
    }
    return batch->first_sequence == window->next_sequence ? STREAM_OK : STREAM_OUT_OF_ORDER;
}

void producers_accept(struct producers *producers, const struct producer_batch *batch,
                      int64_t base_offset)
{
    struct pending_producer *pending = map_get(&producers->pending, MAP_KEY(batch->key));
    if (!pending) {
        const struct window *durable = latest_window(producers, &batch->key);
        pending = mem_alloc(sizeof *pending);
        *pending = (struct pending_producer){*batch, durable ? *durable : (struct window){0}};
        map_put(&producers->pending, MAP_KEY(batch->key), pending);
    }
    window_add(&pending->window, batch, base_offset);
}

static void unlink_producer(struct producers *producers, const struct producer *producer)
{
    *(producer->older ? &producer->older->newer : &producers->oldest) = producer->newer;
    *(producer->newer ? &producer->newer->older : &producers->newest) = producer->older;
}

static void forget_oldest(struct producers *producers)
{
    struct producer *oldest = producers->oldest;
    unlink_producer(producers, oldest);
    free(map_remove(&producers->durable, MAP_KEY(oldest->key)));
}

/* Finds or makes the producer, as the one most recently used. */
static struct producer *touch(struct producers *producers, struct producer_key key, int64_t now_ms)
{
    struct producer *producer = map_get(&producers->durable, MAP_KEY(key));
    if (producer) {
        unlink_producer(producers, producer);
    } else {
        if (producers->durable.count >= PRODUCERS_MAX)
            forget_oldest(producers);
        producer = mem_zalloc(1, sizeof *producer);
        producer->key = key;
        map_put(&producers->durable, MAP_KEY(key), producer);
    }
    producer->last_ms = now_ms;
    producer->older = producers->newest;
    producer->newer = NULL;
    *(producers->newest ? &producers->newest->newer : &producers->oldest) = producer;
    producers->newest = producer;
    return producer;
}

void producers_apply(struct producers *producers, const struct producer_batch *batch,
                     int64_t base_offset, int64_t now_ms)
{
    window_add(&touch(producers, batch->key, now_ms)->window, batch, base_offset);
    const struct pending_producer *pending = map_get(&producers->pending, MAP_KEY(batch->key));
    if (pending && pending->window.batches[0].base_offset == base_offset)
        free(map_remove(&producers->pending, MAP_KEY(batch->key)));
}

void producers_expect(struct producers *producers, const struct producer_batch *batch,
                      int64_t now_ms)
{
    if (!map_get(&producers->durable, MAP_KEY(batch->key)))
        touch(producers, batch->key, now_ms)->window =
            (struct window){.epoch = batch->epoch, .next_sequence = batch->first_sequence};
}

void producers_roll_back(struct producers *producers, int64_t now_ms)
{
    for (size_t i = 0; i < producers->pending.count; i++) {
        const struct pending_producer *pending = producers->pending.entries[i].value;
        producers_expect(producers, &pending->first, now_ms);
    }
    map_free(&producers->pending, free);
}

void producers_expire(struct producers *producers, int64_t now_ms)
{
    while (producers->oldest && now_ms - producers->oldest->last_ms > PRODUCER_EXPIRY_MS)
        forget_oldest(producers);
}

struct producer_view producers_view(const struct producers *producers, size_t index)
{
    const struct producer *producer = producers->durable.entries[index].value;
    const struct window *window = &producer->window;
    return (struct producer_view){
        .at = {producer->key.topic_id, producer->key.partition},
        .producer_id = producer->key.producer_id,
        .epoch = window->epoch,
        .last_sequence = window->count ? window->batches[0].last_sequence : -1,
        .last_ms = producer->last_ms,
    };
}

/* A count (4), then from the longest silent on: topic id (8), producer id (8), partition (4), last
 * use (8), epoch (2), next sequence (4), a count of batches (1), and for each of those, newest
 * first, its first and last sequence (4 each) and base offset (8). */
void producers_encode(const struct producers *producers, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)producers->durable.count);
    for (const struct producer *producer = producers->oldest; producer;
         producer = producer->newer) {
        const struct window *window = &producer->window;
        store_le64(buffer_extend(out, 8), producer->key.topic_id);
        store_le64(buffer_extend(out, 8), (uint64_t)producer->key.producer_id);
        store_le32(buffer_extend(out, 4), (uint32_t)producer->key.partition);
        store_le64(buffer_extend(out, 8), (uint64_t)producer->last_ms);
        store_le16(buffer_extend(out, 2), (uint16_t)window->epoch);
        store_le32(buffer_extend(out, 4), (uint32_t)window->next_sequence);
        buffer_byte(out, window->count);
        for (size_t i = 0; i < window->count; i++) {
            store_le32(buffer_extend(out, 4), (uint32_t)window->batches[i].first_sequence);
            store_le32(buffer_extend(out, 4), (uint32_t)window->batches[i].last_sequence);
            store_le64(buffer_extend(out, 8), (uint64_t)window->batches[i].base_offset);
        }
    }
}

static void decode_producer(struct producers *producers, struct wire *wire)
{
    struct producer_key key = {.topic_id = wire_le64(wire)};
    key.producer_id = (int64_t)wire_le64(wire);
    key.partition = (int32_t)wire_le32(wire);
    struct window *window = &touch(producers, key, (int64_t)wire_le64(wire))->window;
    window->epoch = (int16_t)wire_le16(wire);
    window->next_sequence = (int32_t)wire_le32(wire);
    window->count = wire_u8(wire);
    if (window->count > PRODUCER_BATCHES_KEPT)
        wire_fail(wire);
    for (size_t i = 0; i < window->count && !wire->failed; i++) {
        window->batches[i].first_sequence = (int32_t)wire_le32(wire);
        window->batches[i].last_sequence = (int32_t)wire_le32(wire);
        window->batches[i].base_offset = (int64_t)wire_le64(wire);
    }
}

void producers_decode(struct producers *producers, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--)
        decode_producer(producers, wire);
}

void producers_free(struct producers *producers)
{
    map_free(&producers->durable, free);
    map_free(&producers->pending, free);
}
