/* Opens and closes the catalog, and removes topics. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/dropped.h"
#include "catalog/internal.h"
#include "catalog/label.h"
#include "catalog/time_zone.h"
#include "catalog/uses.h"

bool catalog_topic_gone(uint64_t id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "topic %" PRIu64 " has been dropped", id);
}

bool catalog_take_id(struct catalog *catalog, uint64_t *id, struct error *err)
{
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->reserve_id(catalog->metastore, NULL, id, err);
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

static bool load_topic(void *context, const struct topic_row *row, struct error *err)
{
    struct catalog *catalog = context;
    json_t *explicit = json_loads(row->state.settings, 0, NULL);
    const struct topic *topic = NULL;
    struct topic_row named = *row;
    struct dropped dropped = {0};
    bool is_dropped = dropped_parse_name(&named.name, &dropped);
    bool ok = json_is_object(explicit)
                  ? topic_make(&named, explicit, catalog->node_defaults, &topic, err)
                  : error_set(err, ERROR_CORRUPT, "its settings are damaged");
    dropped.topic = topic;
    if (ok && is_dropped)
        dropped_remember(catalog, dropped);
    else if (ok)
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
    TRY(namespaces_load(catalog, err));
    TRY(metastore->list_topics(metastore, load_topic, catalog, err));
    TRY(view_topics_load(catalog, err) && views_load(catalog, err));
    TRY(view_reads_load(catalog, err) && macros_load(catalog, err));
    return folders_sweep_orphans(catalog, err);
}

bool catalog_open(struct metastore *metastore, struct store *store,
                  const struct catalog_options *options, struct catalog **out, struct error *err)
{
    struct catalog *catalog = mem_alloc(sizeof *catalog);
    *catalog = (struct catalog){
        .metastore = metastore,
        .store = store,
        .topics_max = CATALOG_TOPICS_MAX,
        .partitions_max = CATALOG_PARTITIONS_MAX,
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

struct facts catalog_facts(struct catalog *catalog)
{
    return (struct facts){catalog->metastore, &catalog->writing};
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    index_remove_all(catalog);
    map_free(&catalog->dropped, dropped_free);
    for (size_t i = 0; i < STAGED_FOLDERS_MAX; i++)
        free(catalog->staged[i]);
    object_list_free(&catalog->unswept);
    view_reads_free(catalog);
    json_decref(catalog->macros);
    json_decref(catalog->node_defaults);
    json_decref(catalog->uses);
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

static bool drop(struct catalog *catalog, uint64_t topic_id, bool keeps_files, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->writing);
    const struct topic *topics[] = {
        catalog_find_id(catalog, topic_id),
        catalog_find_companion(catalog, topic_id, COMPANION_DEAD_LETTERS),
        catalog_find_companion(catalog, topic_id, COMPANION_CHANGELOG)};
    bool ok = topics[0] ? catalog_check_unused(catalog, topics[0]->name, err) &&
                              catalog->metastore->drop_topic(catalog->metastore, topic_id,
                                                             keeps_files, err)
                        : catalog_topic_gone(topic_id, err);
    if (ok)
        index_remove(catalog, topics, ARRAY_COUNT(topics));
    pthread_mutex_unlock(&catalog->writing);
    pthread_mutex_unlock(&catalog->naming);
    for (size_t i = 0; i < ARRAY_COUNT(topics); i++) {
        if (ok && topics[i] && !keeps_files)
            folders_sweep(catalog, topics[i]->own_folder);
        else if (ok && topics[i])
            label_store(catalog, topics[i], true);
        topic_release(topics[i]);
    }
    return ok;
}

bool catalog_drop(struct catalog *catalog, uint64_t topic_id, struct error *err)
{
    return drop(catalog, topic_id, false, err);
}

bool catalog_unregister(struct catalog *catalog, uint64_t topic_id, struct error *err)
{
    return drop(catalog, topic_id, true, err);
}
