/* Where tables and views lie, and which folders are tarn's to delete.
 *
 * Each folder in the store has one state in the metastore: an orphan, owned by one table or view,
 * or kept. A client gets one only from the first and the last, so no two ever share it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/names.h"
#include "catalog/places.h"
#include "storage/store.h"

enum {
    FOLDER_NAME_BYTES_MAX = 200, /* leaves room for the id within a file name's 255 bytes */
    LOCATION_BYTES_MAX = 2048,
};

static bool sweep(struct catalog *catalog, const char *location, struct error *err)
{
    /* A folder outside the store belongs to the data folder that this one was copied from. */
    TRY(store_delete_under(catalog->store, location, err) || err->code == ERROR_FORBIDDEN);
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->forget_orphan(catalog->metastore, location, err);
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

static void put_off(struct catalog *catalog, const char *location)
{
    pthread_mutex_lock(&catalog->index);
    object_list_add(&catalog->unswept, location, 0);
    pthread_mutex_unlock(&catalog->index);
}

void folders_sweep(struct catalog *catalog, const char *location)
{
    struct error err;
    if (!*location || sweep(catalog, location, &err))
        return;
    log_error(&err, "\"%s\" will be removed later", location);
    put_off(catalog, location);
}

void folders_sweep_soon(struct catalog *catalog, const char *location)
{
    (store_is_remote(location) ? put_off : folders_sweep)(catalog, location);
}

bool catalog_wants_sweep(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->index);
    bool wants = catalog->unswept.count > 0;
    pthread_mutex_unlock(&catalog->index);
    return wants;
}

bool catalog_sweep(struct catalog *catalog, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    struct object_list folders = catalog->unswept;
    catalog->unswept = (struct object_list){0};
    pthread_mutex_unlock(&catalog->index);
    bool ok = true;
    for (size_t i = 0; i < folders.count; i++) {
        struct error failure;
        if (sweep(catalog, folders.items[i].uri, &failure))
            continue;
        put_off(catalog, folders.items[i].uri);
        *err = failure;
        ok = false;
    }
    object_list_free(&folders);
    return ok;
}

static void note_orphan(void *orphans, const char *location)
{
    object_list_add(orphans, location, 0);
}

bool folders_sweep_orphans(struct catalog *catalog, struct error *err)
{
    struct object_list orphans = {0};
    bool ok = catalog->metastore->list_unowned(catalog->metastore, UNOWNED_ORPHAN, note_orphan,
                                               &orphans, err);
    for (size_t i = 0; i < orphans.count; i++)
        folders_sweep_soon(catalog, orphans.items[i].uri);
    object_list_free(&orphans);
    return ok;
}

/* All of a folder's location but its id, for the caller to free. */
static char *prefix_of(const struct catalog *catalog, const char *area, const char *topic)
{
    struct flat_name name;
    names_split(topic, &name);
    return mem_printf("%s/%s/%s/%.*s-", store_root(catalog->store), area, name.namespace_name,
                      FOLDER_NAME_BYTES_MAX, name.table);
}

bool catalog_is_place_of(const struct catalog *catalog, struct identifier identifier,
                         const char *location)
{
    char topic[NAME_BYTES];
    names_topic(identifier, topic);
    char *prefix = prefix_of(catalog, "tables", topic);
    const char *name = store_name(location), *start = store_name(prefix);
    size_t size = strlen(start);
    bool is = strncmp(name, start, size) == 0 && !name[size + strspn(name + size, "0123456789")];
    free(prefix);
    return is;
}

bool folders_reserve(struct catalog *catalog, const char *area, const char *topic, uint64_t *id,
                     char **out, struct error *err)
{
    char *prefix = prefix_of(catalog, area, topic);
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->reserve_id(catalog->metastore, prefix, id, err);
    pthread_mutex_unlock(&catalog->writing);
    if (ok)
        *out = mem_printf("%s%" PRIu64, prefix, *id);
    free(prefix);
    return ok;
}

static bool is_outer(const struct catalog *catalog, const char *location)
{
    return strlen(location) <= LOCATION_BYTES_MAX && store_is_outer(catalog->store, location);
}

static bool refuse(const char *location, struct error *err)
{
    error_set(err, ERROR_FORBIDDEN, "location \"%.300s\" is not under any of storage.roots",
              location);
    return error_hint(err, "Leave the location to tarn, or start the node with --set "
                           "storage.roots=FOLDER for a folder above it.");
}

bool folders_place(struct catalog *catalog, const char *area, struct identifier identifier,
                   const char *requested, char **out, struct error *err)
{
    if (requested) {
        size_t size = strlen(requested);
        while (size > 0 && requested[size - 1] == '/')
            size--;
        char *location = mem_copy(requested, size);
        if (is_outer(catalog, location)) {
            *out = location;
            return true;
        }
        free(location);
        return refuse(requested, err);
    }
    char topic[NAME_BYTES];
    uint64_t id = 0;
    names_topic(identifier, topic);
    TRY(folders_reserve(catalog, area, topic, &id, out, err));
    char **slot = &catalog->staged[catalog->next_staged++ % STAGED_FOLDERS_MAX];
    if (*slot)
        folders_sweep_soon(catalog, *slot);
    free(*slot);
    *slot = mem_strdup(*out);
    return true;
}

static char **find_staged(struct catalog *catalog, const char *folder)
{
    for (size_t i = 0; i < STAGED_FOLDERS_MAX; i++)
        if (catalog->staged[i] && strcmp(catalog->staged[i], folder) == 0)
            return &catalog->staged[i];
    return NULL;
}

void folders_unstage(struct catalog *catalog, const char *own)
{
    char **slot = find_staged(catalog, own);
    if (slot) {
        free(*slot);
        *slot = NULL;
    }
}

static bool check_staged(struct catalog *catalog, const char *folder, struct error *err)
{
    if (find_staged(catalog, folder))
        return true;
    error_set(err, ERROR_FORBIDDEN, "folder \"%.300s\" is not waiting for a table", folder);
    return error_hint(err, "A staged table does not outlast a restart of the node. Create it "
                           "again, and leave its location to tarn.");
}

/* An adoption writes its metadata into a staged folder, and then registers that. */
static bool check_free(struct catalog *catalog, const char *folder, const char *file,
                       struct error *err)
{
    bool is_kept = false;
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->is_kept(catalog->metastore, folder, &is_kept, err);
    pthread_mutex_unlock(&catalog->writing);
    TRY(ok);
    if (!is_kept && !find_staged(catalog, folder) && !dropped_find_unregistered(catalog, folder)) {
        error_set(err, ERROR_FORBIDDEN, "folder \"%.300s\" is not free to be registered", folder);
        return error_hint(err, "Two tables or views cannot share a folder. Drop the one that has "
                               "it without purging it, or rename that one.");
    }
    if (store_is_under(catalog->store, file, folder))
        return true;
    error_set(err, ERROR_FORBIDDEN, "\"%.200s\" lies outside its location \"%.200s\"", file,
              folder);
    return error_hint(err, "Register a metadata file from that folder.");
}

bool folders_admit(struct catalog *catalog, const char *location, const char *file, char **own,
                   struct error *err)
{
    if (is_outer(catalog, location)) {
        /* Otherwise it would depend on a file that goes with another table. */
        TRY(!file || is_outer(catalog, file) || refuse(file, err));
        *own = mem_strdup("");
        return true;
    }
    char *folder = store_own_uri(catalog->store, location);
    if (!folder)
        return refuse(location, err);
    if (file ? check_free(catalog, folder, file, err) : check_staged(catalog, folder, err)) {
        *own = folder;
        return true;
    }
    free(folder);
    return false;
}

bool folders_check_move(const struct catalog *catalog, const char *own, const char *location,
                        struct error *err)
{
    char *folder = store_own_uri(catalog->store, location);
    bool ok = folder ? strcmp(folder, own) == 0 : is_outer(catalog, location);
    free(folder);
    return ok || refuse(location, err);
}

bool catalog_check_move(struct catalog *catalog, const struct topic *topic, const char *location,
                        struct error *err)
{
    return strcmp(location, topic->location) == 0 ||
           folders_check_move(catalog, topic->own_folder, location, err);
}
