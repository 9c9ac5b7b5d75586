#include "sql/reach.h"

#include "sql/remote/mount.h"

static struct bytes parent_of(struct bytes path)
{
    while (path.size > 0 && path.data[--path.size] != '/')
        continue;
    return path;
}

bool reach_add_table(struct reach *reach, const struct store *store,
                     const struct metadata *metadata, struct error *err)
{
    const char *path = NULL;
    if (!store_is_remote(metadata_location(metadata))) {
        TRY(store_local_path(store, metadata_location(metadata), &path, err));
        map_put(&reach->folders, bytes_of(path), reach);
    }
    if (!store_is_remote(metadata_file(metadata))) {
        TRY(store_local_path(store, metadata_file(metadata), &path, err));
        map_put(&reach->folders, parent_of(bytes_of(path)), reach);
    }
    return true;
}

void reach_free(struct reach *reach)
{
    map_free(&reach->folders, NULL);
    map_free(&reach->files, NULL);
}

static void require(struct reach *reach, const char *path)
{
    if (!reach)
        return;
    for (struct bytes folder = parent_of(bytes_of(path)); folder.size > 0;
         folder = parent_of(folder))
        if (map_get(&reach->folders, folder))
            return;
    if (!map_put(&reach->files, bytes_of(path), reach))
        reach->fell_short = true;
}

bool reach_locate(struct reach *reach, struct duck_session *session, struct store *store,
                  const struct data_file *file, const void *scan, const char **out,
                  struct error *err)
{
    if (store_is_remote(file->path))
        return mount_add(session->mount, store, file->path, file->size_bytes, scan, out, err);
    TRY(store_local_path(store, file->path, out, err));
    require(reach, *out);
    return true;
}
