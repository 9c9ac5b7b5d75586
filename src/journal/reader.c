/* Readers find entries through the indexes, and take them from the ring or else the disk. For
 * those before the first segment they turn to cold.c. */
#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "journal/internal.h"

enum {
    ITEMS_MAX = 256,
    READ_AHEAD_BYTES = 1 << 20,
    GAP_BYTES_MAX = 32 << 10, /* reading over this much of other data is cheaper than a new read */
    CACHED_GAP_BYTES_MAX = 4 << 10,
};

struct journal_reader {
    struct journal *journal;
    struct journal_query query; /* `after` is past the items below */

    struct segment_id segment; /* of the items */
    bool is_cached;            /* as that segment */
    size_t item_count, items_given;

    struct chunk *held; /* the chunk with the last payload, if that may be pinned */
    struct io_file *file;
    uint64_t file_start;
    bool file_is_cached;
    struct chunk *window; /* has `used` bytes of the journal from `window_position` */
    uint64_t window_position;
    bool window_is_dense; /* half of its memory is matches, so it is pinned rather than copied */

    struct cold_reader cold; /* its parcel, if it has one, is where the reader is */

    struct index_item items[]; /* the next matches, copied so that the lock is seldom needed */
};

struct journal_query journal_query_all(uint64_t topic_id)
{
    return (struct journal_query){.topic_id = topic_id,
                                  .partition = JOURNAL_ANY_PARTITION,
                                  .limit = {UINT64_MAX},
                                  .offset_min = INT64_MIN,
                                  .time_min_ms = INT64_MIN,
                                  .read_ahead_bytes = READ_AHEAD_BYTES,
                                  .reach = JOURNAL_REACH_STORE};
}

struct journal_reader *journal_reader_open(struct journal *journal,
                                           const struct journal_query *query)
{
    struct journal_reader *reader = mem_alloc(sizeof *reader + ITEMS_MAX * sizeof reader->items[0]);
    *reader = (struct journal_reader){.journal = journal, .query = *query};
    if (reader->query.read_ahead_bytes > READ_AHEAD_BYTES)
        reader->query.read_ahead_bytes = READ_AHEAD_BYTES;
    return reader;
}

void journal_reader_close(struct journal_reader *reader)
{
    struct journal *journal = reader->journal;
    cold_close(journal, &reader->cold);
    if (reader->file)
        journal->io->close(journal->io, reader->file);
    journal_lock(journal);
    ring_release(&journal->ring, reader->held);
    ring_release(&journal->ring, reader->window);
    journal_unlock(journal);
    free(reader);
}

void journal_reader_set_limit(struct journal_reader *reader, struct position limit)
{
    reader->query.limit = limit;
}

struct position journal_reader_position(const struct journal_reader *reader)
{
    if (reader->items_given == reader->item_count)
        return reader->query.after;
    return (struct position){reader->segment.start + reader->items[reader->items_given].offset};
}

/* Searches from the end, where the consumers that keep up are. */
static enum probe probe_segment(const struct segment *segment, const struct journal_query *query,
                                uint64_t *position)
{
    struct index_run run = segment_index_find(segment->index, query->topic_id);
    enum probe probe = PROBE_ABSENT;
    for (size_t i = run.count; i-- > 0;) {
        if (probe_key(query, &run.items[i].key, &probe)) {
            *position = segment->id.start + run.items[i].offset;
            break;
        }
    }
    return probe;
}

/* Shrinks [*low, *high), which holds the query's offset, by asking the first segment from `middle`
 * on that has the partition. */
static enum journal_status narrow(struct journal_reader *reader, uint64_t middle, uint64_t *low,
                                  uint64_t *high, struct error *err)
{
    struct journal *journal = reader->journal;
    uint64_t start = journal->segments[segment_find(journal, middle)]->id.start;
    struct journal_query query = reader->query;
    query.after.opaque = middle;
    query.limit.opaque = *high;
    query.time_min_ms = INT64_MIN;
    enum probe probe = PROBE_ABSENT;
    uint64_t position = 0;
    while (probe == PROBE_ABSENT && query.after.opaque < *high) {
        struct segment *segment = NULL;
        enum journal_status status = segment_next(journal, &query, &segment, err);
        if (status == JOURNAL_END)
            break;
        if (status != JOURNAL_OK)
            return status;
        probe = probe_segment(segment, &query, &position);
        query.after.opaque = segment->id.end;
    }
    if (probe == PROBE_HERE)
        *low = *high = position;
    else if (probe == PROBE_LATER)
        *low = query.after.opaque;
    else
        *high = start < middle ? start : middle;
    return JOURNAL_OK;
}

enum journal_status journal_reader_seek(struct journal_reader *reader, struct position hint,
                                        struct error *err)
{
    struct journal *journal = reader->journal;
    enum journal_status status = JOURNAL_OK;
    journal_lock(journal);
    if (cold_recall(journal, &reader->query)) {
        journal_unlock(journal);
        return JOURNAL_OK;
    }
    uint64_t first = journal->segments[0]->id.start;
    uint64_t low = first;
    uint64_t high = journal_active(journal)->id.end;
    const uint64_t guesses[] = {journal_active(journal)->id.start, hint.opaque};
    for (size_t round = 0; low < high && status == JOURNAL_OK; round++) {
        uint64_t middle = round < ARRAY_COUNT(guesses) ? guesses[round] : low + (high - low) / 2;
        if (low <= middle && middle < high)
            status = narrow(reader, middle, &low, &high, err);
    }
    /* Only an earlier batch of the partition, or the one wanted, shows that no parcel has it. */
    reader->query.after.opaque = low > first ? low : 0;
    bool is_offloaded = low == first && shelves_next(journal, &reader->query);
    journal_unlock(journal);
    if (status != JOURNAL_OK || !is_offloaded)
        return status;
    if (reader->query.reach < JOURNAL_REACH_STORE)
        return JOURNAL_OFFLOADED;
    return cold_seek(journal, &reader->query, err) ? JOURNAL_OK : JOURNAL_FAILED;
}

static uint64_t item_end(const struct journal_reader *reader, const struct index_item *item)
{
    return reader->segment.start + item->offset + item->size;
}

static void copy_matches(struct journal_reader *reader, const struct segment *segment)
{
    struct index_run run = segment_index_find(segment->index, reader->query.topic_id);
    reader->segment = segment->id;
    reader->is_cached = segment->is_cached;
    size_t at = 0;
    for (size_t high = run.count; at < high;) {
        size_t middle = (at + high) / 2;
        if (item_end(reader, &run.items[middle]) > reader->query.after.opaque)
            high = middle;
        else
            at = middle + 1;
    }
    for (; at < run.count && reader->item_count < ITEMS_MAX; at++)
        if (query_matches(&reader->query, &run.items[at].key))
            reader->items[reader->item_count++] = run.items[at];
    reader->query.after.opaque =
        at < run.count ? item_end(reader, &run.items[at - 1]) : segment->id.end;
}

static enum journal_status refill(struct journal_reader *reader, struct error *err)
{
    enum journal_status status = JOURNAL_OK;
    reader->item_count = reader->items_given = 0;
    journal_lock(reader->journal);
    while (status == JOURNAL_OK && reader->item_count == 0) {
        struct segment *segment = NULL;
        if (!shelves_next(reader->journal, &reader->query))
            status = segment_next(reader->journal, &reader->query, &segment, err);
        /* Segments may have been offloaded while that gave up the lock. */
        if (shelves_next(reader->journal, &reader->query))
            status = JOURNAL_OFFLOADED;
        else if (segment && status == JOURNAL_OK)
            copy_matches(reader, segment);
    }
    journal_unlock(reader->journal);
    return status;
}

static enum journal_status next_in_segments(struct journal_reader *reader,
                                            struct journal_place *out, struct error *err)
{
    enum journal_status status =
        reader->items_given < reader->item_count ? JOURNAL_OK : refill(reader, err);
    if (status != JOURNAL_OK)
        return status;
    const struct index_item *item = &reader->items[reader->items_given];
    uint64_t end = item_end(reader, item);
    if (end > reader->query.limit.opaque)
        return JOURNAL_END;
    reader->items_given++;
    *out = (struct journal_place){reader->query.topic_id, item->key, {end - item->size}, {end}};
    return JOURNAL_OK;
}

enum journal_status journal_reader_next(struct journal_reader *reader, struct journal_place *out,
                                        struct error *err)
{
    for (;;) {
        enum journal_status status =
            reader->cold.parcel ? JOURNAL_OFFLOADED : next_in_segments(reader, out, err);
        if (status != JOURNAL_OFFLOADED || reader->query.reach < JOURNAL_REACH_STORE)
            return status;
        status = cold_next(reader->journal, &reader->cold, &reader->query, out, err);
        if (status != JOURNAL_END || reader->cold.parcel)
            return status;
    }
}

void reader_step_to(struct journal_reader *reader, struct segment_id segment,
                    const struct index_item *items, size_t count)
{
    if (reader->items_given == reader->item_count) {
        reader->segment = segment;
        reader->is_cached = false;
        reader->item_count = count < ITEMS_MAX ? count : ITEMS_MAX;
        reader->items_given = 0;
        memcpy(reader->items, items, reader->item_count * sizeof *items);
    }
    reader->items_given++;
}

/* A scrub may have replaced the file since the reader stepped to its entry. */
static void renew_salt(struct journal *journal, struct segment_id *id)
{
    journal_lock(journal);
    size_t at = segment_find(journal, id->start);
    if (at < journal->segment_count && journal->segments[at]->id.start == id->start)
        id->salt = journal->segments[at]->id.salt;
    journal_unlock(journal);
}

static bool open_file(struct journal_reader *reader, struct error *err)
{
    struct io *io = reader->journal->io;
    if (reader->file && reader->file_start == reader->segment.start &&
        reader->file_is_cached == reader->is_cached)
        return true;
    if (reader->file)
        io->close(io, reader->file);
    reader->file = NULL;
    reader->file_start = reader->segment.start;
    reader->file_is_cached = reader->is_cached;
    renew_salt(reader->journal, &reader->segment);
    char *path = segment_path(reader->journal, reader->segment, SEGMENT_SUFFIX);
    bool ok = io->open(io, path, reader->is_cached ? IO_READ : IO_DIRECT, &reader->file, err);
    free(path);
    return ok;
}

/* Where one read should end, to take in the current item and those close after it. Gives their size
 * too. */
static uint64_t window_end(const struct journal_reader *reader, uint64_t start, size_t *matched)
{
    size_t size_max = reader->query.read_ahead_bytes;
    if (size_max > reader->journal->ring.chunk_bytes)
        size_max = reader->journal->ring.chunk_bytes;
    const struct index_item *item = &reader->items[reader->items_given - 1];
    uint64_t end = (uint64_t)item->offset + item->size;
    *matched = item->size;
    uint64_t gap_max = reader->is_cached ? CACHED_GAP_BYTES_MAX : GAP_BYTES_MAX;
    for (item++; item < reader->items + reader->item_count; item++) {
        if (item->offset - end > gap_max || item->offset - start + item->size > size_max)
            break;
        end = (uint64_t)item->offset + item->size;
        *matched += item->size;
    }
    return end;
}

static bool fill_window(struct journal_reader *reader, const struct index_item *item,
                        struct error *err)
{
    struct journal *journal = reader->journal;
    TRY(open_file(reader, err));
    uint64_t start = reader->is_cached ? item->offset : block_floor(item->offset);
    size_t matched = 0;
    uint64_t end = window_end(reader, start, &matched);
    size_t size = (reader->is_cached ? end : block_ceiling(end)) - start;
    if (!reader->window || reader->window->capacity < size || reader->window_is_dense) {
        journal_lock(journal);
        ring_release(&journal->ring, reader->window);
        reader->window = ring_borrow(&journal->ring, size);
        journal_unlock(journal);
    }
    reader->window_is_dense = matched >= reader->window->capacity / 2;
    size_t got = 0;
    reader->window->used = 0;
    reader->window_position = reader->segment.start + start;
    TRY(journal->io->read(journal->io, reader->file, start, reader->window->data, size, &got, err));
    /* The rest of the last block may be filled by appends after this read. */
    reader->window->used = got < end - start ? got : end - start;
    journal->disk_read_bytes += got;
    return true;
}

static const uint8_t *in_window(const struct journal_reader *reader, uint64_t position, size_t size)
{
    if (!reader->window || position < reader->window_position ||
        position + size > reader->window_position + reader->window->used)
        return NULL;
    return reader->window->data + (position - reader->window_position);
}

static const uint8_t *read_from_disk(struct journal_reader *reader, const struct index_item *item,
                                     struct error *err)
{
    uint64_t position = reader->segment.start + item->offset;
    if (!in_window(reader, position, item->size) && !fill_window(reader, item, err))
        return NULL;
    const uint8_t *at = in_window(reader, position, item->size);
    if (!at || !entry_intact(bytes_make(at, item->size), position)) {
        segment_damaged(reader->journal, reader->segment, item->offset, err);
        return NULL;
    }
    if (reader->window_is_dense) {
        journal_lock(reader->journal);
        reader->held = reader->window;
        reader->held->references++;
        journal_unlock(reader->journal);
    }
    return at;
}

/* For an entry whose segment was deleted after the step to it. Keeps `err` if no parcel has it. */
static enum journal_status load_offloaded(struct journal_reader *reader, uint64_t position,
                                          struct journal_entry *out, struct error *err)
{
    struct journal *journal = reader->journal;
    struct journal_query query = reader->query;
    query.after.opaque = position;
    query.limit.opaque = item_end(reader, &reader->items[reader->items_given - 1]);
    journal_lock(journal);
    bool may_be_offloaded = shelves_next(journal, &query);
    journal_unlock(journal);
    if (!may_be_offloaded)
        return JOURNAL_FAILED;
    if (query.reach < JOURNAL_REACH_STORE)
        return JOURNAL_OFFLOADED;
    struct journal_place place;
    reader->item_count = reader->items_given = 0;
    reader->query.after = query.limit;
    bool ok = cold_next(journal, &reader->cold, &query, &place, err) == JOURNAL_OK &&
              cold_load(journal, &reader->cold, &query, out, err);
    return ok ? JOURNAL_OK : JOURNAL_FAILED;
}

enum journal_status journal_reader_load(struct journal_reader *reader, struct journal_entry *out,
                                        struct error *err)
{
    struct journal *journal = reader->journal;
    if (reader->cold.parcel) {
        if (reader->held)
            journal_unpin(journal, journal_reader_pin(reader));
        return cold_load(journal, &reader->cold, &reader->query, out, err) ? JOURNAL_OK
                                                                           : JOURNAL_FAILED;
    }
    assert(reader->items_given > 0);
    const struct index_item *item = &reader->items[reader->items_given - 1];
    uint64_t position = reader->segment.start + item->offset;
    journal_lock(journal);
    ring_release(&journal->ring, reader->held);
    reader->held = NULL;
    const uint8_t *at = ring_find(&journal->ring, position, &reader->held);
    journal_unlock(journal);
    if (!at && reader->query.reach == JOURNAL_REACH_MEMORY)
        return JOURNAL_WOULD_BLOCK;
    if (!at)
        at = read_from_disk(reader, item, err);
    if (!at)
        return err->code == ERROR_NOT_FOUND ? load_offloaded(reader, position, out, err)
                                            : JOURNAL_FAILED;
    *out = entry_load(at, position);
    return JOURNAL_OK;
}

struct chunk *journal_reader_pin(struct journal_reader *reader)
{
    struct chunk *chunk = reader->held;
    reader->held = NULL;
    return chunk;
}

void journal_unpin(struct journal *journal, struct chunk *chunk)
{
    journal_lock(journal);
    ring_release(&journal->ring, chunk);
    journal_unlock(journal);
}
