/* Moves tables to their next version: in the metastore first, and then in memory. */
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/internal.h"

static bool make_next(struct catalog *catalog, const struct topic *old,
                      const struct catalog_change *change, const struct topic **out,
                      struct error *err)
{
    if (position_before(change->position, old->position))
        return error_set(err, ERROR_CONFLICT, "a commit would move \"%s\" back in the journal",
                         old->name);
    struct topic_row row = topic_to_row(old);
    row.state.metadata_location = change->metadata_location;
    row.state.position = change->position;
    if (change->writer_state)
        row.state.writer_state = change->writer_state;
    if (change->location) {
        TRY(catalog_check_move(catalog, old, change->location, err));
        row.state.location = change->location;
    }
    json_t *changed = NULL;
    if (change->settings && !json_equal(change->settings, old->explicit_settings))
        TRY(settings_apply_changes(NULL, change->settings, catalog->node_defaults, &changed, err));
    bool ok = topic_make(&row, changed ? changed : old->explicit_settings, catalog->node_defaults,
                         out, err) &&
              settings_check_kind(old->settings.has_table, (*out)->settings.has_table, err);
    json_decref(changed);
    return ok;
}

/* The caller releases `*next` and frees the swap's settings. */
static bool prepare(struct catalog *catalog, const struct catalog_change *change,
                    const struct topic **next, struct table_swap *swap, struct error *err)
{
    const struct topic *old = catalog_find_id(catalog, change->topic_id);
    if (!old)
        return catalog_topic_gone(change->topic_id, err);
    bool ok = make_next(catalog, old, change, next, err);
    topic_release(old);
    TRY(ok);
    const struct topic *topic = *next;
    *swap = (struct table_swap){
        .topic_id = topic->id,
        .epoch = change->epoch,
        .previous_metadata_location = change->previous_metadata_location,
        .state = topic_to_row(topic).state,
    };
    swap->state.settings = json_dumps(topic->explicit_settings, JSON_COMPACT);
    return true;
}

bool catalog_commit(struct catalog *catalog, const struct catalog_change *changes, size_t count,
                    struct error *err)
{
    struct topic_list next = {mem_zalloc(count, sizeof(const struct topic *)), count};
    struct table_swap *swaps = mem_zalloc(count, sizeof *swaps);
    bool ok = true;
    pthread_mutex_lock(&catalog->writing);
    for (size_t i = 0; ok && i < count; i++)
        ok = prepare(catalog, &changes[i], &next.topics[i], &swaps[i], err);
    ok = ok && catalog->metastore->swap_tables(catalog->metastore, swaps, count, err);
    if (ok)
        index_put(catalog, next.topics, count);
    pthread_mutex_unlock(&catalog->writing);
    for (size_t i = 0; i < count; i++)
        free((char *)swaps[i].state.settings);
    free(swaps);
    topic_list_free(&next);
    return ok;
}

bool catalog_alter_plain(struct catalog *catalog, uint64_t topic_id, const json_t *changes,
                         bool dry_run, struct error *err)
{
    pthread_mutex_lock(&catalog->naming); /* so that of two alters neither is lost */
    const struct topic *topic = catalog_find_id(catalog, topic_id);
    json_t *settings = NULL;
    bool ok = topic ? settings_apply_changes(topic->explicit_settings, changes,
                                             catalog->node_defaults, &settings, err)
                    : catalog_topic_gone(topic_id, err);
    if (ok && !dry_run) {
        struct catalog_change change = {.topic_id = topic_id,
                                        .epoch = catalog_owner(catalog, topic_id).epoch,
                                        .previous_metadata_location = "",
                                        .metadata_location = "",
                                        .settings = settings};
        ok = catalog_commit(catalog, &change, 1, err);
    }
    pthread_mutex_unlock(&catalog->naming);
    json_decref(settings);
    topic_release(topic);
    return ok;
}
