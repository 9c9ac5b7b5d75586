/* The path that every write takes to the journal, and the writes of one small entry. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

struct write {
    struct journal_append append;
    struct stream_request *request;
    void (*settle)(struct stream_request *request);
};

bool write_begin(struct stream *stream, size_t entry_count, size_t payload_bytes, struct error *err)
{
    if (stream->phase != STREAM_SERVING) {
        error_format(err, ERROR_UNAVAILABLE, "the node is stopping");
        return error_hint(err, "Try again once it has started.");
    }
    return journal_begin(stream->journal, entry_count, payload_bytes, err);
}

uint8_t *write_add(struct stream *stream, struct journal_entry entry)
{
    entry.version = ENTRY_VERSION;
    entry.append_ms = stream->io->wall_ms(stream->io);
    return journal_add(stream->journal, &entry);
}

void write_copy(struct stream *stream, struct journal_entry entry)
{
    uint8_t *payload = write_add(stream, entry);
    if (entry.payload.size)
        memcpy(payload, entry.payload.data, entry.payload.size);
}

static void finish_write(struct journal_append *append, const struct error *err)
{
    struct write *write = CONTAINER_OF(append, struct write, append);
    struct stream_request *request = write->request;
    if (err && !request->error.code)
        request->error = *err;
    if (err && write->settle)
        write->settle(request);
    request->position = append->end;
    free(write);
    request->done(request);
}

void write_commit(struct stream *stream, struct stream_request *request,
                  void (*settle)(struct stream_request *request))
{
    struct write *write = mem_alloc(sizeof *write);
    *write = (struct write){{.done = finish_write}, request, settle};
    journal_commit(stream->journal, &write->append);
}

void write_entry(struct stream *stream, struct journal_entry entry, struct stream_request *request)
{
    request->error.code = ERROR_NONE;
    if (write_begin(stream, 1, entry.payload.size, &request->error))
        write_copy(stream, entry);
    write_commit(stream, request, NULL);
}

int64_t stream_new_producer_id(struct stream *stream, struct stream_request *request)
{
    int64_t id = stream->accepted_producer_ids++;
    uint8_t payload[8];
    store_le64(payload, (uint64_t)id);
    write_entry(
        stream,
        (struct journal_entry){.type = ENTRY_PRODUCER_ID, .payload = {payload, sizeof payload}},
        request);
    return id;
}

void write_apply_producer_id(struct stream *stream, const struct journal_entry *entry,
                             struct wire *payload)
{
    (void)entry;
    stream->durable_producer_ids = (int64_t)wire_le64(payload) + 1;
}

static bool check_alter(const struct stream_topic *topic, struct bytes payload, struct error *err)
{
    if (!topic)
        return error_set(err, ERROR_NOT_FOUND, "the topic has been dropped");
    if (payload.size > STREAM_APPEND_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "the change has %zu bytes, and the limit is %d",
                         payload.size, STREAM_APPEND_BYTES_MAX);
    return true;
}

void stream_append_alter(struct stream *stream, uint64_t topic_id, struct bytes payload,
                         struct stream_request *request)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    if (!check_alter(topic, payload, &request->error)) {
        write_commit(stream, request, NULL);
        return;
    }
    write_entry(stream, topic_event(topic, ENTRY_ALTER, payload), request);
}

static bool check_log_start(const struct partition *partition, int64_t offset, struct error *err)
{
    if (!partition)
        return error_set(err, ERROR_NOT_FOUND, "there is no such topic or partition");
    if (offset < -1 || offset > partition->durable.offset)
        return error_set(err, ERROR_INVALID,
                         "offset %" PRId64 " is not between 0 and the high watermark, %" PRId64,
                         offset, partition->durable.offset);
    return true;
}

struct journal_entry log_start_entry(const struct stream_topic *topic, int32_t partition,
                                     int64_t offset, uint8_t payload[LOG_START_BYTES])
{
    store_le64(payload, topic->id);
    store_le32(payload + 8, (uint32_t)partition);
    store_le64(payload + 12, (uint64_t)offset);
    return (struct journal_entry){
        .type = ENTRY_LOG_START, .epoch = topic->epoch, .payload = {payload, LOG_START_BYTES}};
}

void stream_delete_records(struct stream *stream, uint64_t topic_id, int32_t partition,
                           int64_t offset, struct stream_request *request)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    const struct partition *found = topic_partition(topic, partition);
    if (!check_log_start(found, offset, &request->error)) {
        write_commit(stream, request, NULL);
        return;
    }
    uint8_t payload[LOG_START_BYTES];
    struct journal_entry entry =
        log_start_entry(topic, partition, offset == -1 ? found->durable.offset : offset, payload);
    write_entry(stream, entry, request);
}
