/* Adds partitions to a topic. */
#include "catalog/internal.h"
#include "catalog/label.h"

bool catalog_check_grow(struct catalog *catalog, const struct topic *topic, int32_t count,
                        struct error *err)
{
    if (topic->source_id)
        return error_set(err, ERROR_FORBIDDEN, "\"%s\" has one partition, to keep its order",
                         topic->name);
    if (count <= topic->partition_count || count > TOPIC_PARTITIONS_MAX) {
        error_set(err, ERROR_INVALID, "\"%s\" has %d partition%s, and cannot go to %d", topic->name,
                  topic->partition_count, topic->partition_count == 1 ? "" : "s", count);
        return error_hint(err, "The count can only rise, to at most %d.", TOPIC_PARTITIONS_MAX);
    }
    return clashes_check_partitions(catalog, count - topic->partition_count, err);
}

static bool grow(struct catalog *catalog, const struct topic *topic, int32_t count,
                 struct error *err)
{
    struct topic_row row = topic_to_row(topic);
    row.partition_count = count;
    const struct topic *grown = NULL;
    bool ok = catalog_check_grow(catalog, topic, count, err) &&
              topic_make(&row, topic->explicit_settings, catalog->node_defaults, &grown, err) &&
              catalog->metastore->update_topics(catalog->metastore, &row, 1, err);
    if (ok)
        index_put(catalog, &grown, 1);
    topic_release(grown);
    return ok;
}

bool catalog_grow(struct catalog *catalog, uint64_t topic_id, int32_t count, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->writing);
    const struct topic *topic = catalog_find_id(catalog, topic_id);
    bool ok = topic ? grow(catalog, topic, count, err) : catalog_topic_gone(topic_id, err);
    pthread_mutex_unlock(&catalog->writing);
    pthread_mutex_unlock(&catalog->naming);
    if (ok)
        label_refresh(catalog, topic_id);
    topic_release(topic);
    return ok;
}
