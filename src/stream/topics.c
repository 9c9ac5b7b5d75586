/* Topics and their partitions' offsets. */
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/dropped.h"
#include "catalog/keying.h"
#include "catalog/retention.h"
#include "stream/shares.h"
#include "stream/transactors.h"

static void grow_partitions(struct stream_topic *topic, int32_t count)
{
    if (count <= topic->partition_count)
        return;
    topic->partitions = mem_resize(topic->partitions, (size_t)count, sizeof *topic->partitions);
    while (topic->partition_count < count)
        topic->partitions[topic->partition_count++] = (struct partition){0};
}

static void copy_definition(struct stream *stream, struct stream_topic *topic,
                            const struct topic *from)
{
    topic->epoch = (uint32_t)catalog_owner(stream->catalog, from->id).epoch;
    const struct settings *settings = &from->settings;
    topic->replays = stream->history && settings_replays(settings);
    struct log_retention retention = retention_of(stream->catalog, from, topic->replays);
    topic->retention_ms = retention.ms;
    topic->retention_bytes = retention.bytes;
    struct error warning;
    bool is_unbounded = !retention_check_compacts(stream->catalog, from, &warning);
    if (is_unbounded && !topic->is_unbounded)
        log_warn("%s. %s", warning.message, warning.hint);
    topic->is_unbounded = is_unbounded;
    topic->max_message_bytes = from->settings.max_message_bytes;
    topic->is_plain = !from->settings.has_table;
    grow_partitions(topic, from->partition_count);
}

void stream_add_topic(struct stream *stream, const struct topic *topic)
{
    struct stream_topic *known = stream_topic(stream, topic->id);
    if (known) {
        known->is_parked = false;
        stream_update_topic(stream, topic);
        return;
    }
    struct stream_topic *added = mem_zalloc(1, sizeof *added);
    added->id = topic->id;
    added->history_version = 1;
    map_put(&stream->topics, MAP_KEY(added->id), added);
    copy_definition(stream, added, topic);
}

void stream_update_topic(struct stream *stream, const struct topic *topic)
{
    struct stream_topic *known = stream_topic(stream, topic->id);
    if (!known || known->is_parked)
        return;
    int64_t retention_ms = known->retention_ms;
    int64_t retention_bytes = known->retention_bytes;
    copy_definition(stream, known, topic);
    if (known->retention_ms != retention_ms || known->retention_bytes != retention_bytes)
        trim_reconsider(stream);
}

static void free_topic(struct stream *stream, struct stream_topic *topic)
{
    shares_free(stream, topic);
    receipts_free(topic);
    free(topic->partitions);
    free(topic);
}

void stream_remove_topic(struct stream *stream, uint64_t topic_id)
{
    struct stream_topic *topic = map_remove(&stream->topics, MAP_KEY(topic_id));
    if (!topic)
        return;
    watch_notify(topic, true);
    offsets_drop_topic(stream, topic_id);
    size_t active = journal_segment_count(stream->journal) - 1;
    if (position_before(journal_segment_at(stream->journal, active).start, topic->end))
        stream->trimmer.active_has_dropped = true;
    if (topic->end.opaque)
        trim_reconsider(stream);
    free_topic(stream, topic);
}

void stream_park_topic(struct stream *stream, uint64_t topic_id)
{
    struct stream_topic *topic = stream_topic(stream, topic_id);
    if (!topic)
        return;
    topic->is_parked = true;
    topic->retention_ms = topic->retention_bytes = -1;
    watch_notify(topic, true);
}

void stream_remove_purged(struct stream *stream)
{
    for (size_t i = stream->topics.count; i-- > 0;) {
        const struct stream_topic *topic = stream->topics.entries[i].value;
        if (topic->is_parked && !catalog_keeps(stream->catalog, topic->id))
            stream_remove_topic(stream, topic->id);
    }
}

bool topics_any_parked(const struct stream *stream)
{
    for (size_t i = 0; i < stream->topics.count; i++)
        if (((const struct stream_topic *)stream->topics.entries[i].value)->is_parked)
            return true;
    return false;
}

void topics_free(struct stream *stream)
{
    for (size_t i = 0; i < stream->topics.count; i++)
        free_topic(stream, stream->topics.entries[i].value);
    map_free(&stream->topics, NULL);
    free(stream->advanced);
}

bool stream_bounds(struct stream *stream, uint64_t topic_id, int32_t partition,
                   struct stream_bounds *out)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    const struct partition *found =
        topic && !topic->is_parked ? topic_partition(topic, partition) : NULL;
    *out = (struct stream_bounds){-1, -1, -1, -1};
    if (found)
        *out = (struct stream_bounds){.log_start =
                                          topic->replays ? found->deleted_before : found->log_start,
                                      .exact_start = found->log_start,
                                      .high_watermark = found->durable.offset,
                                      .last_stable = partition_last_stable(found)};
    return found != NULL;
}

struct position stream_topic_end(struct stream *stream, uint64_t topic_id)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    return topic ? topic->end : (struct position){0};
}

struct stream_mark stream_topic_mark(struct stream *stream, uint64_t topic_id)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    return topic ? topic->mark : (struct stream_mark){0};
}

void stream_table_committed(struct stream *stream, uint64_t topic_id,
                            struct stream_progress progress)
{
    struct stream_topic *topic = stream_topic(stream, topic_id);
    if (topic)
        topic->committed = progress.open_since.opaque ? progress.open_since : progress.position;
}

void stream_listen(struct stream *stream, stream_listener *listener, void *context)
{
    stream->listener = listener;
    stream->listener_context = context;
}

void topics_advance(struct stream *stream, struct stream_topic *topic, struct position end,
                    bool has_news)
{
    topic->has_news |= has_news;
    topic->end = end;
    if (!topic->advanced)
        *ARRAY_PUSH(stream->advanced, stream->advanced_count) = topic->id;
    topic->advanced = true;
}

void topics_announce(struct stream *stream)
{
    for (size_t i = 0; i < stream->advanced_count; i++) {
        struct stream_topic *topic = stream_topic(stream, stream->advanced[i]);
        if (!topic) /* The listener has just removed it. */
            continue;
        bool has_news = topic->has_news;
        topic->advanced = topic->has_news = false;
        watch_notify(topic, false);
        if (stream->listener)
            stream->listener(stream->listener_context, topic->id, has_news);
    }
    stream->advanced_count = 0;
}

void topics_roll_back(struct stream *stream)
{
    for (size_t i = 0; i < stream->topics.count; i++) {
        struct stream_topic *topic = stream->topics.entries[i].value;
        for (int32_t p = 0; p < topic->partition_count; p++)
            topic->partitions[p].accepted = topic->partitions[p].durable;
        shares_roll_back(topic);
    }
}

void topics_apply_records(struct stream *stream, const struct journal_entry *entry,
                          struct wire *payload)
{
    struct stream_topic *topic = stream_topic(stream, entry->topic_id);
    struct partition *partition = topic_partition(topic, entry->key.partition);
    struct batch batch;
    struct error ignored;
    if (!batch_parse(entry->payload, &batch, &ignored)) {
        wire_fail(payload);
        return;
    }
    bool is_pending = (batch.flags & (BATCH_TRANSACTIONAL | BATCH_CONTROL)) == BATCH_TRANSACTIONAL;
    if (is_pending)
        transactors_apply_batch(stream, &batch);
    if (!partition)
        return;
    partition->durable =
        (struct partition_end){journal_key_next_offset(&entry->key), entry->key.total_bytes};
    topics_advance(stream, topic, entry->end, !(batch.flags & BATCH_TRANSACTIONAL));
    if (batch.flags & BATCH_CONTROL)
        return;
    if (is_pending)
        shares_apply_batch(stream, topic, entry, &batch);
    if (batch.producer_id >= 0 && batch.base_sequence >= 0) {
        struct producer_batch sent = producer_batch_of(topic->id, entry->key.partition, &batch);
        producers_apply(&stream->producers, &sent, batch.base_offset, entry->append_ms);
    }
    stream->counts.records += (uint64_t)batch.record_count;
    stream->counts.bytes += entry->payload.size;
}

void topics_apply_alter(struct stream *stream, const struct journal_entry *entry,
                        struct wire *payload)
{
    (void)payload;
    struct stream_topic *topic = stream_topic(stream, entry->topic_id);
    if (topic)
        topics_advance(stream, topic, entry->end, true);
}

static struct stream_mark read_mark(struct wire *wire)
{
    struct stream_mark mark = {.position = {wire_le64(wire)}};
    mark.ordinal = wire_le64(wire);
    return mark;
}

void topics_apply_mark(struct stream *stream, const struct journal_entry *entry,
                       struct wire *payload)
{
    (void)entry;
    struct stream_topic *topic = stream_topic(stream, wire_le64(payload));
    struct stream_mark mark = read_mark(payload);
    if (topic && stream_mark_before(topic->mark, mark))
        topic->mark = mark;
}

void topics_apply_log_start(struct stream *stream, const struct journal_entry *entry,
                            struct wire *payload)
{
    (void)entry;
    uint64_t topic_id = wire_le64(payload);
    struct partition *partition = stream_partition(stream, topic_id, (int32_t)wire_le32(payload));
    int64_t offset = (int64_t)wire_le64(payload);
    if (partition && offset > partition->deleted_before)
        partition->deleted_before = offset;
    if (partition && offset > partition->log_start) {
        partition->log_start = offset;
        shares_trim(stream, partition);
        trim_reconsider(stream);
        stream_topic(stream, topic_id)->shelf.is_settled = false;
    }
}

/* A count (4), then for each topic: id (8), end (8), mark (16), a count of partitions (4), and for
 * each of those its log start, high watermark and total bytes (8 each). */
void topics_encode(const struct stream *stream, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)stream->topics.count);
    for (size_t i = 0; i < stream->topics.count; i++) {
        const struct stream_topic *topic = stream->topics.entries[i].value;
        store_le64(buffer_extend(out, 8), topic->id);
        store_le64(buffer_extend(out, 8), topic->end.opaque);
        store_le64(buffer_extend(out, 8), topic->mark.position.opaque);
        store_le64(buffer_extend(out, 8), topic->mark.ordinal);
        store_le32(buffer_extend(out, 4), (uint32_t)topic->partition_count);
        for (int32_t p = 0; p < topic->partition_count; p++) {
            const struct partition *partition = &topic->partitions[p];
            store_le64(buffer_extend(out, 8), (uint64_t)partition->log_start);
            store_le64(buffer_extend(out, 8), (uint64_t)partition->durable.offset);
            store_le64(buffer_extend(out, 8), partition->durable.total_bytes);
        }
    }
}

static void decode_topic(struct stream *stream, struct wire *wire)
{
    struct stream_topic *topic = stream_topic(stream, wire_le64(wire));
    struct position end = {wire_le64(wire)};
    struct stream_mark mark = read_mark(wire);
    if (topic) {
        topic->end = end;
        topic->mark = mark;
    }
    int32_t count = (int32_t)wire_le32(wire);
    for (int32_t p = 0; p < count && !wire->failed; p++) {
        struct partition stored = {.log_start = (int64_t)wire_le64(wire)};
        stored.deleted_before = stored.log_start;
        stored.durable.offset = (int64_t)wire_le64(wire);
        stored.durable.total_bytes = wire_le64(wire);
        struct partition *partition = topic_partition(topic, p);
        if (partition)
            *partition = stored;
    }
}

void topics_decode(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--)
        decode_topic(stream, wire);
}

/* A count (4), then for each topic: its id (8), its shares (shares.c) and its receipts. */
void topics_encode_transactions(const struct stream *stream, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)stream->topics.count);
    for (size_t i = 0; i < stream->topics.count; i++) {
        const struct stream_topic *topic = stream->topics.entries[i].value;
        store_le64(buffer_extend(out, 8), topic->id);
        shares_encode(topic, out);
        receipts_encode(topic, out);
    }
}

void topics_decode_transactions(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct stream_topic dropped = {0};
        struct stream_topic *topic = stream_topic(stream, wire_le64(wire));
        shares_decode(stream, topic ? topic : &dropped, wire);
        receipts_decode(topic ? topic : &dropped, wire);
        shares_free(stream, &dropped);
        receipts_free(&dropped);
    }
}
