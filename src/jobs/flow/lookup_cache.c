#include "jobs/flow/lookup_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/catalog.h"
#include "client/client.h"
#include "flows/batches.h"
#include "records/record.h"

enum {
    ROW_BYTES_MAX = 16 << 10,
    ENTRY_BYTES = 128, /* besides its key and row: a map's entry and slots, and the allocator's */
    /* Past these, looking a batch's keys up again costs less than reading what has changed. */
    CHANGES_PER_KEY_MAX = 2,
    CHANGES_ALWAYS_READ = 256,
    READ_BYTES = 1 << 20,
    READS_MAX = 32,
};

struct kept_row {
    uint32_t size;
    uint8_t data[];
};

static void clear(struct cache_generation *generation)
{
    map_free(&generation->rows, NULL);
    arena_free(&generation->arena);
    generation->bytes = 0;
}

static void keep(struct cache_generation *generation, struct bytes key, struct bytes row)
{
    struct kept_row *kept = arena_alloc(&generation->arena, 1, sizeof *kept + row.size);
    kept->size = (uint32_t)row.size;
    memcpy(kept->data, row.data, row.size);
    map_put(&generation->rows, key, kept);
    generation->bytes += ENTRY_BYTES + key.size + row.size;
}

void lookup_cache_put(struct lookup_cache *cache, struct bytes key, struct bytes row)
{
    if (!cache->is_following || key.size + row.size > ROW_BYTES_MAX)
        return;
    keep(&cache->young, key, row);
    if (cache->young.bytes < cache->bytes_max / 2)
        return;
    clear(&cache->old);
    cache->old = cache->young;
    cache->young = (struct cache_generation){0};
}

bool lookup_cache_get(struct lookup_cache *cache, struct bytes key, struct bytes *row)
{
    cache->used_count++;
    const struct kept_row *young = map_get(&cache->young.rows, key);
    const struct kept_row *kept = young ? young : map_get(&cache->old.rows, key);
    TRY(kept);
    *row = bytes_make(kept->data, kept->size);
    if (!young && cache->young.bytes < cache->bytes_max / 2)
        keep(&cache->young, key, *row);
    return true;
}

static bool forget_changed(struct lookup_cache *cache, struct decoder *decoder, struct error *err)
{
    struct flow_batches batches;
    TRY(flow_batches_open(buffer_bytes(&cache->answer), &batches, err));
    while (batches.parts.left > 0) {
        int32_t partition;
        struct batch batch;
        struct record_cursor cursor;
        TRY(flow_batches_next(&batches, &partition, &batch, err));
        TRY(batch_records(&batch, decoder, &cursor, err));
        for (struct record record; record_next(&cursor, &record);) {
            map_remove(&cache->young.rows, record.key);
            map_remove(&cache->old.rows, record.key);
        }
    }
    cache->offset = flow_batches_next_offset(&batches, 0);
    return true;
}

/* A failure, such as a changelog that no longer goes back so far, only costs the cache. */
static bool read_changes(struct lookup_cache *cache, struct client *client, const char *topic,
                         int64_t end)
{
    struct decoder decoder = {0};
    struct error ignored;
    bool ok = true;
    for (size_t i = 0; ok && cache->offset < end && i < READS_MAX; i++) {
        char *suffix = mem_printf(CHANGELOG_SUFFIX "/batches?bytes=%d&offsets=%" PRId64, READ_BYTES,
                                  cache->offset);
        char *path = client_table_path(topic, suffix);
        ok = client_download(client, (struct client_request){.method = "GET", .path = path},
                             &cache->answer, &ignored) &&
             forget_changed(cache, &decoder, &ignored);
        free(path);
        free(suffix);
    }
    decoder_free(&decoder);
    return ok && cache->offset >= end;
}

/* A changelog can be turned off and on again, but not between two commits. */
void lookup_cache_catch_up(struct lookup_cache *cache, struct client *client, const char *topic,
                           int64_t changelog_end, struct bytes commit)
{
    int64_t changes_max = (int64_t)cache->used_count * CHANGES_PER_KEY_MAX + CHANGES_ALWAYS_READ;
    bool holds = cache->is_following && changelog_end >= cache->offset &&
                 changelog_end - cache->offset <= changes_max &&
                 bytes_equal(commit, buffer_bytes(&cache->commit)) &&
                 read_changes(cache, client, topic, changelog_end);
    if (!holds) {
        clear(&cache->young);
        clear(&cache->old);
        cache->commit.size = 0;
        buffer_append(&cache->commit, commit.data, commit.size);
    }
    cache->is_following = changelog_end >= 0;
    cache->offset = changelog_end;
    cache->used_count = 0;
}

void lookup_cache_free(struct lookup_cache *cache)
{
    clear(&cache->young);
    clear(&cache->old);
    buffer_free(&cache->commit);
    buffer_free(&cache->answer);
}
