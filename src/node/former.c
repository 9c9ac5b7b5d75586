#include "node/former.h"

#include "jobs/move/ferry.h"

static void count_file(void *context, const struct store_entry *entry)
{
    (void)entry;
    ++*(int64_t *)context;
}

/* A table may have been adopted from there since. */
static bool check_not_outer(const struct former *former, struct arena *arena, struct error *err)
{
    const char *list = former->config->storage_roots;
    for (char *rest = list ? arena_strdup(arena, list) : NULL, *root;
         (root = strsep(&rest, ","));) {
        root += strspn(root, " ");
        for (size_t size = strlen(root); size > 0 && root[size - 1] == ' ';)
            root[--size] = '\0';
        if (*root && storage_relate(arena, root, former->root) != PLACES_APART)
            return error_set(err, ERROR_CONFLICT, "tarn deletes nothing under storage.roots");
    }
    return true;
}

/* `marker` is NULL in the data folder, which needs none. */
static bool clear(const struct former *former, struct store *store, const char *marker,
                  bool is_dry_run, int64_t *count, struct error *err)
{
    struct arena *arena = &former->folder->arena;
    uint64_t size = 0;
    if (marker && !store_size(store, marker, &size, err))
        return err->code == ERROR_NOT_FOUND; /* It was emptied by hand. */
    TRY(!marker || (check_not_outer(former, arena, err) && store_check_claim(store, err)));
    TRY(is_dry_run || ferry_check_distinct(former->current, store, err));
    for (const char *const *area = store_areas; *area; area++) {
        const char *uri = arena_printf(arena, "%s/%s", store_root(store), *area);
        TRY(store_walk(store, uri, count_file, count, err));
        TRY(is_dry_run || store_delete_under(store, uri, err));
    }
    return is_dry_run || !marker || store_delete(store, marker, err);
}

bool former_clear(const struct former *former, bool is_dry_run, int64_t *count, struct error *err)
{
    struct data_folder *folder = former->folder;
    bool is_inner = strcmp(store_name(former->root), folder->store) == 0;
    const char *root = is_inner ? folder->store : former->root;
    const char *marker = is_inner ? NULL : arena_printf(&folder->arena, "%s/" STORE_MARKER, root);
    struct store *store = NULL;
    bool ok =
        storage_open_other(former->storage, former->config, folder, root, !is_dry_run, &store,
                           err) &&
        clear(former, store, marker, is_dry_run, count, err) &&
        (is_dry_run || folder->metastore->forget_orphan(folder->metastore, former->root, err));
    store_close(store);
    return ok;
}
