#include "catalog/jobs.h"

#include "catalog/internal.h"
#include "catalog/namespaces.h"

bool catalog_list_jobs(struct catalog *catalog, job_visit *visit, void *context, struct error *err)
{
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->list_jobs(catalog->metastore, visit, context, err);
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

bool catalog_put_jobs(struct catalog *catalog, const struct job_row *rows, size_t count,
                      struct error *err)
{
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->put_jobs(catalog->metastore, rows, count, err);
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

void changes_note(struct catalog *catalog, uint64_t topic_id)
{
    map_put(&catalog->changed, MAP_KEY(topic_id), catalog);
}

struct map catalog_take_changes(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->index);
    struct map changed = catalog->changed;
    catalog->changed = (struct map){0};
    pthread_mutex_unlock(&catalog->index);
    return changed;
}

json_t *catalog_policy_defaults(struct catalog *catalog, const struct topic *topic)
{
    json_t *policy = catalog_namespace_policy(catalog, topic->namespace_name);
    json_t *defaults = settings_namespace_defaults(policy, catalog->node_defaults);
    json_decref(policy);
    return defaults;
}
