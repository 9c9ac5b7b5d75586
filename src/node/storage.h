/* storage.h: a node's store, as its settings and its tables say. */
#pragma once

#include <pthread.h>

#include "node/config.h"
#include "node/folder.h"

/* Start with a zeroed one. */
struct storage {
    struct store *store;
    struct s3 *s3; /* NULL, like the next three, if no root is remote */
    struct cache *cache;
    const char *s3_folder;   /* for s3_open */
    const char *s3_settings; /* as s3_settings_format gives them */

    pthread_t sweeper;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    bool is_sweeping;
};

/* Blocks. Refuses a store that is not where the tables are, that is another node's, or that
 * refuses the node; one that does not answer is tried again later. Close it either way. */
bool storage_open(struct storage *storage, const struct node_config *config,
                  struct data_folder *folder, struct error *err);
/* From now on, a store that does not answer holds nothing up for long. Does not block. */
void storage_hurry(struct storage *storage);
void storage_close(struct storage *storage);
