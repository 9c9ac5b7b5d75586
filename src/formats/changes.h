/* changes.h: what the records of a keyed table ask for. row_maker_add_changes makes them. */
#pragma once

#include "base/arena.h"

enum change_op {
    CHANGE_UPSERT,
    CHANGE_DELETE,   /* its row holds the key, and the sequence if the record gave one */
    CHANGE_TRUNCATE, /* has no row, and is its record's only change */
    /* The halves of a change of key, where the new row does not give every column. */
    CHANGE_DEPART, /* a delete, after which the whole row is remembered */
    CHANGE_RECALL, /* its row holds a key that departed, whose columns the next change inherits */
};

struct change {
    enum change_op op;
    uint32_t row;     /* in the maker's rows; no key column is null in it */
    uint32_t ordinal; /* among its record's changes, from 0 */
    /* For an upsert that leaves some columns as they are: a bit for each top-level column, by its
     * index in the schema, set where the record gave a value, a null, or something to rescue.
     * NULL if it replaces the whole row. */
    const uint64_t *given;
    uint64_t record; /* the caller's own */
};

static inline bool change_gives(const struct change *change, size_t column)
{
    return !change->given || (change->given[column / 64] >> (column % 64) & 1);
}

/* `{0}` is empty. */
struct changes {
    struct change *items;
    size_t count;
    size_t capacity;
    struct arena arena; /* for `given` */
};

/* `first` is the index of the first change of the same record. */
static inline void changes_add(struct changes *changes, size_t first, enum change_op op,
                               uint32_t row, const uint64_t *given)
{
    if (UNLIKELY(changes->count == changes->capacity)) {
        changes->capacity = 2 * changes->capacity + 64;
        changes->items = mem_resize(changes->items, changes->capacity, sizeof *changes->items);
    }
    uint32_t ordinal = (uint32_t)(changes->count - first);
    changes->items[changes->count++] =
        (struct change){.op = op, .row = row, .ordinal = ordinal, .given = given};
}

/* Empties the list and keeps its array. */
void changes_clear(struct changes *changes);
void changes_free(struct changes *changes);
