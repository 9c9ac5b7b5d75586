/* The journal's thread: writes a group of frames to one segment, and syncs once.
 *
 * Frames are packed, so a tiny one costs its own size and not a block. The block where the file
 * ends is therefore written again, with its durable bytes unchanged. A disk stores each sector
 * whole or not at all, so however such a write tears, those bytes stay what they were. */
#include <stdlib.h>

#include "journal/internal.h"

bool flush_cut_file(struct io *io, struct io_file *file, uint64_t size, struct error *err)
{
    return io->truncate(io, file, size, err) && io->truncate(io, file, block_ceiling(size), err) &&
           io->sync(io, file, err);
}

static bool open_segment(struct journal *journal, struct flush *flush)
{
    struct io *io = journal->io;
    if (flush->file && flush->file_start == flush->segment.start &&
        flush->file_is_cached == flush->is_cached)
        return true;
    if (flush->file)
        io->close(io, flush->file);
    flush->file = NULL;
    flush->file_start = flush->segment.start;
    flush->file_is_cached = flush->is_cached;
    flush->name_synced = false;
    char *path = segment_path(journal, flush->segment, SEGMENT_SUFFIX);
    bool ok = io->open(io, path, IO_WRITE | IO_CREATE | (flush->is_cached ? 0 : IO_DIRECT),
                       &flush->file, &flush->error);
    free(path);
    return ok;
}

/* `*last_block` holds the file's bytes in the block where the frame begins, and then in the block
 * where the next will. */
static bool write_frame(struct io *io, struct flush *flush, const struct frame *frame,
                        const uint8_t **last_block)
{
    struct frame_header header = {FRAME_VERSION, (uint32_t)(frame->size - FRAME_HEADER_BYTES),
                                  frame->position, flush->segment.end, frame->entries_crc};
    frame_header_store(frame->data, &header, flush->segment.salt);

    uint64_t offset = frame->position - flush->segment.start;
    size_t before = offset % IO_BLOCK_BYTES;
    size_t filled = before + frame->size;
    uint8_t *blocks = frame->data - before;
    memcpy(blocks, *last_block, before);
    memset(blocks + filled, 0, block_ceiling(filled) - filled);
    *last_block = blocks + block_floor(filled);
    return io->write(io, flush->file, offset - before, bytes_make(blocks, block_ceiling(filled)),
                     &flush->error);
}

/* Whole frames may have reached the disk, and must not come back after their appends are refused.
 */
static enum flush_outcome take_back(struct io *io, struct flush *flush)
{
    struct error err;
    if (flush_cut_file(io, flush->file, flush->segment.end - flush->segment.start, &err))
        return FLUSH_REFUSED;
    flush->error = err;
    return FLUSH_BROKEN;
}

static enum flush_outcome write_group(struct journal *journal, struct flush *flush)
{
    struct io *io = journal->io;
    if (!open_segment(journal, flush))
        return FLUSH_REFUSED;
    const uint8_t *last_block = flush->last_block;
    uint64_t size = 0;
    for (const struct frame *frame = flush->frames; frame; frame = frame->next) {
        if (!write_frame(io, flush, frame, &last_block))
            return take_back(io, flush);
        size = frame->position + frame->size - flush->segment.start;
    }
    if (!io->sync(io, flush->file, &flush->error))
        return FLUSH_BROKEN;
    if (!flush->name_synced && !io->sync_folder(io, journal->folder, &flush->error))
        return FLUSH_BROKEN;
    flush->name_synced = true;
    memcpy(flush->last_block, last_block, size % IO_BLOCK_BYTES);
    return FLUSH_DURABLE;
}

void flush_run(struct journal *journal, struct flush *flush)
{
    if (flush->sealed_index.size)
        segment_save_index(journal, flush->sealed, buffer_bytes(&flush->sealed_index));
    buffer_free(&flush->sealed_index);
    flush->outcome = flush->frames ? write_group(journal, flush) : FLUSH_DURABLE;
    struct error ignored; /* The last figure stands, and a write finds out the rest. */
    journal->io->free_bytes(journal->io, journal->folder, &flush->free_bytes, &ignored);
}
