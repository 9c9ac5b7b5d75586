#include "node/storage.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "storage/cache/cache.h"
#include "storage/store.h"

enum {
    START_PATIENCE_MS = 3000,
    STOP_PATIENCE_MS = 3000,
    CACHE_ENTRIES_MAX = 1 << 16,
    SWEEP_SECONDS = 2,
    SWEEP_REFUSED_SECONDS = 600
};

/* Tables are given absolute paths with no links in them, as far as the folder exists. */
static const char *resolve(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real))
        return arena_strdup(arena, real);
    const char *slash = strrchr(path, '/');
    if (slash == path || strcmp(path, ".") == 0)
        return path;
    const char *parent = slash ? arena_copy(arena, path, (size_t)(slash - path)) : ".";
    return arena_printf(arena, "%s/%s", resolve(arena, parent), slash ? slash + 1 : path);
}

static const char *place_of(struct arena *arena, const char *uri)
{
    if (store_is_remote(uri))
        return store_name(uri);
    return resolve(arena, *store_name(uri) ? store_name(uri) : uri);
}

static bool is_in(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/');
}

static bool check_kept(struct data_folder *folder, const char *asked, struct error *err)
{
    const char *root = folder->tables_root;
    if (asked && strcmp(place_of(&folder->arena, asked), place_of(&folder->arena, root)) != 0) {
        error_set(err, ERROR_INVALID, "this node's tables are in \"%s\", not in \"%s\"", root,
                  asked);
        return error_hint(err, "Leave --storage out, or take the tables there first with `tarn "
                               "move`: Iceberg names its files by absolute path.");
    }
    if (root == folder->store || store_is_remote(root) || access(store_name(root), F_OK) == 0)
        return true;
    error_errno(err, errno, "this node's tables are in \"%s\"", store_name(root));
    return error_hint(err, "Mount that folder, or move it back.");
}

enum place_relation storage_relate(struct arena *arena, const char *a, const char *b)
{
    a = place_of(arena, a);
    b = place_of(arena, b);
    if (strcmp(a, b) == 0)
        return PLACES_SAME;
    return is_in(a, b) || is_in(b, a) ? PLACES_NESTED : PLACES_APART;
}

bool storage_choose(struct data_folder *folder, const char *asked, const char **out,
                    struct error *err)
{
    if (!asked || store_is_remote(asked)) {
        *out = asked ? asked : folder->store;
        return true;
    }
    const char *path = place_of(&folder->arena, asked);
    *out = strcmp(path, place_of(&folder->arena, folder->store)) == 0 ? folder->store : path;
    if (*out == folder->store || storage_relate(&folder->arena, path, folder->path) == PLACES_APART)
        return true;
    error_set(err, ERROR_INVALID, "the storage \"%s\" is in or above the data folder", path);
    return error_hint(err, "Give a folder apart from it.");
}

static bool choose_root(const struct node_config *config, struct data_folder *folder,
                        const char **out, struct error *err)
{
    if (!folder->tables_root)
        return storage_choose(folder, config->storage, out, err);
    *out = folder->tables_root;
    return check_kept(folder, config->storage, err);
}

static bool has_remote(const char *list)
{
    for (const char *at = list; at && *at; at += strcspn(at, ",")) {
        at += strspn(at, ", ");
        if (store_is_remote(at))
            return true;
    }
    return false;
}

static bool open_s3(struct storage *storage, const struct node_config *config,
                    struct data_folder *folder, struct error *err)
{
    char *settings = s3_settings_format(&config->s3);
    if (!settings)
        return error_set(err, ERROR_INVALID, "an s3.* setting is not UTF-8");
    storage->s3_settings = arena_strdup(&folder->arena, settings);
    storage->s3_folder = arena_printf(&folder->arena, "%s/s3", folder->path);
    free(settings);
    TRY(s3_open(folder->io, &config->s3, storage->s3_folder, &storage->s3, err));
    s3_reset_metrics(storage->s3);
    struct cache_budget budget = {(uint64_t)config->cache_bytes, CACHE_ENTRIES_MAX};
    return cache_open(folder->io, arena_printf(&folder->arena, "%s/cache", folder->path), budget,
                      &storage->cache, err);
}

static bool set_owner(struct store *store, struct data_folder *folder, struct error *err)
{
    struct claim claim; /* for the cluster's id; the catalog makes the claim that counts */
    TRY(folder->metastore->claim(folder->metastore, 0, &claim, err));
    store_set_owner(store, claim.cluster_id, folder->path);
    return true;
}

static bool claim(struct storage *storage, struct data_folder *folder, struct error *err)
{
    TRY(set_owner(storage->store, folder, err));
    if (storage->s3)
        s3_hurry(storage->s3, START_PATIENCE_MS);
    bool ok = store_claim(storage->store, err);
    if (storage->s3)
        s3_hurry(storage->s3, 0);
    /* Keys that have worked before may be refused only for a while, and producers must go on. */
    bool may_pass = folder->has_stored_tables && store_is_remote(store_root(storage->store));
    if (ok || (err->code != ERROR_UNAVAILABLE && (err->code != ERROR_IO || !may_pass)))
        return ok;
    log_error(err, "starting without the store; records wait in the journal");
    storage->claim = store_format_claim(storage->store, &folder->arena);
    return true;
}

/* False once the storage closes. */
static bool rest(struct storage *storage, int seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += seconds;
    pthread_mutex_lock(&storage->mutex);
    if (storage->is_sweeping)
        pthread_cond_clockwait(&storage->wake, &storage->mutex, CLOCK_MONOTONIC, &until);
    bool goes_on = storage->is_sweeping;
    pthread_mutex_unlock(&storage->mutex);
    return goes_on;
}

/* With nothing to abort, a sweep only lists an empty local folder. The last one comes after the
 * workers have gone. */
static void *sweep(void *context)
{
    struct storage *storage = context;
    struct error err = {0};
    bool was_well = true;
    for (bool goes_on = true; goes_on;) {
        goes_on = rest(storage, was_well || err.code == ERROR_UNAVAILABLE ? SWEEP_SECONDS
                                                                          : SWEEP_REFUSED_SECONDS);
        cache_trim(storage->cache);
        bool is_well = s3_sweep(storage->s3, &err);
        if (!is_well && was_well)
            log_error(&err, "an unfinished upload will be aborted later");
        was_well = is_well;
    }
    return NULL;
}

static bool start_sweeper(struct storage *storage, struct error *err)
{
    pthread_mutex_init(&storage->mutex, NULL);
    pthread_cond_init(&storage->wake, NULL);
    storage->is_sweeping = true;
    int number = pthread_create(&storage->sweeper, NULL, sweep, storage);
    if (number == 0)
        return true;
    storage->is_sweeping = false;
    return error_errno(err, number, "cannot start a thread");
}

bool storage_open(struct storage *storage, const struct node_config *config,
                  struct data_folder *folder, struct error *err)
{
    struct store_options options = {.staging = folder->staging};
    if (folder->has_stored_tables)
        options.use = STORE_USED;
    else if (!folder->tables_root)
        options.use = STORE_UNUSED;
    TRY(choose_root(config, folder, &options.root, err));
    if (store_is_remote(options.root) || has_remote(config->storage_roots))
        TRY(open_s3(storage, config, folder, err));
    options.s3 = storage->s3;
    options.cache = storage->cache;
    options.is_apart = options.root != folder->store;
    TRY(store_open(folder->io, &options, &storage->store, err));
    if (config->storage_roots &&
        !store_add_roots(storage->store, config->storage_roots, folder->path, err))
        return error_wrap(err, "storage.roots");
    TRY(!options.is_apart || claim(storage, folder, err));
    return !storage->s3 || start_sweeper(storage, err);
}

bool storage_open_other(struct storage *storage, const struct node_config *config,
                        struct data_folder *folder, const char *root, bool is_writable,
                        struct store **out, struct error *err)
{
    if (store_is_remote(root) && !storage->s3)
        TRY(open_s3(storage, config, folder, err) && start_sweeper(storage, err));
    struct store_options options = {.root = root,
                                    .staging = is_writable ? folder->staging : NULL,
                                    .s3 = storage->s3,
                                    .is_apart = root != folder->store,
                                    .use = STORE_UNUSED};
    /* A move that was killed has left notes of the very objects that this one will upload. */
    TRY(!is_writable || !store_is_remote(root) || s3_sweep(storage->s3, err));
    return store_open(folder->io, &options, out, err) && set_owner(*out, folder, err);
}

bool storage_find(const struct node_config *config, struct data_folder *folder, const char **root,
                  struct s3 **s3, struct error *err)
{
    TRY(choose_root(config, folder, root, err));
    return (!store_is_remote(*root) && !has_remote(config->storage_roots)) ||
           s3_open(folder->io, &config->s3, arena_printf(&folder->arena, "%s/s3", folder->path), s3,
                   err);
}

void storage_hurry(struct storage *storage)
{
    if (storage->s3)
        s3_hurry(storage->s3, STOP_PATIENCE_MS);
}

void storage_close(struct storage *storage)
{
    if (storage->is_sweeping) {
        pthread_mutex_lock(&storage->mutex);
        storage->is_sweeping = false;
        pthread_cond_signal(&storage->wake);
        pthread_mutex_unlock(&storage->mutex);
        pthread_join(storage->sweeper, NULL);
    }
    store_close(storage->store);
    cache_close(storage->cache);
    s3_close(storage->s3);
}
