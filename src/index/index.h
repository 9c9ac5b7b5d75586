/* index.h: where each key of a table has its row, and that row itself.
 *
 * An index is a cache: it lives in one local folder, and can be deleted and rebuilt from its table.
 * Changes are pending, and visible, until they are committed or rolled back. Calls block; one
 * thread at a time. ERROR_CORRUPT from any call means that it must be rebuilt. After any other
 * failure, roll back. */
#pragma once

#include <stdatomic.h>

#include "base/io.h"

/* A key, as a keyed hash of its values. The bits are uniform. */
struct digest {
    uint64_t high;
    uint64_t low;
};

static inline bool digest_equal(struct digest a, struct digest b)
{
    return a.high == b.high && a.low == b.low;
}

enum { PLACE_DELETED = 0 };

/* A row's data file, by the ledger's number, and its position there. A deleted key has the file
 * PLACE_DELETED, and for a position the second since 1970 from which it may be forgotten. */
struct place {
    uint32_t file;
    uint32_t position;
};

/* The memory that all indexes of a node share. Any thread. */
struct index_budget {
    size_t limit_bytes;
    atomic_size_t used_bytes;
};

struct index_options {
    struct io *io;
    const char *folder; /* copied */
    struct index_budget *budget;
    bool rows_are_hot; /* most changes will read the row that they replace */
};

struct index;

/* Makes an empty one, in place of whatever the folder holds. */
bool index_create(const struct index_options *options, struct index **out, struct error *err);
/* Opens the version that index_prepare stored under `tag`, appends its state to `state`, and
 * deletes all other files. ERROR_NOT_FOUND if there is none. */
bool index_open(const struct index_options *options, const char *tag, struct index **out,
                struct buffer *state, struct error *err);
/* Drops what is pending. Takes NULL. */
void index_close(struct index *index);

struct index_entry {
    struct digest key;
    struct place place;
    struct bytes row; /* any bytes, perhaps none */
};

/* Adds entries with distinct keys, in any order, over what those keys had. They go to disk, so add
 * many at once. Copies the rows, and may reorder the array. */
bool index_add(struct index *index, struct index_entry *entries, size_t count, struct error *err);
/* Forgets every key. */
void index_clear(struct index *index);

/* Rows that have moved to other data files. */
struct index_remapping {
    const uint32_t *files; /* that they have left, in rising order */
    size_t file_count;
    uint64_t row_count; /* roughly */
    /* Changes a place in `files[which]`. False if the row was deleted before it could move. */
    bool (*move)(void *context, size_t which, struct place *place);
    /* Optional. Appends to `suffix` whatever the row at its old place must gain at its end. */
    void (*amend)(void *context, struct place place, struct bytes row, struct buffer *suffix);
    void *context;
};

/* A pending change like any other. It reads and writes the entries of each run that may name one of
 * the files, and no rows unless they are to be amended or would move in a merge. */
bool index_remap(struct index *index, const struct index_remapping *remap, struct error *err);

/* Valid until the index next changes or merges. */
struct index_hit {
    bool found;
    struct place place;
    /* The index's own: where the row is. */
    uint64_t row;
    const struct index_run *run;
};

/* Looks up `count` keys, which may repeat. Many at once cost less for each. A deleted key that may
 * be forgotten is found or not, as merging has it. */
bool index_find(struct index *index, const struct digest *keys, size_t count,
                struct index_hit *hits, struct error *err);
/* Appends the row of a hit that was found. */
bool index_read_row(struct index *index, const struct index_hit *hit, struct buffer *out,
                    struct error *err);
/* Optional, before reading the rows of many hits: if rows have lately come from the disk, asks for
 * all of these at once. */
void index_expect_rows(struct index *index, const struct index_hit *hits, size_t count);

/* Gives up to `*count` keys that are not deleted, the lowest above `after` (or all, for NULL) in
 * order, and sets `*count` to their number: 0 at the end. */
bool index_scan(struct index *index, const struct digest *after, struct digest *keys,
                struct index_hit *hits, size_t *count, struct error *err);

/* Stores the index as it stands, pending changes included, with the caller's `state`, durably and
 * under `tag`. The committed version stays, so after a crash either can be opened. A tag that is
 * used again names the later version. */
bool index_prepare(struct index *index, const char *tag, struct bytes state, struct error *err);
/* Makes the version just prepared the committed one. Deleted keys whose time is before
 * `forget_before_s` may go from now on. */
void index_commit(struct index *index, uint32_t forget_before_s);
/* Returns to the committed version. A prepared one stays on disk until the next index_commit, since
 * a commit with an unknown outcome may have named it. */
void index_rollback(struct index *index);

/* Look-ups stay quick only while added entries are merged. This does about `work_bytes` of that,
 * and keeps its place. index_add does some itself if merging has fallen far behind.
 * An idle index also wants this call when it should hand memory back to others. */
bool index_wants_merging(const struct index *index);
bool index_merge(struct index *index, size_t work_bytes, struct error *err);

uint64_t index_disk_bytes(const struct index *index);
