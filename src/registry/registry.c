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
    free(registry);
}

bool registry_find(struct registry *registry, int32_t id, struct arena *arena,
                   struct registry_schema *out, struct error *err)
{
    struct shelf *shelf =
        !registry->fetcher && shelf_get(&registry->own, id) ? &registry->own : &registry->fetched;
    if (registry->fetcher && id > 0 && !shelf_get(shelf, id))
        TRY(fetcher_await(registry->fetcher, id, err));
    struct shelved *shelved = shelf_get(shelf, id);
    if (shelved)
        return shelf_schema(shelf, shelved, arena, out, err);
    error_set(err, ERROR_NOT_FOUND, "the registry has no schema %d", id);
    return error_hint(err, "Point the producer at this node's /registry, or set registry.url to "
                           "the registry that it uses.");
}

static void start_next(struct registry *registry);

static void work(struct call *trip)
{
    struct registry_call *call = CONTAINER_OF(trip, struct registry_call, trip);
    call->ok = call->handler(call->registry, call);
}

static void finish(struct call *trip)
{
    struct registry_call *call = CONTAINER_OF(trip, struct registry_call, trip);
    start_next(call->registry);
    call->done(call);
}

static void start_next(struct registry *registry)
{
    struct task *next = task_queue_pop(&registry->waiting);
    registry->is_calling = next != NULL;
    if (!next)
        return;
    struct registry_call *call = CONTAINER_OF(next, struct registry_call, trip.task);
    runtime_call(call->runtime, &call->trip, work, finish);
}

void registry_run(struct registry *registry, const struct runtime *runtime,
                  struct registry_call *call)
{
    call->registry = registry;
    call->runtime = runtime;
    task_queue_push(&registry->waiting, &call->trip.task);
    if (!registry->is_calling)
        start_next(registry);
}
