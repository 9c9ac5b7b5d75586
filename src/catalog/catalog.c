/* Opens and closes the catalog, and removes topics. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/time_zone.h"
#include "storage/store.h"

bool catalog_topic_gone(uint64_t id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "topic %" PRIu64 " has been dropped", id);
}

void catalog_sweep(struct catalog *catalog, const char *location)
{
    struct error err;
    /* A folder outside the store belongs to the data folder that this one was copied from. */
    bool ok = store_delete_under(catalog->store, location, &err) || err.code == ERROR_FORBIDDEN;
    if (ok) {
        pthread_mutex_lock(&catalog->writing);
        ok = catalog->metastore->forget_orphan(catalog->metastore, location, &err);
        pthread_mutex_unlock(&catalog->writing);
    }
    if (!ok)
        log_error(&err, "\"%s\" will be removed at the next start", location);
}

struct locations {
    char **items;
    size_t count;
};

static void note_orphan(void *context, const char *location)
{
    struct locations *orphans = context;
    *ARRAY_PUSH(orphans->items, orphans->count) = mem_strdup(location);
}

static bool sweep_orphans(struct catalog *catalog, struct error *err)
{
    struct locations orphans = {0};
    bool ok = catalog->metastore->list_orphans(catalog->metastore, note_orphan, &orphans, err);
    for (size_t i = 0; i < orphans.count; i++) {
        catalog_sweep(catalog, orphans.items[i]);
        free(orphans.items[i]);
    }
    free(orphans.items);
    return ok;
}

static bool load_topic(void *context, const struct topic_row *row, struct error *err)
{
    struct catalog *catalog = context;
    json_t *explicit = json_loads(row->state.settings, 0, NULL);
    const struct topic *topic = NULL;
    bool ok = json_is_object(explicit)
                  ? topic_make(row, explicit, catalog->node_defaults, &topic, err)
                  : error_set(err, ERROR_CORRUPT, "its settings are damaged");
    if (ok)
        index_put(catalog, &topic, 1);
    topic_release(topic);
    json_decref(explicit);
    return ok || error_wrap(err, "stored topic \"%s\"", row->name);
}

static bool load(struct catalog *catalog, const struct catalog_options *options, struct error *err)
{
    struct metastore *metastore = catalog->metastore;
    struct claim claim;
    time_zones_load();
    TRY(settings_apply_changes(NULL, options->node_defaults, NULL, &catalog->node_defaults, err));
    /* The claim is a write, so it also settles any change whose outcome was unknown. */
    TRY(metastore->claim(metastore, options->node_id, &claim, err));
    catalog->owner = (struct owner){options->node_id, claim.epoch};
    memcpy(catalog->cluster_id, claim.cluster_id, sizeof claim.cluster_id);
    TRY(metastore->list_topics(metastore, load_topic, catalog, err));
    return sweep_orphans(catalog, err);
}

bool catalog_open(struct metastore *metastore, struct store *store,
                  const struct catalog_options *options, struct catalog **out, struct error *err)
{
    struct catalog *catalog = mem_alloc(sizeof *catalog);
    *catalog = (struct catalog){
        .metastore = metastore,
        .store = store,
        .default_partition_count = options->partition_count > 0 ? options->partition_count : 1,
        .naming = PTHREAD_MUTEX_INITIALIZER,
        .writing = PTHREAD_MUTEX_INITIALIZER,
        .index = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!load(catalog, options, err)) {
        catalog_close(catalog);
        return false;
    }
    *out = catalog;
    return true;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    index_remove_all(catalog);
    json_decref(catalog->node_defaults);
    free(catalog);
}

struct owner catalog_owner(struct catalog *catalog, uint64_t topic_id)
{
    (void)topic_id; /* One node owns them all. */
    return catalog->owner;
}

const char *catalog_cluster_id(const struct catalog *catalog)
{
    return catalog->cluster_id;
}

const json_t *catalog_node_defaults(const struct catalog *catalog)
{
    return catalog->node_defaults;
}

bool catalog_drop(struct catalog *catalog, uint64_t topic_id, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->writing);
    const struct topic *topics[] = {
        catalog_find_id(catalog, topic_id),
        catalog_find_companion(catalog, topic_id, COMPANION_DEAD_LETTERS),
        catalog_find_companion(catalog, topic_id, COMPANION_CHANGELOG)};
    bool ok = topics[0] ? catalog->metastore->drop_topic(catalog->metastore, topic_id, err)
                        : catalog_topic_gone(topic_id, err);
    if (ok)
        index_remove(catalog, topics, ARRAY_COUNT(topics));
    pthread_mutex_unlock(&catalog->writing);
    pthread_mutex_unlock(&catalog->naming);
    for (size_t i = 0; i < ARRAY_COUNT(topics); i++) {
        if (ok && topics[i])
            catalog_sweep(catalog, topics[i]->location);
        topic_release(topics[i]);
    }
    return ok;
}
