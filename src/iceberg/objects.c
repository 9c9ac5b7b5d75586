#include "iceberg/objects.h"

#include <stdlib.h>

#include "base/memory.h"

void object_list_add(struct object_list *list, const char *uri, uint64_t size_bytes)
{
    *ARRAY_PUSH(list->items, list->count) = (struct object){mem_strdup(uri), size_bytes};
}

bool object_list_delete(const struct object_list *list, struct store *store, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; i < list->count; i++) {
        struct error failure;
        if (!store_delete(store, list->items[i].uri, &failure)) {
            *err = failure;
            ok = false;
        }
    }
    return ok;
}

void object_list_free(struct object_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].uri);
    free(list->items);
    *list = (struct object_list){0};
}
