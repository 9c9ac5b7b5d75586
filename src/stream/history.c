/* The stream's side of history.h. */
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/catalog.h"
#include "stream/internal.h"

void stream_set_history(struct stream *stream, struct history *history)
{
    stream->history = history;
    struct topic_list list = catalog_list(stream->catalog, NULL);
    for (size_t i = 0; i < list.count; i++)
        stream_update_topic(stream, list.topics[i]);
    topic_list_free(&list);
}

void stream_history_ready(struct stream *stream, uint64_t topic_id)
{
    struct stream_topic *topic = stream_topic(stream, topic_id);
    if (!topic)
        return;
    topic->history_version++;
    watch_notify(topic, false);
}

bool history_read(struct io *io, const struct history_loan *loan, size_t size, struct buffer *out,
                  struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, loan->path, IO_READ, &file, err));
    bool ok =
        io_read_exact(io, file, loan->batches->file_offset, buffer_reserve(out, size), size, err);
    io->close(io, file);
    out->size += ok ? size : 0;
    return ok;
}

struct past_search {
    struct history_search past;
    struct stream_time_search *search;
};

static void take_older(struct history_search *past)
{
    struct past_search *state = CONTAINER_OF(past, struct past_search, past);
    struct stream_time_search *search = state->search;
    if (past->error.code) {
        search->result = STREAM_FAILED;
        search->error = past->error;
    } else if (past->offset >= 0 && (search->time_ms != STREAM_TIME_GREATEST ||
                                     past->timestamp_ms >= search->timestamp_ms)) {
        search->offset = past->offset;
        search->timestamp_ms = past->timestamp_ms;
    }
    free(state);
    search->done(search);
}

void history_finish_search(struct stream *stream, struct stream_time_search *search,
                           struct stream_bounds bounds)
{
    if (search->result != STREAM_OK || bounds.log_start == bounds.exact_start) {
        search->done(search);
        return;
    }
    struct past_search *state = mem_alloc(sizeof *state);
    *state = (struct past_search){
        {take_older,
         {search->topic_id, search->partition, bounds.log_start, bounds.exact_start},
         .time_ms = search->time_ms},
        search};
    stream->history->search(stream->history, &state->past);
}

/* A count (4), then for each partition that clients have deleted less of than retention has: topic
 * id (8), partition (4) and the offset before which they have (8). */
void history_encode(const struct stream *stream, struct buffer *out)
{
    size_t count_at = out->size;
    uint32_t count = 0;
    buffer_extend(out, 4);
    for (size_t i = 0; i < stream->topics.count; i++) {
        const struct stream_topic *topic = stream->topics.entries[i].value;
        for (int32_t p = 0; p < topic->partition_count; p++) {
            if (topic->partitions[p].deleted_before == topic->partitions[p].log_start)
                continue;
            store_le64(buffer_extend(out, 8), topic->id);
            store_le32(buffer_extend(out, 4), (uint32_t)p);
            store_le64(buffer_extend(out, 8), (uint64_t)topic->partitions[p].deleted_before);
            count++;
        }
    }
    store_le32(out->data + count_at, count);
}

void history_decode(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        uint64_t topic_id = wire_le64(wire);
        struct partition *partition = stream_partition(stream, topic_id, (int32_t)wire_le32(wire));
        int64_t offset = (int64_t)wire_le64(wire);
        if (partition)
            partition->deleted_before = offset;
    }
}
