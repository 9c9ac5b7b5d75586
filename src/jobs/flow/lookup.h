/* lookup.h: the current rows of a keyed table, by key, from the node's index. Calls block.
 *
 * A call sees every record that was acknowledged before it, and of transactions those committed. */
#pragma once

#include "catalog/keying.h"
#include "columns/rows.h"

struct client;

/* `{0}` is a closed one. */
struct flow_lookup {
    struct schema *schema; /* the table's, with tarn's own columns; COLUMN_KAFKA is always null */
    /* In the order of tarn.key. None until the table has them all. */
    const struct field *key[KEY_COLUMNS_MAX];
    size_t key_count;

    struct client *client;
    const char *topic;
    char *path;
    struct buffer layout; /* the schema and key, as the node sent them */
    struct buffer request;
    struct buffer answer;
};

/* `topic` must outlive it. ERROR_INVALID for a table with no key. Close it after a failure too. */
bool flow_lookup_open(struct flow_lookup *lookup, struct client *client, const char *topic,
                      struct error *err);
void flow_lookup_close(struct flow_lookup *lookup);

/* Appends to `found`, in order, the rows that the first `count` keys have. `key[i]` holds values
 * for `lookup->key[i]`, and a key with a null has no row. The schema of `found` is
 * `lookup->schema`, or a copy with fewer columns. ERROR_CONFLICT  the table's columns have changed
 * since flow_lookup_open ERROR_LIMIT     `found` has passed `bytes_max`, with more than one row */
bool flow_lookup_run(struct flow_lookup *lookup, const struct column *const *key, uint32_t count,
                     struct rows *found, size_t bytes_max, struct error *err);
