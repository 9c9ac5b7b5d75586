#include <stdlib.h>

#include "base/memory.h"
#include "journal/internal.h"
#include "journal/scrub.h"

struct visitor {
    void (*visit)(void *context, const struct journal_entry *entry);
    void *context;
    size_t bytes_left;
};

/* False once it has had enough. */
static bool take(struct visitor *visitor, struct sifting *sifting,
                 const struct journal_entry *entry)
{
    size_t size = JOURNAL_ENTRY_HEADER_BYTES + entry->payload.size;
    visitor->visit(visitor->context, entry);
    visitor->bytes_left -= size < visitor->bytes_left ? size : visitor->bytes_left;
    sifting->after = entry->end;
    return visitor->bytes_left > 0;
}

bool sift_list_segment(struct journal *journal, const struct sifting *sifting,
                       struct sifted_segment *out, struct error *err)
{
    struct journal_query query = journal_query_all(sifting->topic_id);
    query.after = sifting->after;
    query.limit = sifting->until;
    struct segment *segment = NULL;
    *out = (struct sifted_segment){.id.end = sifting->until.opaque};
    journal_lock(journal);
    enum journal_status status = segment_next(journal, &query, &segment, err);
    if (status == JOURNAL_OK) {
        struct index_run run = segment_index_find(segment->index, sifting->topic_id);
        out->id = segment->id;
        for (const struct index_item *item = run.items; item < run.items + run.count; item++) {
            uint64_t end = segment->id.start + item->offset + item->size;
            if (end > sifting->after.opaque && end <= sifting->until.opaque)
                *ARRAY_PUSH(out->items, out->count) = *item;
        }
    }
    journal_unlock(journal);
    return status != JOURNAL_FAILED;
}

struct parcel *sift_hold_parcel(struct journal *journal, const struct sifting *sifting)
{
    journal_lock(journal);
    const struct shelf *shelf = journal_shelf(journal, sifting->topic_id);
    size_t at = shelf ? shelf_find(shelf, sifting->after) : 0;
    struct parcel *parcel = shelf && at < shelf->count ? shelf->parcels[at] : NULL;
    if (parcel && !position_before(parcel->start, sifting->until))
        parcel = NULL;
    if (parcel)
        parcel->holder_count++;
    journal_unlock(journal);
    return parcel;
}

void sift_pass(struct sifting *sifting, uint64_t position)
{
    sifting->after.opaque = position < sifting->until.opaque ? position : sifting->until.opaque;
}

static bool sift_segment(struct journal *journal, struct sifting *sifting, struct visitor *visitor,
                         struct error *err)
{
    struct sifted_segment segment;
    TRY(sift_list_segment(journal, sifting, &segment, err));
    struct journal_query query = journal_query_all(sifting->topic_id);
    query.reach = JOURNAL_REACH_DISK;
    struct journal_reader *reader = journal_reader_open(journal, &query);
    enum journal_status status = JOURNAL_OK;
    bool wants_more = true;
    for (size_t i = 0; wants_more && status == JOURNAL_OK && i < segment.count; i++) {
        struct journal_entry entry;
        reader_step_to(reader, segment.id, segment.items + i, segment.count - i);
        status = journal_reader_load(reader, &entry, err);
        wants_more = status != JOURNAL_OK || take(visitor, sifting, &entry);
    }
    journal_reader_close(reader);
    free(segment.items);
    if (wants_more)
        sift_pass(sifting, segment.id.end);
    /* What a segment that has just gone still had to offer is in a parcel. */
    return status != JOURNAL_FAILED || err->code == ERROR_NOT_FOUND;
}

static bool sift_items(struct journal *journal, struct cold_reader *reader, struct sifting *sifting,
                       struct visitor *visitor, struct error *err)
{
    struct journal_query query = journal_query_all(sifting->topic_id);
    while (reader->next < reader->parcel->item_count) {
        struct position end = parcel_item_end(&reader->items[reader->next++]);
        struct journal_entry entry;
        if (!position_before(sifting->after, end) || position_before(sifting->until, end))
            continue;
        TRY(cold_load(journal, reader, &query, &entry, err));
        if (!take(visitor, sifting, &entry))
            return true;
    }
    sift_pass(sifting, reader->parcel->end.opaque);
    return true;
}

static bool sift_parcel(struct journal *journal, struct sifting *sifting, struct visitor *visitor,
                        struct error *err)
{
    struct cold_reader reader = {.parcel = sift_hold_parcel(journal, sifting)};
    if (!reader.parcel) {
        sifting->after = sifting->until;
        return true;
    }
    bool ok = parcel_open(journal, reader.parcel, &reader.items, err);
    if (ok) {
        ok = sift_items(journal, &reader, sifting, visitor, err);
        parcel_close(journal, reader.parcel);
    }
    cold_close(journal, &reader);
    return ok;
}

bool journal_sift(struct journal *journal, struct sifting *sifting, size_t bytes_wanted,
                  void (*visit)(void *context, const struct journal_entry *entry), void *context,
                  struct error *err)
{
    struct visitor visitor = {visit, context, bytes_wanted};
    while (visitor.bytes_left > 0 && position_before(sifting->after, sifting->until))
        TRY((sifting->is_offloaded ? sift_parcel : sift_segment)(journal, sifting, &visitor, err));
    return true;
}
