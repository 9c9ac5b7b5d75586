#include <stdlib.h>

#include "registry/internal.h"

void registry_settings_free(struct registry_settings *settings)
{
    free(settings->url);
    free(settings->user_info);
    free(settings->token);
    free(settings->ca_file);
}

bool registry_open(struct facts facts, const struct registry_settings *settings,
                   struct registry **out, struct error *err)
{
    struct registry *registry = mem_zalloc(1, sizeof *registry);
    pthread_mutex_init(&registry->calling, NULL);
    registry->subjects = json_object();
    if (!shelf_open(&registry->own, facts, "schema", err) ||
        !shelf_open(&registry->fetched, facts, "fetched-schema", err) ||
        !subjects_load(registry, err) ||
        (settings->url && !fetcher_open(settings, &registry->fetched, &registry->fetcher, err))) {
        registry_close(registry);
        return false;
    }
    *out = registry;
    return true;
}

void registry_close(struct registry *registry)
{
    if (!registry)
        return;
    fetcher_close(registry->fetcher);
    shelf_close(&registry->own);
    shelf_close(&registry->fetched);
    json_decref(registry->subjects);
    pthread_mutex_destroy(&registry->calling);
    free(registry);
}

bool registry_find(struct registry *registry, int32_t id, const struct registry_schema **out,
                   struct error *err)
{
    struct shelf *shelf =
        !registry->fetcher && shelf_get(&registry->own, id) ? &registry->own : &registry->fetched;
    if (registry->fetcher && id > 0 && !shelf_get(shelf, id))
        TRY(fetcher_await(registry->fetcher, id, err));
    struct shelved *shelved = shelf_get(shelf, id);
    if (shelved)
        return shelf_schema(shelf, shelved, out, err);
    error_set(err, ERROR_NOT_FOUND, "the registry has no schema %d", id);
    return error_hint(err, "Point the producer at this node's /registry, or set registry.url to "
                           "the registry that it uses.");
}

bool registry_run(struct registry *registry, registry_handler *handler, struct registry_call *call)
{
    pthread_mutex_lock(&registry->calling);
    bool ok = handler(registry, call);
    pthread_mutex_unlock(&registry->calling);
    return ok;
}
