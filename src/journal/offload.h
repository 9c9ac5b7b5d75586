/* offload.h: entries that have left the journal's files for the store. docs/offloading.md has the
 * whole story.
 *
 * A parcel is one object with some of one topic's entries, and a shelf is a topic's parcels.
 * Readers turn to the shelves for positions before the first segment. So the first segment may be
 * discarded once its entries are in parcels, but any other only when nobody needs them.
 *
 * Changes become durable with the next checkpoint, and only then is a dropped parcel deleted. Call
 * on the loop unless a comment says otherwise, and only if the journal has a store. */
#pragma once

#include "journal/journal.h"

/* Parcels lie in ROOT/offloaded/TOPIC_ID. */
#define OFFLOAD_AREA "offloaded"

enum { PARCEL_ITEMS_MAX = 2 * JOURNAL_SEGMENT_ENTRIES_MAX, PARCEL_MASK_BYTES = 32 };

struct parcel_item {
    uint64_t position;
    uint32_t offset, size; /* in the object */
    int64_t append_ms;
    struct journal_key key;
};

static inline struct position parcel_item_end(const struct parcel_item *item)
{
    return (struct position){item->position + item->size};
}

struct parcel {
    uint64_t topic_id;
    uint64_t tag; /* random, so that no name is used twice */
    struct position start, end;
    uint32_t size; /* of its entries */
    uint32_t item_count;
    int64_t first_ms, last_ms;             /* the least and the greatest time of an append */
    int64_t time_max_ms;                   /* the greatest of its keys' */
    uint8_t partitions[PARCEL_MASK_BYTES]; /* a bit for each, by its number's low byte */

    /* The owner's notes, which start at zero and are not stored. */
    bool has_expired;
    int64_t oldest_kept_ms;

    /* Under the journal's lock. */
    struct parcel_item *items; /* by position; a cache, which stays while anybody holds it */
    unsigned holder_count;
    int64_t used_ms;
    uint64_t dropped_in; /* the first edition of the list that lacks it */
};

struct shelf {
    uint64_t topic_id;
    struct parcel **parcels; /* by position; never none */
    size_t count;
};

/* These last until the next change. */
size_t journal_shelf_count(const struct journal *journal);
const struct shelf *journal_shelf_at(const struct journal *journal, size_t index);
const struct shelf *journal_shelf(const struct journal *journal, uint64_t topic_id); /* or NULL */
/* The index of the first parcel that ends after `position`, or the count. */
size_t shelf_find(const struct shelf *shelf, struct position position);

/* Takes `count` parcels off a shelf, which goes with its last. */
void journal_drop_parcels(struct journal *journal, uint64_t topic_id, size_t first, size_t count);

/* Blocks; any thread, while the parcel is on its shelf. Gives its items, until parcel_close. */
bool parcel_open(struct journal *journal, struct parcel *parcel, const struct parcel_item **out,
                 struct error *err);
void parcel_close(struct journal *journal, struct parcel *parcel);

/* ---- Making parcels ---- */

/* What goes into one: the topic's entries that end after `after`, and that either end after
 * `committed` or reach their partition's log start. */
struct pack_order {
    uint64_t topic_id;
    struct position after;
    struct position committed;
    int64_t *log_starts;
    int32_t partition_count;
    /* Without `until`, whole sealed segments are taken, from the first until there is this much. */
    uint64_t bytes_wanted;
    /* With it, the new parcel replaces those from `after` to here. They must lie before the first
     * segment, and stay on the shelf meanwhile. */
    struct position until;
};

/* False until a checkpoint says that there may be parcels. A journal that never had any so asks
 * nothing of the store. */
bool journal_may_pack(struct journal *journal);
/* Takes the orders, of which either all or none have `until`, with their log starts. One pack of
 * each kind may run at a time. `done` gets NULL once all are on their shelves; otherwise none is.
 */
void journal_pack(struct journal *journal, struct pack_order *orders, size_t count,
                  void (*done)(void *context, const struct error *err), void *context);
/* Makes packs fail soon, for a stop. */
void journal_cancel_packs(struct journal *journal);

struct offload_usage {
    uint64_t bytes, parcel_count;
    uint64_t written_bytes, read_bytes; /* since the start */
};

struct offload_usage journal_offload_usage(const struct journal *journal);
