/* internal.h: what the catalog's own files share. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "catalog/catalog.h"
#include "metastore/metastore.h"

struct catalog {
    struct metastore *metastore;
    struct store *store;
    json_t *node_defaults;
    int32_t default_partition_count;
    struct owner owner;
    char cluster_id[CLUSTER_ID_TEXT_BYTES];

    /* Locks are taken in this order. */
    pthread_mutex_t naming;  /* across a whole create, and a drop's row, so that checks stay true */
    pthread_mutex_t writing; /* across a metastore call and the change in memory that mirrors it */
    pthread_mutex_t index;   /* guards all below; never held during I/O */

    struct map by_id; /* holds one reference to each topic */
    struct map by_name;
    struct map by_uuid;
    struct map by_table;   /* keyed by names_key */
    struct map namespaces; /* keyed by names_key; `struct namespace_use` */
    size_t topic_count;    /* companions aside */
    size_t partition_count;
};

/* A topic with one reference. It copies the row but for its settings' text, and shares the two
 * objects, which nobody may change from then on. Fails as settings_read does. */
bool topic_make(const struct topic_row *row, const json_t *explicit, const json_t *node_defaults,
                const struct topic **out, struct error *err);

/* Adds the topics, or replaces those with their ids, all at one moment. Retains them. */
void index_put(struct catalog *catalog, const struct topic *const *topics, size_t count);
/* The same for taking topics out. Skips NULL. */
void index_remove(struct catalog *catalog, const struct topic *const *topics, size_t count);
void index_remove_all(struct catalog *catalog);
/* The name's own faults, then ERROR_EXISTS or ERROR_CONFLICT for what is there now. */
bool index_check_name(struct catalog *catalog, const char *name, struct error *err);
bool index_check_room(struct catalog *catalog, int32_t partition_count, struct error *err);

/* Blocks. Deletes an orphan's files and then forgets it. What fails is logged, and left for the
 * next open. Call without `writing`. */
void catalog_sweep(struct catalog *catalog, const char *location);
/* Fills `err` with ERROR_NOT_FOUND, and returns false. */
bool catalog_topic_gone(uint64_t id, struct error *err);
