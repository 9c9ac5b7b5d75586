/* A scan's columns are those that it has read so far. Beyond the row group at hand, it reads ahead
 * half as many as it has just read without a gap. So a scan of everything soon fetches full
 * batches, and a selective one at most half as much again as it needs. */
#include "sql/remote/ahead.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    WHOLE_FILE_BYTES_MAX = 256 << 10,
    END_BYTES = 64 << 10, /* holds most footers */
    ENDS_AHEAD_MIN = 8,
    ENDS_AHEAD_MAX = 64,
    FOOTER_BYTES_MAX = 64 << 20,
    RUN_MAX = 128,
    WINDOW_BYTES_MIN = 256 << 10,
    OUTSIDE_BYTES = 32 << 10, /* for a read outside all chunks, as of a Bloom filter */
    OVERRUN_BYTES = 1 << 10,  /* DuckDB reads more than a page's header to find its size */
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* ---- Files' ends ---- */

static bool add_end(struct fetch_batch *batch, struct remote_file *file)
{
    file->is_end_sought = true;
    return fetch_batch_add(
        batch, file, file->size > WHOLE_FILE_BYTES_MAX ? file->size - END_BYTES : 0, file->size);
}

void ahead_add_ends(struct fetch_batch *batch, struct remote_file *file)
{
    const struct remote_scan *scan = file->scan;
    add_end(batch, file);
    size_t last = file->index + least(ENDS_AHEAD_MIN + file->index, ENDS_AHEAD_MAX);
    for (size_t i = file->index + 1; i <= last && i < scan->file_count; i++) {
        struct remote_file *next = scan->files[i];
        if (next->is_end_sought || next->was_opened || next->size < PARQUET_END_BYTES)
            continue;
        struct cache_entry *entry = remote_file_find(next, false);
        next->is_end_sought = entry || add_end(batch, next);
        cache_entry_close(entry);
        if (!next->is_end_sought)
            return;
    }
}

/* ---- Files' layouts ---- */

static bool peek(struct remote_file *file, struct cache_entry *entry, uint64_t offset, void *out,
                 size_t size)
{
    return remote_file_copy(file, offset, out, size, false) == size ||
           (entry && cache_entry_read(entry, offset, out, size));
}

/* False if its footer is not at hand. */
static bool find_layout(struct remote_file *file, struct cache_entry *entry)
{
    uint8_t end[PARQUET_END_BYTES];
    if (file->has_layout)
        return true;
    TRY(file->size >= sizeof end && peek(file, entry, file->size - sizeof end, end, sizeof end));
    size_t size = parquet_footer_size(bytes_make(end, sizeof end));
    TRY(size > 0 && size <= least(FOOTER_BYTES_MAX, file->size - sizeof end));
    uint8_t *footer = mem_alloc(size);
    file->has_layout = peek(file, entry, file->size - sizeof end - size, footer, size);
    if (file->has_layout) {
        file->chunk_count =
            parquet_find_chunks(bytes_make(footer, size), file->size, &file->chunks);
        for (size_t i = 0; i < file->chunk_count; i++)
            if (file->chunks[i].group >= file->group_count)
                file->group_count = file->chunks[i].group + 1;
        file->groups_read = mem_zalloc(file->group_count + 1, sizeof *file->groups_read);
    }
    free(footer);
    return file->has_layout;
}

static const struct parquet_chunk *chunk_at(const struct remote_file *file, uint64_t offset)
{
    size_t after = 0;
    for (size_t high = file->chunk_count; after < high;) {
        size_t middle = after + (high - after) / 2;
        if (file->chunks[middle].offset <= offset)
            after = middle + 1;
        else
            high = middle;
    }
    const struct parquet_chunk *chunk = after > 0 ? &file->chunks[after - 1] : NULL;
    return chunk && offset - chunk->offset < chunk->size ? chunk : NULL;
}

/* ---- What has been read ---- */

void ahead_note_read(struct remote_file *file, uint64_t offset)
{
    const struct parquet_chunk *chunk = chunk_at(file, offset);
    if (!chunk)
        return;
    file->groups_read[chunk->group] = true;
    map_put(&file->scan->columns, MAP_KEY(chunk->column), file);
}

static bool is_in_scan(const struct remote_file *file, const struct parquet_chunk *chunk)
{
    return map_get(&file->scan->columns, MAP_KEY(chunk->column)) != NULL;
}

/* The row groups just before this one that were all read. A file that missed nothing counts as
 * one. */
static size_t count_group_run(const struct remote_file *file, size_t group)
{
    size_t run = 0;
    while (run < RUN_MAX) {
        if (group > 0) {
            if (!file->groups_read[--group])
                break;
            run++;
        } else {
            if (file->index == 0 || !(file = file->scan->files[file->index - 1])->was_opened)
                break;
            group = file->group_count;
            run += group == 0;
        }
    }
    return run;
}

/* The same for the columns just before this one. */
static size_t count_column_run(const struct remote_file *file, const struct parquet_chunk *chunk)
{
    const struct parquet_chunk *first = chunk;
    while (first > file->chunks && first[-1].group == chunk->group && is_in_scan(file, first - 1))
        first--;
    return (size_t)(chunk - first);
}

/* ---- Column chunks ---- */

struct guess {
    struct fetch_batch *batch;
    uint64_t window_bytes; /* the most of one chunk: DuckDB reads all of a group's side by side */
    size_t groups_left;
    bool is_full;
};

static uint64_t window_end(const struct guess *guess, const struct remote_file *file,
                           const struct parquet_chunk *chunk, uint64_t from)
{
    return least(least(chunk->offset + chunk->size, from + guess->window_bytes) + OVERRUN_BYTES,
                 file->size);
}

static void add_chunk(struct guess *guess, struct remote_file *file, struct cache_entry *entry,
                      const struct parquet_chunk *chunk)
{
    uint64_t end = window_end(guess, file, chunk, chunk->offset);
    if (!guess->is_full && !remote_file_has(file, chunk->offset, end) &&
        !(entry && cache_entry_has(entry, chunk->offset, end - chunk->offset)))
        guess->is_full = !fetch_batch_add(guess->batch, file, chunk->offset, end);
}

/* Adds the scan's columns from `chunk` on, for as many row groups as are left. */
static void add_groups(struct guess *guess, struct remote_file *file, struct cache_entry *entry,
                       const struct parquet_chunk *chunk)
{
    const struct parquet_chunk *end = file->chunks + file->chunk_count;
    for (; chunk < end && guess->groups_left > 0 && !guess->is_full; chunk++) {
        if (is_in_scan(file, chunk))
            add_chunk(guess, file, entry, chunk);
        guess->groups_left -= chunk + 1 == end || chunk[1].group != chunk->group;
    }
}

static void add_next_files(struct guess *guess, const struct remote_file *after)
{
    const struct remote_scan *scan = after->scan;
    for (size_t i = after->index + 1;
         i < scan->file_count && guess->groups_left > 0 && !guess->is_full; i++) {
        struct remote_file *file = scan->files[i];
        struct cache_entry *entry = remote_file_find(file, false);
        if (find_layout(file, entry) && file->chunk_count > 0)
            add_groups(guess, file, entry, file->chunks);
        else
            guess->groups_left--;
        cache_entry_close(entry);
    }
}

static void add_around(struct fetch_batch *batch, struct remote_file *file,
                       struct cache_entry *entry, uint64_t offset, uint64_t end)
{
    const struct parquet_chunk *chunk = chunk_at(file, offset);
    uint64_t share = batch->fetcher->batch_bytes_max / file->scan->columns.count;
    struct guess guess = {batch, share > WINDOW_BYTES_MIN ? share : WINDOW_BYTES_MIN,
                          .groups_left = 1 + count_group_run(file, chunk->group) / 2};
    uint64_t further = window_end(&guess, file, chunk, offset);
    fetch_batch_add(batch, file, offset, further > end ? further : end);
    if (offset - chunk->offset >= guess.window_bytes)
        return; /* Whatever belongs with this chunk's start came then. */

    size_t unknown = count_column_run(file, chunk) / 2;
    const struct parquet_chunk *last = file->chunks + file->chunk_count - 1;
    for (const struct parquet_chunk *next = chunk;
         unknown-- > 0 && next++ < last && next->group == chunk->group;)
        add_chunk(&guess, file, entry, next);
    while (chunk > file->chunks && chunk[-1].group == chunk->group)
        chunk--;
    add_groups(&guess, file, entry, chunk);
    add_next_files(&guess, file);
}

void ahead_add_chunks(struct fetch_batch *batch, struct remote_file *file, uint64_t offset,
                      size_t size)
{
    uint64_t end = offset + least(size, batch->fetcher->batch_bytes_max);
    struct cache_entry *entry = remote_file_find(file, false);
    if (find_layout(file, entry) && chunk_at(file, offset)) {
        ahead_note_read(file, offset);
        add_around(batch, file, entry, offset, end);
    } else {
        fetch_batch_add(batch, file, offset,
                        end > offset + OUTSIDE_BYTES ? end : offset + OUTSIDE_BYTES);
    }
    cache_entry_close(entry);
}
