#include "sql/reach.h"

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
    TRY(store_local_path(store, metadata_location(metadata), &path, err));
    map_put(&reach->folders, bytes_of(path), reach);
    TRY(store_local_path(store, metadata_file(metadata), &path, err));
    map_put(&reach->folders, parent_of(bytes_of(path)), reach);
    return true;
}

void reach_free(struct reach *reach)
{
    map_free(&reach->folders, NULL);
    map_free(&reach->files, NULL);
}

void reach_require(struct reach *reach, const char *path)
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
