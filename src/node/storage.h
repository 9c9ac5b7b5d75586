/* storage.h: a node's store, as its settings and its tables say. */
#pragma once

#include <pthread.h>

#include "node/config.h"
#include "node/folder.h"

/* Start with a zeroed one. */
struct storage {
    struct store *store;
    const char *claim; /* as store_format_claim gave it, if the start could not make it */
    struct s3 *s3;     /* NULL, like the next three, if no root is remote */
    struct cache *cache;
    const char *s3_folder;   /* for s3_open */
    const char *s3_settings; /* as s3_settings_format gives them */

    pthread_t sweeper;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    bool is_sweeping;
};

/* Blocks. Refuses a store that is not where the tables are, that is another node's, or that
 * refuses a node that has yet to use it. Any other is tried again later. Close it either way. */
bool storage_open(struct storage *storage, const struct node_config *config,
                  struct data_folder *folder, struct error *err);
/* For `tarn move`: a store at another root, which is not yet claimed. `root` is from
 * storage_choose. Close `*out` either way, and before the storage. It empties the staging folder.
 */
bool storage_open_other(struct storage *storage, const struct node_config *config,
                        struct data_folder *folder, const char *root, bool is_writable,
                        struct store **out, struct error *err);
/* For those who only read a stopped node's storage: its root, and a client if a root is remote. */
bool storage_find(const struct node_config *config, struct data_folder *folder, const char **root,
                  struct s3 **s3, struct error *err);
/* From now on, a store that does not answer holds nothing up for long. Does not block. */
void storage_hurry(struct storage *storage);
void storage_close(struct storage *storage);

/* The root that `asked` stands for: the folder's `store` itself for that or for NULL. */
bool storage_choose(struct data_folder *folder, const char *asked, const char **out,
                    struct error *err);

enum place_relation { PLACES_APART, PLACES_NESTED, PLACES_SAME };

/* Of two paths or URIs, with links followed. */
enum place_relation storage_relate(struct arena *arena, const char *a, const char *b);
