#include "table/leases.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/catalog.h"

enum { DELETED_AT_ONCE_MAX = 256 };

struct lease {
    int64_t end_ms;
    struct object_list objects;
    bool are_folders;
    uint64_t size_bytes;
    struct lease *next;
};

struct leases {
    struct call call;
    const struct runtime *runtime;
    struct store *store;
    char *folder;
    int64_t lease_ms;
    struct lease *first; /* all are equally long, so this one ends first */
    struct lease **end;
    struct lease *ended; /* being deleted */
    uint64_t size_bytes;
};

static struct lease *add_lease(struct leases *leases, struct object_list *objects)
{
    struct io *io = leases->runtime->io;
    struct lease *lease = mem_alloc(sizeof *lease);
    *lease = (struct lease){.end_ms = io->steady_ms(io) + leases->lease_ms, .objects = *objects};
    *objects = (struct object_list){0};
    *leases->end = lease;
    leases->end = &lease->next;
    return lease;
}

void leases_add(struct leases *leases, struct object_list *objects)
{
    if (objects->count == 0)
        return;
    struct lease *lease = add_lease(leases, objects);
    for (size_t i = 0; i < lease->objects.count; i++)
        lease->size_bytes += lease->objects.items[i].size_bytes + IO_BLOCK_BYTES;
    leases->size_bytes += lease->size_bytes;
}

struct listing {
    const char *parent;
    struct object_list folders;
};

static void note_folder(void *context, const char *name, bool is_folder)
{
    struct listing *listing = context;
    char *uri = mem_printf("%s/%s", listing->parent, name);
    if (is_folder)
        object_list_add(&listing->folders, uri, 0);
    free(uri);
}

bool leases_open(const struct runtime *runtime, struct store *store, int64_t epoch,
                 int64_t lease_ms, struct leases **out, struct error *err)
{
    char *parent = mem_printf("%s/" LIVE_AREA, store_root(store));
    struct listing listing = {.parent = parent};
    bool ok = store_list(store, parent, note_folder, &listing, err);
    if (ok) {
        struct leases *leases = *out = mem_alloc(sizeof *leases);
        *leases = (struct leases){.runtime = runtime,
                                  .store = store,
                                  .folder = mem_printf("%s/%" PRId64, parent, epoch),
                                  .lease_ms = lease_ms,
                                  .end = &leases->first};
        add_lease(leases, &listing.folders)->are_folders = true;
    }
    object_list_free(&listing.folders);
    free(parent);
    return ok;
}

static void free_leases(struct leases *leases, struct lease *first)
{
    for (struct lease *lease = first, *next; lease; lease = next) {
        next = lease->next;
        leases->size_bytes -= lease->size_bytes;
        object_list_free(&lease->objects);
        free(lease);
    }
}

void leases_close(struct leases *leases)
{
    free_leases(leases, leases->first);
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

/* What cannot be deleted now goes with this start's folder, after the next start. */
static void delete_ended(struct call *call)
{
    struct leases *leases = CONTAINER_OF(call, struct leases, call);
    for (const struct lease *lease = leases->ended; lease; lease = lease->next) {
        for (size_t i = 0; i < lease->objects.count; i++) {
            const char *uri = lease->objects.items[i].uri;
            struct error err;
            if (!(lease->are_folders ? store_delete_under : store_delete)(leases->store, uri, &err))
                log_error(&err, "cannot delete the files of a past live read");
        }
    }
}

static void forget_ended(struct call *call)
{
    struct leases *leases = CONTAINER_OF(call, struct leases, call);
    free_leases(leases, leases->ended);
    leases->ended = NULL;
}

void leases_tick(struct leases *leases)
{
    if (leases->ended)
        return;
    int64_t now_ms = leases->runtime->io->steady_ms(leases->runtime->io);
    for (size_t count = 0;
         count < DELETED_AT_ONCE_MAX && leases->first && leases->first->end_ms <= now_ms; count++) {
        struct lease *lease = leases->first;
        leases->first = lease->next;
        lease->next = leases->ended;
        leases->ended = lease;
    }
    if (!leases->first)
        leases->end = &leases->first;
    if (leases->ended)
        runtime_call(leases->runtime, &leases->call, delete_ended, forget_ended);
}
