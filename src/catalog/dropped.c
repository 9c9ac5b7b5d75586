#include "catalog/dropped.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/label.h"
#include "catalog/names.h"
#include "catalog/uses.h"
#include "storage/store.h"

#define DROPPED_PREFIX "dropped:"
#define UNREGISTERED_PREFIX "unregistered:"

enum { FAMILY_MAX = 1 + COMPANION_COUNT };

/* A topic, and then its companions. It holds a reference to each. */
struct family {
    const struct topic *topics[FAMILY_MAX];
    size_t count;
};

static void family_free(struct family *family)
{
    while (family->count > 0)
        topic_release(family->topics[--family->count]);
}

/* ---- In memory ---- */

const char *dropped_format_name(struct arena *arena, struct dropped how, uint64_t topic_id,
                                const char *name)
{
    return arena_printf(arena, "%s%" PRId64 ":%" PRIu64 ":%s",
                        how.keeps_files ? UNREGISTERED_PREFIX : DROPPED_PREFIX, how.dropped_ms,
                        topic_id, name);
}

bool dropped_parse_name(const char **name, struct dropped *out)
{
    bool keeps_files = strncmp(*name, UNREGISTERED_PREFIX, strlen(UNREGISTERED_PREFIX)) == 0;
    TRY(keeps_files || strncmp(*name, DROPPED_PREFIX, strlen(DROPPED_PREFIX)) == 0);
    *out = (struct dropped){.dropped_ms = strtoll(strchr(*name, ':') + 1, NULL, 10),
                            .keeps_files = keeps_files};
    *name = strrchr(*name, ':') + 1;
    return true;
}

void dropped_remember(struct catalog *catalog, struct dropped dropped)
{
    topic_retain(dropped.topic);
    pthread_mutex_lock(&catalog->index);
    map_put(&catalog->dropped, MAP_KEY(dropped.topic->id), mem_copy(&dropped, sizeof dropped));
    pthread_mutex_unlock(&catalog->index);
}

void dropped_free(void *value)
{
    topic_release(((struct dropped *)value)->topic);
    free(value);
}

static void forget(struct catalog *catalog, const struct family *family, bool is_purged)
{
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < family->count; i++)
        dropped_free(map_remove(&catalog->dropped, MAP_KEY(family->topics[i]->id)));
    catalog->purge_count += is_purged;
    pthread_mutex_unlock(&catalog->index);
}

static int compare_dropped(const void *left, const void *right)
{
    const struct dropped *a = left;
    const struct dropped *b = right;
    if (a->dropped_ms != b->dropped_ms)
        return a->dropped_ms > b->dropped_ms ? -1 : 1;
    return (a->topic->id > b->topic->id) - (a->topic->id < b->topic->id);
}

struct dropped_list catalog_list_dropped(struct catalog *catalog)
{
    struct dropped_list list = {0};
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->dropped.count; i++) {
        const struct dropped *dropped = catalog->dropped.entries[i].value;
        topic_retain(dropped->topic);
        *ARRAY_PUSH(list.items, list.count) = *dropped;
    }
    pthread_mutex_unlock(&catalog->index);
    if (list.count > 1)
        qsort(list.items, list.count, sizeof *list.items, compare_dropped);
    return list;
}

void dropped_list_free(struct dropped_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        topic_release(list->items[i].topic);
    free(list->items);
    *list = (struct dropped_list){0};
}

bool catalog_keeps(struct catalog *catalog, uint64_t topic_id)
{
    pthread_mutex_lock(&catalog->index);
    bool keeps = map_get(&catalog->by_id, MAP_KEY(topic_id)) ||
                 map_get(&catalog->dropped, MAP_KEY(topic_id));
    pthread_mutex_unlock(&catalog->index);
    return keeps;
}

uint64_t catalog_purge_count(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->index);
    uint64_t count = catalog->purge_count;
    pthread_mutex_unlock(&catalog->index);
    return count;
}

static bool find_family(struct catalog *catalog, uint64_t id, struct family *out, bool *keeps_files,
                        struct error *err)
{
    struct dropped_list list = catalog_list_dropped(catalog);
    for (size_t i = 0; i < list.count && out->count < FAMILY_MAX; i++) {
        const struct topic *topic = list.items[i].topic;
        if ((topic->source_id ? topic->source_id : topic->id) != id)
            continue;
        out->topics[out->count++] = topic_retain(topic);
        *keeps_files = list.items[i].keeps_files;
    }
    dropped_list_free(&list);
    return out->count > 0 || error_set(err, ERROR_NOT_FOUND,
                                       "the dropped table has just been purged or brought back");
}

/* ---- Dropping ---- */

static bool hide_rows(struct catalog *catalog, const struct family *family, struct dropped how,
                      struct error *err)
{
    struct topic_row rows[FAMILY_MAX];
    struct arena arena = {0};
    for (size_t i = 0; i < family->count; i++) {
        rows[i] = topic_to_row(family->topics[i]);
        rows[i].name = dropped_format_name(&arena, how, rows[i].id, rows[i].name);
    }
    bool ok = catalog->metastore->update_topics(catalog->metastore, rows, family->count, err);
    arena_free(&arena);
    return ok;
}

bool catalog_set_aside(struct catalog *catalog, uint64_t topic_id, bool keeps_files,
                       struct error *err)
{
    struct io *io = store_io(catalog->store);
    struct dropped dropped = {.dropped_ms = io->wall_ms(io), .keeps_files = keeps_files};
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->writing);
    struct family family = {{catalog_find_id(catalog, topic_id)}, 1};
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++)
        if ((family.topics[family.count] = catalog_find_companion(catalog, topic_id, kind)))
            family.count++;
    bool ok = family.topics[0] ? catalog_check_unused(catalog, family.topics[0]->name, err) &&
                                     hide_rows(catalog, &family, dropped, err)
                               : catalog_topic_gone(topic_id, err);
    for (size_t i = 0; ok && i < family.count; i++) {
        dropped.topic = family.topics[i];
        dropped_remember(catalog, dropped);
    }
    if (ok)
        index_remove(catalog, family.topics, family.count);
    pthread_mutex_unlock(&catalog->writing);
    pthread_mutex_unlock(&catalog->naming);
    if (ok)
        label_store(catalog, family.topics[0], true);
    family_free(&family);
    return ok;
}

/* ---- Bringing back ---- */

static bool rename_family(struct catalog *catalog, struct family *family, const char *name,
                          struct error *err)
{
    struct flat_name flat;
    names_split(name, &flat);
    size_t stem_size = strlen(family->topics[0]->name);
    struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < family->count; i++) {
        const struct topic *old = family->topics[i];
        struct topic_row row = topic_to_row(old);
        row.name = arena_printf(&arena, "%s%s", name, old->name + stem_size);
        row.namespace_name = flat.namespace_name;
        row.table_name = arena_printf(&arena, "%s%s", flat.table, old->name + stem_size);
        ok = topic_make(&row, old->explicit_settings, catalog->node_defaults, &family->topics[i],
                        err);
        if (ok)
            topic_release(old);
    }
    arena_free(&arena);
    return ok;
}

/* The topic's name does not show a view that has the identifier of a nested namespace's table. */
static bool check_views(struct catalog *catalog, const struct topic *topic, struct error *err)
{
    struct name_key key;
    return !map_get(&catalog->views, names_key(topic->namespace_name, topic->table_name, &key)) ||
           error_set(err, ERROR_CONFLICT, "a view has the name of \"%s\"", topic->name);
}

/* Call with `naming` held. */
static bool bring_back(struct catalog *catalog, struct family *family, const char *name,
                       struct error *err)
{
    bool is_renamed = name && strcmp(name, family->topics[0]->name) != 0;
    TRY(clashes_check_topic(catalog, is_renamed ? name : family->topics[0]->name, err));
    TRY(!is_renamed || rename_family(catalog, family, name, err));
    TRY(check_views(catalog, family->topics[0], err) &&
        clashes_check_room(catalog, family->topics[0]->partition_count, err));
    struct topic_row rows[FAMILY_MAX];
    for (size_t i = 0; i < family->count; i++)
        rows[i] = topic_to_row(family->topics[i]);
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->update_topics(catalog->metastore, rows, family->count, err);
    if (ok) {
        index_put(catalog, family->topics, family->count);
        forget(catalog, family, false);
    }
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

bool catalog_undrop(struct catalog *catalog, uint64_t topic_id, const char *name, struct error *err)
{
    struct family family = {0};
    bool keeps_files = false;
    pthread_mutex_lock(&catalog->naming);
    bool ok = find_family(catalog, topic_id, &family, &keeps_files, err) &&
              bring_back(catalog, &family, name, err);
    pthread_mutex_unlock(&catalog->naming);
    family_free(&family);
    if (ok)
        label_refresh(catalog, topic_id);
    if (!ok && (err->code == ERROR_EXISTS || err->code == ERROR_CONFLICT))
        error_format_hint(err, "Bring it back under another name, with --as NAME.");
    return ok;
}

/* ---- Purging ---- */

/* Call with `naming` held. */
static bool remove_rows(struct catalog *catalog, uint64_t id, struct family *family,
                        bool *keeps_files, struct error *err)
{
    TRY(find_family(catalog, id, family, keeps_files, err));
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->drop_topic(catalog->metastore, id, *keeps_files, err);
    if (ok)
        forget(catalog, family, true);
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

bool catalog_purge(struct catalog *catalog, uint64_t topic_id, struct error *err)
{
    struct family family = {0};
    bool keeps_files = false;
    pthread_mutex_lock(&catalog->naming);
    bool ok = remove_rows(catalog, topic_id, &family, &keeps_files, err);
    pthread_mutex_unlock(&catalog->naming);
    for (size_t i = 0; ok && !keeps_files && i < family.count; i++)
        folders_sweep(catalog, family.topics[i]->own_folder);
    family_free(&family);
    return ok;
}

uint64_t dropped_find_unregistered(struct catalog *catalog, const char *folder)
{
    uint64_t id = 0;
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; *folder && i < catalog->dropped.count; i++) {
        const struct dropped *dropped = catalog->dropped.entries[i].value;
        if (dropped->keeps_files && strcmp(dropped->topic->own_folder, folder) == 0)
            id = dropped->topic->source_id ? dropped->topic->source_id : dropped->topic->id;
    }
    pthread_mutex_unlock(&catalog->index);
    return id;
}

bool dropped_yield_folder(struct catalog *catalog, const char *folder, struct error *err)
{
    uint64_t id = dropped_find_unregistered(catalog, folder);
    struct family family = {0};
    bool keeps_files = true;
    bool ok = !id || remove_rows(catalog, id, &family, &keeps_files, err);
    family_free(&family);
    return ok;
}
