/* ahead.h: brings several whole objects into the cache at once, for a caller that will then
 * store_get one after another. It does nothing for local ones. */
#pragma once

#include "storage/store.h"

enum { STORE_AHEAD_MAX = 16 };

/* Start with `{.store}`. */
struct store_ahead {
    struct store *store;
    const char *uris[STORE_AHEAD_MAX]; /* borrowed */
    size_t count;
    uint64_t bytes;
};

/* `size` is what the object is said to have. Returns whether there is room for more. */
bool store_ahead_add(struct store_ahead *ahead, const char *uri, int64_t size);
/* Fails only with ERROR_UNAVAILABLE: any other error is left for store_get to find. */
bool store_ahead_fetch(struct store_ahead *ahead, struct error *err);
