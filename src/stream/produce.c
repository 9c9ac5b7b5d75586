/* Producing: checks each batch, gives it offsets, and copies it into the journal's open frame. */
#include <assert.h>
#include <inttypes.h>

#include "stream/transactors.h"

enum { MARK_BYTES = 24 };

static bool is_marked(const struct stream_produce *produce)
{
    return stream_mark_before((struct stream_mark){0}, produce->mark);
}

/* The checks that need no look inside the batch. */
static enum stream_result screen_part(const struct stream *stream,
                                      const struct stream_produce *produce,
                                      const struct stream_produce_part *part, struct error *why)
{
    const struct stream_topic *topic = stream_topic(stream, part->topic_id);
    if (!topic_partition(topic, part->partition) || topic->is_parked) {
        error_format(why, ERROR_NOT_FOUND, "the topic has been dropped, or has no partition %d",
                     part->partition);
        return STREAM_UNKNOWN;
    }
    bool is_limited = !is_marked(produce) && !produce->any_size;
    if (is_limited && (int64_t)part->batch.size > topic->max_message_bytes) {
        error_format(why, ERROR_LIMIT, "a batch has %zu bytes, and max.message.bytes is %" PRId64,
                     part->batch.size, topic->max_message_bytes);
        error_format_hint(why, "Send smaller records, or raise the topic's max.message.bytes.");
        return STREAM_TOO_LARGE;
    }
    return STREAM_OK;
}

struct load {
    size_t batch_count, batch_bytes;
};

static struct load screen(const struct stream *stream, struct stream_produce *produce,
                          struct error *why)
{
    struct load load = {0};
    for (size_t i = 0; i < produce->part_count; i++) {
        struct stream_produce_part *part = &produce->parts[i];
        part->base_offset = part->append_time_ms = -1;
        part->result = screen_part(stream, produce, part, why);
        if (part->result != STREAM_OK)
            continue;
        if (load.batch_count == STREAM_APPEND_PARTS_MAX ||
            part->batch.size > STREAM_APPEND_BYTES_MAX - load.batch_bytes) {
            error_format(why, ERROR_LIMIT, "one request may hold %d batches and %d MiB",
                         STREAM_APPEND_PARTS_MAX, STREAM_APPEND_BYTES_MAX >> 20);
            error_format_hint(why, "Send the records in several requests.");
            part->result = STREAM_TOO_LARGE;
            continue;
        }
        load.batch_count++;
        load.batch_bytes += part->batch.size;
    }
    return load;
}

/* A duplicate fails too: its first copy may have been in the append that failed. */
static void fail_parts(struct stream_request *request)
{
    struct stream_produce *produce = CONTAINER_OF(request, struct stream_produce, request);
    for (size_t i = 0; i < produce->part_count; i++) {
        struct stream_produce_part *part = &produce->parts[i];
        if (part->result != STREAM_OK && part->result != STREAM_DUPLICATE)
            continue;
        part->result = request->error.code == ERROR_FULL ? STREAM_FULL : STREAM_FAILED;
        part->base_offset = part->append_time_ms = -1;
    }
}

int64_t produce_add_batch(struct stream *stream, struct stream_topic *topic, int32_t partition,
                          const struct batch *batch)
{
    struct partition_end *end = &topic->partitions[partition].accepted;
    struct journal_key key = {partition, (uint32_t)batch->last_offset_delta, end->offset,
                              batch->max_timestamp_ms, end->total_bytes + batch->bytes.size};
    uint8_t *stored = write_add(stream, (struct journal_entry){.type = ENTRY_RECORDS,
                                                               .epoch = topic->epoch,
                                                               .topic_id = topic->id,
                                                               .key = key,
                                                               .payload = batch->bytes});
    memcpy(stored, batch->bytes.data, batch->bytes.size);
    if (topic->is_plain) /* Its records are there for consumers alone. */
        journal_keep_cached(stream->journal);
    batch_assign(stored, key.base_offset, (int32_t)topic->epoch);
    *end = (struct partition_end){journal_key_next_offset(&key), key.total_bytes};
    if (batch->flags & BATCH_TRANSACTIONAL && batch->producer_id >= 0) {
        topic->unsynced_share_batches++;
        transactors_accept(stream, batch);
    }
    return key.base_offset;
}

static void store_mark(struct stream *stream, uint64_t topic_id, struct stream_mark mark)
{
    uint8_t *payload =
        write_add(stream, (struct journal_entry){.type = ENTRY_MARK,
                                                 .epoch = stream_topic(stream, topic_id)->epoch,
                                                 .payload.size = MARK_BYTES});
    store_le64(payload, topic_id);
    store_le64(payload + 8, mark.position.opaque);
    store_le64(payload + 16, mark.ordinal);
}

/* A retry is known even after its transaction has ended, but a fenced producer is told so. */
static enum stream_result check_transactional(const struct stream *stream,
                                              const struct stream_produce_part *part,
                                              const struct batch *batch)
{
    struct transaction_partition at = {part->topic_id, part->partition};
    enum stream_result result = transactors_check(stream, at, batch);
    bool is_known = part->result == STREAM_DUPLICATE && result != STREAM_OLD_EPOCH;
    return result == STREAM_OK || is_known ? part->result : result;
}

/* With no room, a retry of a stored batch still gets its answer. */
static void take_part(struct stream *stream, struct stream_produce_part *part, bool has_room,
                      bool marked)
{
    struct batch batch;
    struct error err;
    bool valid = batch_parse(part->batch, &batch, &err);
    assert(valid && batch.bytes.size == part->batch.size && batch.last_offset_delta >= 0);
    bool idempotent = batch.producer_id >= 0 && batch.base_sequence >= 0;
    struct producer_batch sent = producer_batch_of(part->topic_id, part->partition, &batch);
    if (idempotent)
        part->result = producers_check(&stream->producers, &sent, &part->base_offset);
    if (batch.flags & BATCH_TRANSACTIONAL && !marked)
        part->result = check_transactional(stream, part, &batch);
    if (part->result != STREAM_DUPLICATE)
        part->base_offset = -1;

    if (part->result == STREAM_DUPLICATE) {
        stream->counts.duplicates++;
    } else if (!has_room) {
        if (idempotent && part->result == STREAM_OK)
            producers_expect(&stream->producers, &sent, stream->io->wall_ms(stream->io));
        part->result = STREAM_FULL;
    } else if (part->result == STREAM_OK) {
        part->base_offset = produce_add_batch(stream, stream_topic(stream, part->topic_id),
                                              part->partition, &batch);
        if (idempotent)
            producers_accept(&stream->producers, &sent, part->base_offset);
    }
    if (part->base_offset >= 0 && batch.flags & BATCH_LOG_APPEND_TIME)
        part->append_time_ms = batch.max_timestamp_ms;
}

static bool admit_part(struct stream *stream, const struct stream_produce_part *part,
                       struct error *err)
{
    return budget_admit_topic(stream, stream_topic(stream, part->topic_id), err);
}

static void take_parts(struct stream *stream, struct stream_produce *produce, struct load load)
{
    struct error *err = &produce->request.error;
    bool marked = is_marked(produce);
    size_t entry_count = load.batch_count * (marked ? 2 : 1);
    size_t payload_bytes = load.batch_bytes + (marked ? load.batch_count * MARK_BYTES : 0);
    bool has_room = marked || budget_admit(stream, payload_bytes, err);
    for (size_t i = 0; !marked && produce->all_or_none && i < produce->part_count; i++)
        has_room = has_room && admit_part(stream, &produce->parts[i], err);
    if (has_room && !write_begin(stream, entry_count, payload_bytes, err)) {
        fail_parts(&produce->request);
        return;
    }
    for (size_t i = 0; i < produce->part_count; i++) {
        struct stream_produce_part *part = &produce->parts[i];
        if (part->result != STREAM_OK)
            continue;
        if (marked)
            store_mark(stream, part->topic_id, produce->mark);
        take_part(stream, part, has_room && (marked || admit_part(stream, part, err)), marked);
    }
}

void stream_produce(struct stream *stream, struct stream_produce *produce)
{
    struct error why;
    struct load load = screen(stream, produce, &why);
    produce->request.error.code = ERROR_NONE;
    if (produce->all_or_none && load.batch_count < produce->part_count) {
        produce->request.error = why;
        fail_parts(&produce->request);
    } else if (load.batch_count > 0) {
        take_parts(stream, produce, load);
    }
    write_commit(stream, &produce->request, fail_parts);
}
