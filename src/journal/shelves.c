/* The list of parcels, and the cache of their indexes.
 *
 * LIST FILE, version 1, in an envelope (format.h) with the magic "TRNL": for each topic its id (8),
 * a count (4), and that many summaries (parcel.h). */
#include <stdlib.h>

#include "base/memory.h"
#include "journal/internal.h"

#define LIST_MAGIC "TRNL"
enum {
    LIST_VERSION = 1,
    INDEX_CACHE_BYTES = 16 << 20,
    INDEX_CACHE_COUNT = 1024,
    INDEX_IDLE_MS = 30 * 1000,
    EXCERPT_IDLE_MS = 10 * 1000,
};

size_t journal_shelf_count(const struct journal *journal)
{
    return journal->shelves.by_topic.count;
}

const struct shelf *journal_shelf_at(const struct journal *journal, size_t index)
{
    return journal->shelves.by_topic.entries[index].value;
}

const struct shelf *journal_shelf(const struct journal *journal, uint64_t topic_id)
{
    return map_get(&journal->shelves.by_topic, MAP_KEY(topic_id));
}

size_t shelf_find(const struct shelf *shelf, struct position position)
{
    size_t low = 0;
    for (size_t high = shelf->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (position_before(position, shelf->parcels[middle]->end))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct parcel *shelves_next(const struct journal *journal, const struct journal_query *query)
{
    struct position first = {journal->segments[0]->id.start};
    if (!position_before(query->after, first))
        return NULL;
    const struct shelf *shelf = journal_shelf(journal, query->topic_id);
    for (size_t i = shelf ? shelf_find(shelf, query->after) : 0; shelf && i < shelf->count; i++) {
        struct parcel *parcel = shelf->parcels[i];
        if (!position_before(parcel->start, first) || !position_before(parcel->start, query->limit))
            break;
        if (parcel->time_max_ms >= query->time_min_ms && parcel_may_hold(parcel, query->partition))
            return parcel;
    }
    return NULL;
}

static void insert(struct shelves *shelves, struct parcel *parcel)
{
    struct shelf *shelf = map_get(&shelves->by_topic, MAP_KEY(parcel->topic_id));
    if (!shelf) {
        shelf = mem_zalloc(1, sizeof *shelf);
        shelf->topic_id = parcel->topic_id;
        map_put(&shelves->by_topic, MAP_KEY(shelf->topic_id), shelf);
    }
    size_t at = shelf_find(shelf, parcel->start);
    ARRAY_PUSH(shelf->parcels, shelf->count)[0] = NULL;
    memmove(&shelf->parcels[at + 1], &shelf->parcels[at],
            (shelf->count - 1 - at) * sizeof(struct parcel *));
    shelf->parcels[at] = parcel;
    shelves->bytes += parcel->size;
    shelves->parcel_count++;
}

static void drop(struct shelves *shelves, uint64_t topic_id, size_t first, size_t count)
{
    struct shelf *shelf = map_get(&shelves->by_topic, MAP_KEY(topic_id));
    for (size_t i = first; i < first + count; i++) {
        struct parcel *parcel = shelf->parcels[i];
        parcel->dropped_in = shelves->edition + 1;
        shelves->bytes -= parcel->size;
        *ARRAY_PUSH(shelves->dropped, shelves->dropped_count) = parcel;
    }
    shelves->parcel_count -= count;
    shelves->has_changed = true;
    shelf->count -= count;
    memmove(&shelf->parcels[first], &shelf->parcels[first + count],
            (shelf->count - first) * sizeof(struct parcel *));
    if (shelf->count > 0)
        return;
    map_remove(&shelves->by_topic, MAP_KEY(topic_id));
    free(shelf->parcels);
    free(shelf);
}

void journal_drop_parcels(struct journal *journal, uint64_t topic_id, size_t first, size_t count)
{
    journal_lock(journal);
    drop(&journal->shelves, topic_id, first, count);
    journal_unlock(journal);
}

void shelves_replace(struct journal *journal, const struct pack_order *order, struct parcel *parcel)
{
    struct shelves *shelves = &journal->shelves;
    journal_lock(journal);
    if (order->until.opaque) {
        const struct shelf *shelf = journal_shelf(journal, order->topic_id);
        size_t first = shelf_find(shelf, order->after);
        drop(shelves, order->topic_id, first, shelf_find(shelf, order->until) - first);
    }
    if (parcel) {
        insert(shelves, parcel);
        shelves->written_bytes += parcel->size;
        shelves->has_changed = true;
    }
    journal_unlock(journal);
}

/* ---- Indexes ---- */

static void unload(struct shelves *shelves, size_t at)
{
    struct parcel *parcel = shelves->indexed[at];
    shelves->indexed[at] = shelves->indexed[--shelves->indexed_count];
    shelves->indexed_bytes -= parcel->item_count * sizeof *parcel->items;
    free(parcel->items);
    parcel->items = NULL;
}

static void cache_items(struct shelves *shelves, struct parcel *parcel, struct parcel_item *items)
{
    parcel->items = items;
    *ARRAY_PUSH(shelves->indexed, shelves->indexed_count) = parcel;
    shelves->indexed_bytes += parcel->item_count * sizeof *items;
    while (shelves->indexed_bytes > INDEX_CACHE_BYTES ||
           shelves->indexed_count > INDEX_CACHE_COUNT) {
        size_t victim = SIZE_MAX;
        for (size_t i = 0; i < shelves->indexed_count; i++)
            if (shelves->indexed[i]->holder_count == 0 &&
                (victim == SIZE_MAX ||
                 shelves->indexed[i]->used_ms < shelves->indexed[victim]->used_ms))
                victim = i;
        if (victim == SIZE_MAX)
            return;
        unload(shelves, victim);
    }
}

bool parcel_open(struct journal *journal, struct parcel *parcel, const struct parcel_item **out,
                 struct error *err)
{
    journal_lock(journal);
    parcel->holder_count++;
    *out = parcel->items;
    journal_unlock(journal);
    if (*out)
        return true;
    struct parcel_item *items = NULL;
    if (!parcel_load_index(journal->shelves.store, parcel, &items, err)) {
        parcel_close(journal, parcel);
        return false;
    }
    journal_lock(journal);
    if (parcel->items)
        free(items);
    else
        cache_items(&journal->shelves, parcel, items);
    *out = parcel->items;
    journal_unlock(journal);
    return true;
}

void parcel_close(struct journal *journal, struct parcel *parcel)
{
    int64_t now_ms = journal->io->steady_ms(journal->io);
    journal_lock(journal);
    parcel->holder_count--;
    parcel->used_ms = now_ms;
    journal_unlock(journal);
}

void shelves_forget(struct journal *journal, struct parcel *parcel)
{
    struct shelves *shelves = &journal->shelves;
    for (size_t i = 0; parcel->items && i < shelves->indexed_count; i++)
        if (shelves->indexed[i] == parcel)
            unload(shelves, i);
    free(parcel);
}

void shelves_tick(struct journal *journal)
{
    struct shelves *shelves = &journal->shelves;
    int64_t now_ms = journal->io->steady_ms(journal->io);
    journal_lock(journal);
    for (size_t i = shelves->indexed_count; i-- > 0;)
        if (shelves->indexed[i]->holder_count == 0 &&
            now_ms - shelves->indexed[i]->used_ms >= INDEX_IDLE_MS)
            unload(shelves, i);
    cold_forget(journal, now_ms - EXCERPT_IDLE_MS);
    journal_unlock(journal);
    sweep_tick(journal);
}

/* ---- The whole ---- */

bool journal_may_pack(struct journal *journal)
{
    journal->shelves.has_changed |= journal->shelves.stored_edition == 0;
    return journal->shelves.stored_edition > 0;
}

struct offload_usage journal_offload_usage(const struct journal *journal)
{
    const struct shelves *shelves = &journal->shelves;
    return (struct offload_usage){shelves->bytes, shelves->parcel_count, shelves->written_bytes,
                                  shelves->read_bytes};
}

void shelves_encode(const struct shelves *shelves, struct buffer *out)
{
    envelope_begin(out, LIST_MAGIC, LIST_VERSION);
    for (size_t i = 0; i < shelves->by_topic.count; i++) {
        const struct shelf *shelf = shelves->by_topic.entries[i].value;
        store_le64(buffer_extend(out, 8), shelf->topic_id);
        store_le32(buffer_extend(out, 4), (uint32_t)shelf->count);
        for (size_t j = 0; j < shelf->count; j++)
            parcel_encode_summary(shelf->parcels[j], out);
    }
    envelope_finish(out);
}

bool shelves_decode(struct journal *journal, struct bytes file, struct error *err)
{
    struct bytes contents;
    TRY(envelope_open(file, LIST_MAGIC, LIST_VERSION, &contents, err));
    struct wire wire = wire_make(contents);
    while (wire.left > 0) {
        uint64_t topic_id = wire_le64(&wire);
        for (uint32_t left = wire_le32(&wire); left > 0 && !wire.failed; left--)
            insert(&journal->shelves, parcel_decode_summary(topic_id, &wire));
    }
    return !wire.failed || error_set(err, ERROR_CORRUPT, "it is malformed");
}

void shelves_free(struct journal *journal)
{
    struct shelves *shelves = &journal->shelves;
    while (shelves->by_topic.count > 0) {
        const struct shelf *shelf = shelves->by_topic.entries[0].value;
        drop(shelves, shelf->topic_id, 0, shelf->count);
    }
    for (size_t i = 0; i < shelves->dropped_count; i++)
        shelves_forget(journal, shelves->dropped[i]);
    cold_forget(journal, INT64_MAX);
    map_free(&shelves->by_topic, NULL);
    free(shelves->dropped);
    free(shelves->indexed);
    free(shelves->excerpts);
    free(shelves->waymarks);
}
