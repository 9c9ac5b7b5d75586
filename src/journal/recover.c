/* Opening: the checkpoint, a replay of the segments after it, and the verdict on the tail. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "journal/internal.h"

struct recovery {
    struct journal *journal;
    struct restart restart;
    bool *kept_found;            /* for each segment that the checkpoint lists */
    struct segment_id *replayed; /* the segments after those */
    size_t replayed_count;
    char **leftovers; /* files that the checkpoint has let go */
    size_t leftover_count;
};

static void note_file(void *context, const char *name, bool is_folder)
{
    struct recovery *recovery = context;
    struct journal *journal = recovery->journal;
    struct segment_id id;
    const char *suffix = is_folder ? NULL : segment_parse_name(name, &id);
    if (!is_folder && checkpoint_outdates(journal, name))
        *ARRAY_PUSH(recovery->leftovers, recovery->leftover_count) =
            mem_printf("%s/%s", journal->folder, name);
    if (!suffix)
        return;
    bool is_segment = strcmp(suffix, SEGMENT_SUFFIX) == 0;
    if (id.start >= recovery->restart.segment_start) {
        if (is_segment)
            *ARRAY_PUSH(recovery->replayed, recovery->replayed_count) = id;
        return;
    }
    size_t at = segment_find(journal, id.start);
    if (at < journal->segment_count && journal->segments[at]->id.start == id.start &&
        journal->segments[at]->id.salt == id.salt)
        recovery->kept_found[at] |= is_segment;
    else if (is_segment || strcmp(suffix, INDEX_SUFFIX) == 0 || strcmp(suffix, TORN_SUFFIX) == 0)
        *ARRAY_PUSH(recovery->leftovers, recovery->leftover_count) =
            segment_path(journal, id, suffix);
}

static int compare_starts(const void *left, const void *right)
{
    const struct segment_id *a = left;
    const struct segment_id *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static bool missing_file(const struct journal *journal, uint64_t start, struct error *err)
{
    error_format(err, ERROR_CORRUPT, "journal file \"%s/%016" PRIx64 "-*%s\" is missing%s",
                 journal->folder, start, SEGMENT_SUFFIX, start ? "" : ", or else the checkpoint");
    return error_hint(err, "Put the file back, or restore the data folder from a copy.");
}

static bool list_files(struct recovery *recovery, struct error *err)
{
    struct journal *journal = recovery->journal;
    const struct restart *restart = &recovery->restart;
    recovery->kept_found = mem_zalloc(journal->segment_count + 1, sizeof(bool));
    TRY(journal->io->list(journal->io, journal->folder, note_file, recovery, err));
    for (size_t i = 0; i < journal->segment_count; i++)
        if (!recovery->kept_found[i])
            return missing_file(journal, journal->segments[i]->id.start, err);
    if (recovery->replayed_count == 0)
        return restart->position == restart->segment_start ||
               missing_file(journal, restart->segment_start, err);
    qsort(recovery->replayed, recovery->replayed_count, sizeof *recovery->replayed, compare_starts);
    return recovery->replayed[0].start == restart->segment_start ||
           missing_file(journal, restart->segment_start, err);
}

static bool replay_frames(struct recovery *recovery, struct scan *scan, struct error *err)
{
    struct journal *journal = recovery->journal;
    for (;;) {
        uint64_t position = scan->id.end;
        struct bytes frame;
        TRY(scan_next(scan, &frame, err));
        if (frame.size == 0)
            return true;
        segment_add_frame(journal, frame);
        struct journal_entry entry;
        for (size_t at = 0; frame_next_entry(frame, position, &at, &entry);)
            if (entry.end.opaque > recovery->restart.position &&
                !journal->hooks.apply(journal->hooks.context, &entry, err))
                return error_wrap(err, "the journal entry before position %" PRIu64,
                                  entry.end.opaque);
    }
}

static bool all_zero(struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i])
            return false;
    return true;
}

/* Nobody was told of these bytes, so a full disk need not keep the node from starting. */
static void set_aside(struct journal *journal, struct segment_id id, struct bytes torn)
{
    struct io *io = journal->io;
    struct io_file *file = NULL;
    struct error err;
    char *path = segment_path(journal, id, TORN_SUFFIX);
    if (io->open(io, path, IO_WRITE | IO_CREATE, &file, &err) &&
        io->write(io, file, 0, torn, &err) && io->truncate(io, file, torn.size, &err))
        log_info("the journal ended in an unfinished write, never acknowledged; its %zu bytes are "
                 "now in \"%s\"",
                 torn.size, path);
    else
        log_error(&err, "dropping an unfinished write, never acknowledged, from the journal");
    if (file)
        io->close(io, file);
    free(path);
}

/* After a failed sync, frames may read back from a cache though the disk lacks them, and no second
 * sync would save them. So those that nothing vouches for are written again. */
static bool rewrite_last_frames(struct scan *scan, struct flush *flush, struct error *err)
{
    struct io *io = scan->journal->io;
    uint64_t from = block_floor(scan->synced - scan->id.start);
    size_t size = scan->id.end - scan->id.start - from;
    struct bytes view;
    TRY(scan_view(scan, from, size, &view, err));
    if (view.size < size)
        return segment_damaged(scan->journal, scan->id, from, err);
    if (size == 0)
        return true;
    uint8_t *blocks = mem_aligned(IO_BLOCK_BYTES, block_ceiling(size));
    memcpy(blocks, view.data, size);
    memset(blocks + size, 0, block_ceiling(size) - size);
    memcpy(flush->last_block, blocks + block_floor(size), size % IO_BLOCK_BYTES);
    bool ok = io->write(io, flush->file, from, bytes_make(blocks, block_ceiling(size)), err);
    free(blocks);
    return ok;
}

/* Makes the last segment end cleanly, and all that was replayed from it durable. */
static bool adopt_tail(struct recovery *recovery, struct scan *scan, struct error *err)
{
    struct journal *journal = recovery->journal;
    struct io *io = journal->io;
    struct flush *flush = &journal->flush;
    uint64_t size = scan->id.end - scan->id.start;
    bool synced = scan->id.end < recovery->restart.position;
    if (!synced)
        TRY(scan_stopped_below_sync(scan, &synced, err));
    if (synced)
        return segment_damaged(journal, scan->id, size, err);

    struct bytes rest;
    TRY(scan_view(scan, size, scan->file_size - size, &rest, err));
    if (!all_zero(rest))
        set_aside(journal, scan->id, rest);

    char *path = segment_path(journal, scan->id, SEGMENT_SUFFIX);
    bool opened = io->open(io, path, IO_WRITE | IO_DIRECT, &flush->file, err);
    free(path);
    flush->file_start = scan->id.start;
    flush->name_synced = true;
    return opened && rewrite_last_frames(scan, flush, err) &&
           flush_cut_file(io, flush->file, size, err);
}

/* The next segment's existence proves that all of this one was synced. */
static bool seal_replayed(struct scan *scan, uint64_t next_start, struct error *err)
{
    struct journal *journal = scan->journal;
    uint64_t size = scan->id.end - scan->id.start;
    if (scan->id.end != next_start) {
        segment_damaged(journal, scan->id, size, err);
        if (scan->file_size == block_ceiling(size) && next_start > scan->id.start + scan->file_size)
            error_format_context(err, "either the file after it is missing, or");
        return false;
    }
    struct buffer index_file = {0};
    segment_seal(journal, &index_file);
    segment_save_index(journal, scan->id, buffer_bytes(&index_file));
    buffer_free(&index_file);
    return true;
}

static bool replay_segment(struct recovery *recovery, size_t at, struct error *err)
{
    struct segment_id id = recovery->replayed[at];
    segment_start(recovery->journal, id.start, id.salt);
    struct scan scan;
    bool ok = scan_open(&scan, recovery->journal, id, err) && replay_frames(recovery, &scan, err);
    if (ok && at + 1 < recovery->replayed_count)
        ok = seal_replayed(&scan, recovery->replayed[at + 1].start, err);
    else if (ok)
        ok = adopt_tail(recovery, &scan, err);
    scan_close(&scan);
    return ok;
}

static bool recover(struct recovery *recovery, struct error *err)
{
    struct journal *journal = recovery->journal;
    struct io *io = journal->io;
    TRY(io_make_folders(io, journal->folder, err));
    /* A killed process may have left names that are visible but not yet durable. */
    TRY(io->sync_folder(io, journal->folder, err));
    TRY(checkpoint_load(journal, &recovery->restart, err));
    TRY(list_files(recovery, err));
    for (size_t i = 0; i < recovery->leftover_count; i++)
        TRY(io->remove(io, recovery->leftovers[i], err));
    for (size_t i = 0; i < recovery->replayed_count; i++)
        TRY(replay_segment(recovery, i, err));
    if (recovery->replayed_count == 0)
        segment_start(journal, recovery->restart.segment_start, segment_new_salt(journal));
    tail_reset(journal);
    TRY(io->free_bytes(io, journal->folder, &journal->free_bytes, err));
    journal->flush.free_bytes = journal->free_bytes;
    journal->last_flush_ms = io->steady_ms(io);
    return true;
}

bool journal_open(const struct runtime *runtime, const struct journal_options *options,
                  struct journal **out, struct error *err)
{
    struct journal *journal = mem_zalloc(1, sizeof *journal);
    journal->runtime = runtime;
    journal->io = runtime->io;
    journal->folder = mem_strdup(options->folder);
    journal->segment_bytes = options->segment_bytes < JOURNAL_SEGMENT_BYTES_MAX
                                 ? options->segment_bytes
                                 : JOURNAL_SEGMENT_BYTES_MAX;
    journal->hooks = options->hooks;
    journal->shelves.store = options->store;
    journal->ring = ring_make(options->cache_bytes);
    pthread_mutex_init(&journal->lock, NULL);

    struct recovery recovery = {.journal = journal};
    bool ok = recover(&recovery, err);
    for (size_t i = 0; i < recovery.leftover_count; i++)
        free(recovery.leftovers[i]);
    free(recovery.leftovers);
    free(recovery.replayed);
    free(recovery.kept_found);
    if (ok)
        *out = journal;
    else
        journal_close(journal);
    return ok;
}

void journal_close(struct journal *journal)
{
    if (journal->flush.file)
        journal->io->close(journal->io, journal->flush.file);
    for (size_t i = 0; i < journal->segment_count; i++)
        segment_free(journal->segments[i]);
    free(journal->segments);
    free(journal->discarded);
    shelves_free(journal);
    ring_free(&journal->ring);
    pthread_mutex_destroy(&journal->lock);
    free(journal->folder);
    free(journal);
}
