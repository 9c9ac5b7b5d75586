#include "storage/ahead.h"

#include <pthread.h>

#include "storage/cache/cache.h"
#include "storage/remote.h"

enum { OBJECT_BYTES_MAX = 4 << 20 }; /* past this a request's delay hardly counts */

struct fetch {
    struct store *store;
    const char *uri;
    pthread_t thread;
    bool is_started;
    struct error err;
};

bool store_ahead_add(struct store_ahead *ahead, const char *uri, int64_t size)
{
    struct cache *cache = store_cache(ahead->store);
    if (!cache || !store_is_remote(uri) || !remote_is_lasting(store_name(uri)) || size <= 0 ||
        size > OBJECT_BYTES_MAX ||
        (ahead->count > 0 && !strcmp(ahead->uris[ahead->count - 1], uri)))
        return true;
    struct cache_entry *entry = cache_find(cache, store_name(uri), CACHE_READER_UNCOUNTED);
    bool is_there = entry != NULL;
    cache_entry_close(entry);
    if (is_there)
        return true;
    ahead->bytes += (uint64_t)size;
    if (ahead->bytes > cache_ahead_bytes(cache))
        return false;
    ahead->uris[ahead->count++] = uri;
    return ahead->count < STORE_AHEAD_MAX;
}

static void *run(void *context)
{
    struct fetch *fetch = context;
    struct buffer unused = {0};
    if (store_get(fetch->store, fetch->uri, OBJECT_BYTES_MAX, &unused, &fetch->err))
        fetch->err.code = ERROR_NONE;
    buffer_free(&unused);
    return NULL;
}

bool store_ahead_fetch(struct store_ahead *ahead, struct error *err)
{
    if (ahead->count < 2)
        return true;
    struct fetch fetches[STORE_AHEAD_MAX];
    for (size_t i = 0; i < ahead->count; i++) {
        fetches[i] = (struct fetch){.store = ahead->store, .uri = ahead->uris[i]};
        fetches[i].is_started = pthread_create(&fetches[i].thread, NULL, run, &fetches[i]) == 0;
    }
    bool ok = true;
    for (size_t i = 0; i < ahead->count; i++) {
        if (fetches[i].is_started)
            pthread_join(fetches[i].thread, NULL);
        if (fetches[i].err.code == ERROR_UNAVAILABLE) {
            *err = fetches[i].err;
            ok = false;
        }
    }
    return ok;
}
