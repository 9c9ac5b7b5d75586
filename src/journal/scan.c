/* One pass over a segment's file, for recovery and for rebuilding an index. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "journal/internal.h"

enum { WINDOW_BYTES_MIN = 1 << 20 };

bool scan_open(struct scan *scan, struct journal *journal, struct segment_id id, struct error *err)
{
    struct io *io = journal->io;
    *scan =
        (struct scan){.journal = journal, .id = {id.start, id.start, id.salt}, .synced = id.start};
    char *path = segment_path(journal, id, SEGMENT_SUFFIX);
    bool ok = io->open(io, path, IO_DIRECT, &scan->file, err);
    free(path);
    return ok && io->size(io, scan->file, &scan->file_size, err);
}

void scan_close(struct scan *scan)
{
    if (scan->file)
        scan->journal->io->close(scan->journal->io, scan->file);
    free(scan->window);
}

static bool move_window(struct scan *scan, uint64_t offset, uint64_t end, struct error *err)
{
    struct io *io = scan->journal->io;
    scan->window_offset = block_floor(offset);
    scan->window_size = 0;
    if (end < offset + WINDOW_BYTES_MIN)
        end = offset + WINDOW_BYTES_MIN;
    if (end > scan->file_size)
        end = scan->file_size;
    size_t size = block_ceiling(end) - scan->window_offset;
    if (size > scan->window_capacity) {
        free(scan->window);
        scan->window = mem_aligned(IO_BLOCK_BYTES, size);
        scan->window_capacity = size;
    }
    return io->read(io, scan->file, scan->window_offset, scan->window, size, &scan->window_size,
                    err);
}

bool scan_view(struct scan *scan, uint64_t offset, size_t size, struct bytes *out,
               struct error *err)
{
    *out = (struct bytes){0};
    if (offset >= scan->file_size)
        return true;
    uint64_t end = size < scan->file_size - offset ? offset + size : scan->file_size;
    if (offset < scan->window_offset || end > scan->window_offset + scan->window_size)
        TRY(move_window(scan, offset, end, err));
    size_t skipped = offset - scan->window_offset;
    if (skipped < scan->window_size)
        *out = bytes_make(scan->window + skipped, scan->window_size - skipped);
    return true;
}

bool scan_next(struct scan *scan, struct bytes *frame, struct error *err)
{
    uint64_t position = scan->id.end;
    uint64_t offset = position - scan->id.start;
    struct frame_header header;
    struct bytes view;
    *frame = (struct bytes){0};
    TRY(scan_view(scan, offset, FRAME_HEADER_BYTES, &view, err));
    if (view.size < FRAME_HEADER_BYTES ||
        !frame_header_load(view.data, position, scan->id.salt, &header))
        return true;
    if (header.version != FRAME_VERSION) {
        error_format(err, ERROR_UNSUPPORTED,
                     "the journal frame at position %" PRIu64 " has version %" PRIu32, position,
                     header.version);
        return error_hint(err, "Run the newer tarn that wrote this data folder.");
    }
    size_t size = FRAME_HEADER_BYTES + (size_t)header.entries_size;
    TRY(scan_view(scan, offset, size, &view, err));
    if (view.size < size ||
        !entries_intact(bytes_make(view.data + FRAME_HEADER_BYTES, header.entries_size),
                        position + FRAME_HEADER_BYTES, header.entries_crc))
        return true;
    *frame = bytes_make(view.data, size);
    scan->id.end += size;
    scan->synced = header.synced;
    return true;
}

bool scan_stopped_below_sync(struct scan *scan, bool *out, struct error *err)
{
    *out = false;
    for (uint64_t offset = scan->id.end - scan->id.start; !*out;) {
        struct bytes view;
        TRY(scan_view(scan, offset, FRAME_HEADER_BYTES, &view, err));
        if (view.size < FRAME_HEADER_BYTES)
            break;
        size_t starts = view.size - FRAME_HEADER_BYTES + 1;
        const uint8_t *found = memchr(view.data, FRAME_MAGIC[0], starts);
        if (!found) {
            offset += starts;
            continue;
        }
        offset += (size_t)(found - view.data);
        struct frame_header header;
        *out = frame_header_load(found, scan->id.start + offset, scan->id.salt, &header) &&
               header.synced > scan->id.end;
        offset++;
    }
    return true;
}
