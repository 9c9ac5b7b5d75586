/* index_filler.h: makes a key index in a worker, an entry at a time. Calls block. */
#pragma once

#include "base/map.h"
#include "jobs/table_reader.h"
#include "table/key.h"
#include "table/ledger.h"
#include "table/reindex.h"

/* Zero it and set `site`. */
struct index_filler {
    const struct job_site *site;
    struct reindex_order order;
    struct topic topic; /* only its UUID and settings */
    struct index_budget budget;
    struct index *index;
    /* Unless NULL, decides between a new entry and one that its key has: true for the new one. */
    bool (*replaces)(void *context, const struct index_entry *old, const struct index_entry *entry);
    void *context;
    bool compares_rows; /* otherwise `old` may come without its row */

    /* The next index_add. */
    struct index_entry *entries;
    size_t entry_count;
    struct buffer rows; /* those of the entries, in order; their `data` is not yet set */
};

/* Reads the order, from JSON that must outlive the filler, and makes an empty index. */
bool filler_open(struct index_filler *filler, json_t *order, struct error *err);
/* In its place, for a filler that has its topic's settings and no order. */
bool filler_create(struct index_filler *filler, const char *folder, struct error *err);
void filler_close(struct index_filler *filler);

/* Opens a reader for a keyed table, and a hasher for its rows. Takes over `metadata`. */
bool filler_open_reader(const struct index_filler *filler, struct metadata *metadata,
                        struct table_reader *reader, struct key_hasher *hasher, struct error *err);
/* Scans the ledger of the reader's snapshot. `*numbers`, for the caller to free, has its number for
 * each of the reader's files. */
bool filler_make_ledger(const struct index_filler *filler, struct table_reader *reader,
                        struct ledger **ledger, uint32_t **numbers, struct error *err);
/* Deletes those of `positions` that the file has, which has that number in the ledger. */
void filler_delete_rows(struct ledger *ledger, uint32_t number, const struct source_file *file,
                        const roaring_bitmap_t *positions);

/* The entry's row is what `rows` holds from `row_start` on. Without `replaces`, of the entries for
 * one key the last stands. */
bool filler_add(struct index_filler *filler, struct digest key, struct place place,
                size_t row_start, struct error *err);
/* The same with a copy of `row`. */
bool filler_add_row(struct index_filler *filler, struct digest key, struct place place,
                    struct bytes row, struct error *err);
/* Adds the reader's rows, and counts them in `*count`. ERROR_INVALID for one with no key. */
bool filler_add_rows(struct index_filler *filler, struct table_reader *reader,
                     struct key_hasher *hasher, const uint32_t *numbers, uint64_t *count,
                     struct error *err);
typedef bool filler_visit(void *context, struct digest key, uint32_t until_s, struct bytes row,
                          struct error *err);
/* Visits the tombstones of the reader's snapshot, the oldest first. Uses up the reader's rows. */
bool filler_visit_tombstones(const struct index_filler *filler, struct table_reader *reader,
                             struct key_hasher *hasher, filler_visit *visit, void *context,
                             struct error *err);
/* Stores the last entries, and merges. */
bool filler_finish(struct index_filler *filler, struct error *err);
