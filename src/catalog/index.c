/* The catalog in memory: all that is answered without I/O. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "catalog/internal.h"
#include "catalog/names.h"

/* Bounds the time that one mistyped name can take from the loop. */
enum { SUGGESTION_TOPICS_MAX = 1000 };

struct namespace_use {
    size_t topic_count;
    char name[];
};

static void add_to_totals(struct catalog *catalog, const struct topic *topic)
{
    struct name_key storage;
    struct bytes key = names_key(topic->namespace_name, "", &storage);
    struct namespace_use *use = map_get(&catalog->namespaces, key);
    if (!use) {
        size_t size = strlen(topic->namespace_name) + 1;
        use = mem_zalloc(1, sizeof *use + size);
        memcpy(use->name, topic->namespace_name, size);
        map_put(&catalog->namespaces, key, use);
    }
    use->topic_count++;
    if (!topic->source_id) {
        catalog->topic_count++;
        catalog->partition_count += (size_t)topic->partition_count;
    }
}

static void take_from_totals(struct catalog *catalog, const struct topic *topic)
{
    struct name_key storage;
    struct bytes key = names_key(topic->namespace_name, "", &storage);
    struct namespace_use *use = map_get(&catalog->namespaces, key);
    if (--use->topic_count == 0)
        free(map_remove(&catalog->namespaces, key));
    if (!topic->source_id) {
        catalog->topic_count--;
        catalog->partition_count -= (size_t)topic->partition_count;
    }
}

void index_put(struct catalog *catalog, const struct topic *const *topics, size_t count)
{
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < count; i++) {
        struct topic *topic = (struct topic *)topic_retain(topics[i]);
        struct name_key key;
        map_put(&catalog->by_name, bytes_of(topic->name), topic);
        map_put(&catalog->by_uuid, MAP_KEY(topic->uuid), topic);
        map_put(&catalog->by_table, names_key(topic->namespace_name, topic->table_name, &key),
                topic);
        const struct topic *old = map_put(&catalog->by_id, MAP_KEY(topic->id), topic);
        add_to_totals(catalog, topic);
        if (old)
            take_from_totals(catalog, old);
        topic_release(old);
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
        struct name_key key;
        map_remove(&catalog->by_name, bytes_of(topic->name));
        map_remove(&catalog->by_uuid, MAP_KEY(topic->uuid));
        map_remove(&catalog->by_table, names_key(topic->namespace_name, topic->table_name, &key));
        take_from_totals(catalog, topic);
        topic_release(topic);
    }
    pthread_mutex_unlock(&catalog->index);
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
    map_free(&catalog->namespaces, free);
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

const struct topic *catalog_find_companion(struct catalog *catalog, uint64_t source_id,
                                           enum companion companion)
{
    const struct topic *source = catalog_find_id(catalog, source_id);
    if (!source)
        return NULL;
    char name[2 * NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", source->name, companion_suffix(companion));
    topic_release(source);
    const struct topic *found = catalog_find(catalog, bytes_of(name));
    if (found && found->source_id == source_id)
        return found;
    topic_release(found);
    return NULL;
}

bool catalog_unknown_topic(struct catalog *catalog, const char *name, struct error *err)
{
    error_set(err, ERROR_NOT_FOUND, "there is no topic \"%.300s\"", name);
    struct nearest nearest = {.typed = name};
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->by_name.count && i < SUGGESTION_TOPICS_MAX; i++)
        nearest_offer(&nearest, (const char *)catalog->by_name.entries[i].key.data);
    if (nearest_is_close(&nearest))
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

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *catalog_namespaces(struct catalog *catalog)
{
    const char **names = NULL;
    size_t count = 0;
    *ARRAY_PUSH(names, count) = NAMESPACE_DEFAULT;
    json_t *array = json_array();
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->namespaces.count; i++) {
        const struct namespace_use *use = catalog->namespaces.entries[i].value;
        if (strcmp(use->name, NAMESPACE_DEFAULT) != 0)
            *ARRAY_PUSH(names, count) = use->name;
    }
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(names[i]));
    pthread_mutex_unlock(&catalog->index);
    free(names);
    return array;
}

/* Call with `index` held. */
static bool check_clashes(struct catalog *catalog, const char *topic, struct error *err)
{
    struct table_name name;
    struct name_key key;
    names_split(topic, &name);
    const struct topic *other =
        map_get(&catalog->by_table, names_key(name.namespace_name, name.table, &key));
    if (other) {
        error_set(err, ERROR_CONFLICT, "topic \"%s\" would have the same table as topic \"%s\"",
                  topic, other->name);
        return error_hint(err, "Use that topic, or another name. In a table's name letter case "
                               "does not count, and dots after the first become \"_\".");
    }
    const struct namespace_use *use =
        map_get(&catalog->namespaces, names_key(name.namespace_name, "", &key));
    const char *spelling = use ? use->name : NAMESPACE_DEFAULT;
    if (strcasecmp(spelling, name.namespace_name) == 0 &&
        strcmp(spelling, name.namespace_name) != 0) {
        error_set(err, ERROR_CONFLICT, "namespace \"%s\" differs from \"%s\" only in letter case",
                  name.namespace_name, spelling);
        return error_hint(err, "Spell it the same way, or use another namespace.");
    }
    return true;
}

bool index_check_name(struct catalog *catalog, const char *name, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    bool ok = map_get(&catalog->by_name, bytes_of(name))
                  ? error_set(err, ERROR_EXISTS, "topic \"%s\" already exists", name)
                  : catalog_check_name(bytes_of(name), err) && check_clashes(catalog, name, err);
    pthread_mutex_unlock(&catalog->index);
    return ok;
}

bool index_check_room(struct catalog *catalog, int32_t partition_count, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    size_t topics = catalog->topic_count;
    size_t partitions = catalog->partition_count + (size_t)partition_count;
    pthread_mutex_unlock(&catalog->index);
    if (topics >= CATALOG_TOPICS_MAX) {
        error_set(err, ERROR_LIMIT, "the node has its limit of %d topics", CATALOG_TOPICS_MAX);
        return error_hint(err, "Drop a topic that is no longer used.");
    }
    if (partitions > CATALOG_PARTITIONS_MAX) {
        error_set(err, ERROR_LIMIT, "the node would have %zu partitions, and the limit is %d",
                  partitions, CATALOG_PARTITIONS_MAX);
        return error_hint(err, "Ask for fewer, or drop a topic that is no longer used.");
    }
    return true;
}
