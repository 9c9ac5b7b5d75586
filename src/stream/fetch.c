/* Fetching. A fetch is first tried on the loop, from the journal's memory and without a copy. If
 * any of it needs the disk, it is done again on the blocking executor, and if any is offloaded,
 * on the cold one. */
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "stream/internal.h"

enum { FAILURE_LOG_INTERVAL_MS = 10 * 1000 };

struct fetch_state {
    struct call call;
    struct stream *stream;
    struct stream_fetch *fetch;
    enum journal_reach reach;
    bool is_read;          /* false if that reach was too short */
    struct bytes *batches; /* of all parts; those in `copies` have no address until the end */
    size_t batch_count;
    struct chunk **pins;
    size_t pin_count;
    struct buffer copies;
    struct stream_aborted *aborted; /* of all parts */
    size_t aborted_count;
    struct history_loan *loans; /* for each part; NULL until one has any */
    struct position hints[];    /* for each part */
};

static void start_waiting_reads(struct stream *stream, bool is_cold)
{
    const struct runtime *runtime = stream->runtime;
    struct read_line *line = &stream->disk_reads.lines[is_cold];
    while (line->running < (is_cold ? COLD_READS_MAX : DISK_READS_MAX) && line->waiting.first) {
        struct call *call = CONTAINER_OF(task_queue_pop(&line->waiting), struct call, task);
        line->running++;
        runtime_call_on(runtime, is_cold ? runtime->cold : runtime->blocking, call, call->work,
                        call->done);
    }
}

void disk_read_start(struct stream *stream, bool is_cold, struct call *call,
                     void (*work)(struct call *call), void (*done)(struct call *call))
{
    *call = (struct call){.work = work, .done = done};
    task_queue_push(&stream->disk_reads.lines[is_cold].waiting, &call->task);
    start_waiting_reads(stream, is_cold);
}

void disk_read_finish(struct stream *stream, bool is_cold, const struct error *err)
{
    struct disk_reads *reads = &stream->disk_reads;
    if (err && stream_steady_ms(stream) - reads->failure_logged_ms >= FAILURE_LOG_INTERVAL_MS) {
        reads->failure_logged_ms = stream_steady_ms(stream);
        log_error(err, "a consumer's read failed");
    }
    reads->lines[is_cold].running--;
    start_waiting_reads(stream, is_cold);
}

/* How many more bytes the part may take. */
static size_t room_for(const struct stream_fetch *fetch, const struct stream_fetch_part *part)
{
    size_t total =
        fetch->bytes_max < STREAM_FETCH_BYTES_MAX ? fetch->bytes_max : STREAM_FETCH_BYTES_MAX;
    size_t in_fetch = total > fetch->size ? total - fetch->size : 0;
    size_t in_part = part->bytes_max > part->size ? part->bytes_max - part->size : 0;
    return in_fetch < in_part ? in_fetch : in_part;
}

static void keep_batch(struct fetch_state *state, struct journal_reader *reader, struct bytes batch)
{
    struct chunk *chunk = journal_reader_pin(reader);
    if (!chunk) {
        buffer_append(&state->copies, batch.data, batch.size);
        batch.data = NULL;
    } else if (state->pin_count && state->pins[state->pin_count - 1] == chunk) {
        journal_unpin(state->stream->journal, chunk);
    } else {
        *ARRAY_PUSH(state->pins, state->pin_count) = chunk;
    }
    *ARRAY_PUSH(state->batches, state->batch_count) = batch;
}

static enum journal_status read_batches(struct fetch_state *state, size_t index,
                                        struct journal_reader *reader, struct error *err)
{
    struct stream_fetch *fetch = state->fetch;
    struct stream_fetch_part *part = &fetch->parts[index];
    enum journal_status status = journal_reader_seek(reader, state->hints[index], err);
    for (int64_t next = part->offset;
         status == JOURNAL_OK && next < stream_fetch_end(fetch, part);) {
        struct journal_place place;
        status = journal_reader_next(reader, &place, err);
        if (status != JOURNAL_OK)
            break;
        size_t size = place.end.opaque - place.start.opaque - JOURNAL_ENTRY_HEADER_BYTES;
        if (fetch->size > 0 && size > room_for(fetch, part))
            break;
        struct journal_entry entry;
        status = journal_reader_load(reader, &entry, err);
        if (status != JOURNAL_OK)
            break;
        size = entry_batch(&entry).size;
        keep_batch(state, reader, entry_batch(&entry));
        part->batch_count++;
        part->size += size;
        fetch->size += size;
        state->hints[index] = place.start;
        next = journal_key_next_offset(&place.key);
    }
    return status;
}

static bool is_rebuilt(const struct stream_fetch_part *part)
{
    return part->offset < part->bounds.exact_start;
}

static void borrow_batches(struct fetch_state *state, size_t index)
{
    struct stream_fetch *fetch = state->fetch;
    struct stream_fetch_part *part = &fetch->parts[index];
    struct history *history = state->stream->history;
    struct history_range range = {part->topic_id, part->partition, part->offset,
                                  part->bounds.exact_start};
    if (!state->loans)
        state->loans = mem_zalloc(fetch->part_count, sizeof *state->loans);
    if (!history->borrow(history, range, &state->loans[index], &fetch->error))
        part->result = STREAM_FAILED;
    part->is_pending = part->result == STREAM_OK && state->loans[index].batch_count == 0;
    part->history_version = stream_topic(state->stream, part->topic_id)->history_version;
}

static void read_borrowed(struct fetch_state *state, size_t index)
{
    struct stream_fetch *fetch = state->fetch;
    struct stream_fetch_part *part = &fetch->parts[index];
    const struct history_loan *loan = &state->loans[index];
    for (; part->batch_count < loan->batch_count; part->batch_count++) {
        size_t size = loan->batches[part->batch_count].size;
        if (fetch->size > 0 && size > room_for(fetch, part))
            break;
        *ARRAY_PUSH(state->batches, state->batch_count) = bytes_make(NULL, size);
        part->size += size;
        fetch->size += size;
    }
    if (part->size == 0 ||
        history_read(state->stream->io, loan, part->size, &state->copies, &fetch->error))
        return;
    part->result = STREAM_FAILED;
    fetch->size -= part->size;
    state->batch_count -= part->batch_count;
    part->batch_count = part->size = 0;
}

static void give_back_batches(struct fetch_state *state)
{
    struct history *history = state->stream->history;
    for (size_t i = 0; state->loans && i < state->fetch->part_count; i++)
        if (state->loans[i].batch_count > 0)
            history->give_back(history, &state->loans[i], state->fetch->parts[i].batch_count);
    free(state->loans);
}

/* False if it needs a longer reach. */
static bool read_part(struct fetch_state *state, size_t index)
{
    struct stream_fetch *fetch = state->fetch;
    struct stream_fetch_part *part = &fetch->parts[index];
    if (part->result != STREAM_OK || part->is_pending ||
        part->offset >= stream_fetch_end(fetch, part) ||
        (fetch->size > 0 && room_for(fetch, part) < BATCH_HEADER_BYTES))
        return true;
    if (is_rebuilt(part)) {
        TRY(state->reach != JOURNAL_REACH_MEMORY);
        read_borrowed(state, index);
        return true;
    }
    struct journal_query query = journal_query_all(part->topic_id);
    query.partition = part->partition;
    query.offset_min = part->offset;
    query.read_ahead_bytes = room_for(fetch, part);
    query.reach = state->reach;
    struct journal_reader *reader = journal_reader_open(state->stream->journal, &query);
    struct error err;
    enum journal_status status = read_batches(state, index, reader, &err);
    journal_reader_close(reader);
    if (status == JOURNAL_FAILED && part->batch_count == 0) {
        part->result = STREAM_FAILED;
        fetch->error = err;
    }
    return status != JOURNAL_WOULD_BLOCK && status != JOURNAL_OFFLOADED;
}

static void drop_batches(struct fetch_state *state)
{
    for (size_t i = 0; i < state->pin_count; i++)
        journal_unpin(state->stream->journal, state->pins[i]);
    state->pin_count = state->batch_count = state->copies.size = 0;
}

static bool read_parts(struct fetch_state *state)
{
    struct stream_fetch *fetch = state->fetch;
    fetch->size = 0;
    for (size_t i = 0; i < fetch->part_count; i++)
        fetch->parts[i].batch_count = fetch->parts[i].size = 0;
    for (size_t i = 0; i < fetch->part_count; i++)
        TRY(read_part(state, i));
    return true;
}

/* Trimming may have overtaken the read, which then skipped records or found a file gone. */
static void recheck_part(struct fetch_state *state, size_t index)
{
    struct stream_fetch_part *part = &state->fetch->parts[index];
    struct partition *partition = stream_partition(state->stream, part->topic_id, part->partition);
    if (part->result == STREAM_UNKNOWN)
        return;
    struct stream_bounds now;
    if (stream_bounds(state->stream, part->topic_id, part->partition, &now)) {
        partition->fetch_hint = state->hints[index];
        part->bounds.log_start = now.log_start;
        if (part->offset >= (is_rebuilt(part) ? now.log_start : now.exact_start))
            return;
    }
    part->result = !partition                     ? STREAM_UNKNOWN
                   : part->offset < now.log_start ? STREAM_OUT_OF_RANGE
                                                  : STREAM_OK;
    /* No topic has this version, so a watch wakes at once and the next fetch asks the history. */
    part->is_pending = part->result == STREAM_OK;
    part->history_version = UINT64_MAX;
    state->fetch->size -= part->size;
    part->batch_count = part->size = 0;
}

static void list_aborted(struct fetch_state *state, struct stream_fetch_part *part)
{
    const struct partition *partition =
        stream_partition(state->stream, part->topic_id, part->partition);
    size_t count_before = state->aborted_count;
    struct batch last;
    struct error ignored;
    if (state->fetch->read_committed && part->batch_count > 0 && !is_rebuilt(part) &&
        partition->aborted.count > 0 &&
        batch_parse(part->batches[part->batch_count - 1], &last, &ignored))
        aborted_list(&partition->aborted, part->offset,
                     last.base_offset + last.last_offset_delta + 1, &state->aborted,
                     &state->aborted_count);
    part->aborted_count = state->aborted_count - count_before;
}

bool stream_part_shows(const struct stream_fetch_part *part, const struct batch *batch)
{
    for (size_t i = 0; batch->flags & BATCH_TRANSACTIONAL && i < part->aborted_count; i++) {
        const struct stream_aborted *aborted = &part->aborted[i];
        if (aborted->producer_id == batch->producer_id &&
            aborted->first_offset <= batch->base_offset &&
            batch->base_offset < aborted->last_offset)
            return false;
    }
    return !(batch->flags & BATCH_CONTROL);
}

static void deliver(struct fetch_state *state)
{
    struct stream_fetch *fetch = state->fetch;
    give_back_batches(state);
    for (size_t i = 0, copied = 0; i < state->batch_count; i++) {
        if (!state->batches[i].data) {
            state->batches[i].data = state->copies.data + copied;
            copied += state->batches[i].size;
        }
    }
    for (size_t i = 0, first = 0; i < fetch->part_count; i++) {
        struct stream_fetch_part *part = &fetch->parts[i];
        part->batches = part->batch_count ? state->batches + first : NULL;
        first += part->batch_count;
        recheck_part(state, i);
        list_aborted(state, part);
    }
    for (size_t i = 0, first = 0; i < fetch->part_count; first += fetch->parts[i++].aborted_count)
        fetch->parts[i].aborted = state->aborted ? state->aborted + first : NULL;
    state->stream->counts.fetched_bytes += fetch->size;
    fetch->done(fetch);
}

static void deliver_from_memory(struct task *task)
{
    deliver(CONTAINER_OF(task, struct fetch_state, call.task));
}

static void read_from_disk(struct call *call)
{
    struct fetch_state *state = CONTAINER_OF(call, struct fetch_state, call);
    state->is_read = read_parts(state);
}

static void reach_further(struct fetch_state *state);

static void deliver_from_disk(struct call *call)
{
    struct fetch_state *state = CONTAINER_OF(call, struct fetch_state, call);
    const struct error *err = &state->fetch->error;
    /* A file that is not found was trimmed meanwhile. */
    disk_read_finish(state->stream, state->reach == JOURNAL_REACH_STORE,
                     err->code && err->code != ERROR_NOT_FOUND ? err : NULL);
    if (state->is_read)
        deliver(state);
    else
        reach_further(state);
}

/* Cold reads may stand in a long line, and hold no buffer there. */
static void reach_further(struct fetch_state *state)
{
    struct disk_reads *reads = &state->stream->disk_reads;
    bool is_cold = ++state->reach == JOURNAL_REACH_STORE;
    drop_batches(state);
    if (is_cold && reads->lines[true].running == COLD_READS_MAX)
        buffer_free(&state->copies);
    else if (!state->copies.data && reads->spare_count > 0)
        state->copies = reads->spares[--reads->spare_count];
    if (is_cold && state->fetch->waits)
        state->fetch->waits(state->fetch);
    disk_read_start(state->stream, is_cold, &state->call, read_from_disk, deliver_from_disk);
}

void stream_fetch(struct stream *stream, struct stream_fetch *fetch)
{
    struct fetch_state *state =
        mem_zalloc(1, sizeof *state + fetch->part_count * sizeof *state->hints);
    state->stream = stream;
    state->fetch = fetch;
    fetch->held = state;
    fetch->error.code = ERROR_NONE;
    for (size_t i = 0; i < fetch->part_count; i++) {
        struct stream_fetch_part *part = &fetch->parts[i];
        part->result = STREAM_UNKNOWN;
        part->is_pending = false;
        if (!stream_bounds(stream, part->topic_id, part->partition, &part->bounds))
            continue;
        bool in_range =
            part->offset >= part->bounds.log_start && part->offset <= part->bounds.high_watermark;
        part->result = in_range ? STREAM_OK : STREAM_OUT_OF_RANGE;
        state->hints[i] = stream_partition(stream, part->topic_id, part->partition)->fetch_hint;
        if (in_range && is_rebuilt(part))
            borrow_batches(state, i);
    }
    if (read_parts(state))
        executor_post(stream->runtime->loop, &state->call.task, deliver_from_memory);
    else
        reach_further(state);
}

void stream_fetch_release(struct stream *stream, struct stream_fetch *fetch)
{
    struct fetch_state *state = fetch->held;
    struct disk_reads *reads = &stream->disk_reads;
    if (!state)
        return;
    fetch->held = NULL;
    bool worth_keeping = state->copies.data && state->copies.size <= STREAM_FETCH_BYTES_MAX;
    drop_batches(state);
    if (worth_keeping && reads->spare_count < DISK_READS_MAX)
        reads->spares[reads->spare_count++] = state->copies;
    else
        buffer_free(&state->copies);
    free(state->batches);
    free(state->pins);
    free(state->aborted);
    free(state);
}
