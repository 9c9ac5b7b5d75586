#include "iceberg/objects.h"

#include <stdlib.h>

#include "base/memory.h"

void object_list_add(struct object_list *list, const char *uri, uint64_t size_bytes)
{
    *ARRAY_PUSH(list->items, list->count) = (struct object){mem_strdup(uri), size_bytes};
}

bool object_list_delete(const struct object_list *list, struct store *store, struct error *err)
{
    const char **uris = mem_zalloc(list->count, sizeof *uris);
    for (size_t i = 0; i < list->count; i++)
        uris[i] = list->items[i].uri;
    bool ok = list->count == 0 || store_delete_many(store, uris, list->count, err);
    free(uris);
    return ok;
}

void object_list_free(struct object_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].uri);
    free(list->items);
    *list = (struct object_list){0};
}
