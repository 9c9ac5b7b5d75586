/* Retention. Each sealed segment is reviewed from its index: partitions whose batches there have
 * expired move their log start past them, and a segment that nobody needs is discarded. One that
 * must stay gets a verdict that says when to look again, so no list of its topics stays in memory.
 */
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "stream/shares.h"

enum {
    REVIEW_INTERVAL_MS = 1000,
    REVIEW_RETRY_MS = 60 * 1000,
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

struct review {
    struct call call;
    struct stream *stream;
    struct journal_segment segment;
    struct journal_place *places;
    size_t place_count;
    bool ok;
    struct error error;
};

static void review_next(struct stream *stream, struct position from);

void trim_reconsider(struct stream *stream)
{
    map_free(&stream->trimmer.verdicts, free);
}

/* If not, brings the verdict's next look forward to when they may have. */
static bool has_expired(struct stream *stream, const struct stream_topic *topic,
                        const struct journal_place *place, int64_t last_ms, struct verdict *verdict)
{
    int64_t due_ms = INT64_MAX;
    if (topic->retention_ms >= 0 && __builtin_add_overflow(last_ms, topic->retention_ms, &due_ms))
        due_ms = INT64_MAX;
    uint64_t newer_bytes =
        topic->partitions[place->key.partition].durable.total_bytes - place->key.total_bytes;
    bool sized = topic->retention_bytes >= 0;
    if (stream->io->wall_ms(stream->io) >= due_ms ||
        (sized && newer_bytes >= (uint64_t)topic->retention_bytes))
        return true;

    if (due_ms < verdict->due_ms)
        verdict->due_ms = due_ms;
    uint64_t due_bytes =
        journal_usage(stream->journal).end.opaque + (uint64_t)topic->retention_bytes - newer_bytes;
    if (sized && due_bytes < verdict->due_bytes)
        verdict->due_bytes = due_bytes;
    return false;
}

static void judge_place(struct stream *stream, const struct journal_place *place, int64_t last_ms,
                        struct verdict *verdict)
{
    const struct stream_topic *topic = stream_topic(stream, place->topic_id);
    if (!topic)
        return;
    struct partition *partition = topic_partition(topic, place->key.partition);
    int64_t next_offset = journal_key_next_offset(&place->key);
    if (partition && partition->log_start < next_offset) {
        if (!has_expired(stream, topic, place, last_ms, verdict)) {
            verdict->retained = true;
        } else if (next_offset > partition_last_stable(partition)) {
            /* Some consumers could not have read it yet. */
            verdict->retained = true;
            verdict->due_ms = 0;
        } else {
            partition->log_start = next_offset;
            shares_trim(stream, partition);
            stream->checkpointer.wanted = true;
        }
    }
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

static void judge_segment(struct call *call)
{
    struct review *review = CONTAINER_OF(call, struct review, call);
    struct stream *stream = review->stream;
    struct journal_segment segment = review->segment;
    struct verdict verdict = {stream_steady_ms(stream), INT64_MAX, UINT64_MAX, .retained = false};
    if (!review->ok) {
        log_error(&review->error, "cannot trim the journal");
        verdict.retained = true;
        verdict.due_ms = stream->io->wall_ms(stream->io) + REVIEW_RETRY_MS;
    }
    for (size_t i = 0; i < review->place_count; i++)
        judge_place(stream, &review->places[i], segment.last_ms, &verdict);
    free(review->places);
    free(review);

    free(map_remove(&stream->trimmer.verdicts, MAP_KEY(segment.start)));
    if (verdict.retained || verdict.waits_for_topic) {
        map_put(&stream->trimmer.verdicts, MAP_KEY(segment.start),
                mem_copy(&verdict, sizeof verdict));
    } else {
        journal_discard(stream->journal, segment.start);
        stream->checkpointer.wanted = true;
    }
    stream->trimmer.reviewing = false;
    review_next(stream, segment.end);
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
        struct review *review = mem_alloc(sizeof *review);
        *review = (struct review){.stream = stream, .segment = segment};
        stream->trimmer.reviewing = true;
        runtime_call(stream->runtime, &review->call, load_places, judge_segment);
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
