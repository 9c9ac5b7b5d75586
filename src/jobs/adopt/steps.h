/* steps.h: the steps of an adoption. Calls block. */
#pragma once

#include "jobs/index_filler.h"

/* Gives the current metadata file of the order's source, for the caller to free. */
bool adopt_locate(struct store *store, const json_t *order, char **out, struct error *err);
/* Gives the name of the highest-numbered metadata file beside `file`, for the caller to free, if
 * its number is higher than that of `file`; otherwise NULL. */
char *adopt_find_newer(struct store *store, const char *file);
/* ERROR_FORBIDDEN, with the remedy, unless the file lies under one of storage.roots. */
bool adopt_check_place(const struct store *store, const char *uri, struct error *err);

enum { OBSTACLES_MAX = 8 };

/* Of the current snapshot. `{0}` is empty. */
struct inspection {
    int64_t file_count;
    int64_t size_bytes;
    int64_t equality_count;                /* of delete files */
    struct error obstacles[OBSTACLES_MAX]; /* one for each remedy */
    size_t obstacle_count;
};

/* Reads the manifests, and notes what tarn could not read or write. */
void adopt_inspect(struct store *store, const struct metadata *metadata, struct inspection *out);
void inspection_add(struct inspection *inspection, const struct error *obstacle);

/* The rows that must go before tarn can take the table over. Zero it, and set the filler's site
 * and its topic's settings. */
struct settlement {
    struct index_filler filler;
    struct table_reader reader;
    struct key_hasher hasher;
    const struct field *sequence; /* or NULL */
    struct ledger *ledger;
    uint32_t *numbers;
    char *index_folder;
    int64_t duplicate_count;
};

/* Finds the rows that equality deletes take and, with a key, all but the winner of each key. It
 * only reads the table, which must have a snapshot. ERROR_INVALID for a row with no key. */
bool settlement_find(struct settlement *settlement, const struct metadata *metadata,
                     struct error *err);
/* Adds a snapshot that deletes them by position, with its files in the metadata's location. */
bool settlement_commit(struct settlement *settlement, struct metadata *metadata,
                       struct object_list *written, struct error *err);
void settlement_free(struct settlement *settlement);
