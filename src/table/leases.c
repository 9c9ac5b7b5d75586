#include "table/leases.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/catalog.h"

enum {
    DELETED_AT_ONCE_MAX = 256,
    REMOTE_PAUSE_MS = 2000, /* so that one request deletes many objects */
    RETRY_MS_MIN = 1000,
    RETRY_MS_MAX = 300000,
};

struct lease {
    int64_t end_ms;
    struct object_list objects;
    uint64_t size_bytes;
    struct lease *next;
};

/* One trip to the blocking executor, which owns it meanwhile. What it cannot delete stays in it. */
struct round {
    struct call call;
    struct object_list objects;
    uint64_t size_bytes;
    bool clears_earlier_starts;
    bool sweeps; /* folders too */
    bool has_swept;
};

struct leases {
    const struct runtime *runtime;
    struct store *store;
    struct catalog *catalog;
    char *parent;
    char *folder;
    int64_t lease_ms;
    struct lease *first; /* all are equally long, so this one ends first */
    struct lease **end;
    uint64_t size_bytes;
    struct object_list discarded;
    int64_t earlier_starts_end_ms; /* INT64_MAX once it has come */

    struct round round;
    bool is_deleting;
    int64_t round_due_ms;
    int64_t sweep_due_ms;
    int64_t sweep_delay_ms; /* 0 unless the last one failed */
};

static int64_t now_ms(const struct leases *leases)
{
    return leases->runtime->io->steady_ms(leases->runtime->io);
}

static void move_objects(struct object_list *from, struct object_list *to)
{
    for (size_t i = 0; i < from->count; i++)
        object_list_add(to, from->items[i].uri, 0);
    object_list_free(from);
}

void leases_add(struct leases *leases, struct object_list *objects)
{
    if (objects->count == 0)
        return;
    struct lease *lease = mem_alloc(sizeof *lease);
    *lease = (struct lease){.end_ms = now_ms(leases) + leases->lease_ms, .objects = *objects};
    *objects = (struct object_list){0};
    *leases->end = lease;
    leases->end = &lease->next;
    for (size_t i = 0; i < lease->objects.count; i++)
        lease->size_bytes += lease->objects.items[i].size_bytes + IO_BLOCK_BYTES;
    leases->size_bytes += lease->size_bytes;
}

void leases_discard(struct leases *leases, struct object_list *objects)
{
    move_objects(objects, &leases->discarded);
}

struct leases *leases_open(const struct runtime *runtime, struct store *store,
                           struct catalog *catalog, int64_t lease_ms)
{
    struct leases *leases = mem_alloc(sizeof *leases);
    *leases = (struct leases){.runtime = runtime,
                              .store = store,
                              .catalog = catalog,
                              .parent = mem_printf("%s/" LIVE_AREA, store_root(store)),
                              .lease_ms = lease_ms,
                              .end = &leases->first};
    leases->folder = mem_printf("%s/%" PRId64, leases->parent, catalog_owner(catalog, 0).epoch);
    leases->earlier_starts_end_ms = now_ms(leases) + lease_ms;
    return leases;
}

/* Moves the first lease's objects to the round. */
static void end_first(struct leases *leases)
{
    struct lease *lease = leases->first;
    leases->first = lease->next;
    if (!leases->first)
        leases->end = &leases->first;
    leases->round.size_bytes += lease->size_bytes;
    move_objects(&lease->objects, &leases->round.objects);
    free(lease);
}

void leases_close(struct leases *leases)
{
    while (leases->first)
        end_first(leases);
    object_list_free(&leases->round.objects);
    object_list_free(&leases->discarded);
    free(leases->parent);
    free(leases->folder);
    free(leases);
}

const char *leases_folder(const struct leases *leases)
{
    return leases->folder;
}

uint64_t leases_size_bytes(const struct leases *leases)
{
    return leases->size_bytes;
}

int64_t leases_left_ms(const struct leases *leases, int64_t since_ms)
{
    int64_t end_ms = since_ms + leases->lease_ms;
    bool has_more = leases->is_deleting || leases->round.objects.count > 0 ||
                    leases->round.clears_earlier_starts ||
                    leases->earlier_starts_end_ms != INT64_MAX ||
                    (leases->first && leases->first->end_ms <= end_ms);
    return MAX(end_ms - now_ms(leases), (int64_t)has_more);
}

struct listing {
    const struct leases *leases;
    struct object_list folders;
};

static void note_folder(void *context, const char *name, bool is_folder)
{
    struct listing *listing = context;
    char *uri = mem_printf("%s/%s", listing->leases->parent, name);
    if (is_folder && strcmp(uri, listing->leases->folder) != 0)
        object_list_add(&listing->folders, uri, 0);
    free(uri);
}

static bool clear_earlier_starts(struct leases *leases, struct error *err)
{
    struct listing listing = {.leases = leases};
    bool ok = store_list(leases->store, leases->parent, note_folder, &listing, err);
    for (size_t i = 0; ok && i < listing.folders.count; i++)
        ok = store_delete_under(leases->store, listing.folders.items[i].uri, err);
    object_list_free(&listing.folders);
    return ok;
}

/* Only an outage is waited out. A file that is refused goes after the next start, or as an orphan:
 * it must not hold the budget for ever. */
static void run_round(struct call *call)
{
    struct leases *leases = CONTAINER_OF(call, struct leases, round.call);
    struct round *round = &leases->round;
    struct error err;
    bool ok = object_list_delete(&round->objects, leases->store, &err);
    if (!ok && err.code != ERROR_UNAVAILABLE)
        log_error(&err, "cannot delete files that are no longer needed");
    if (ok || err.code != ERROR_UNAVAILABLE)
        object_list_free(&round->objects);
    if (!round->sweeps)
        return;
    if (round->clears_earlier_starts)
        round->clears_earlier_starts = !clear_earlier_starts(leases, &err);
    round->has_swept = catalog_sweep(leases->catalog, &err) && !round->clears_earlier_starts;
    if (!round->has_swept && err.code != ERROR_UNAVAILABLE)
        log_error(&err, "cannot delete a folder that is no longer needed");
}

static void end_round(struct call *call)
{
    struct leases *leases = CONTAINER_OF(call, struct leases, round.call);
    struct round *round = &leases->round;
    int64_t now = now_ms(leases);
    leases->is_deleting = false;
    if (round->objects.count == 0) {
        leases->size_bytes -= round->size_bytes;
        round->size_bytes = 0;
    }
    bool is_behind = leases->first && leases->first->end_ms <= now - REMOTE_PAUSE_MS;
    if (store_is_remote(leases->folder) && !is_behind)
        leases->round_due_ms = now + REMOTE_PAUSE_MS;
    if (round->sweeps) {
        int64_t longer_ms = MIN(MAX(2 * leases->sweep_delay_ms, RETRY_MS_MIN), RETRY_MS_MAX);
        leases->sweep_delay_ms = round->has_swept ? 0 : longer_ms;
        leases->sweep_due_ms = now + leases->sweep_delay_ms;
    }
}

void leases_tick(struct leases *leases)
{
    struct round *round = &leases->round;
    int64_t now = now_ms(leases);
    struct error outage;
    if (leases->is_deleting || now < leases->round_due_ms ||
        !store_check_answering(leases->store, &outage))
        return;
    for (size_t count = 0;
         count < DELETED_AT_ONCE_MAX && leases->first && leases->first->end_ms <= now; count++)
        end_first(leases);
    move_objects(&leases->discarded, &round->objects);
    if (leases->earlier_starts_end_ms <= now) {
        leases->earlier_starts_end_ms = INT64_MAX;
        round->clears_earlier_starts = true;
    }
    round->sweeps = now >= leases->sweep_due_ms &&
                    (round->clears_earlier_starts || catalog_wants_sweep(leases->catalog));
    leases->is_deleting = round->objects.count > 0 || round->sweeps;
    if (leases->is_deleting)
        runtime_call(leases->runtime, &round->call, run_round, end_round);
}
