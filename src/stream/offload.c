/* Making room in the journal. Nothing is offloaded until the journal is three quarters full, so
 * what expires before that is written only once. Then the first segment is emptied: each topic that
 * needs any of it gets a parcel, and the segment is discarded. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/memory.h"
#include "storage/store.h"
#include "stream/internal.h"

enum {
    OFFLOAD_FROM_PERCENT = 75,
    ROUND_SHARE = 8, /* a round takes about this fraction of the budget */
    ROUND_TOPICS_MAX = 512,
    PARCEL_BYTES_MAX = 256 << 20, /* and the rest of a segment */
    RETRY_MS = 1000,
    RETRY_MS_MAX = 30 * 1000,
    PATIENCE_MS = 5000,
};

/* A local store may share the journal's disk, so only a remote one helps when that runs out. */
static uint64_t room_bytes(const struct stream *stream, struct journal_usage usage)
{
    const struct budget *budget = &stream->budget;
    uint64_t disk_bytes = usage.disk_bytes + usage.free_bytes;
    if (!store_is_remote(store_root(stream->store)))
        return budget->hot_bytes;
    return MIN(budget->hot_bytes, disk_bytes - MIN(disk_bytes, budget->reserve_bytes));
}

static bool needs_room(const struct stream *stream)
{
    struct journal_usage usage = journal_usage(stream->journal);
    uint64_t room = room_bytes(stream, usage);
    uint64_t refused = stream->budget.refused_bytes;
    return usage.kept_bytes > room / 100 * OFFLOAD_FROM_PERCENT ||
           (refused <= room && usage.kept_bytes + refused > room);
}

bool offload_keeps_up(struct stream *stream)
{
    const struct offloader *offloader = &stream->offloader;
    return stream->store && !offloader->failure.code && !stream->checkpointer.failing &&
           stream_steady_ms(stream) - offloader->progress_ms < PATIENCE_MS;
}

struct pack_order offload_order(const struct stream_topic *topic, struct position after)
{
    struct pack_order order = {topic->id,
                               after,
                               topic->committed,
                               mem_zalloc((size_t)topic->partition_count, sizeof(int64_t)),
                               topic->partition_count,
                               .bytes_wanted = 0};
    for (int32_t p = 0; p < topic->partition_count; p++)
        order.log_starts[p] = topic->partitions[p].log_start;
    return order;
}

static void end_round(void *context, const struct error *err)
{
    struct stream *stream = context;
    struct offloader *offloader = &stream->offloader;
    bool was_failing = offloader->failure.code;
    offloader->is_busy = false;
    if (stream->phase != STREAM_SERVING)
        return;
    if (!err) {
        if (was_failing)
            log_info("the journal is being offloaded again");
        offloader->failure.code = ERROR_NONE;
        offloader->pause_ms = 0;
        offloader->progress_ms = stream_steady_ms(stream);
        stream->checkpointer.wanted = true;
        offload_consider(stream);
        return;
    }
    /* A file that is not found was trimmed meanwhile, unless that happens again. */
    bool is_excused = err->code == ERROR_NOT_FOUND && offloader->pause_ms == 0;
    if (!is_excused && !was_failing)
        log_error(err, "cannot offload the journal, which fills up meanwhile");
    if (!is_excused)
        offloader->failure = *err;
    offloader->due_ms = stream_steady_ms(stream) + offloader->pause_ms;
    offloader->pause_ms = MIN(MAX(2 * offloader->pause_ms, RETRY_MS), RETRY_MS_MAX);
    budget_wake_waiters(stream);
}

static struct position offloaded_end(const struct stream *stream, uint64_t topic_id)
{
    const struct shelf *shelf = journal_shelf(stream->journal, topic_id);
    return shelf ? shelf->parcels[shelf->count - 1]->end : (struct position){0};
}

static bool must_move(const struct stream *stream, const struct journal_place *place)
{
    const struct stream_topic *topic = stream_topic(stream, place->topic_id);
    return topic && topic_needs(topic, &place->key, place->end) &&
           position_before(offloaded_end(stream, topic->id), place->end);
}

/* Shares differ by chance, so that like topics drift apart. Fewer then meet in a round, and each
 * gets a larger parcel. */
static uint64_t share_bytes(struct stream *stream, size_t topic_count)
{
    uint64_t share = room_bytes(stream, journal_usage(stream->journal)) / ROUND_SHARE / topic_count;
    uint64_t chance = 0;
    stream->io->random(stream->io, &chance, sizeof chance);
    share = share / 2 + chance % (share + 1);
    return MAX(MIN(share, PARCEL_BYTES_MAX), 1);
}

/* False if nobody needs the segment. Its places come topic by topic. */
static bool start_round(struct stream *stream, const struct review *review)
{
    uint64_t *ids = NULL;
    size_t count = 0;
    for (size_t i = 0; i < review->place_count; i++) {
        const struct journal_place *place = &review->places[i];
        if ((count == 0 || ids[count - 1] != place->topic_id) && must_move(stream, place))
            *ARRAY_PUSH(ids, count) = place->topic_id;
    }
    TRY(count > 0);
    if (journal_may_pack(stream->journal)) {
        size_t taken = MIN(count, ROUND_TOPICS_MAX);
        struct pack_order *orders = mem_zalloc(taken, sizeof *orders);
        for (size_t i = 0; i < taken; i++) {
            orders[i] = offload_order(stream_topic(stream, ids[i]), offloaded_end(stream, ids[i]));
            orders[i].bytes_wanted = share_bytes(stream, count);
        }
        journal_pack(stream->journal, orders, taken, end_round, stream);
    } else {
        stream->offloader.is_busy = false;
        checkpoint_hurry(stream);
    }
    free(ids);
    return true;
}

static void empty_segment(struct stream *stream, const struct review *review)
{
    if (!review->ok || stream->phase != STREAM_SERVING) {
        end_round(stream, &review->error);
    } else if (!start_round(stream, review)) {
        trim_discard(stream, review->segment.start);
        checkpoint_hurry(stream);
        end_round(stream, NULL);
    }
}

void offload_consider(struct stream *stream)
{
    struct offloader *offloader = &stream->offloader;
    if (!stream->store || offloader->is_busy || stream->phase != STREAM_SERVING)
        return;
    int64_t now_ms = stream_steady_ms(stream);
    if (!needs_room(stream)) {
        offloader->progress_ms = now_ms;
        offloader->failure.code = ERROR_NONE;
        stream->budget.refused_bytes = 0;
        return;
    }
    if (now_ms < offloader->due_ms)
        return;
    /* No bytes are copied for a store that is known to be down, and none wait once it is back. */
    if (!store_check_answering(stream->store, &offloader->failure)) {
        offloader->pause_ms = 0;
    } else if (journal_segment_count(stream->journal) > 1) {
        offloader->is_busy = true;
        trim_review(stream, journal_segment_at(stream->journal, 0), empty_segment);
    } else if (journal_segment_at(stream->journal, 0).first_ms) {
        journal_roll(stream->journal);
    }
}
