/* lookup.h: the current rows of a keyed table, by key, from the node's index. Calls block.
 *
 * A call sees every record that was acknowledged before it, and of transactions those committed. */
#pragma once

#include "catalog/keying.h"
#include "columns/rows.h"
#include "jobs/flow/lookup_cache.h"

/* `{0}` is a closed one. */
struct flow_lookup {
    struct schema *schema; /* the table's, with tarn's own columns; COLUMN_KAFKA is always null */
    /* In the order of tarn.key. None until the table has them all. */
    const struct field *key[KEY_COLUMNS_MAX];
    size_t key_count;
    uint64_t asked_count; /* keys that have gone to the node */

    struct client *client;
    const char *topic;
    char *path;
    struct buffer layout; /* the schema and key, as the node sent them */
    struct speller *speller;
    struct lookup_cache cache;
    struct buffer missed; /* the keys to ask for, each with a comma after it */
    struct buffer request;
    struct buffer answer;
};

/* `topic` must outlive it. ERROR_INVALID for a table with no key. Close it after a failure too. */
bool flow_lookup_open(struct flow_lookup *lookup, struct client *client, const char *topic,
                      struct error *err);
void flow_lookup_close(struct flow_lookup *lookup);

/* From now on rows may come from a cache of up to `bytes_max`. flow_lookup_run then sees what was
 * acknowledged before the last call of this. ERROR_CONFLICT as below. */
bool flow_lookup_refresh(struct flow_lookup *lookup, size_t bytes_max, struct error *err);

/* Appends to `found`, in no order, the rows that the first `count` keys have. `key[i]` holds values
 * for `lookup->key[i]`, and a key with a null has no row. The schema of `found` is
 * `lookup->schema`, or a copy with fewer columns.
 *
 * ERROR_CONFLICT if the table's columns have changed since flow_lookup_open. ERROR_LIMIT once
 * `found` has passed `bytes_max`, with more than one row. */
bool flow_lookup_run(struct flow_lookup *lookup, const struct column *const *key, uint32_t count,
                     struct rows *found, size_t bytes_max, struct error *err);
