/* Renames a table with its topic and companions, in one transaction. */
#include <stdio.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/label.h"
#include "catalog/names.h"
#include "catalog/uses.h"

static bool make_renamed(struct catalog *catalog, const struct topic *old, struct identifier to,
                         const char *suffix, const struct topic **out, struct error *err)
{
    char stem[NAME_BYTES], name[2 * NAME_BYTES], table[NAME_BYTES];
    names_topic(to, stem);
    snprintf(name, sizeof name, "%s%s", stem, suffix);
    snprintf(table, sizeof table, "%s%s", to.name, suffix);
    struct topic_row row = topic_to_row(old);
    row.name = name;
    row.namespace_name = to.namespace_name;
    row.table_name = table;
    return topic_make(&row, old->explicit_settings, catalog->node_defaults, out, err);
}

/* Adds the topics under their new names to `next`. */
static bool prepare(struct catalog *catalog, const struct topic *topic, struct identifier to,
                    struct topic_list *next, struct error *err)
{
    if (topic->source_id) {
        error_set(err, ERROR_INVALID, "\"%s\" is named after the table it belongs to", topic->name);
        return error_hint(err, "Rename that table.");
    }
    struct claimant claimant = {.id = topic->id,
                                .from = {topic->namespace_name, topic->table_name}};
    TRY(clashes_check_identifier(catalog, to, claimant, err));
    TRY(make_renamed(catalog, topic, to, "", &next->topics[next->count++], err));
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++) {
        const struct topic *companion = catalog_find_companion(catalog, topic->id, kind);
        bool ok = !companion || make_renamed(catalog, companion, to, companion_suffix(kind),
                                             &next->topics[next->count++], err);
        topic_release(companion);
        TRY(ok);
    }
    return true;
}

bool catalog_rename(struct catalog *catalog, uint64_t topic_id, struct identifier to,
                    struct error *err)
{
    struct topic_row rows[1 + COMPANION_COUNT];
    struct topic_list next = {mem_zalloc(ARRAY_COUNT(rows), sizeof(const struct topic *)), 0};
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->writing);
    const struct topic *topic = catalog_find_id(catalog, topic_id);
    bool ok = topic ? catalog_check_unused(catalog, topic->name, err) &&
                          prepare(catalog, topic, to, &next, err)
                    : catalog_topic_gone(topic_id, err);
    for (size_t i = 0; ok && i < next.count; i++)
        rows[i] = topic_to_row(next.topics[i]);
    ok = ok && catalog->metastore->update_topics(catalog->metastore, rows, next.count, err);
    if (ok)
        index_put(catalog, next.topics, next.count);
    pthread_mutex_unlock(&catalog->writing);
    pthread_mutex_unlock(&catalog->naming);
    if (ok)
        label_refresh(catalog, topic_id);
    topic_release(topic);
    topic_list_free(&next);
    return ok;
}
