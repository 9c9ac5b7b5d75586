/* The catalog in memory: all that is answered without I/O. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "catalog/internal.h"
#include "catalog/names.h"

/* Bounds the time that one mistyped name can take from the loop. */
enum { SUGGESTION_TOPICS_MAX = 1000 };

static void take_out(struct catalog *catalog, const struct topic *topic)
{
    struct name_key key;
    map_remove(&catalog->by_name, bytes_of(topic->name));
    map_remove(&catalog->by_table, names_key(topic->namespace_name, topic->table_name, &key));
    map_remove(&catalog->by_flat, names_flat_key(topic->name, &key));
    if (topic->settings.has_table)
        namespaces_leave(catalog, topic->namespace_name);
    if (!topic->source_id) {
        catalog->topic_count--;
        catalog->partition_count -= (size_t)topic->partition_count;
    }
    topic_release(topic);
}

void index_put(struct catalog *catalog, const struct topic *const *topics, size_t count)
{
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < count; i++) {
        struct topic *topic = (struct topic *)topic_retain(topics[i]);
        struct name_key key;
        changes_note(catalog, topic->id);
        if (topic->settings.has_table)
            namespaces_use(catalog, topic->namespace_name);
        const struct topic *old = map_put(&catalog->by_id, MAP_KEY(topic->id), topic);
        catalog->roster += !old || old->partition_count != topic->partition_count ||
                           strcmp(old->name, topic->name) != 0;
        if (old)
            take_out(catalog, old);
        map_put(&catalog->by_name, bytes_of(topic->name), topic);
        map_put(&catalog->by_uuid, MAP_KEY(topic->uuid), topic);
        map_put(&catalog->by_table, names_key(topic->namespace_name, topic->table_name, &key),
                topic);
        map_put(&catalog->by_flat, names_flat_key(topic->name, &key), topic);
        if (!topic->source_id) {
            catalog->topic_count++;
            catalog->partition_count += (size_t)topic->partition_count;
        }
    }
    pthread_mutex_unlock(&catalog->index);
}

void index_remove(struct catalog *catalog, const struct topic *const *topics, size_t count)
{
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < count; i++) {
        const struct topic *topic =
            topics[i] ? map_remove(&catalog->by_id, MAP_KEY(topics[i]->id)) : NULL;
        if (!topic)
            continue;
        changes_note(catalog, topic->id);
        catalog->roster++;
        map_remove(&catalog->by_uuid, MAP_KEY(topic->uuid));
        take_out(catalog, topic);
    }
    pthread_mutex_unlock(&catalog->index);
}

uint64_t catalog_roster(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->index);
    uint64_t roster = catalog->roster;
    pthread_mutex_unlock(&catalog->index);
    return roster;
}

static void release_value(void *topic)
{
    topic_release(topic);
}

void index_remove_all(struct catalog *catalog)
{
    map_free(&catalog->by_name, NULL);
    map_free(&catalog->by_uuid, NULL);
    map_free(&catalog->by_table, NULL);
    map_free(&catalog->by_flat, NULL);
    map_free(&catalog->views, free);
    map_free(&catalog->changed, NULL);
    view_topics_free(catalog);
    namespaces_free(catalog);
    map_free(&catalog->by_id, release_value);
}

static const struct topic *find(struct catalog *catalog, const struct map *map, struct bytes key)
{
    pthread_mutex_lock(&catalog->index);
    const struct topic *topic = map_get(map, key);
    if (topic)
        topic_retain(topic);
    pthread_mutex_unlock(&catalog->index);
    return topic;
}

const struct topic *catalog_find(struct catalog *catalog, struct bytes name)
{
    return name.size ? find(catalog, &catalog->by_name, name) : NULL;
}

const struct topic *catalog_find_id(struct catalog *catalog, uint64_t id)
{
    return find(catalog, &catalog->by_id, MAP_KEY(id));
}

const struct topic *catalog_find_uuid(struct catalog *catalog, const uint8_t uuid[UUID_BYTES])
{
    return find(catalog, &catalog->by_uuid, bytes_make(uuid, UUID_BYTES));
}

const struct topic *catalog_find_table(struct catalog *catalog, const char *namespace_name,
                                       const char *table_name)
{
    struct name_key key;
    const struct topic *topic =
        find(catalog, &catalog->by_table, names_key(namespace_name, table_name, &key));
    if (topic && strcmp(topic->namespace_name, namespace_name) == 0 &&
        strcmp(topic->table_name, table_name) == 0)
        return topic;
    topic_release(topic);
    return NULL;
}

const struct topic *catalog_find_flat(struct catalog *catalog, struct identifier flat)
{
    struct name_key key;
    struct flat_name name;
    const struct topic *topic =
        find(catalog, &catalog->by_flat, names_key(flat.namespace_name, flat.name, &key));
    if (!topic)
        return NULL;
    names_split(topic->name, &name);
    if (strcmp(name.namespace_name, flat.namespace_name) == 0 && strcmp(name.table, flat.name) == 0)
        return topic;
    topic_release(topic);
    return NULL;
}

const struct topic *catalog_find_companion(struct catalog *catalog, uint64_t source_id,
                                           enum companion companion)
{
    const struct topic *found = NULL;
    /* The lock is held across both steps, or a rename could come between. */
    pthread_mutex_lock(&catalog->index);
    const struct topic *source = map_get(&catalog->by_id, MAP_KEY(source_id));
    if (source) {
        char name[2 * NAME_BYTES];
        snprintf(name, sizeof name, "%s%s", source->name, companion_suffix(companion));
        found = map_get(&catalog->by_name, bytes_of(name));
    }
    found = found && found->source_id == source_id ? topic_retain(found) : NULL;
    pthread_mutex_unlock(&catalog->index);
    return found;
}

bool catalog_unknown_topic(struct catalog *catalog, const char *name, struct error *err)
{
    error_set(err, ERROR_NOT_FOUND, "there is no topic \"%.300s\"", name);
    struct nearest nearest = {.typed = name};
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->by_name.count && i < SUGGESTION_TOPICS_MAX; i++)
        nearest_offer(&nearest, (const char *)catalog->by_name.entries[i].key.data);
    if (map_get(&catalog->view_topics_by_name, bytes_of(name)))
        error_hint(err, "That is a view: read it with `tarn sql` or a Kafka consumer.");
    else if (nearest_is_close(&nearest))
        error_hint(err, "Did you mean \"%s\"?", nearest.best);
    else
        error_hint(err, "`tarn tables` lists the topics.");
    pthread_mutex_unlock(&catalog->index);
    return false;
}

static int compare_topics(const void *a, const void *b)
{
    return strcmp((*(const struct topic *const *)a)->name, (*(const struct topic *const *)b)->name);
}

struct topic_list catalog_list(struct catalog *catalog, const char *namespace_name)
{
    struct topic_list list = {0};
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->by_id.count; i++) {
        const struct topic *topic = catalog->by_id.entries[i].value;
        if (!namespace_name || strcmp(topic->namespace_name, namespace_name) == 0)
            *ARRAY_PUSH(list.topics, list.count) = topic_retain(topic);
    }
    pthread_mutex_unlock(&catalog->index);
    if (list.count > 1)
        qsort(list.topics, list.count, sizeof(const struct topic *), compare_topics);
    return list;
}
