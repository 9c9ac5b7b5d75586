/* Sends each call to the files or to S3, as its URI says. */
#include <assert.h>
#include <stdlib.h>

#include "base/arena.h"
#include "storage/remote.h"
#include "storage/watch.h"

static bool prepare(struct store *store, const struct store_options *options, struct error *err)
{
    TRY(store_spell_root(options->root, &store->root, err));
    bool is_remote = store_is_remote(store->root);
    if (is_remote && !store->s3)
        return error_set(err, ERROR_UNSUPPORTED, "this process cannot reach \"%s\"", store->root);
    if (!options->staging)
        return true;
    store->staging = mem_strdup(options->staging);
    TRY(is_remote || io_make_folders(store->io, store_name(store->root), err));
    return io_remove_tree(store->io, store->staging, err) &&
           io_make_folders(store->io, store->staging, err);
}

bool store_open(struct io *io, const struct store_options *options, struct store **out,
                struct error *err)
{
    struct store *store = mem_alloc(sizeof *store);
    *store = (struct store){.io = io,
                            .s3 = options->s3,
                            .cache = options->cache,
                            .client = options->s3,
                            .is_apart = options->is_apart,
                            .use = options->use};
    if (!prepare(store, options, err)) {
        store_close(store);
        return false;
    }
    *out = store;
    return true;
}

bool store_open_local(struct io *io, const char *folder, const char *staging, struct store **out,
                      struct error *err)
{
    return store_open(io, &(struct store_options){.root = folder, .staging = staging}, out, err);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->outer_count; i++)
        free(store->outer_roots[i]);
    free(store->outer_roots);
    watch_free(store->watch);
    free(store->barred);
    free(store->root);
    free(store->staging);
    free(store->cluster_id);
    free(store->data_folder);
    free(store);
}

const char *store_root(const struct store *store)
{
    return store->root;
}

struct io *store_io(const struct store *store)
{
    return store->io;
}

struct cache *store_cache(const struct store *store)
{
    return store->cache;
}

struct s3 *store_s3(const struct store *store)
{
    return store->client;
}

void store_watch(struct store *store, const struct runtime *runtime)
{
    if (!store->client)
        return;
    store->watch = watch_new(runtime, store->client, store->root);
    store->s3 = watch_s3(store->watch);
}

void store_tick(struct store *store)
{
    if (store->watch)
        watch_tick(store->watch);
}

bool store_check_answering(struct store *store, struct error *err)
{
    return !store->watch || watch_check(store->watch, err);
}

bool store_get(struct store *store, const char *uri, size_t size_max, struct buffer *out,
               struct error *err)
{
    const char *name = NULL;
    TRY(roots_admit(store, uri, &name, err));
    return name_is_remote(name) ? remote_get(store, name, size_max, out, err)
                                : io_read_file(store->io, name, size_max, out, err);
}

bool store_read(struct store *store, const struct store_range *ranges, size_t count,
                struct error *err)
{
    struct s3_range *remote = NULL;
    size_t remote_count = 0;
    bool ok = true;
    for (const struct store_range *range = ranges; ok && range < ranges + count; range++) {
        const char *name = NULL;
        ok = roots_admit(store, range->uri, &name, err);
        if (ok && name_is_remote(name))
            *ARRAY_PUSH(remote, remote_count) =
                (struct s3_range){name, range->offset, range->size, range->out};
        else if (ok)
            ok = local_read(store->io, name, range, err);
    }
    ok = ok && (remote_count == 0 || remote_read(store, remote, remote_count, err));
    free(remote);
    return ok;
}

bool store_size(struct store *store, const char *uri, uint64_t *out, struct error *err)
{
    const char *name = NULL;
    struct s3_stat stat;
    TRY(roots_admit(store, uri, &name, err));
    if (!name_is_remote(name))
        return local_size(store->io, name, out, err);
    TRY(store->s3->stat(store->s3, name, &stat, err));
    *out = stat.size;
    return true;
}

bool store_changed_ms(struct store *store, const char *uri, int64_t *out, struct error *err)
{
    const char *name = NULL;
    struct s3_stat stat;
    TRY(roots_admit(store, uri, &name, err));
    if (!name_is_remote(name))
        return store->io->changed_ms(store->io, name, out, err);
    TRY(store->s3->stat(store->s3, name, &stat, err));
    *out = stat.changed_ms;
    return true;
}

bool store_put(struct store *store, const char *uri, struct bytes data,
               enum store_durability durability, struct error *err)
{
    struct upload *upload = upload_new(store);
    bool ok =
        upload_append(upload, data, err) && store_publish(store, &upload, &uri, 1, durability, err);
    upload_free(upload);
    return ok;
}

static bool seal_durably(void *uploads, size_t index, struct error *err)
{
    return upload_seal(((struct upload **)uploads)[index], STORE_DURABLE, err);
}

static bool seal_all(struct store *store, struct upload *const *uploads, const char *const *uris,
                     size_t count, enum store_durability durability, struct error *err)
{
    struct upload **durable = NULL;
    size_t durable_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (durability == STORE_VOLATILE || name_is_remote(store_name(uris[i])))
            ok = upload_seal(uploads[i], STORE_VOLATILE, err);
        else
            *ARRAY_PUSH(durable, durable_count) = uploads[i];
    }
    ok = ok && syncs_run(store->io, durable_count, seal_durably, durable, err);
    free(durable);
    return ok;
}

bool store_publish(struct store *store, struct upload *const *uploads, const char *const *uris,
                   size_t count, enum store_durability durability, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        assert(uploads[i]->store == store);
        TRY(claim_admit(store, uris[i], &name, err));
    }
    TRY(seal_all(store, uploads, uris, count, durability, err));
    struct s3_write *writes = NULL;
    size_t write_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const char *name = store_name(uris[i]);
        if (!name_is_remote(name))
            ok = local_place(uploads[i], name, err);
        else if (!gather_take(uploads[i], name))
            *ARRAY_PUSH(writes, write_count) =
                (struct s3_write){name, uploads[i]->path, uploads[i]->size};
    }
    ok = ok && (write_count == 0 || remote_publish(store, writes, write_count, err));
    free(writes);
    return ok && (durability == STORE_VOLATILE || local_sync(store, uris, count, err));
}

struct listing {
    const char *folder;
    io_visit *visit_name;
    store_visit *visit_entry;
    void *context;
};

static void pass_name(void *context, const char *rest, const struct s3_stat *stat)
{
    const struct listing *listing = context;
    if (*rest)
        listing->visit_name(listing->context, rest, !stat);
}

bool store_list(struct store *store, const char *uri, io_visit *visit, void *context,
                struct error *err)
{
    const char *name = NULL;
    struct listing listing = {.visit_name = visit, .context = context};
    TRY(roots_admit(store, uri, &name, err));
    if (name_is_remote(name))
        return store->s3->list(store->s3, name, false, pass_name, &listing, err);
    return store->io->list(store->io, name, visit, context, err) || err->code == ERROR_NOT_FOUND;
}

static void pass_entry(void *context, const char *rest, const struct s3_stat *stat)
{
    const struct listing *listing = context;
    if (!*rest || rest[strlen(rest) - 1] == '/') /* Some tools mark folders with such objects. */
        return;
    char *uri = mem_printf("%s/%s", listing->folder, rest);
    listing->visit_entry(listing->context,
                         &(struct store_entry){uri, stat->size, stat->changed_ms});
    free(uri);
}

bool store_walk(struct store *store, const char *uri, store_visit *visit, void *context,
                struct error *err)
{
    const char *name = NULL;
    struct listing listing = {.folder = uri, .visit_entry = visit, .context = context};
    TRY(roots_admit(store, uri, &name, err));
    if (name_is_remote(name))
        return store->s3->list(store->s3, name, true, pass_entry, &listing, err);
    return local_walk(store->io, uri, visit, context, err);
}

bool store_delete(struct store *store, const char *uri, struct error *err)
{
    return store_delete_many(store, &uri, 1, err);
}

bool store_delete_many(struct store *store, const char *const *uris, size_t count,
                       struct error *err)
{
    const char **names = NULL;
    size_t name_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const char *name = NULL;
        ok = claim_admit(store, uris[i], &name, err);
        if (!ok || !roots_is_own(store, name))
            continue;
        if (name_is_remote(name))
            *ARRAY_PUSH(names, name_count) = name;
        else
            ok = store->io->remove(store->io, name, err) || err->code == ERROR_NOT_FOUND;
    }
    ok = ok && (name_count == 0 || remote_delete(store, names, name_count, err));
    free(names);
    return ok;
}

struct doomed {
    const char *folder;
    struct arena arena;
    const char **names;
    size_t count;
};

static void note_doomed(void *context, const char *rest, const struct s3_stat *stat)
{
    (void)stat;
    struct doomed *doomed = context;
    *ARRAY_PUSH(doomed->names, doomed->count) =
        arena_printf(&doomed->arena, "%s/%s", doomed->folder, rest);
}

static bool delete_remote_folder(struct store *store, const char *name, struct error *err)
{
    struct doomed doomed = {.folder = name};
    bool ok = store->s3->list(store->s3, name, true, note_doomed, &doomed, err) &&
              remote_delete(store, doomed.names, doomed.count, err);
    free(doomed.names);
    arena_free(&doomed.arena);
    return ok;
}

bool store_delete_under(struct store *store, const char *uri, struct error *err)
{
    const char *name = NULL;
    TRY(claim_admit(store, uri, &name, err));
    if (!roots_is_own(store, name))
        return error_set(err, ERROR_FORBIDDEN, "\"%s\" is not tarn's to delete", uri);
    if (name_is_remote(name))
        return delete_remote_folder(store, name, err);
    TRY(io_remove_tree(store->io, name, err));
    return io_sync_parent(store->io, name, err) || err->code == ERROR_NOT_FOUND;
}
