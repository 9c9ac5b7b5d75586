/* objects.h: a list of stored objects, so that a caller can delete what a call wrote. */
#pragma once

#include "storage/store.h"

struct object {
    char *uri;
    uint64_t size_bytes; /* 0 if unknown */
};

/* `{0}` is empty. */
struct object_list {
    struct object *items;
    size_t count;
};

/* Copies `uri`. */
void object_list_add(struct object_list *list, const char *uri, uint64_t size_bytes);
/* Deletes the objects, as store_delete_many does. Blocks. */
bool object_list_delete(const struct object_list *list, struct store *store, struct error *err);
/* Frees the list, not the objects, and leaves it empty. */
void object_list_free(struct object_list *list);
