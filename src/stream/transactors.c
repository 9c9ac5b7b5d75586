#include "stream/transactors.h"

#include <stdlib.h>

#include "base/memory.h"
#include "stream/shares.h"

int transaction_partition_compare(const void *a, const void *b)
{
    const struct transaction_partition *x = a;
    const struct transaction_partition *y = b;
    if (x->topic_id != y->topic_id)
        return x->topic_id < y->topic_id ? -1 : 1;
    return (x->partition > y->partition) - (x->partition < y->partition);
}

bool transactor_has_partition(const struct transactor *transactor, struct transaction_partition at)
{
    size_t count = transactor->standing.view.partition_count;
    return count > 0 &&
           bsearch(&at, transactor->partitions, count, sizeof at, transaction_partition_compare);
}

static bool is_open(const struct transactor *transactor)
{
    return transactor->standing.view.state == TRANSACTION_OPEN;
}

static struct transactor_list *list_of(struct stream *stream, const struct transactor *transactor)
{
    return is_open(transactor) ? &stream->transactors.open : &stream->transactors.idle;
}

static struct transactor *by_producer(const struct stream *stream, int64_t producer_id)
{
    return map_get(&stream->transactors.by_producer, MAP_KEY(producer_id));
}

struct transactor *transactor_new(struct stream *stream, struct bytes id)
{
    struct transactor *transactor = mem_zalloc(1, sizeof *transactor);
    transactor->standing.view = (struct transaction_view){
        .id = bytes_make(mem_copy(id.data, id.size), id.size), .producer_id = -1, .started_ms = -1};
    map_put(&stream->transactors.by_id, id, transactor);
    TAILQ_INSERT_TAIL(&stream->transactors.idle, transactor, link);
    return transactor;
}

/* Applies the staged offsets, or drops them, and empties the lists. */
static void clear(struct stream *stream, struct transactor *transactor, bool is_commit)
{
    struct transaction_view *view = &transactor->standing.view;
    stream->transactors.bytes -=
        view->partition_count * TRANSACTION_PARTITION_BYTES + transactor->staged.size;
    offsets_unstage(stream, buffer_bytes(&transactor->staged), is_commit);
    buffer_free(&transactor->staged);
    free(transactor->partitions);
    view->partitions = transactor->partitions = NULL;
    view->partition_count = 0;
    transactor->record_count = 0;
}

void transactor_remove(struct stream *stream, struct transactor *transactor)
{
    const struct transaction_view *view = &transactor->standing.view;
    clear(stream, transactor, false);
    TAILQ_REMOVE(list_of(stream, transactor), transactor, link);
    map_remove(&stream->transactors.by_producer, MAP_KEY(view->producer_id));
    map_remove(&stream->transactors.by_id, view->id);
    free((void *)view->id.data);
    free(transactor);
}

static struct transactor *longest_idle(const struct stream *stream)
{
    struct transactor *transactor = TAILQ_FIRST(&stream->transactors.idle);
    while (transactor && transactor->current)
        transactor = TAILQ_NEXT(transactor, link);
    return transactor;
}

bool transactors_make_room(struct stream *stream)
{
    while (stream->transactors.by_id.count >= TRANSACTION_IDS_MAX) {
        struct transactor *oldest = longest_idle(stream);
        if (!oldest)
            return false;
        transactor_remove(stream, oldest);
    }
    return true;
}

void transactors_expire(struct stream *stream, int64_t now_ms)
{
    for (struct transactor *oldest;
         (oldest = longest_idle(stream)) &&
         now_ms - oldest->standing.changed_ms > TRANSACTION_ID_EXPIRY_MS;)
        transactor_remove(stream, oldest);
}

/* ---- Batches ---- */

enum stream_result transactors_check(const struct stream *stream, struct transaction_partition at,
                                     const struct batch *batch)
{
    const struct transactor *transactor = by_producer(stream, batch->producer_id);
    if (!transactor)
        return STREAM_UNKNOWN_PRODUCER;
    if (batch->producer_epoch != transactor->standing.view.epoch)
        return STREAM_OLD_EPOCH;
    if (transactor->is_ending) {
        enum transaction_action action = transactor->current->action;
        bool fences = action == TRANSACTION_INIT || action == TRANSACTION_TIME_OUT;
        return fences ? STREAM_OLD_EPOCH : STREAM_NOT_ADDED;
    }
    if (!transactor_has_partition(transactor, at))
        return STREAM_NOT_ADDED;
    int64_t count = transactor->record_count + transactor->unsynced_record_count;
    return count + batch->record_count > TRANSACTION_RECORDS_MAX ? STREAM_TRANSACTION_FULL
                                                                 : STREAM_OK;
}

void transactors_accept(struct stream *stream, const struct batch *batch)
{
    struct transactor *transactor = by_producer(stream, batch->producer_id);
    if (transactor)
        transactor->unsynced_record_count += batch->record_count;
}

void transactors_apply_batch(struct stream *stream, const struct batch *batch)
{
    struct transactor *transactor = by_producer(stream, batch->producer_id);
    if (!transactor)
        return;
    transactor->record_count += batch->record_count;
    if (transactor->unsynced_record_count > 0) /* none in a replay */
        transactor->unsynced_record_count -= batch->record_count;
}

void transactors_roll_back(struct stream *stream)
{
    struct transactor *transactor;
    TAILQ_FOREACH(transactor, &stream->transactors.open, link)
    transactor->unsynced_record_count = 0;
}

void stream_prolong_transaction(struct stream *stream, int64_t producer_id)
{
    struct transactor *transactor = by_producer(stream, producer_id);
    if (transactor)
        transactor->deadline_ms =
            stream->io->wall_ms(stream->io) + transactor->standing.view.timeout_ms;
}

/* ---- Entries and checkpoints ---- */

void transactor_encode(const struct standing *standing, struct bytes staged, struct buffer *out)
{
    const struct transaction_view *view = &standing->view;
    text_encode(view->id, out);
    store_le64(buffer_extend(out, 8), (uint64_t)view->producer_id);
    store_le16(buffer_extend(out, 2), (uint16_t)view->epoch);
    store_le64(buffer_extend(out, 8), (uint64_t)standing->asker_id);
    store_le16(buffer_extend(out, 2), (uint16_t)standing->asker_epoch);
    buffer_byte(out, (uint8_t)view->state);
    store_le32(buffer_extend(out, 4), (uint32_t)view->timeout_ms);
    store_le64(buffer_extend(out, 8), (uint64_t)view->started_ms);
    store_le64(buffer_extend(out, 8), (uint64_t)standing->changed_ms);
    store_le32(buffer_extend(out, 4), (uint32_t)view->partition_count);
    for (size_t i = 0; i < view->partition_count; i++) {
        store_le64(buffer_extend(out, 8), view->partitions[i].topic_id);
        store_le32(buffer_extend(out, 4), (uint32_t)view->partitions[i].partition);
    }
    text_encode(staged, out);
}

static struct standing decode_standing(struct wire *wire)
{
    struct standing standing = {.view.id = text_decode(wire)};
    standing.view.producer_id = (int64_t)wire_le64(wire);
    standing.view.epoch = (int16_t)wire_le16(wire);
    standing.asker_id = (int64_t)wire_le64(wire);
    standing.asker_epoch = (int16_t)wire_le16(wire);
    standing.view.state = wire_u8(wire);
    standing.view.timeout_ms = (int32_t)wire_le32(wire);
    standing.view.started_ms = (int64_t)wire_le64(wire);
    standing.changed_ms = (int64_t)wire_le64(wire);
    if (standing.view.state > TRANSACTION_ABORTED)
        wire_fail(wire);
    return standing;
}

static void take_standing(struct stream *stream, struct transactor *transactor,
                          struct standing standing)
{
    struct transactors *all = &stream->transactors;
    const struct transaction_view *old = &transactor->standing.view;
    if (!is_open(transactor))
        transactor->deadline_ms = standing.view.started_ms + standing.view.timeout_ms;
    if (standing.view.state != TRANSACTION_OPEN)
        clear(stream, transactor, standing.view.state == TRANSACTION_COMMITTED);
    if (old->producer_id != standing.view.producer_id) {
        map_remove(&all->by_producer, MAP_KEY(old->producer_id));
        map_put(&all->by_producer, MAP_KEY(standing.view.producer_id), transactor);
    }
    if (standing.view.producer_id >= stream->durable_producer_ids)
        stream->durable_producer_ids = standing.view.producer_id + 1;
    all->open_count += (size_t)(standing.view.state == TRANSACTION_OPEN) - is_open(transactor);
    standing.view.id = old->id;
    standing.view.partition_count = old->partition_count;
    TAILQ_REMOVE(list_of(stream, transactor), transactor, link);
    transactor->standing = standing;
    TAILQ_INSERT_TAIL(list_of(stream, transactor), transactor, link);
}

static void decode_lists(struct stream *stream, struct transactor *transactor, struct wire *wire)
{
    struct transaction_view *view = &transactor->standing.view;
    size_t count_before = view->partition_count;
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct transaction_partition *at =
            ARRAY_PUSH(transactor->partitions, view->partition_count);
        at->topic_id = wire_le64(wire);
        at->partition = (int32_t)wire_le32(wire);
    }
    if (view->partition_count > count_before)
        qsort(transactor->partitions, view->partition_count, sizeof *transactor->partitions,
              transaction_partition_compare);
    view->partitions = transactor->partitions;
    struct bytes staged = text_decode(wire);
    buffer_append(&transactor->staged, staged.data, staged.size);
    offsets_stage(stream, staged);
    stream->transactors.bytes +=
        (view->partition_count - count_before) * TRANSACTION_PARTITION_BYTES + staged.size;
}

/* NULL if the wire has failed. */
static struct transactor *decode_transactor(struct stream *stream, struct wire *wire)
{
    struct standing standing = decode_standing(wire);
    if (wire->failed)
        return NULL;
    struct transactor *transactor = map_get(&stream->transactors.by_id, standing.view.id);
    if (!transactor) {
        transactors_make_room(stream);
        transactor = transactor_new(stream, standing.view.id);
    }
    take_standing(stream, transactor, standing);
    decode_lists(stream, transactor, wire);
    return transactor;
}

void transactors_apply(struct stream *stream, const struct journal_entry *entry,
                       struct wire *payload)
{
    (void)entry;
    decode_transactor(stream, payload);
}

static const struct transaction_view *view_of(const struct transactor *transactor)
{
    bool is_durable = transactor && transactor->standing.view.producer_id >= 0;
    return is_durable ? &transactor->standing.view : NULL;
}

static const struct transactor *transactor_of(const struct transaction_view *view)
{
    return CONTAINER_OF(view, struct transactor, standing.view);
}

/* The idle ones from the longest idle on, and then the open ones. */
static const struct transaction_view *next_view(const struct stream *stream,
                                                const struct transaction_view *after)
{
    const struct transactor *next =
        after ? TAILQ_NEXT(transactor_of(after), link) : TAILQ_FIRST(&stream->transactors.idle);
    while (next && !view_of(next))
        next = TAILQ_NEXT(next, link);
    if (!next && !(after && after->state == TRANSACTION_OPEN))
        next = TAILQ_FIRST(&stream->transactors.open);
    return view_of(next);
}

/* A count (4), then the transactors. */
void transactors_encode(const struct stream *stream, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)stream->transactors.by_producer.count);
    for (const struct transaction_view *view = NULL; (view = next_view(stream, view));) {
        const struct transactor *transactor = transactor_of(view);
        transactor_encode(&transactor->standing, buffer_bytes(&transactor->staged), out);
        store_le64(buffer_extend(out, 8), (uint64_t)transactor->record_count);
    }
}

void transactors_decode(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct transactor *transactor = decode_transactor(stream, wire);
        if (transactor)
            transactor->record_count = (int64_t)wire_le64(wire);
    }
}

void transactors_free(struct stream *stream)
{
    struct transactors *all = &stream->transactors;
    while (all->by_id.count > 0)
        transactor_remove(stream, all->by_id.entries[all->by_id.count - 1].value);
    map_free(&all->by_id, NULL);
    map_free(&all->by_producer, NULL);
}

/* ---- Describing ---- */

const struct transaction_view *stream_transaction(struct stream *stream, struct bytes id)
{
    return view_of(map_get(&stream->transactors.by_id, id));
}

const struct transaction_view *stream_transaction_of(struct stream *stream, int64_t producer_id)
{
    return view_of(by_producer(stream, producer_id));
}

const struct transaction_view *stream_next_transaction(struct stream *stream,
                                                       const struct transaction_view *after)
{
    return next_view(stream, after);
}

/* Those of a load, and those that have been forgotten, have no sequences. */
static void visit_unsequenced(struct stream *stream, const struct stream_topic *topic,
                              const struct share *share, producer_visit *visit, void *context)
{
    const struct transaction_view *view = stream_transaction_of(stream, share->producer_id);
    for (size_t i = 0; i < share->lanes.count; i++) {
        const struct lane *lane = share->lanes.entries[i].value;
        struct producer_key key = {topic->id, share->producer_id, lane->partition};
        if (!map_get(&stream->producers.durable, MAP_KEY(key)))
            visit(context, &(struct producer_view){{topic->id, lane->partition},
                                                   share->producer_id,
                                                   (int16_t)(view ? view->epoch : 0),
                                                   .last_sequence = -1,
                                                   .last_ms = -1,
                                                   .open_offset = lane->first_offset});
    }
}

void stream_visit_producers(struct stream *stream, producer_visit *visit, void *context)
{
    for (size_t i = 0; i < stream->producers.durable.count; i++) {
        struct producer_view view = producers_view(&stream->producers, i);
        int32_t partition = (int32_t)view.at.partition;
        const struct share *share =
            share_find(stream_topic(stream, view.at.topic_id), view.producer_id);
        const struct lane *lane = share ? map_get(&share->lanes, MAP_KEY(partition)) : NULL;
        view.open_offset = lane ? lane->first_offset : -1;
        visit(context, &view);
    }
    for (size_t i = 0; i < stream->topics.count; i++) {
        const struct stream_topic *topic = stream->topics.entries[i].value;
        for (size_t j = 0; j < topic->shares.count; j++)
            visit_unsequenced(stream, topic, topic->shares.entries[j].value, visit, context);
    }
}
