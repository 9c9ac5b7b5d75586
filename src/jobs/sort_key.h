/* sort_key.h: a row's place in a sort order, as bytes that compare with memcmp. One thread at a
 * time. */
#pragma once

#include "iceberg/sort_order.h"

enum { SORT_TEXT_BYTES_MAX = 1024 }; /* strings and binary compare by this much of their start */

/* How the values of a z-order's columns are spread. The curve interleaves each value's rank among
 * a sample of its column, so every column counts alike, whatever its type, range and skew. */
struct zorder;

/* For about `row_count` rows. `order` must outlive it. */
struct zorder *zorder_new(const struct sort_order *order, uint64_t row_count);
/* Show it all the rows, with at least the order's columns, and then seal it. */
void zorder_sample(struct zorder *zorder, const struct rows *rows);
void zorder_seal(struct zorder *zorder);
void zorder_free(struct zorder *zorder); /* takes NULL */

struct sort_keyer {
    const struct sort_order *order;
    const struct zorder *zorder;
    const struct column *columns[SORT_FIELDS_MAX];
};

/* Valid until rows_free. `zorder` is sealed, or NULL for a plain order. */
void sort_keyer_init(struct sort_keyer *keyer, const struct sort_order *order,
                     const struct zorder *zorder, const struct rows *rows);
/* Appends the key of one row. No key is the start of another. */
void sort_keyer_key(const struct sort_keyer *keyer, uint32_t row, struct buffer *out);
