/* Making parcels: from segments, or from other parcels.
 *
 * A pack of segments first goes through their indexes once for all its topics, and then reads one
 * topic after another. A topic's parcel so spans many segments when the topic is small. */
#include <stdlib.h>

#include "base/memory.h"
#include "journal/internal.h"
#include "storage/store.h"

enum {
    STRIPE_BYTES = 8 << 20,
    APPEND_BYTES = 1 << 20,
    PLANNED_ITEMS_MAX = 1 << 18,
    STAGED_BYTES_MAX = 64 << 20, /* past this, finished parcels are sent before the next begins */
};

/* A topic's entries in one segment. */
struct piece {
    struct segment_id segment;
    size_t item_count;
};

struct plan {
    struct piece *pieces;
    size_t piece_count;
    struct index_item *items; /* of all pieces */
    size_t item_count;
    uint64_t bytes;
};

struct pack {
    struct call call;
    struct journal *journal;
    struct pack_order *orders;
    size_t count;
    bool replaces;
    uint64_t tag;
    struct position sealed_end;
    struct plan *plans;      /* for each order */
    struct parcel **parcels; /* likewise; NULL where there was nothing to keep */
    bool ok;
    struct error error;
    void (*done)(void *context, const struct error *err);
    void *context;

    /* The parcel in the making. */
    struct parcel *parcel;
    struct parcel_item *items;
    size_t stripe_first; /* until the stripe is written, its items' offsets are into `stripe` */
    struct buffer stripe, output;

    /* Those that are not yet sent, that one included. */
    struct upload **uploads;
    char **uris;
    size_t staged_count;
    uint64_t staged_bytes;
};

static bool is_needed(const struct pack_order *order, const struct journal_key *key, uint64_t end)
{
    if (end <= order->after.opaque)
        return false;
    if (end > order->committed.opaque || key->partition >= order->partition_count)
        return true;
    return key->partition >= 0 && journal_key_next_offset(key) > order->log_starts[key->partition];
}

/* ---- Planning ---- */

static bool is_full(const struct pack_order *order, const struct plan *plan)
{
    return plan->bytes >= order->bytes_wanted ||
           plan->item_count > PARCEL_ITEMS_MAX - JOURNAL_SEGMENT_ENTRIES_MAX;
}

static size_t plan_piece(const struct pack_order *order, struct plan *plan,
                         const struct segment *segment)
{
    struct index_run run = segment_index_find(segment->index, order->topic_id);
    size_t count_before = plan->item_count;
    for (size_t i = 0; i < run.count; i++) {
        const struct index_item *item = &run.items[i];
        if (!is_needed(order, &item->key, segment->id.start + item->offset + item->size))
            continue;
        *ARRAY_PUSH(plan->items, plan->item_count) = *item;
        plan->bytes += item->size;
    }
    size_t count = plan->item_count - count_before;
    if (count > 0)
        *ARRAY_PUSH(plan->pieces, plan->piece_count) = (struct piece){segment->id, count};
    return count;
}

static bool plan_all(struct pack *pack, struct error *err)
{
    struct journal *journal = pack->journal;
    struct journal_query query = journal_query_all(JOURNAL_ANY_TOPIC);
    query.limit = pack->sealed_end;
    enum journal_status status = JOURNAL_OK;
    size_t item_count = 0;
    for (bool has_room = true; has_room && item_count < PLANNED_ITEMS_MAX;) {
        struct segment *segment = NULL;
        has_room = false;
        journal_lock(journal);
        status = segment_next(journal, &query, &segment, err);
        for (size_t i = 0; status == JOURNAL_OK && i < pack->count; i++) {
            if (!is_full(&pack->orders[i], &pack->plans[i]))
                item_count += plan_piece(&pack->orders[i], &pack->plans[i], segment);
            has_room |= !is_full(&pack->orders[i], &pack->plans[i]);
            query.after.opaque = segment->id.end;
        }
        journal_unlock(journal);
    }
    return status != JOURNAL_FAILED;
}

/* ---- Writing ---- */

static bool send_staged(struct pack *pack, bool ok, struct error *err)
{
    ok =
        ok && (pack->staged_count == 0 || store_publish(pack->journal->shelves.store, pack->uploads,
                                                        (const char *const *)pack->uris,
                                                        pack->staged_count, STORE_DURABLE, err));
    for (size_t i = 0; i < pack->staged_count; i++) {
        upload_free(pack->uploads[i]);
        free(pack->uris[i]);
    }
    pack->staged_count = pack->staged_bytes = 0;
    return ok;
}

static bool write_output(struct pack *pack, struct error *err)
{
    struct bytes bytes = buffer_bytes(&pack->output);
    pack->output.size = 0;
    pack->staged_bytes += bytes.size;
    return upload_append(pack->uploads[pack->staged_count - 1], bytes, err);
}

static int by_partition(const void *left, const void *right)
{
    const struct parcel_item *a = *(const struct parcel_item *const *)left;
    const struct parcel_item *b = *(const struct parcel_item *const *)right;
    if (a->key.partition != b->key.partition)
        return a->key.partition < b->key.partition ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static bool write_stripe(struct pack *pack, struct error *err)
{
    size_t count = pack->parcel->item_count - pack->stripe_first;
    if (count == 0)
        return true;
    struct parcel_item **sorted = mem_resize(NULL, count, sizeof(struct parcel_item *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &pack->items[pack->stripe_first + i];
    qsort(sorted, count, sizeof(struct parcel_item *), by_partition);
    uint32_t offset = pack->parcel->size - (uint32_t)pack->stripe.size;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        buffer_append(&pack->output, pack->stripe.data + sorted[i]->offset, sorted[i]->size);
        sorted[i]->offset = offset;
        offset += sorted[i]->size;
        ok = pack->output.size < APPEND_BYTES || write_output(pack, err);
    }
    free(sorted);
    pack->stripe_first = pack->parcel->item_count;
    pack->stripe.size = 0;
    return ok;
}

static void begin_parcel(struct pack *pack, const struct journal_entry *first)
{
    struct store *store = pack->journal->shelves.store;
    pack->parcel = mem_alloc(sizeof *pack->parcel);
    *pack->parcel =
        (struct parcel){first->topic_id, pack->tag, journal_entry_start(first), .size = 0};
    pack->stripe_first = 0;
    pack->uploads[pack->staged_count] = upload_new(store);
    pack->uris[pack->staged_count++] = parcel_uri(store, pack->parcel);
}

/* Takes the entry that the reader has stepped to. */
static bool add_entry(struct pack *pack, struct journal_reader *reader, struct error *err)
{
    struct journal_entry entry;
    if (pack->journal->shelves.is_cancelled)
        return error_set(err, ERROR_UNAVAILABLE, "the node is stopping");
    TRY(journal_reader_load(reader, &entry, err) == JOURNAL_OK);
    if (!pack->parcel)
        begin_parcel(pack, &entry);
    size_t size = JOURNAL_ENTRY_HEADER_BYTES + entry.payload.size;
    if (pack->stripe.size + size > STRIPE_BYTES)
        TRY(write_stripe(pack, err));
    struct parcel_item item = {journal_entry_start(&entry).opaque, (uint32_t)pack->stripe.size,
                               (uint32_t)size, entry.append_ms, entry.key};
    buffer_append(&pack->stripe, entry.payload.data - JOURNAL_ENTRY_HEADER_BYTES, size);
    pack->items = mem_grow(pack->items, pack->parcel->item_count, sizeof item);
    pack->items[pack->parcel->item_count] = item;
    parcel_note(pack->parcel, &item);
    return true;
}

static bool finish_parcel(struct pack *pack, struct error *err)
{
    struct buffer index = {0};
    TRY(write_stripe(pack, err));
    parcel_encode_index(pack->parcel, pack->items, &index);
    buffer_append(&pack->output, index.data, index.size);
    buffer_free(&index);
    return write_output(pack, err) &&
           (pack->staged_bytes < STAGED_BYTES_MAX || send_staged(pack, true, err));
}

static bool copy_plan(struct pack *pack, const struct plan *plan, struct journal_reader *reader,
                      struct error *err)
{
    const struct index_item *item = plan->items;
    for (size_t i = 0; i < plan->piece_count; i++) {
        const struct index_item *end = item + plan->pieces[i].item_count;
        for (; item < end; item++) {
            reader_step_to(reader, plan->pieces[i].segment, item, (size_t)(end - item));
            TRY(add_entry(pack, reader, err));
        }
    }
    return true;
}

static bool copy_parcels(struct pack *pack, const struct pack_order *order,
                         struct journal_reader *reader, struct error *err)
{
    for (;;) {
        struct journal_place place;
        enum journal_status status = journal_reader_next(reader, &place, err);
        if (status != JOURNAL_OK)
            return status == JOURNAL_END;
        TRY(!is_needed(order, &place.key, place.end.opaque) || add_entry(pack, reader, err));
    }
}

static bool make_parcel(struct pack *pack, size_t index, struct error *err)
{
    const struct pack_order *order = &pack->orders[index];
    struct journal_query query = journal_query_all(order->topic_id);
    query.after = order->after;
    query.limit = order->until;
    if (!pack->replaces)
        query.reach = JOURNAL_REACH_DISK;
    struct journal_reader *reader = journal_reader_open(pack->journal, &query);
    pack->parcel = NULL;
    bool ok = pack->replaces ? copy_parcels(pack, order, reader, err)
                             : copy_plan(pack, &pack->plans[index], reader, err);
    journal_reader_close(reader);
    pack->parcels[index] = pack->parcel;
    return ok && (!pack->parcel || finish_parcel(pack, err));
}

static void run_pack(struct call *call)
{
    struct pack *pack = CONTAINER_OF(call, struct pack, call);
    struct error *err = &pack->error;
    bool ok = pack->replaces || plan_all(pack, err);
    for (size_t i = 0; i < pack->count; i++) {
        ok = ok && make_parcel(pack, i, err);
        free(pack->plans[i].pieces);
        free(pack->plans[i].items);
    }
    pack->ok = send_staged(pack, ok, err);
    buffer_free(&pack->stripe);
    buffer_free(&pack->output);
    free(pack->items);
}

static void finish_pack(struct call *call)
{
    struct pack *pack = CONTAINER_OF(call, struct pack, call);
    struct journal *journal = pack->journal;
    for (size_t i = 0; i < pack->count; i++) {
        if (pack->ok)
            shelves_replace(journal, &pack->orders[i], pack->parcels[i]);
        else
            free(pack->parcels[i]);
        free(pack->orders[i].log_starts);
    }
    journal->shelves.packing_tags[pack->replaces] = 0;
    if (!pack->ok)
        sweep_want_survey(journal);
    pack->done(pack->context, pack->ok ? NULL : &pack->error);
    free(pack->orders);
    free(pack->plans);
    free(pack->parcels);
    free(pack->uploads);
    free(pack->uris);
    free(pack);
}

void journal_pack(struct journal *journal, struct pack_order *orders, size_t count,
                  void (*done)(void *context, const struct error *err), void *context)
{
    struct pack *pack = mem_alloc(sizeof *pack);
    *pack = (struct pack){.journal = journal,
                          .orders = orders,
                          .count = count,
                          .replaces = orders[0].until.opaque != 0,
                          .sealed_end = {journal_active(journal)->id.start},
                          .plans = mem_zalloc(count, sizeof *pack->plans),
                          .parcels = mem_zalloc(count, sizeof(struct parcel *)),
                          .uploads = mem_zalloc(count, sizeof(struct upload *)),
                          .uris = mem_zalloc(count, sizeof *pack->uris),
                          .done = done,
                          .context = context};
    journal->io->random(journal->io, &pack->tag, sizeof pack->tag);
    pack->tag |= 1;
    journal->shelves.packing_tags[pack->replaces] = pack->tag;
    runtime_call_on(journal->runtime, journal->runtime->cold, &pack->call, run_pack, finish_pack);
}

void journal_cancel_packs(struct journal *journal)
{
    journal->shelves.is_cancelled = true;
}
