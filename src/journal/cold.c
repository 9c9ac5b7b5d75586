/* Reading from parcels. A fetch opens a reader and closes it again, so two things outlive one: a
 * waymark, which saves the next a search, and the rest of its excerpt, which is the read-ahead. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "journal/internal.h"
#include "storage/store.h"

enum {
    EXCERPT_RANGES_MAX = 64,
    RANGE_BYTES_MAX = 2 << 20, /* a longer one goes faster as several at once */
    EXCERPTS_BYTES_MAX = 32 << 20,
    EXCERPTS_MAX = 1024,
    AHEAD_BYTES_MAX = 8 << 20,
    AHEAD_STEP_BYTES = 256 << 10,
};

/* Ranges of one parcel, back to back. It belongs to one reader at a time, or waits for the next. */
struct excerpt {
    uint64_t tag;
    struct position parcel_start;
    int32_t partition;
    uint64_t last_position; /* of its last entry in journal order */
    bool is_used_up;
    int64_t used_ms;
    uint8_t *data;
    size_t size;
    size_t range_count;
    struct {
        uint32_t offset, size;
    } ranges[EXCERPT_RANGES_MAX];
};

/* ---- Finding ---- */

/* Leaves `*out` NULL if there is none. */
static bool open_next(struct journal *journal, const struct journal_query *query,
                      struct parcel **out, const struct parcel_item **items, struct error *err)
{
    journal_lock(journal);
    struct parcel *parcel = shelves_next(journal, query);
    if (parcel)
        parcel->holder_count++;
    journal_unlock(journal);
    *out = NULL;
    if (!parcel)
        return true;
    if (parcel_open(journal, parcel, items, err))
        *out = parcel;
    parcel_close(journal, parcel);
    return *out != NULL;
}

static struct waymark *waymark_slot(const struct shelves *shelves, const struct waymark *mark)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = (mark->topic_id * odd + (uint32_t)mark->partition) * odd;
    return &shelves->waymarks[((hash + (uint64_t)mark->offset) * odd >> 32) % WAYMARK_COUNT];
}

static void leave_waymark(struct journal *journal, struct waymark mark)
{
    struct shelves *shelves = &journal->shelves;
    journal_lock(journal);
    if (!shelves->waymarks)
        shelves->waymarks = mem_zalloc(WAYMARK_COUNT, sizeof mark);
    *waymark_slot(shelves, &mark) = mark;
    journal_unlock(journal);
}

bool cold_recall(const struct journal *journal, struct journal_query *query)
{
    struct waymark wanted = {query->topic_id, query->partition, query->offset_min, {0}};
    TRY(journal->shelves.waymarks);
    const struct waymark *mark = waymark_slot(&journal->shelves, &wanted);
    TRY(mark->topic_id == wanted.topic_id && mark->partition == wanted.partition &&
        mark->offset == wanted.offset);
    query->after = mark->position;
    return true;
}

static enum probe probe_parcel(const struct parcel *parcel, const struct parcel_item *items,
                               const struct journal_query *query, uint64_t *position)
{
    enum probe probe = PROBE_ABSENT;
    for (size_t i = parcel->item_count; i-- > 0;) {
        if (probe_key(query, &items[i].key, &probe)) {
            *position = items[i].position;
            break;
        }
    }
    return probe;
}

bool cold_seek(struct journal *journal, struct journal_query *query, struct error *err)
{
    journal_lock(journal);
    uint64_t high = journal->segments[0]->id.start;
    journal_unlock(journal);
    uint64_t low = 0;
    /* New consumers start at the oldest, so that is the first guess. */
    for (uint64_t middle = 0; low < high; middle = low + (high - low) / 2) {
        struct journal_query stretch = *query;
        stretch.after.opaque = middle;
        stretch.limit.opaque = high;
        enum probe probe = PROBE_ABSENT;
        uint64_t position = 0;
        while (probe == PROBE_ABSENT) {
            struct parcel *parcel = NULL;
            const struct parcel_item *items = NULL;
            TRY(open_next(journal, &stretch, &parcel, &items, err));
            if (!parcel)
                break;
            probe = probe_parcel(parcel, items, query, &position);
            stretch.after = parcel->end;
            middle = MIN(middle, parcel->start.opaque);
            parcel_close(journal, parcel);
        }
        if (probe == PROBE_HERE)
            low = high = position;
        else if (probe == PROBE_LATER)
            low = stretch.after.opaque;
        else
            high = middle;
    }
    query->after.opaque = low;
    leave_waymark(journal,
                  (struct waymark){query->topic_id, query->partition, query->offset_min, {low}});
    return true;
}

static size_t first_item_after(const struct cold_reader *reader, struct position position)
{
    size_t low = 0;
    for (size_t high = reader->parcel->item_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (position_before(position, parcel_item_end(&reader->items[middle])))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

enum journal_status cold_next(struct journal *journal, struct cold_reader *reader,
                              struct journal_query *query, struct journal_place *out,
                              struct error *err)
{
    if (!reader->parcel) {
        if (!open_next(journal, query, &reader->parcel, &reader->items, err))
            return JOURNAL_FAILED;
        if (!reader->parcel)
            return JOURNAL_END;
        reader->next = first_item_after(reader, query->after);
    }
    while (reader->next < reader->parcel->item_count) {
        const struct parcel_item *item = &reader->items[reader->next];
        if (position_before(query->limit, parcel_item_end(item)))
            return JOURNAL_END;
        reader->next++;
        query->after = parcel_item_end(item);
        if (query_matches(query, &item->key)) {
            *out =
                (struct journal_place){query->topic_id, item->key, {item->position}, query->after};
            return JOURNAL_OK;
        }
    }
    parcel_close(journal, reader->parcel);
    reader->parcel = NULL;
    return JOURNAL_END;
}

/* ---- Excerpts ---- */

static void free_excerpt(struct excerpt *excerpt)
{
    free(excerpt->data);
    free(excerpt);
}

/* NULL unless it has the item, and was read for such a query. */
static const uint8_t *excerpt_find(const struct excerpt *excerpt, const struct parcel *parcel,
                                   int32_t partition, const struct parcel_item *item)
{
    if (!excerpt || excerpt->tag != parcel->tag ||
        excerpt->parcel_start.opaque != parcel->start.opaque || excerpt->partition != partition)
        return NULL;
    const uint8_t *at = excerpt->data;
    for (size_t i = 0; i < excerpt->range_count; at += excerpt->ranges[i++].size) {
        uint32_t offset = excerpt->ranges[i].offset;
        if (item->offset >= offset && item->offset + item->size <= offset + excerpt->ranges[i].size)
            return at + (item->offset - offset);
    }
    return NULL;
}

static struct excerpt *take_excerpt(struct shelves *shelves, size_t at)
{
    struct excerpt *excerpt = shelves->excerpts[at];
    shelves->excerpt_bytes -= excerpt->size;
    shelves->excerpt_count--;
    memmove(&shelves->excerpts[at], &shelves->excerpts[at + 1],
            (shelves->excerpt_count - at) * sizeof(struct excerpt *));
    return excerpt;
}

void cold_forget(struct journal *journal, int64_t before_ms)
{
    struct shelves *shelves = &journal->shelves;
    while (shelves->excerpt_count > 0 && shelves->excerpts[0]->used_ms < before_ms)
        free_excerpt(take_excerpt(shelves, 0));
}

/* The read-ahead grows while it is used, and shrinks when readers push each other's out. */
static void put_back(struct journal *journal, struct cold_reader *reader)
{
    struct shelves *shelves = &journal->shelves;
    struct excerpt *excerpt = reader->excerpt;
    if (!excerpt)
        return;
    reader->excerpt = NULL;
    excerpt->used_ms = journal->io->steady_ms(journal->io);
    bool is_used_up = excerpt->is_used_up;
    journal_lock(journal);
    if (is_used_up) {
        size_t step = AHEAD_STEP_BYTES / (shelves->excerpt_count + 1);
        shelves->ahead_bytes = MIN(shelves->ahead_bytes + step, AHEAD_BYTES_MAX);
    } else {
        *ARRAY_PUSH(shelves->excerpts, shelves->excerpt_count) = excerpt;
        shelves->excerpt_bytes += excerpt->size;
    }
    while (shelves->excerpt_bytes > EXCERPTS_BYTES_MAX || shelves->excerpt_count > EXCERPTS_MAX) {
        free_excerpt(take_excerpt(shelves, 0));
        shelves->ahead_bytes /= 2;
    }
    journal_unlock(journal);
    if (is_used_up)
        free_excerpt(excerpt);
}

/* The current item and the next ones of its partition. */
static void plan_partition(struct excerpt *excerpt, const struct cold_reader *reader, size_t wanted)
{
    for (size_t i = reader->next - 1; i < reader->parcel->item_count; i++) {
        const struct parcel_item *item = &reader->items[i];
        if (item->key.partition != excerpt->partition)
            continue;
        size_t count = excerpt->range_count;
        bool adjoins =
            count > 0 &&
            excerpt->ranges[count - 1].offset + excerpt->ranges[count - 1].size == item->offset;
        if (count > 0 &&
            (excerpt->size + item->size > wanted || (!adjoins && count == EXCERPT_RANGES_MAX)))
            return;
        if (!adjoins)
            excerpt->ranges[excerpt->range_count++].offset = item->offset;
        excerpt->ranges[excerpt->range_count - 1].size += item->size;
        excerpt->size += item->size;
        excerpt->last_position = item->position;
    }
}

/* Whole stripes, from the current item's. One ends where the items so far leave no gap. */
static void plan_stripes(struct excerpt *excerpt, const struct cold_reader *reader, size_t wanted)
{
    uint32_t start = 0;
    uint32_t covered = 0;
    uint32_t reach = 0;
    for (size_t i = 0; i < reader->parcel->item_count; i++) {
        const struct parcel_item *item = &reader->items[i];
        covered += item->size;
        reach = MAX(reach, item->offset + item->size);
        excerpt->last_position = item->position;
        if (covered == reach && i + 1 < reader->next)
            start = covered;
        else if (covered == reach && covered - start >= wanted)
            break;
    }
    excerpt->range_count = 1;
    excerpt->ranges[0].offset = start;
    excerpt->size = excerpt->ranges[0].size = reach - start;
}

static bool fill_excerpt(struct journal *journal, const struct parcel *parcel,
                         struct excerpt *excerpt, struct error *err)
{
    struct store *store = journal->shelves.store;
    char *uri = parcel_uri(store, parcel);
    struct store_range *ranges = NULL;
    size_t count = 0;
    uint8_t *at = excerpt->data = mem_alloc(excerpt->size + BUFFER_SLACK_BYTES);
    memset(at + excerpt->size, 0, BUFFER_SLACK_BYTES);
    for (size_t i = 0; i < excerpt->range_count; i++) {
        for (size_t done = 0, size = 0; done < excerpt->ranges[i].size; done += size, at += size) {
            size = MIN(excerpt->ranges[i].size - done, RANGE_BYTES_MAX);
            *ARRAY_PUSH(ranges, count) =
                (struct store_range){uri, excerpt->ranges[i].offset + done, size, at};
        }
    }
    bool ok = store_read(store, ranges, count, err) || parcel_unreadable(store, parcel, err);
    journal->shelves.read_bytes += ok ? excerpt->size : 0;
    free(ranges);
    free(uri);
    return ok;
}

/* Gives the reader one that has its current item. */
static bool get_excerpt(struct journal *journal, struct cold_reader *reader,
                        const struct journal_query *query, struct error *err)
{
    struct shelves *shelves = &journal->shelves;
    const struct parcel *parcel = reader->parcel;
    const struct parcel_item *item = &reader->items[reader->next - 1];
    put_back(journal, reader);
    size_t wanted = query->read_ahead_bytes;
    journal_lock(journal);
    for (size_t i = shelves->excerpt_count; !reader->excerpt && i-- > 0;)
        if (excerpt_find(shelves->excerpts[i], parcel, query->partition, item))
            reader->excerpt = take_excerpt(shelves, i);
    if (wanted > 0 && store_is_remote(store_root(shelves->store)))
        wanted = MAX(wanted, shelves->ahead_bytes);
    journal_unlock(journal);
    if (reader->excerpt)
        return true;

    struct excerpt *excerpt = mem_alloc(sizeof *excerpt);
    *excerpt = (struct excerpt){parcel->tag, parcel->start, query->partition, .size = 0};
    if (query->partition == JOURNAL_ANY_PARTITION)
        plan_stripes(excerpt, reader, wanted);
    else
        plan_partition(excerpt, reader, wanted);
    if (!fill_excerpt(journal, parcel, excerpt, err)) {
        free_excerpt(excerpt);
        return false;
    }
    reader->excerpt = excerpt;
    return true;
}

bool cold_load(struct journal *journal, struct cold_reader *reader,
               const struct journal_query *query, struct journal_entry *out, struct error *err)
{
    const struct parcel_item *item = &reader->items[reader->next - 1];
    if (!excerpt_find(reader->excerpt, reader->parcel, query->partition, item))
        TRY(get_excerpt(journal, reader, query, err));
    const uint8_t *at = excerpt_find(reader->excerpt, reader->parcel, query->partition, item);
    bool is_intact = at && entry_intact(bytes_make(at, item->size), item->position);
    /* The object may be restored, so damaged bytes are not kept. */
    reader->excerpt->is_used_up = !is_intact || item->position == reader->excerpt->last_position;
    if (!is_intact)
        return parcel_damaged(journal->shelves.store, reader->parcel, item->offset, err);
    *out = entry_load(at, item->position);
    if (query->partition != JOURNAL_ANY_PARTITION)
        reader->reached = (struct waymark){query->topic_id, query->partition,
                                           journal_key_next_offset(&item->key), out->end};
    return true;
}

void cold_close(struct journal *journal, struct cold_reader *reader)
{
    put_back(journal, reader);
    if (reader->reached.topic_id)
        leave_waymark(journal, reader->reached);
    if (reader->parcel)
        parcel_close(journal, reader->parcel);
}
