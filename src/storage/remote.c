#include "storage/remote.h"

#include <ctype.h>

#include "storage/cache/cache.h"

static bool starts_with_uuid(const char *text)
{
    for (const char *shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"; *shape; shape++, text++)
        TRY(*shape == '-' ? *text == '-' : isxdigit((unsigned char)*text));
    return true;
}

bool remote_is_lasting(const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (suffix &&
        (!strcmp(suffix, ".avro") || !strcmp(suffix, ".puffin") || !strcmp(suffix, ".parquet")))
        return true;
    for (const char *at = strrchr(name, '/'); at && *at; at++)
        if (starts_with_uuid(at))
            return true;
    return false;
}

static bool get_cached(struct cache *cache, const char *name, uint64_t reader, size_t size_max,
                       struct buffer *out)
{
    struct cache_entry *entry = cache_find(cache, name, reader);
    uint64_t size = entry ? cache_entry_size(entry) : 0;
    bool is_hit =
        entry && size <= size_max && cache_entry_read(entry, 0, buffer_reserve(out, size), size);
    cache_entry_close(entry);
    if (is_hit) {
        out->size += size;
        cache_count_hit(cache, size);
    }
    return is_hit;
}

bool remote_get(struct store *store, const char *name, size_t size_max, struct buffer *out,
                struct error *err)
{
    struct cache *cache = store->cache;
    if (!cache || !remote_is_lasting(name))
        return store->s3->get(store->s3, name, size_max, out, err);
    uint64_t reader = cache_new_reader(cache);
    if (get_cached(cache, name, reader, size_max, out))
        return true;
    size_t start = out->size;
    bool ok = store->s3->get(store->s3, name, size_max, out, err);
    size_t size = ok ? out->size - start : 0;
    cache_count_miss(cache, size);
    if (size > 0)
        cache_fill(cache, &(struct cache_part){name, size, 0, bytes_make(out->data + start, size)},
                   reader);
    return ok;
}

bool remote_read(struct store *store, const struct s3_range *ranges, size_t count,
                 struct error *err)
{
    return store->s3->read(store->s3, ranges, count, err);
}

bool remote_publish(struct store *store, const struct s3_write *writes, size_t count,
                    struct error *err)
{
    bool ok = store->s3->write(store->s3, writes, count, err);
    for (size_t i = 0; store->cache && i < count; i++) {
        if (ok && remote_is_lasting(writes[i].name))
            cache_take(store->cache, writes[i].name, writes[i].path, writes[i].size);
        else
            cache_forget(store->cache, writes[i].name);
    }
    return ok;
}

bool remote_delete(struct store *store, const char *const *names, size_t count, struct error *err)
{
    for (size_t i = 0; store->cache && i < count; i++)
        cache_forget(store->cache, names[i]);
    return store->s3->remove(store->s3, names, count, err);
}
