/* sort_order.h: from the text of `tarn.sort-by` to a table's sort order. Any thread. */
#pragma once

#include "iceberg/metadata.h"

enum {
    SORT_FIELDS_MAX = 16,
    ZORDER_FIELDS_MAX = 8,
    SORT_ORDER_UNSORTED = 0, /* the id that the format reserves */
};

struct sort_field {
    int32_t source_id; /* 0 in a term */
    struct transform transform;
    bool descending;
    bool nulls_last;
};

/* ---- Terms: what the user asked for ---- */

/* `{0}` has none. */
struct sort_terms {
    struct sort_field fields[SORT_FIELDS_MAX];
    char *paths[SORT_FIELDS_MAX]; /* dotted, without quotes */
    size_t count;
    bool is_zorder;
};

/* Reads `country, day(at) desc nulls first` or `zorder(x, y)`; blank text has no terms. Nulls are
 * the lowest values unless the text says otherwise. ERROR_INVALID or ERROR_LIMIT name the place and
 * the remedy, and leave `out` empty. */
bool sort_terms_parse(const char *text, struct sort_terms *out, struct error *err);
void sort_terms_free(struct sort_terms *terms);

/* Parses `text`, and checks it against `schema` unless that is NULL. ERROR_INVALID for a column
 * that has no order. One that does not exist passes: it may be inferred later. */
bool sort_by_check(const char *text, const struct schema *schema, struct error *err);

/* ---- Orders: terms bound to columns ---- */

/* A plain value, with nothing to free. `{0}` is unsorted. */
struct sort_order {
    struct sort_field fields[SORT_FIELDS_MAX];
    size_t count;
    bool is_zorder; /* of two fields or more */
};

/* Makes a field of each term whose column exists and has an order, and leaves out the others. Text
 * that cannot be parsed has no terms. */
void sort_order_bind(const char *text, const struct schema *schema, struct sort_order *out);
bool sort_order_equal(const struct sort_order *a, const struct sort_order *b);
/* Appends the order as sort_terms_parse reads it. */
void sort_order_format(const struct sort_order *order, const struct schema *schema,
                       struct buffer *out);

/* ---- In a table's metadata ----
 *
 * Iceberg cannot describe a z-order, so there it counts as unsorted. */

/* False if the default order has a field that tarn cannot sort by. */
bool sort_order_read_default(const struct metadata *metadata, struct sort_order *out);
/* The id of an equal order; SORT_ORDER_UNSORTED if the table has none. */
int32_t sort_order_find(const struct metadata *metadata, const struct sort_order *order);
/* Binds `text` to the current schema, and makes that the default order. */
void sort_order_set_default(struct metadata *metadata, const char *text);
