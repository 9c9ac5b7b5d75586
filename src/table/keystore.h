/* keystore.h: a keyed table's index and ledger, which open, commit and roll back together.
 * Calls block; one thread at a time. */
#pragma once

#include "catalog/catalog.h"
#include "table/ledger.h"

/* `{0}` is closed. */
struct keystore {
    struct index *index;
    struct ledger *ledger;
    int64_t row_count; /* as last committed */
    bool is_damaged;
};

/* Where a topic's index is, its delta and the scratch index of rivals.h, under the node's index
 * folder. The caller frees them. */
char *keystore_folder(const char *index_folder, uint64_t topic_id);
char *keystore_delta_folder(const char *index_folder, uint64_t topic_id);
char *keystore_rivals_folder(const char *index_folder, uint64_t topic_id);

struct keystore_place {
    struct store *store;
    const char *index_folder;
    struct index_budget *budget;
};

/* ERROR_NOT_FOUND if the index is missing, damaged or of another state, so must be rebuilt. */
bool keystore_open(struct keystore *keystore, const struct keystore_place *place,
                   const struct topic *topic, const struct metadata *committed, struct error *err);
/* For a table with no snapshot. */
bool keystore_create(struct keystore *keystore, const struct keystore_place *place,
                     uint64_t topic_id, const struct settings *settings, struct error *err);
/* Roll back first. Deletes a damaged index. */
void keystore_close(struct keystore *keystore, const struct keystore_place *place,
                    uint64_t topic_id);

/* Of a closed index. A failure is only logged. */
void keystore_delete(const struct keystore_place *place, uint64_t topic_id);
void keystore_delete_delta(const struct keystore_place *place, uint64_t topic_id);
/* Whether, under these settings, every change needs the row that it replaces. */
bool keystore_rows_are_hot(const struct settings *settings);
/* Whether records make changelog records now. */
bool keystore_feeds_changelog(const struct settings *settings);

/* Call when an index call has failed with `err`. Returns false. */
bool keystore_failed(struct keystore *keystore, struct error *err);

/* Forgets all that is pending. Files that only live reads needed go to `retired`. */
void keystore_rollback(struct keystore *keystore, struct object_list *retired);

/* Stores the index, and `ledger`, as the version for a commit that is about to be made. */
bool keystore_prepare(struct keystore *keystore, const struct ledger *ledger,
                      struct position position, const struct metadata *metadata, struct error *err);
/* Once that commit is made. Unless `*ledger` is NULL it is exchanged for the old one, whose live
 * files go to `retired`. `forget_before_s` is as for index_commit. */
void keystore_commit(struct keystore *keystore, struct ledger **ledger, int64_t row_count,
                     uint32_t forget_before_s, struct object_list *retired);

/* Reads all of the stored index of that commit, and changes nothing. ERROR_NOT_FOUND if there is
 * none; ERROR_CORRUPT if it is damaged or does not fit the table. */
bool keystore_check(struct store *store, const char *index_folder, uint64_t topic_id,
                    struct position position, const struct metadata *committed, struct error *err);
