/* The list of segments, their files' names, and the cache of their indexes. */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "journal/internal.h"

enum { INDEX_CACHE_BYTES = 4 << 20, INDEX_FILE_BYTES_MAX = 16 << 20 };

char *segment_path(const struct journal *journal, struct segment_id id, const char *suffix)
{
    return mem_printf("%s/%016" PRIx64 "-%08" PRIx32 "%s", journal->folder, id.start, id.salt,
                      suffix);
}

const char *segment_parse_name(const char *name, struct segment_id *out)
{
    static const char digits[] = "0123456789abcdef";
    if (strspn(name, digits) != 16 || name[16] != '-' || strspn(name + 17, digits) != 8)
        return NULL;
    uint64_t start = strtoull(name, NULL, 16);
    *out = (struct segment_id){start, start, (uint32_t)strtoul(name + 17, NULL, 16)};
    return name + 25;
}

bool segment_damaged(const struct journal *journal, struct segment_id id, uint64_t offset,
                     struct error *err)
{
    char *path = segment_path(journal, id, SEGMENT_SUFFIX);
    error_format(err, ERROR_CORRUPT, "journal file \"%s\" is damaged at offset %" PRIu64, path,
                 offset);
    free(path);
    return error_hint(err, "These bytes were synced, so they may hold acknowledged records. Check "
                           "the disk, and restore the file from a copy.");
}

struct segment *segment_push(struct journal *journal, struct segment_id id)
{
    struct segment *segment = mem_zalloc(1, sizeof *segment);
    segment->id = id;
    segment->time_max_ms = INT64_MIN;
    *ARRAY_PUSH(journal->segments, journal->segment_count) = segment;
    return segment;
}

void segment_start(struct journal *journal, uint64_t start, uint32_t salt)
{
    segment_push(journal, (struct segment_id){start, start, salt})->index = index_new();
}

uint32_t segment_new_salt(struct journal *journal)
{
    uint32_t salt = 0;
    journal->io->random(journal->io, &salt, sizeof salt);
    return salt;
}

void segment_free(struct segment *segment)
{
    index_free(segment->index);
    free(segment->filter.bits);
    free(segment);
}

void segment_add_frame(struct journal *journal, struct bytes frame)
{
    struct segment *active = journal_active(journal);
    struct journal_entry entry;
    for (size_t at = 0; frame_next_entry(frame, active->id.end, &at, &entry);) {
        if (!entry.topic_id)
            continue;
        if (active->index->item_count == 0)
            active->first_ms = entry.append_ms;
        if (entry.append_ms > active->last_ms)
            active->last_ms = entry.append_ms;
        if (entry.key.time_ms > active->time_max_ms)
            active->time_max_ms = entry.key.time_ms;
        segment_index_add(active->index, active->id.start, &entry);
    }
    active->id.end += frame.size;
    journal->unconfirmed = frame.size > FRAME_HEADER_BYTES;
}

static void drop_index(struct journal *journal, struct segment *segment)
{
    if (segment->index)
        journal->cached_index_bytes -= index_memory_bytes(segment->index);
    index_free(segment->index);
    segment->index = NULL;
}

/* Counts a sealed segment's index as cached, at the cost of those least recently used. */
static void cache_index(struct journal *journal, struct segment *kept)
{
    journal->cached_index_bytes += index_memory_bytes(kept->index);
    kept->last_use = ++journal->use_clock;
    while (journal->cached_index_bytes > INDEX_CACHE_BYTES) {
        struct segment *victim = NULL;
        for (size_t i = 0; i + 1 < journal->segment_count; i++) {
            struct segment *segment = journal->segments[i];
            if (segment->index && segment != kept &&
                (!victim || segment->last_use < victim->last_use))
                victim = segment;
        }
        if (!victim)
            return;
        drop_index(journal, victim);
    }
}

void segment_seal(struct journal *journal, struct buffer *index_file)
{
    struct segment *active = journal_active(journal);
    active->filter = filter_build(active->index);
    index_encode(active->index, active->id, index_file);
    cache_index(journal, active);
    journal->sealed_bytes += active->id.end - active->id.start;
}

void segment_save_index(struct journal *journal, struct segment_id id, struct bytes index_file)
{
    struct io *io = journal->io;
    struct io_file *file = NULL;
    struct error err;
    char *path = segment_path(journal, id, INDEX_SUFFIX);
    bool ok = io->open(io, path, IO_WRITE | IO_CREATE, &file, &err) &&
              io->write(io, file, 0, index_file, &err) &&
              io->truncate(io, file, index_file.size, &err);
    if (!ok)
        log_error(&err, "a journal index was not saved, and will be rebuilt when needed");
    if (file)
        io->close(io, file);
    free(path);
}

static bool index_scan(struct scan *scan, uint64_t end, struct index *index, struct error *err)
{
    while (scan->id.end < end) {
        uint64_t position = scan->id.end;
        struct bytes frame;
        TRY(scan_next(scan, &frame, err));
        if (frame.size == 0)
            return segment_damaged(scan->journal, scan->id, position - scan->id.start, err);
        struct journal_entry entry;
        for (size_t at = 0; frame_next_entry(frame, position, &at, &entry);)
            if (entry.topic_id)
                segment_index_add(index, scan->id.start, &entry);
    }
    return true;
}

static struct index *rebuild_index(struct journal *journal, struct segment_id id, struct error *err)
{
    struct index *index = index_new();
    struct scan scan;
    bool ok = scan_open(&scan, journal, id, err) && index_scan(&scan, id.end, index, err);
    scan_close(&scan);
    if (!ok) {
        index_free(index);
        return NULL;
    }
    struct buffer file = {0};
    index_encode(index, id, &file);
    segment_save_index(journal, id, buffer_bytes(&file));
    buffer_free(&file);
    return index;
}

static struct index *load_index(struct journal *journal, struct segment_id id, struct error *err)
{
    struct buffer file = {0};
    char *path = segment_path(journal, id, INDEX_SUFFIX);
    struct index *index = NULL;
    if (io_read_file(journal->io, path, INDEX_FILE_BYTES_MAX, &file, err))
        index = index_decode(buffer_bytes(&file), id);
    free(path);
    buffer_free(&file);
    return index ? index : rebuild_index(journal, id, err);
}

size_t segment_find(const struct journal *journal, uint64_t position)
{
    size_t low = 0;
    for (size_t high = journal->segment_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (journal->segments[middle]->id.end > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct segment *segment_starting(const struct journal *journal, uint64_t start)
{
    size_t at = segment_find(journal, start);
    bool found = at < journal->segment_count && journal->segments[at]->id.start == start;
    return found ? journal->segments[at] : NULL;
}

/* Gives up the lock meanwhile, so the segment may have gone afterwards, which is no failure. */
static bool fetch_index(struct journal *journal, struct segment_id id, struct error *err)
{
    journal_unlock(journal);
    struct index *index = load_index(journal, id, err);
    journal_lock(journal);
    struct segment *segment = segment_starting(journal, id.start);
    if (!segment || segment->index) {
        index_free(index);
        return true;
    }
    segment->index = index;
    if (index)
        cache_index(journal, segment);
    return index != NULL;
}

static struct segment *first_candidate(struct journal *journal, const struct journal_query *query)
{
    for (size_t i = segment_find(journal, query->after.opaque); i < journal->segment_count; i++) {
        struct segment *segment = journal->segments[i];
        if (segment->id.start >= query->limit.opaque)
            break;
        if (segment->time_max_ms >= query->time_min_ms &&
            (!segment->filter.size || query->topic_id == JOURNAL_ANY_TOPIC ||
             filter_may_hold(segment->filter, query->topic_id, query->partition)))
            return segment;
    }
    return NULL;
}

enum journal_status segment_next(struct journal *journal, const struct journal_query *query,
                                 struct segment **out, struct error *err)
{
    while ((*out = first_candidate(journal, query))) {
        if ((*out)->index) {
            (*out)->last_use = ++journal->use_clock;
            return JOURNAL_OK;
        }
        if (query->reach == JOURNAL_REACH_MEMORY)
            return JOURNAL_WOULD_BLOCK;
        if (!fetch_index(journal, (*out)->id, err))
            return JOURNAL_FAILED;
    }
    return JOURNAL_END;
}

static void add_last_places(const struct segment *segment, const struct index_run *run,
                            struct journal_place **places, size_t *count)
{
    struct map seen = {0};
    for (size_t i = run->count; i-- > 0;) {
        struct index_item *item = &run->items[i];
        if (map_put(&seen, MAP_KEY(item->key.partition), item))
            continue;
        uint64_t start = segment->id.start + item->offset;
        *ARRAY_PUSH(*places, *count) =
            (struct journal_place){run->topic_id, item->key, {start}, {start + item->size}};
    }
    map_free(&seen, NULL);
}

bool journal_last_places(struct journal *journal, struct position segment_start,
                         struct journal_place **out, size_t *count, struct error *err)
{
    *out = NULL;
    *count = 0;
    journal_lock(journal);
    struct segment *segment = segment_starting(journal, segment_start.opaque);
    bool ok = !segment || segment->index || fetch_index(journal, segment->id, err);
    segment = segment_starting(journal, segment_start.opaque);
    for (size_t i = 0; ok && segment && i < segment->index->runs.count; i++)
        add_last_places(segment, segment->index->runs.entries[i].value, out, count);
    journal_unlock(journal);
    return ok;
}

size_t journal_segment_count(const struct journal *journal)
{
    return journal->segment_count;
}

struct journal_segment journal_segment_at(const struct journal *journal, size_t index)
{
    const struct segment *segment = journal->segments[index];
    return (struct journal_segment){
        {segment->id.start}, {segment->id.end}, segment->first_ms, segment->last_ms};
}

bool journal_has_segment(const struct journal *journal, struct position start)
{
    return segment_starting(journal, start.opaque) != NULL;
}

void journal_discard(struct journal *journal, struct position start)
{
    journal_lock(journal);
    size_t at = segment_find(journal, start.opaque);
    assert(at + 1 < journal->segment_count && journal->segments[at]->id.start == start.opaque);
    struct segment *segment = journal->segments[at];
    drop_index(journal, segment);
    journal->segment_count--;
    memmove(&journal->segments[at], &journal->segments[at + 1],
            (journal->segment_count - at) * sizeof(struct segment *));
    journal_unlock(journal);
    *ARRAY_PUSH(journal->discarded, journal->discarded_count) = segment->id;
    journal->discarded_bytes += segment->id.end - segment->id.start;
    segment_free(segment);
}
