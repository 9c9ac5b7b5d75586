/* multiset.h: how often each value occurs, in the values' order. It is a B-tree whose root the
 * caller keeps, and whose other pages are in a stash. So a change reads and writes a few small
 * pages, however many values there are. An empty root is an empty multiset, with no page left.
 *
 * PAGE, part of a view's state. A byte with its height, 0 for a leaf, and one or more entries in
 * order: a varint size, a value and a varint number. In a leaf that is the value's count. Above, it
 * is the page with the values from this one up to the next entry's, and the first entry also has
 * all below. A page's id is 'p' and its number as a varint. Pages split, and go when empty. */
#pragma once

#include "jobs/flow/view/stash.h"

/* What all multisets of a view share. */
struct pages {
    struct stash *stash;
    uint64_t made_count; /* numbers are never used again */
    struct buffer scratch;
};

enum multiset_step {
    MULTISET_ADD,
    MULTISET_REMOVE,
    MULTISET_MARK, /* adds a value only if it is new, where none is ever removed */
};

/* `*is_edge` says whether the value has now come for the first time, or gone for the last. */
bool multiset_change(struct pages *pages, struct buffer *root, struct bytes value,
                     enum multiset_step step, bool *is_edge, struct error *err);
/* The least or greatest value of one that is not empty. Valid until it changes. */
bool multiset_end(struct pages *pages, const struct buffer *root, bool is_greatest,
                  struct bytes *out, struct error *err);

/* Those two fetch one page at a time. These have the stash want the next that they would need, so
 * that many can be fetched together. */
void multiset_want(struct pages *pages, const struct buffer *root, struct bytes value);
void multiset_want_end(struct pages *pages, const struct buffer *root, bool is_greatest);
