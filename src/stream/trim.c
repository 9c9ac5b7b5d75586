/* Retention. Each sealed segment is reviewed from its index: partitions whose batches there have
 * expired move their log start past them, and a segment that nobody needs is discarded. One that
 * must stay gets a verdict that says when to look again, so no list of its topics stays in memory.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/memory.h"
#include "stream/shares.h"

enum {
    REVIEW_INTERVAL_MS = 1000,
    REVIEW_RETRY_MS = 60 * 1000,
    /* A time further ahead than this was the wrong one, and holds nothing up. */
    CLOCK_LEAD_MS_MAX = 24 * 60 * 60 * 1000,
    ROLL_AGE_MS_MAX = 60 * 60 * 1000,
    ROLL_AGE_MS_FOR_EACH_SEGMENT = 1000,
};

struct verdict {
    int64_t reviewed_ms; /* steady */
    int64_t due_ms;      /* wall: when the next of its batches expires */
    uint64_t due_bytes;  /* the journal's end before which none can expire by size */
    bool retained;
    uint64_t waits_for_topic; /* whose table has yet to commit up to `waits_for`; or 0 */
    struct position waits_for;
};

static void review_next(struct stream *stream, struct position from);

void trim_reconsider(struct stream *stream)
{
    map_free(&stream->trimmer.verdicts, free);
}

int64_t trim_later_ms(int64_t ms, int64_t earlier_ms, int64_t now_ms)
{
    return earlier_ms > ms && earlier_ms <= now_ms + CLOCK_LEAD_MS_MAX ? earlier_ms : ms;
}

int64_t trim_stored_ms(const struct stream *stream, const struct stream_topic *topic,
                       struct position start, int64_t ms, int64_t now_ms)
{
    for (size_t i = 0; i < journal_segment_count(stream->journal); i++) {
        struct journal_segment segment = journal_segment_at(stream->journal, i);
        if (position_before(start, segment.end))
            break;
        ms = trim_later_ms(ms, segment.last_ms, now_ms);
    }
    const struct shelf *shelf = journal_shelf(stream->journal, topic->id);
    for (size_t i = 0; shelf && i < shelf->count; i++) {
        const struct parcel *parcel = shelf->parcels[i];
        if (!position_before(parcel->start, start))
            break;
        if (!parcel->has_expired)
            ms = trim_later_ms(ms, parcel->last_ms, now_ms);
    }
    return ms;
}

enum retention trim_batch(struct stream *stream, struct stream_topic *topic,
                          const struct journal_key *key, struct position end, int64_t stored_ms,
                          int64_t now_ms)
{
    struct partition *partition = topic_partition(topic, key->partition);
    int64_t next_offset = journal_key_next_offset(key);
    if (!partition || next_offset <= partition->log_start)
        return RETENTION_OVER;
    uint64_t newer_bytes = partition->durable.total_bytes - key->total_bytes;
    if (now_ms < topic_expiry_ms(topic, stored_ms) &&
        (topic->retention_bytes < 0 || newer_bytes < (uint64_t)topic->retention_bytes))
        return RETENTION_LASTS;
    if (next_offset > partition_last_stable(partition) ||
        (topic->replays && position_before(topic->committed, end)))
        return RETENTION_UNSTABLE;
    partition->log_start = next_offset;
    shares_trim(stream, partition);
    stream->checkpointer.wanted = true;
    return RETENTION_OVER;
}

/* Brings the verdict's next look forward to when that batch may have expired. */
static void foresee_expiry(struct stream *stream, const struct stream_topic *topic,
                           const struct journal_key *key, int64_t last_ms, struct verdict *verdict)
{
    uint64_t newer_bytes = topic->partitions[key->partition].durable.total_bytes - key->total_bytes;
    uint64_t due_bytes =
        journal_usage(stream->journal).end.opaque + (uint64_t)topic->retention_bytes - newer_bytes;
    verdict->due_ms = MIN(verdict->due_ms, topic_expiry_ms(topic, last_ms));
    if (topic->retention_bytes >= 0)
        verdict->due_bytes = MIN(verdict->due_bytes, due_bytes);
}

static void judge_place(struct stream *stream, const struct journal_place *place,
                        struct journal_segment segment, struct verdict *verdict)
{
    struct stream_topic *topic = stream_topic(stream, place->topic_id);
    if (!topic)
        return;
    int64_t now_ms = stream->io->wall_ms(stream->io);
    int64_t last_ms = segment.last_ms;
    if (now_ms >= topic_expiry_ms(topic, last_ms))
        last_ms = trim_stored_ms(stream, topic, segment.start, last_ms, now_ms);
    enum retention retention = trim_batch(stream, topic, &place->key, place->end, last_ms, now_ms);
    verdict->retained |= retention != RETENTION_OVER;
    if (retention == RETENTION_LASTS)
        foresee_expiry(stream, topic, &place->key, last_ms, verdict);
    else if (retention == RETENTION_UNSTABLE)
        verdict->due_ms = 0;
    if (position_before(topic->committed, place->end)) {
        verdict->waits_for_topic = topic->id;
        verdict->waits_for = place->end;
    }
}

static void load_places(struct call *call)
{
    struct review *review = CONTAINER_OF(call, struct review, call);
    review->ok = journal_last_places(review->stream->journal, review->segment.start,
                                     &review->places, &review->place_count, &review->error);
}

void trim_discard(struct stream *stream, struct position segment_start)
{
    if (!journal_has_segment(stream->journal, segment_start))
        return;
    free(map_remove(&stream->trimmer.verdicts, MAP_KEY(segment_start)));
    journal_discard(stream->journal, segment_start);
    stream->checkpointer.wanted = true;
}

static void judge_segment(struct call *call)
{
    struct review *review = CONTAINER_OF(call, struct review, call);
    struct stream *stream = review->stream;
    struct journal_segment segment = review->segment;
    struct verdict verdict = {stream_steady_ms(stream), INT64_MAX, UINT64_MAX, .retained = false};
    if (!review->ok) {
        verdict.retained = true;
        verdict.due_ms = stream->io->wall_ms(stream->io) + REVIEW_RETRY_MS;
    }
    for (size_t i = 0; i < review->place_count; i++)
        judge_place(stream, &review->places[i], segment, &verdict);

    if (!verdict.retained && !verdict.waits_for_topic)
        trim_discard(stream, segment.start);
    if (journal_has_segment(stream->journal, segment.start))
        free(map_put(&stream->trimmer.verdicts, MAP_KEY(segment.start),
                     mem_copy(&verdict, sizeof verdict)));
    review->done(stream, review);
    free(review->places);
    free(review);
}

void trim_review(struct stream *stream, struct journal_segment segment,
                 void (*done)(struct stream *stream, const struct review *review))
{
    struct review *review = mem_alloc(sizeof *review);
    *review = (struct review){.stream = stream, .segment = segment, .done = done};
    runtime_call(stream->runtime, &review->call, load_places, judge_segment);
}

static void review_on(struct stream *stream, const struct review *last)
{
    if (!last->ok)
        log_error(&last->error, "cannot trim the journal");
    stream->trimmer.reviewing = false;
    review_next(stream, last->segment.end);
}

struct moment {
    int64_t steady_ms, wall_ms;
    uint64_t journal_end;
};

static bool is_due(const struct stream *stream, const struct verdict *verdict, struct moment now)
{
    if (!verdict)
        return true;
    if (now.steady_ms - verdict->reviewed_ms < REVIEW_INTERVAL_MS)
        return false;
    if (verdict->retained)
        return now.wall_ms >= verdict->due_ms || now.journal_end >= verdict->due_bytes;
    const struct stream_topic *topic = stream_topic(stream, verdict->waits_for_topic);
    return !topic || !position_before(topic->committed, verdict->waits_for);
}

static void review_next(struct stream *stream, struct position from)
{
    if (stream->phase != STREAM_SERVING)
        return;
    struct moment now = {stream_steady_ms(stream), stream->io->wall_ms(stream->io),
                         journal_usage(stream->journal).end.opaque};
    for (size_t i = 0; i + 1 < journal_segment_count(stream->journal); i++) {
        struct journal_segment segment = journal_segment_at(stream->journal, i);
        if (position_before(segment.start, from) ||
            !is_due(stream, map_get(&stream->trimmer.verdicts, MAP_KEY(segment.start)), now))
            continue;
        stream->trimmer.reviewing = true;
        trim_review(stream, segment, review_on);
        return;
    }
}

/* Only sealed segments are trimmed, so a quiet node must seal by age. */
static int64_t roll_age_ms(const struct stream *stream, struct position active_start)
{
    int64_t age_ms = stream->trimmer.active_has_dropped ? 0 : ROLL_AGE_MS_MAX;
    for (size_t i = 0; i < stream->topics.count; i++) {
        const struct stream_topic *topic = stream->topics.entries[i].value;
        if (position_before(active_start, topic->end) && topic->retention_ms >= 0 &&
            topic->retention_ms < age_ms)
            age_ms = topic->retention_ms;
    }
    return age_ms;
}

static void roll_by_age(struct stream *stream)
{
    size_t count = journal_segment_count(stream->journal);
    struct journal_segment active = journal_segment_at(stream->journal, count - 1);
    int64_t age_ms = stream->io->wall_ms(stream->io) - active.first_ms;
    /* Or a short retention beside a long one would leave a file for every second. Files that were
     * filled by size count too, so the floor stops growing at the greatest age. */
    int64_t floor_ms = (int64_t)count * ROLL_AGE_MS_FOR_EACH_SEGMENT;
    if (!active.first_ms || (age_ms < floor_ms && age_ms < ROLL_AGE_MS_MAX) ||
        age_ms < roll_age_ms(stream, active.start))
        return;
    stream->trimmer.active_has_dropped = false;
    journal_roll(stream->journal);
}

void trim_tick(struct stream *stream)
{
    struct trimmer *trimmer = &stream->trimmer;
    if (!trimmer->reviewing)
        review_next(stream, (struct position){0});
    int64_t now_ms = stream_steady_ms(stream);
    if (now_ms - trimmer->roll_checked_ms >= REVIEW_INTERVAL_MS) {
        trimmer->roll_checked_ms = now_ms;
        roll_by_age(stream);
    }
}
