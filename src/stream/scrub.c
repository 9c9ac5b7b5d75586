/* Scrubs take turns, and each goes through its stages as the stream ticks. */
#include "stream/scrub.h"

#include <stdlib.h>

#include "records/redact.h"
#include "stream/internal.h"

enum { SIFT_BYTES = 4 << 20 };

/* ---- Reading ---- */

static void take_entry(void *context, const struct journal_entry *entry)
{
    struct stream_sift *sift = context;
    if (entry->type != ENTRY_RECORDS || batch_flags(entry->payload) & BATCH_CONTROL)
        return;
    struct bytes batch = entry_batch(entry);
    store_le32(buffer_extend(&sift->batches, 4), (uint32_t)entry->key.partition);
    buffer_append(&sift->batches, batch.data, batch.size);
}

static void read_batches(struct call *call)
{
    struct stream_sift *sift = CONTAINER_OF(call, struct stream_sift, call);
    if (journal_sift(sift->stream->journal, &sift->range, SIFT_BYTES, take_entry, sift,
                     &sift->error))
        sift->error.code = ERROR_NONE;
}

static bool counts(const struct partition *partition, const struct batch *batch)
{
    TRY(partition && batch->base_offset + batch->last_offset_delta >= partition->log_start);
    struct stream_aborted *aborted = NULL;
    struct stream_fetch_part part = {0};
    if (batch->flags & BATCH_TRANSACTIONAL)
        aborted_list(&partition->aborted, batch->base_offset, batch->base_offset + 1, &aborted,
                     &part.aborted_count);
    part.aborted = aborted;
    bool shows = stream_part_shows(&part, batch);
    free(aborted);
    return shows;
}

static void skip_aborted(struct stream_sift *sift)
{
    struct buffer *batches = &sift->batches;
    size_t kept = 0;
    struct batch batch;
    for (size_t at = 0, size = 0; at < batches->size; at += size) {
        uint8_t *item = batches->data + at;
        if (!batch_parse(bytes_make(item + 4, batches->size - at - 4), &batch, &sift->error))
            return;
        size = 4 + batch.bytes.size;
        if (counts(stream_partition(sift->stream, sift->range.topic_id, (int32_t)load_le32(item)),
                   &batch)) {
            memmove(batches->data + kept, item, size);
            kept += size;
        }
    }
    batches->size = kept;
}

static void end_sift(struct call *call)
{
    struct stream_sift *sift = CONTAINER_OF(call, struct stream_sift, call);
    if (sift->skips_aborted)
        skip_aborted(sift);
    sift->done(sift);
}

void stream_sift(struct stream *stream, struct stream_sift *sift)
{
    struct position end = stream_topic_end(stream, sift->range.topic_id);
    if (position_before(end, sift->range.until))
        sift->range.until = end;
    sift->stream = stream;
    runtime_call_on(stream->runtime, stream->runtime->cold, &sift->call, read_batches, end_sift);
}

/* ---- Changing a batch ---- */

static int compare_places(const void *left, const void *right)
{
    const struct record_place *a = left;
    const struct record_place *b = right;
    if (a->partition != b->partition)
        return a->partition < b->partition ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool has_any(const struct stream_scrub *scrub, int32_t partition, int64_t first, int64_t end)
{
    const struct record_place wanted = {partition, first};
    size_t low = 0;
    for (size_t high = scrub->place_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_places(&scrub->places[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < scrub->place_count && scrub->places[low].partition == partition &&
           scrub->places[low].offset < end;
}

static struct stream_scrub *scrub_of(const struct scrubbing *scrubbing)
{
    return CONTAINER_OF(scrubbing, struct stream_scrub, scrubbing);
}

static bool may_change(struct scrubbing *scrubbing, const struct journal_key *key)
{
    return has_any(scrub_of(scrubbing), key->partition, key->base_offset,
                   journal_key_next_offset(key));
}

struct victim {
    const struct stream_scrub *scrub;
    int32_t partition;
};

static bool drops(const void *context, int64_t offset)
{
    const struct victim *victim = context;
    return has_any(victim->scrub, victim->partition, offset, offset + 1);
}

static bool change(struct scrubbing *scrubbing, const struct journal_entry *entry, uint8_t *payload,
                   bool *has_changed, struct error *err)
{
    struct stream_scrub *scrub = scrub_of(scrubbing);
    struct victim victim = {scrub, entry->key.partition};
    if (entry->type != ENTRY_RECORDS || batch_redact(payload, entry->payload.size, drops, &victim,
                                                     &scrub->decoder, has_changed, err))
        return true;
    error_format_hint(err,
                      "It goes when its retention is over; lower retention.ms to hasten that.");
    return error_wrap(err, "partition %d", entry->key.partition);
}

/* ---- Stages. Each is true once it is over. ---- */

static bool seal_segments(struct stream *stream, struct stream_scrub *scrub)
{
    size_t last = journal_segment_count(stream->journal) - 1;
    if (!position_before(journal_segment_at(stream->journal, last).start, scrub->until))
        return true;
    journal_roll(stream->journal);
    return false;
}

static bool store_checkpoint(struct stream *stream, struct stream_scrub *scrub)
{
    if (!scrub->awaited) {
        scrub->awaited = stream->checkpointer.started_count + 1;
        checkpoint_hurry(stream);
    }
    return stream->checkpointer.stored_count >= scrub->awaited;
}

static void resume(struct scrubbing *scrubbing, const struct error *err)
{
    struct stream_scrub *scrub = scrub_of(scrubbing);
    scrub->is_busy = false;
    if (err)
        scrub->error = *err;
    if (scrub->stream->phase == STREAM_SERVING) /* The old copy's room is wanted back soon. */
        scrub->stream->checkpointer.wanted = true;
    scrub_tick(scrub->stream);
}

static bool rewrite(struct stream *stream, struct stream_scrub *scrub, bool is_offloaded)
{
    struct sifting *range = &scrub->scrubbing.range;
    if (!scrub->awaited)
        *range = (struct sifting){scrub->topic_id, {0}, scrub->until, is_offloaded};
    scrub->awaited = 1;
    if (scrub->place_count == 0 || !position_before(range->after, range->until))
        return true;
    scrub->is_busy = true;
    journal_scrub(stream->journal, &scrub->scrubbing);
    return false;
}

static bool rewrite_segments(struct stream *stream, struct stream_scrub *scrub)
{
    return rewrite(stream, scrub, false);
}

static bool await_pack(struct stream *stream, struct stream_scrub *scrub)
{
    uint64_t running = journal_running_pack(stream->journal);
    if (!scrub->awaited)
        scrub->awaited = running;
    return !running || running != scrub->awaited;
}

/* It passes for the expirer's running job, so that no parcel is merged or dropped. */
static bool hold_shelves(struct stream *stream, struct stream_scrub *scrub)
{
    TRY(!stream->expirer.topic_id);
    stream->expirer.topic_id = scrub->topic_id;
    scrub->holds_shelves = true;
    return true;
}

static bool rewrite_parcels(struct stream *stream, struct stream_scrub *scrub)
{
    return rewrite(stream, scrub, true);
}

static bool release_shelves(struct stream *stream, struct stream_scrub *scrub)
{
    if (scrub->holds_shelves)
        stream->expirer.topic_id = 0;
    scrub->holds_shelves = false;
    return true;
}

static bool await_deletions(struct stream *stream, struct stream_scrub *scrub)
{
    struct history *history = stream->history;
    if (!scrub->awaited) {
        journal_seek_strays(stream->journal);
        if (history)
            history->forget(history);
    }
    scrub->awaited = 1;
    return journal_is_swept(stream->journal, scrub->topic_id) &&
           (!history || history->has_forgotten(history));
}

static void remove_files(struct call *call)
{
    struct stream_scrub *scrub = CONTAINER_OF(call, struct stream_scrub, call);
    if (journal_remove_scraps(scrub->stream->journal, &scrub->error))
        scrub->error.code = ERROR_NONE;
}

static void removed_files(struct call *call)
{
    resume(&CONTAINER_OF(call, struct stream_scrub, call)->scrubbing, NULL);
}

static bool remove_scraps(struct stream *stream, struct stream_scrub *scrub)
{
    if (scrub->awaited++)
        return true;
    scrub->is_busy = true;
    runtime_call(stream->runtime, &scrub->call, remove_files, removed_files);
    return false;
}

static bool (*const stages[])(struct stream *stream, struct stream_scrub *scrub) = {
    seal_segments,   store_checkpoint, rewrite_segments, await_pack,      hold_shelves,
    rewrite_parcels, release_shelves,  store_checkpoint, await_deletions, remove_scraps,
};

static bool check(const struct stream *stream, struct stream_scrub *scrub)
{
    const struct stream_topic *topic = stream_topic(stream, scrub->topic_id);
    TRY(!scrub->error.code);
    if (scrub->is_cancelled || stream->phase != STREAM_SERVING)
        return error_set(&scrub->error, ERROR_UNAVAILABLE, "the work was cancelled");
    if (!topic || position_before(topic->committed, scrub->until))
        return error_set(&scrub->error, ERROR_CONFLICT,
                         "the topic was dropped, or its table has yet to commit those records");
    return true;
}

void scrub_tick(struct stream *stream)
{
    struct stream_scrub *scrub = stream->scrubs;
    if (!scrub || scrub->is_busy)
        return;
    for (; scrub->stage < (int)ARRAY_COUNT(stages) && check(stream, scrub); scrub->stage++) {
        if (!stages[scrub->stage](stream, scrub))
            return;
        scrub->awaited = 0;
    }
    release_shelves(stream, scrub);
    decoder_free(&scrub->decoder);
    stream->scrubs = scrub->next;
    scrub->done(scrub);
}

void stream_scrub(struct stream *stream, struct stream_scrub *scrub)
{
    if (scrub->place_count > 1)
        qsort(scrub->places, scrub->place_count, sizeof *scrub->places, compare_places);
    scrub->stream = stream;
    scrub->scrubbing = (struct scrubbing){.may_change = may_change,
                                          .change = change,
                                          .done = resume,
                                          .changed_version = ENTRY_VERSION_SCRUBBED};
    struct stream_scrub **link = &stream->scrubs;
    while (*link)
        link = &(*link)->next;
    *link = scrub;
}
