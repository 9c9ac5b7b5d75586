/* VIEW TOPIC. A fact of the kind "view-topic", named by the view's id in decimal:
 *
 *   {"version": 1, "id": the topic's, "source": the source's id}
 *
 * It is stored before the view's row and removed after it, and counts only beside that row. The id
 * lasts while the source stays the same, and so do its consumers' offsets. */
#include "catalog/view_topics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/kept.h"
#include "catalog/keying.h"
#include "catalog/names.h"
#include "catalog/views.h"
#include "iceberg/json.h"
#include "iceberg/view_metadata.h"

#define FACT_KIND "view-topic"

enum { FACT_VERSION = 1, ID_TEXT_BYTES = 24 };

struct view_topic {
    struct view_binding binding;
    const struct topic *topic; /* NULL until its view is known */
};

/* ---- Which views ---- */

static bool check_name(struct identifier view, struct error *err)
{
    char name[NAME_BYTES];
    struct flat_name flat;
    names_topic(view, name);
    names_split(name, &flat);
    if (strcmp(flat.namespace_name, view.namespace_name) != 0 || strcmp(flat.table, view.name) != 0)
        return error_set(err, ERROR_INVALID, "its name has characters that a topic's cannot");
    return catalog_check_name(bytes_of(name), err);
}

bool topic_check_filterable(const struct topic *source, struct error *err)
{
    TRY(topic_check_table(source, err));
    if (settings_is_keyed(&source->settings))
        return error_set(
            err, ERROR_INVALID, "\"%s\" is keyed, so its rows are not its records%s", source->name,
            settings_has_changelog(&source->settings) ? ", as its changelog's are" : "");
    if (json_object_get(source->explicit_settings, SETTING_REPLAY_AFTER))
        return error_set(err, ERROR_INVALID, "\"%s\" has rows with the offsets of an earlier topic",
                         source->name);
    return true;
}

/* The source's id, or 0 with `err` set. */
static uint64_t find_source(struct catalog *catalog, struct identifier view, const char *name,
                            struct error *err)
{
    struct flat_name flat;
    names_split(name, &flat);
    const struct topic *source =
        catalog_find_flat(catalog, (struct identifier){flat.namespace_name, flat.table});
    bool ok = source ? check_name(view, err) && topic_check_filterable(source, err)
                     : error_set(err, ERROR_INVALID, "there is no topic \"%s\"", name);
    uint64_t id = ok ? source->id : 0;
    topic_release(source);
    return id;
}

bool catalog_check_view_topic(struct catalog *catalog, struct identifier view, const char *source,
                              struct error *err)
{
    return find_source(catalog, view, source, err) != 0;
}

/* ---- Changes ---- */

static bool store(struct catalog *catalog, uint64_t view_id, struct view_binding binding,
                  struct error *err)
{
    char name[ID_TEXT_BYTES];
    snprintf(name, sizeof name, "%" PRIu64, view_id);
    char *value = mem_printf("{\"version\":%d,\"id\":%" PRIu64 ",\"source\":%" PRIu64 "}",
                             FACT_VERSION, binding.topic_id, binding.source_id);
    struct fact fact = {FACT_KIND, name, binding.topic_id ? value : NULL};
    bool ok = facts_put(catalog_facts(catalog), &fact, 1, err);
    free(value);
    return ok;
}

struct view_binding view_topics_binding(struct catalog *catalog, uint64_t view_id)
{
    pthread_mutex_lock(&catalog->index);
    const struct view_topic *entry = map_get(&catalog->view_topics, MAP_KEY(view_id));
    struct view_binding binding = entry ? entry->binding : (struct view_binding){0};
    pthread_mutex_unlock(&catalog->index);
    return binding;
}

bool view_topics_bind(struct catalog *catalog, const struct view_row *view, const json_t *metadata,
                      struct view_binding *out, struct error *err)
{
    const json_t *summary = json_object_get(view_metadata_version(metadata), "summary");
    const char *source = json_text_at(summary, VIEW_SUMMARY_FILTERS);
    struct identifier identifier = {view->namespace_name, view->name};
    struct error reason;
    uint64_t source_id = source ? find_source(catalog, identifier, source, &reason) : 0;
    *out = view_topics_binding(catalog, view->id);
    if (out->source_id == source_id)
        return true;
    *out = (struct view_binding){.source_id = source_id};
    return (!source_id || catalog_take_id(catalog, &out->topic_id, err)) &&
           store(catalog, view->id, *out, err);
}

/* NULL if the node's defaults do not parse, which they did at its start. */
static const struct topic *make_topic(struct catalog *catalog, struct topic_row row,
                                      const struct topic *source)
{
    row.source_id = source->id;
    row.partition_count = source->partition_count;
    row.own_folder = row.state.location = row.state.writer_state = "";
    memcpy(row.uuid, source->uuid, UUID_BYTES);
    store_be64(row.uuid + 8, load_be64(row.uuid + 8) ^ row.id);
    json_t *settings = json_pack("{s:s}", SETTING_TABLE, "false");
    const struct topic *topic = NULL;
    struct error ignored;
    (void)topic_make(&row, settings, catalog->node_defaults, &topic, &ignored);
    json_decref(settings);
    return topic;
}

static void free_entry(void *freed)
{
    struct view_topic *entry = freed;
    topic_release(entry->topic);
    free(entry);
}

void view_topics_remember(struct catalog *catalog, uint64_t view_id, const struct view_row *view,
                          struct view_binding binding)
{
    struct view_topic *entry = map_remove(&catalog->view_topics, MAP_KEY(view_id));
    catalog->roster += entry || binding.topic_id;
    if (entry && entry->topic) {
        map_remove(&catalog->view_topics_by_name, bytes_of(entry->topic->name));
        map_remove(&catalog->view_topics_by_id, MAP_KEY(entry->topic->id));
    }
    if (entry)
        free_entry(entry);
    if (!binding.topic_id)
        return;
    entry = mem_alloc(sizeof *entry);
    *entry = (struct view_topic){.binding = binding};
    map_put(&catalog->view_topics, MAP_KEY(view_id), entry);
    const struct topic *source = map_get(&catalog->by_id, MAP_KEY(binding.source_id));
    struct error reason;
    if (!view || !source ||
        !check_name((struct identifier){view->namespace_name, view->name}, &reason))
        return;
    char name[NAME_BYTES];
    names_topic((struct identifier){view->namespace_name, view->name}, name);
    struct topic_row row = {.id = binding.topic_id,
                            .name = name,
                            .namespace_name = view->namespace_name,
                            .table_name = view->name,
                            .state.metadata_location = view->metadata_location};
    entry->topic = make_topic(catalog, row, source);
    if (!entry->topic)
        return;
    map_put(&catalog->view_topics_by_name, bytes_of(name), entry);
    map_put(&catalog->view_topics_by_id, MAP_KEY(binding.topic_id), entry);
}

static bool load_one(void *context, const struct fact *fact, struct error *err)
{
    json_t *value = json_loads(fact->value, 0, NULL);
    int version = 0;
    json_int_t id = 0, source = 0;
    json_unpack(value, "{s:i, s:I, s:I}", "version", &version, "id", &id, "source", &source);
    json_decref(value);
    if (version != FACT_VERSION || !id || !source)
        return error_set(err, ERROR_CORRUPT, "the stored topic of view %s cannot be read",
                         fact->name);
    view_topics_remember(context, strtoull(fact->name, NULL, 10), NULL,
                         (struct view_binding){(uint64_t)id, (uint64_t)source});
    return true;
}

bool view_topics_load(struct catalog *catalog, struct error *err)
{
    return facts_list(catalog_facts(catalog), FACT_KIND, load_one, catalog, err);
}

void view_topics_free(struct catalog *catalog)
{
    map_free(&catalog->view_topics_by_name, NULL);
    map_free(&catalog->view_topics_by_id, NULL);
    map_free(&catalog->view_topics, free_entry);
}

/* ---- Look-ups ---- */

/* With `index` held. The entry's topic, with as many partitions as its source has now. */
static const struct topic *take_current(struct catalog *catalog, struct view_topic *entry)
{
    const struct topic *source =
        entry ? map_get(&catalog->by_id, MAP_KEY(entry->binding.source_id)) : NULL;
    if (!source)
        return NULL;
    const struct topic *grown = entry->topic->partition_count < source->partition_count
                                    ? make_topic(catalog, topic_to_row(entry->topic), source)
                                    : NULL;
    if (grown) {
        topic_release(entry->topic);
        entry->topic = grown;
    }
    return topic_retain(entry->topic);
}

static const struct topic *find(struct catalog *catalog, const struct map *map, struct bytes key)
{
    pthread_mutex_lock(&catalog->index);
    const struct topic *topic = take_current(catalog, map_get(map, key));
    pthread_mutex_unlock(&catalog->index);
    return topic;
}

const struct topic *catalog_find_readable(struct catalog *catalog, struct bytes name)
{
    const struct topic *topic = catalog_find(catalog, name);
    return topic || !name.size ? topic : find(catalog, &catalog->view_topics_by_name, name);
}

const struct topic *catalog_find_readable_id(struct catalog *catalog, uint64_t id)
{
    const struct topic *topic = catalog_find_id(catalog, id);
    return topic ? topic : find(catalog, &catalog->view_topics_by_id, MAP_KEY(id));
}

const struct topic *catalog_find_readable_uuid(struct catalog *catalog,
                                               const uint8_t uuid[UUID_BYTES])
{
    const struct topic *topic = catalog_find_uuid(catalog, uuid);
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; !topic && i < catalog->view_topics_by_id.count; i++) {
        struct view_topic *entry = catalog->view_topics_by_id.entries[i].value;
        if (memcmp(entry->topic->uuid, uuid, UUID_BYTES) == 0)
            topic = take_current(catalog, entry);
    }
    pthread_mutex_unlock(&catalog->index);
    return topic;
}

static struct topic_list append_all(struct catalog *catalog, struct topic_list list)
{
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->view_topics_by_id.count; i++) {
        const struct topic *topic =
            take_current(catalog, catalog->view_topics_by_id.entries[i].value);
        if (topic)
            *ARRAY_PUSH(list.topics, list.count) = topic;
    }
    pthread_mutex_unlock(&catalog->index);
    return list;
}

struct topic_list catalog_list_readable(struct catalog *catalog)
{
    return append_all(catalog, catalog_list(catalog, NULL));
}

struct topic_list catalog_list_view_topics(struct catalog *catalog)
{
    return append_all(catalog, (struct topic_list){0});
}
