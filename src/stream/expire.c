/* The upkeep of parcels: retention, as trim.c has it for segments, and keeping them few and dense.
 *
 * Each second a pass goes over the shelves, and starts one job at a time. What is in memory says
 * which parcel may have changed, so that an index is read only then. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/memory.h"
#include "storage/store.h"
#include "stream/shares.h"

enum {
    PASS_INTERVAL_MS = 1000,
    RETRY_MS = 10 * 1000,
    GRACE_MS_MAX = 60 * 60 * 1000,
    SMALL_PARCEL_BYTES = 2 << 20,
    MERGE_COUNT = 8,
    SPARSE_SHARE = 8, /* a parcel is written again once no more than this fraction is needed */
};

struct inspection {
    struct call call;
    struct stream *stream;
    struct parcel *parcel;
    const struct parcel_item *items; /* NULL after a failure */
    struct error error;
};

static void continue_pass(struct stream *stream);

static void end_job(void *context, const struct error *err)
{
    struct stream *stream = context;
    struct expirer *expirer = &stream->expirer;
    struct stream_topic *topic = stream_topic(stream, expirer->topic_id);
    expirer->topic_id = 0;
    if (stream->phase != STREAM_SERVING)
        return;
    if (topic && err) {
        if (!topic->shelf.is_failing)
            log_error(err, "offloaded objects will be tidied later");
        topic->shelf.due_ms = stream_steady_ms(stream) + RETRY_MS;
    }
    if (topic)
        topic->shelf.is_failing = err != NULL;
    continue_pass(stream);
}

static void end_rewrite(void *context, const struct error *err)
{
    struct stream *stream = context;
    stream->checkpointer.wanted |= !err;
    end_job(stream, err);
}

static void rewrite(struct stream *stream, const struct stream_topic *topic,
                    const struct parcel *first, const struct parcel *last)
{
    struct pack_order *order = mem_alloc(sizeof *order);
    *order = offload_order(topic, first->start);
    order->until = last->end;
    stream->expirer.topic_id = topic->id;
    journal_pack(stream->journal, order, 1, end_rewrite, stream);
}

static bool has_left_journal(const struct stream *stream, const struct parcel *parcel)
{
    return !position_before(journal_segment_at(stream->journal, 0).start, parcel->end);
}

/* ---- Inspecting one parcel ---- */

/* Gives how many of its bytes are still needed. */
static uint64_t expire_items(struct stream *stream, struct stream_topic *topic,
                             struct parcel *parcel, const struct parcel_item *items)
{
    int64_t now_ms = stream->io->wall_ms(stream->io);
    for (int32_t p = 0; p < topic->partition_count; p++) {
        struct size_watch *watch = &topic->partitions[p].size_watch;
        if (watch->is_due && position_before(watch->position, parcel->end))
            *watch = (struct size_watch){.position = parcel->end, .is_due = true};
    }
    int64_t *stored_ms = mem_resize(NULL, parcel->item_count, sizeof *stored_ms);
    int64_t earlier_ms = trim_stored_ms(stream, topic, parcel->start, INT64_MIN, now_ms);
    for (size_t i = 0; i < parcel->item_count; i++) {
        stored_ms[i] = MAX(items[i].append_ms, earlier_ms);
        earlier_ms = trim_later_ms(earlier_ms, items[i].append_ms, now_ms);
    }
    uint64_t needed_bytes = 0;
    parcel->has_expired = true;
    parcel->oldest_kept_ms = parcel->last_ms;
    for (size_t i = parcel->item_count; i-- > 0;) {
        const struct parcel_item *item = &items[i];
        struct partition *partition = topic_partition(topic, item->key.partition);
        enum retention retention =
            trim_batch(stream, topic, &item->key, parcel_item_end(item), stored_ms[i], now_ms);
        needed_bytes += topic_needs(topic, &item->key, parcel_item_end(item)) ? item->size : 0;
        if (retention == RETENTION_OVER)
            continue;
        parcel->has_expired = false;
        parcel->oldest_kept_ms = MIN(parcel->oldest_kept_ms, item->append_ms);
        if (retention == RETENTION_UNSTABLE || stored_ms[i] > item->append_ms)
            topic->shelf.due_ms = stream_steady_ms(stream) + PASS_INTERVAL_MS;
        if (partition->size_watch.is_due &&
            partition->size_watch.position.opaque == parcel->end.opaque)
            partition->size_watch =
                (struct size_watch){parcel->start, item->key.total_bytes, false};
    }
    free(stored_ms);
    return needed_bytes;
}

static void load_items(struct call *call)
{
    struct inspection *job = CONTAINER_OF(call, struct inspection, call);
    if (!parcel_open(job->stream->journal, job->parcel, &job->items, &job->error))
        job->items = NULL;
}

static bool outlives(const struct stream_topic *topic, const struct parcel *parcel, int64_t time_ms)
{
    return topic_expiry_ms(topic, parcel->last_ms) > time_ms;
}

static void judge_parcel(struct call *call)
{
    struct inspection *original = CONTAINER_OF(call, struct inspection, call);
    struct inspection job = *original;
    free(original);
    struct stream *stream = job.stream;
    struct parcel *parcel = job.parcel;
    struct stream_topic *topic = stream_topic(stream, parcel->topic_id);
    int64_t now_ms = stream->io->wall_ms(stream->io);
    if (!job.items) {
        /* Or a damaged one would stay for ever, and all after it. */
        if (topic && job.error.code == ERROR_CORRUPT && !outlives(topic, parcel, now_ms))
            parcel->has_expired = true;
        end_job(stream, &job.error);
        return;
    }
    bool is_sparse =
        topic && expire_items(stream, topic, parcel, job.items) < parcel->size / SPARSE_SHARE;
    parcel_close(stream->journal, parcel);
    if (topic && !parcel->has_expired && parcel->tag == stream->expirer.oldest_tag)
        topic->shelf.is_settled = true;
    if (is_sparse && !parcel->has_expired && parcel->size >= SMALL_PARCEL_BYTES &&
        outlives(topic, parcel, now_ms + GRACE_MS_MAX) && has_left_journal(stream, parcel) &&
        stream->phase == STREAM_SERVING)
        rewrite(stream, topic, parcel, parcel);
    else
        end_job(stream, NULL);
}

static void inspect(struct stream *stream, struct parcel *parcel)
{
    struct inspection *job = mem_alloc(sizeof *job);
    *job = (struct inspection){.stream = stream, .parcel = parcel};
    stream->expirer.topic_id = parcel->topic_id;
    runtime_call_on(stream->runtime, stream->runtime->cold, &job->call, load_items, judge_parcel);
}

/* ---- Choosing a job ---- */

static bool has_deleted_records(const struct stream_topic *topic)
{
    for (int32_t p = 0; p < topic->partition_count; p++)
        if (topic->partitions[p].log_start > 0)
            return true;
    return false;
}

/* One that spans a long time is looked at again and again, though not for each batch. */
static struct parcel *due_as_oldest(struct stream *stream, struct stream_topic *topic,
                                    const struct shelf *shelf)
{
    size_t at = 0;
    while (at < shelf->count && shelf->parcels[at]->has_expired)
        at++;
    if (at == shelf->count)
        return NULL;
    struct parcel *oldest = shelf->parcels[at];
    int64_t grace_ms = MIN(MAX(topic->retention_ms / 4, PASS_INTERVAL_MS), GRACE_MS_MAX);
    int64_t since_ms = MAX(oldest->first_ms, oldest->oldest_kept_ms);
    int64_t due_ms = topic_expiry_ms(topic, MIN(since_ms + grace_ms, oldest->last_ms));
    if (!topic->shelf.is_settled && !has_deleted_records(topic))
        topic->shelf.is_settled = true;
    stream->expirer.oldest_tag = oldest->tag;
    return !topic->shelf.is_settled || stream->io->wall_ms(stream->io) >= due_ms ? oldest : NULL;
}

static struct parcel *due_by_size(struct stream_topic *topic, const struct shelf *shelf)
{
    size_t first = shelf->count;
    for (int32_t p = 0; topic->retention_bytes >= 0 && p < topic->partition_count; p++) {
        struct size_watch *watch = &topic->partitions[p].size_watch;
        uint64_t newer_bytes = topic->partitions[p].durable.total_bytes - watch->total_bytes;
        watch->is_due = newer_bytes >= (uint64_t)topic->retention_bytes;
        if (watch->is_due)
            first = MIN(first, shelf_find(shelf, watch->position));
    }
    while (first < shelf->count && shelf->parcels[first]->has_expired)
        first++;
    return first < shelf->count ? shelf->parcels[first] : NULL;
}

static bool start_merge(struct stream *stream, const struct stream_topic *topic,
                        const struct shelf *shelf)
{
    size_t run = 0;
    for (size_t i = 0; i < shelf->count && has_left_journal(stream, shelf->parcels[i]); i++) {
        const struct parcel *parcel = shelf->parcels[i];
        bool is_small = parcel->size < SMALL_PARCEL_BYTES && !parcel->has_expired &&
                        parcel->item_count <= PARCEL_ITEMS_MAX / MERGE_COUNT;
        run = is_small ? run + 1 : 0;
        if (run == MERGE_COUNT) {
            rewrite(stream, topic, shelf->parcels[i + 1 - run], parcel);
            return true;
        }
    }
    return false;
}

static bool is_unneeded(const struct stream_topic *topic, const struct parcel *parcel)
{
    return !topic || (parcel->has_expired && !position_before(topic->committed, parcel->end));
}

/* Gives the shelf, unless that has gone too. */
static const struct shelf *drop_unneeded(struct stream *stream, const struct shelf *shelf)
{
    uint64_t id = shelf->topic_id;
    const struct stream_topic *topic = stream_topic(stream, id);
    for (size_t end = shelf->count; end > 0;) {
        size_t first = end;
        while (first > 0 && is_unneeded(topic, shelf->parcels[first - 1]))
            first--;
        if (first < end) {
            journal_drop_parcels(stream->journal, id, first, end - first);
            stream->checkpointer.wanted = true;
        }
        end = first > 0 ? first - 1 : 0;
    }
    return journal_shelf(stream->journal, id);
}

static bool start_job(struct stream *stream, const struct shelf *shelf)
{
    struct stream_topic *topic = stream_topic(stream, shelf->topic_id);
    struct error ignored;
    if (stream_steady_ms(stream) < topic->shelf.due_ms ||
        !store_check_answering(stream->store, &ignored))
        return false;
    struct parcel *by_size = due_by_size(topic, shelf);
    struct parcel *oldest = due_as_oldest(stream, topic, shelf);
    if (!oldest && !by_size)
        return start_merge(stream, topic, shelf);
    inspect(stream, oldest ? oldest : by_size);
    return true;
}

/* Backwards, since a shelf may go. */
static void continue_pass(struct stream *stream)
{
    struct expirer *expirer = &stream->expirer;
    for (; expirer->shelves_left > 0; expirer->shelves_left--) {
        const struct shelf *shelf =
            drop_unneeded(stream, journal_shelf_at(stream->journal, expirer->shelves_left - 1));
        if (shelf && start_job(stream, shelf))
            return;
    }
}

void expire_tick(struct stream *stream)
{
    struct expirer *expirer = &stream->expirer;
    int64_t now_ms = stream_steady_ms(stream);
    if (!stream->store || expirer->topic_id || now_ms - expirer->pass_ms < PASS_INTERVAL_MS)
        return;
    expirer->pass_ms = now_ms;
    expirer->shelves_left = journal_shelf_count(stream->journal);
    continue_pass(stream);
}
