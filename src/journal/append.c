/* Appends and group commit, on the loop. While one flush is on the journal's thread, new appends
 * gather in frames for the next. */
#include <assert.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "journal/internal.h"

enum { IDLE_MS = 1000 };

static void step(struct journal *journal);

static uint64_t durable_end(const struct journal *journal)
{
    return journal_active(journal)->id.end;
}

static void run_step(struct task *task)
{
    struct journal *journal = CONTAINER_OF(task, struct journal, step);
    journal->step_posted = false;
    step(journal);
}

/* Through the loop's queue, so that requests which arrived together share a sync. */
static void post_step(struct journal *journal)
{
    if (journal->step_posted || journal->flushing)
        return;
    journal->step_posted = true;
    executor_post(journal->runtime->loop, &journal->step, run_step);
}

static size_t frame_end_in_chunk(const struct frame *frame)
{
    return (size_t)(frame->data - frame->chunk->data) + frame->size;
}

static void close_frame(struct tail *tail)
{
    if (tail->open)
        tail->open->chunk->used = block_ceiling(frame_end_in_chunk(tail->open));
}

static void open_frame(struct journal *journal, size_t entries_size, bool starts_segment)
{
    struct tail *tail = &journal->tail;
    close_frame(tail);
    if (starts_segment) {
        tail->segment_start = tail->end;
        tail->entry_count = 0;
    }
    size_t before = (tail->end - tail->segment_start) % IO_BLOCK_BYTES;
    journal_lock(journal);
    struct chunk *chunk =
        ring_make_room(&journal->ring, before + FRAME_HEADER_BYTES + entries_size);
    journal_unlock(journal);

    struct frame *frame = mem_alloc(sizeof *frame);
    *frame = (struct frame){.chunk = chunk,
                            .data = chunk->data + chunk->used + before,
                            .size = FRAME_HEADER_BYTES,
                            .position = tail->end,
                            .starts_segment = starts_segment};
    *(tail->open ? &tail->open->next : &tail->frames) = frame;
    tail->open = frame;
    tail->end += FRAME_HEADER_BYTES;
    post_step(journal);
}

static void free_frames(struct journal *journal, struct frame *frame)
{
    journal_lock(journal);
    for (struct frame *next = NULL; frame; frame = next) {
        next = frame->next;
        ring_release(&journal->ring, frame->chunk);
        free(frame);
    }
    journal_unlock(journal);
}

void tail_reset(struct journal *journal)
{
    const struct segment *active = journal_active(journal);
    free_frames(journal, journal->tail.frames);
    journal->tail =
        (struct tail){active->id.end, active->id.start, active->index->item_count, .frames = NULL};
}

bool journal_begin(struct journal *journal, size_t entry_count, size_t payload_bytes,
                   struct error *err)
{
    if (journal->failure.code) {
        *err = journal->failure;
        return false;
    }
    struct tail *tail = &journal->tail;
    size_t size = entry_count * JOURNAL_ENTRY_HEADER_BYTES + payload_bytes;
    assert(size <= JOURNAL_APPEND_BYTES_MAX && entry_count <= JOURNAL_SEGMENT_ENTRIES_MAX);
    uint64_t filled = tail->end - tail->segment_start;
    bool rolls = filled > 0 && (filled + size > journal->segment_bytes ||
                                tail->entry_count + entry_count > JOURNAL_SEGMENT_ENTRIES_MAX);
    if (rolls || !tail->open || size > tail->open->chunk->capacity - frame_end_in_chunk(tail->open))
        open_frame(journal, size, rolls);
    return true;
}

uint8_t *journal_add(struct journal *journal, const struct journal_entry *entry)
{
    struct tail *tail = &journal->tail;
    uint8_t *at = tail->open->data + tail->open->size + tail->added_bytes;
    tail->added_bytes += JOURNAL_ENTRY_HEADER_BYTES + entry->payload.size;
    assert(frame_end_in_chunk(tail->open) + tail->added_bytes <= tail->open->chunk->capacity);
    tail->entry_count += entry->topic_id != 0;
    entry_header_store(at, entry);
    return at + JOURNAL_ENTRY_HEADER_BYTES;
}

void journal_keep_cached(struct journal *journal)
{
    journal->tail.open->wants_cache = true;
}

void journal_commit(struct journal *journal, struct journal_append *append)
{
    struct tail *tail = &journal->tail;
    if (tail->added_bytes) {
        struct frame *frame = tail->open;
        frame->entries_crc = entries_seal(frame->data + frame->size, tail->added_bytes, tail->end,
                                          frame->entries_crc);
        frame->size += tail->added_bytes;
        tail->end += tail->added_bytes;
        tail->added_bytes = 0;
    }
    append->end.opaque = tail->end;
    append->next = NULL;
    *(journal->first_append ? &journal->last_append->next : &journal->first_append) = append;
    journal->last_append = append;
    post_step(journal);
}

static void add_confirmation(struct journal *journal)
{
    if (journal->unconfirmed && !journal->tail.open && !journal->failure.code)
        open_frame(journal, 0, false);
}

void journal_confirm(struct journal *journal, struct journal_append *append)
{
    add_confirmation(journal);
    journal_commit(journal, append);
}

void journal_roll(struct journal *journal)
{
    const struct tail *tail = &journal->tail;
    if (!journal->failure.code && tail->end > tail->segment_start &&
        tail->segment_start == journal_active(journal)->id.start)
        open_frame(journal, 0, true);
}

static void fail_appends(struct journal *journal, const struct error *cause)
{
    struct error err = *cause; /* A callback may start the flush that `cause` lies in. */
    struct journal_append *append = journal->first_append;
    uint64_t durable = durable_end(journal);
    journal->first_append = NULL;
    tail_reset(journal);
    journal->hooks.rolled_back(journal->hooks.context);
    for (struct journal_append *next = NULL; append; append = next) {
        next = append->next;
        append->done(append, append->end.opaque <= durable ? NULL : &err);
    }
}

static void break_down(struct journal *journal, const struct error *cause)
{
    error_format(&journal->failure, ERROR_UNAVAILABLE, "the journal has failed: %s",
                 cause->message);
    error_format_hint(&journal->failure, "Check the disk, then start tarn again.");
    fail_appends(journal, &journal->failure);
    journal->hooks.failed(journal->hooks.context, &journal->failure);
}

static void publish_frames(struct journal *journal, const struct frame *frames)
{
    journal_lock(journal);
    for (const struct frame *frame = frames; frame; frame = frame->next) {
        struct chunk_frame durable = {frame->position, bytes_make(frame->data, frame->size)};
        *ARRAY_PUSH(frame->chunk->frames, frame->chunk->frame_count) = durable;
        segment_add_frame(journal, durable.bytes);
    }
    journal_unlock(journal);

    for (const struct frame *frame = frames; frame; frame = frame->next) {
        struct bytes bytes = bytes_make(frame->data, frame->size);
        struct journal_entry entry;
        struct error err;
        for (size_t at = 0; frame_next_entry(bytes, frame->position, &at, &entry);) {
            bool understood = journal->hooks.apply(journal->hooks.context, &entry, &err);
            assert(understood); /* This process wrote it. */
        }
    }
    journal->sync_count++;
    journal->hooks.synced(journal->hooks.context);
}

static void note_refusal(struct journal *journal, bool refusing)
{
    if (refusing && !journal->refusing)
        log_error(&journal->flush.error, "the journal is refusing writes");
    if (!refusing && journal->refusing)
        log_info("the journal is taking writes again");
    journal->refusing = refusing;
}

static void finish_flush(struct task *task)
{
    struct journal *journal = CONTAINER_OF(task, struct journal, flush.task);
    struct flush *flush = &journal->flush;
    journal->free_bytes = flush->free_bytes;
    if (flush->outcome == FLUSH_BROKEN) {
        break_down(journal, &flush->error);
    } else if (flush->outcome == FLUSH_REFUSED) {
        note_refusal(journal, true);
        fail_appends(journal, &flush->error);
    } else if (flush->frames) {
        note_refusal(journal, false);
        publish_frames(journal, flush->frames);
    }
    free_frames(journal, flush->frames);
    journal->flushing = false;
    step(journal);
}

static void run_flush(struct task *task)
{
    struct journal *journal = CONTAINER_OF(task, struct journal, flush.task);
    flush_run(journal, &journal->flush);
    executor_post(journal->runtime->loop, task, finish_flush);
}

/* The waiting frames of one segment. So a segment is wholly synced before the next exists. */
static struct frame *take_frames(struct tail *tail)
{
    struct frame *first = tail->frames;
    struct frame **link = first ? &first->next : &first;
    while (*link && !(*link)->starts_segment)
        link = &(*link)->next;
    tail->frames = *link;
    *link = NULL;
    if (!tail->frames) {
        close_frame(tail);
        tail->open = NULL;
    }
    return first;
}

/* With no frames, a flush only measures the free space. */
static void start_flush(struct journal *journal)
{
    struct flush *flush = &journal->flush;
    flush->frames = take_frames(&journal->tail);
    if (flush->frames && flush->frames->starts_segment) {
        uint32_t salt = segment_new_salt(journal);
        flush->sealed = journal_active(journal)->id;
        journal_lock(journal);
        segment_seal(journal, &flush->sealed_index);
        segment_start(journal, flush->sealed.end, salt);
        journal_unlock(journal);
    }
    struct segment *active = journal_active(journal);
    journal_lock(journal);
    for (const struct frame *frame = flush->frames; frame; frame = frame->next)
        active->is_cached |= frame->wants_cache;
    journal_unlock(journal);
    flush->segment = active->id;
    flush->is_cached = active->is_cached;
    journal->flushing = true;
    journal->last_flush_ms = journal->io->steady_ms(journal->io);
    executor_post(journal->runtime->journal, &flush->task, run_flush);
}

static void step(struct journal *journal)
{
    if (!journal->flushing && journal->tail.frames)
        start_flush(journal);
    while (journal->first_append && journal->first_append->end.opaque <= durable_end(journal)) {
        struct journal_append *append = journal->first_append;
        journal->first_append = append->next;
        append->done(append, NULL);
    }
}

void journal_tick(struct journal *journal)
{
    if (journal->shelves.store)
        shelves_tick(journal);
    if (journal->flushing || journal->failure.code ||
        journal->io->steady_ms(journal->io) - journal->last_flush_ms < IDLE_MS)
        return;
    add_confirmation(journal);
    start_flush(journal);
}

struct position journal_accepted_end(const struct journal *journal)
{
    return (struct position){journal->tail.end};
}

struct journal_usage journal_usage(struct journal *journal)
{
    struct segment_id active = journal_active(journal)->id;
    uint64_t disk_bytes = journal->sealed_bytes + active.end - active.start;
    return (struct journal_usage){
        .end = {active.end},
        .pending_bytes = journal->tail.end - active.end,
        .disk_bytes = disk_bytes,
        .kept_bytes = disk_bytes - journal->discarded_bytes,
        .free_bytes = journal->free_bytes,
        .sync_count = journal->sync_count,
        .disk_read_bytes = journal->disk_read_bytes,
    };
}
