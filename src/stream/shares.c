#include "stream/shares.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    SPAN_GAP_BYTES_MIN = 32 << 10, /* reading over less than this is cheaper than a new read */
    /* Past either of these the last span grows, which costs only time when it is read. */
    SHARE_SPANS_MAX = 1 << 16,
    SPANS_MAX = 1 << 20,
};

struct share *share_find(const struct stream_topic *topic, int64_t producer_id)
{
    return topic ? map_get(&topic->shares, MAP_KEY(producer_id)) : NULL;
}

static struct share *add_share(struct stream_topic *topic, int64_t producer_id)
{
    struct share *share = mem_zalloc(1, sizeof *share);
    share->producer_id = producer_id;
    map_put(&topic->shares, MAP_KEY(producer_id), share);
    return share;
}

static void free_share(struct stream *stream, struct share *share)
{
    stream->span_count -= share->span_count;
    map_free(&share->lanes, free);
    free(share->spans);
    free(share);
}

static void add_span(struct stream *stream, struct share *share, struct span span)
{
    struct span *last = share->span_count ? &share->spans[share->span_count - 1] : NULL;
    if (last && (span.start.opaque - last->end.opaque < SPAN_GAP_BYTES_MIN ||
                 share->span_count >= SHARE_SPANS_MAX || stream->span_count >= SPANS_MAX)) {
        last->end = span.end;
        return;
    }
    *ARRAY_PUSH(share->spans, share->span_count) = span;
    stream->span_count++;
}

static struct lane *add_lane(struct share *share, struct partition *partition, struct lane lane)
{
    struct lane *added = (struct lane *)mem_copy(&lane, sizeof lane);
    map_put(&share->lanes, MAP_KEY(lane.partition), added);
    int64_t *slot = ARRAY_PUSH(partition->open_offsets, partition->open_count);
    for (; slot > partition->open_offsets && slot[-1] > lane.first_offset; slot--)
        *slot = slot[-1];
    *slot = lane.first_offset;
    return added;
}

void shares_apply_batch(struct stream *stream, struct stream_topic *topic,
                        const struct journal_entry *entry, const struct batch *batch)
{
    struct share *share = share_find(topic, batch->producer_id);
    if (!share)
        share = add_share(topic, batch->producer_id);
    add_span(stream, share, (struct span){journal_entry_start(entry), entry->end});
    struct lane *lane = map_get(&share->lanes, MAP_KEY(entry->key.partition));
    if (!lane)
        lane = add_lane(share, &topic->partitions[entry->key.partition],
                        (struct lane){entry->key.partition, entry->key.base_offset, 0});
    lane->record_count += batch->record_count;
    topic->unsynced_share_batches -= topic->unsynced_share_batches > 0; /* none in a replay */
}

/* The marker is the partition's last batch. */
static void close_lane(struct stream *stream, struct partition *partition, const struct lane *lane,
                       const struct outcome *outcome)
{
    size_t kept = 0;
    for (size_t i = 0; i < partition->open_count; i++)
        if (partition->open_offsets[i] != lane->first_offset)
            partition->open_offsets[kept++] = partition->open_offsets[i];
    partition->open_count = kept;
    if (outcome->is_commit)
        return;
    struct stream_aborted range = {outcome->producer_id, lane->first_offset,
                                   partition->durable.offset - 1};
    int64_t stable_offset = kept ? partition->open_offsets[0] : partition->durable.offset;
    aborted_add(&partition->aborted, (struct aborted_item){range, stable_offset});
    stream->aborted_count++;
}

void shares_apply_outcome(struct stream *stream, const struct journal_entry *entry,
                          struct wire *payload)
{
    struct outcome outcome;
    outcome_decode(payload, &outcome);
    struct stream_topic *topic = stream_topic(stream, entry->topic_id);
    struct share *share = topic ? map_remove(&topic->shares, MAP_KEY(outcome.producer_id)) : NULL;
    if (share) {
        for (size_t i = 0; i < share->lanes.count; i++) {
            const struct lane *lane = share->lanes.entries[i].value;
            close_lane(stream, &topic->partitions[lane->partition], lane, &outcome);
        }
        free_share(stream, share);
        topics_advance(stream, topic, entry->end, outcome.is_commit);
    }
    outcome_free(&outcome);
}

/* ---- Ending ---- */

struct told {
    struct stream_topic *topic;
    struct share *share;
    struct buffer payload;
};

/* As it will be once all that waits for a sync is durable. */
static struct position open_since(struct stream *stream, const struct stream_topic *topic,
                                  const struct share *ending)
{
    struct position since = {0};
    if (topic->unsynced_share_batches > 0)
        since = journal_usage(stream->journal).end;
    for (size_t i = 0; i < topic->shares.count; i++) {
        const struct share *share = topic->shares.entries[i].value;
        if (share != ending && !share->is_ending &&
            (!since.opaque || position_before(share->spans[0].start, since)))
            since = share->spans[0].start;
    }
    return since;
}

static void tell(struct stream *stream, struct told *told, bool is_commit)
{
    const struct share *share = told->share;
    struct outcome outcome = {.producer_id = share->producer_id,
                              .is_commit = is_commit,
                              .open_since = open_since(stream, told->topic, share),
                              .spans = share->spans,
                              .span_count = is_commit ? share->span_count : 0};
    for (size_t i = 0; is_commit && i < share->lanes.count; i++) {
        const struct lane *lane = share->lanes.entries[i].value;
        int64_t end = told->topic->partitions[lane->partition].accepted.offset;
        if (end - lane->first_offset > lane->record_count)
            *ARRAY_PUSH(outcome.contests, outcome.contest_count) =
                (struct contest){lane->partition, lane->first_offset};
    }
    outcome_encode(&outcome, &told->payload);
    free(outcome.contests);
}

void ending_prepare(struct stream *stream, int64_t producer_id, int16_t epoch, bool is_commit,
                    const struct transaction_partition *partitions, size_t partition_count,
                    struct ending *out)
{
    *out = (struct ending){.partitions = partitions, .partition_count = partition_count};
    batch_make_marker(&out->marker, producer_id, epoch, is_commit, stream->io->wall_ms(stream->io));
    out->payload_bytes = partition_count * out->marker.size;
    for (size_t i = 0; i < partition_count; i++) {
        struct stream_topic *topic = stream_topic(stream, partitions[i].topic_id);
        struct share *share = share_find(topic, producer_id);
        if (!share || (i > 0 && partitions[i - 1].topic_id == topic->id))
            continue;
        struct told *told = ARRAY_PUSH(out->outcomes, out->outcome_count);
        *told = (struct told){.topic = topic, .share = share};
        tell(stream, told, is_commit);
        out->payload_bytes += told->payload.size;
    }
    out->entry_count = partition_count + out->outcome_count;
}

void ending_add(struct stream *stream, const struct ending *ending)
{
    /* With no time in the index, a search by time finds no marker. */
    struct batch marker = {.bytes = buffer_bytes(&ending->marker), .max_timestamp_ms = INT64_MIN};
    for (size_t i = 0; i < ending->partition_count; i++) {
        struct transaction_partition at = ending->partitions[i];
        struct stream_topic *topic = stream_topic(stream, at.topic_id);
        if (topic)
            produce_add_batch(stream, topic, (int32_t)at.partition, &marker);
    }
    for (size_t i = 0; i < ending->outcome_count; i++) {
        const struct told *told = &ending->outcomes[i];
        write_copy(stream, topic_event(told->topic, ENTRY_OUTCOME, buffer_bytes(&told->payload)));
        told->share->is_ending = true;
    }
}

void ending_free(struct ending *ending)
{
    for (size_t i = 0; i < ending->outcome_count; i++)
        buffer_free(&ending->outcomes[i].payload);
    free(ending->outcomes);
    buffer_free(&ending->marker);
}

bool stream_has_open_parts(struct stream *stream, uint64_t topic_id)
{
    return share_find(stream_topic(stream, topic_id), STREAM_PARTS_PRODUCER) != NULL;
}

/* A companion has one partition. */
void stream_commit_parts(struct stream *stream, uint64_t topic_id, struct stream_request *request)
{
    struct transaction_partition only = {topic_id, 0};
    struct ending ending;
    request->error.code = ERROR_NONE;
    ending_prepare(stream, STREAM_PARTS_PRODUCER, 0, true, &only, 1, &ending);
    if (write_begin(stream, ending.entry_count, ending.payload_bytes, &request->error))
        ending_add(stream, &ending);
    ending_free(&ending);
    write_commit(stream, request, NULL);
}

/* ---- Upkeep ---- */

void shares_trim(struct stream *stream, struct partition *partition)
{
    stream->aborted_count -= partition->aborted.count;
    aborted_trim(&partition->aborted, partition->log_start);
    stream->aborted_count += partition->aborted.count;
}

void shares_roll_back(struct stream_topic *topic)
{
    topic->unsynced_share_batches = 0;
    for (size_t i = 0; i < topic->shares.count; i++)
        ((struct share *)topic->shares.entries[i].value)->is_ending = false;
}

void shares_free(struct stream *stream, struct stream_topic *topic)
{
    for (size_t i = 0; i < topic->shares.count; i++)
        free_share(stream, topic->shares.entries[i].value);
    map_free(&topic->shares, NULL);
    for (int32_t p = 0; p < topic->partition_count; p++) {
        stream->aborted_count -= topic->partitions[p].aborted.count;
        aborted_free(&topic->partitions[p].aborted);
        free(topic->partitions[p].open_offsets);
    }
}

/* A count (4) of shares, each an outcome with its producer id and spans, a count (4), and for each
 * lane its partition (4), first offset and record count (8 each). Then for each partition with
 * aborted transactions its number (4) and their list; and -1 (4). */
void shares_encode(const struct stream_topic *topic, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)topic->shares.count);
    for (size_t i = 0; i < topic->shares.count; i++) {
        const struct share *share = topic->shares.entries[i].value;
        outcome_encode(&(struct outcome){.producer_id = share->producer_id,
                                         .spans = share->spans,
                                         .span_count = share->span_count},
                       out);
        store_le32(buffer_extend(out, 4), (uint32_t)share->lanes.count);
        for (size_t j = 0; j < share->lanes.count; j++) {
            const struct lane *lane = share->lanes.entries[j].value;
            store_le32(buffer_extend(out, 4), (uint32_t)lane->partition);
            store_le64(buffer_extend(out, 8), (uint64_t)lane->first_offset);
            store_le64(buffer_extend(out, 8), (uint64_t)lane->record_count);
        }
    }
    for (int32_t p = 0; p < topic->partition_count; p++) {
        if (topic->partitions[p].aborted.count == 0)
            continue;
        store_le32(buffer_extend(out, 4), (uint32_t)p);
        aborted_encode(&topic->partitions[p].aborted, out);
    }
    store_le32(buffer_extend(out, 4), UINT32_MAX);
}

static void decode_share(struct stream *stream, struct stream_topic *topic, struct wire *wire)
{
    struct outcome outcome;
    outcome_decode(wire, &outcome);
    if (outcome.span_count == 0 || share_find(topic, outcome.producer_id)) {
        wire_fail(wire);
        outcome_free(&outcome);
        return;
    }
    struct share *share = add_share(topic, outcome.producer_id);
    for (size_t i = 0; i < outcome.span_count; i++)
        add_span(stream, share, outcome.spans[i]);
    outcome_free(&outcome);
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct lane lane = {.partition = (int32_t)wire_le32(wire)};
        lane.first_offset = (int64_t)wire_le64(wire);
        lane.record_count = (int64_t)wire_le64(wire);
        struct partition *partition = topic_partition(topic, lane.partition);
        if (partition)
            add_lane(share, partition, lane);
    }
}

void shares_decode(struct stream *stream, struct stream_topic *topic, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--)
        decode_share(stream, topic, wire);
    for (uint32_t p; (p = wire_le32(wire)) != UINT32_MAX && !wire->failed;) {
        struct partition *partition = topic_partition(topic, (int32_t)p);
        struct aborted aborted = {0};
        aborted_decode(&aborted, wire);
        if (partition) {
            partition->aborted = aborted;
            stream->aborted_count += aborted.count;
        } else {
            aborted_free(&aborted);
        }
    }
}
