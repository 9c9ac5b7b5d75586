/* internal.h: what the cache's own files share. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "storage/cache/cache.h"

/* In memory that all of a node's processes map. The folder holds the truth; a sweep corrects
 * the two totals from it, so a process may die at any point. */
struct cache_shared {
    char folder[PATH_MAX];
    struct cache_budget budget;
    _Atomic int64_t used_bytes;
    _Atomic int64_t entry_count;
    _Atomic uint64_t hits, hit_bytes, misses, fetched_bytes, evicted_bytes, damaged_reads;
};

struct cache {
    struct io *io;
    struct cache_shared *shared;
    int descriptor;
};

/* What decides how long an entry stays. */
struct cache_usage {
    int64_t used_ms;
    uint64_t reader; /* the last */
    uint32_t reader_count;
    bool was_written; /* by this node, and not just fetched */
};

enum { CACHE_READERS_OFTEN = 2 };

/* What the entry at `path` counts for against the budget. False if it is no entry. */
bool cache_entry_measure(struct cache *cache, const char *path, struct cache_usage *usage,
                         uint64_t *bytes);

/* Counts `bytes` as used, evicting if need be. False, with nothing counted, if they do not fit. */
bool cache_reserve(struct cache *cache, uint64_t bytes, bool is_write);
void cache_release(struct cache *cache, uint64_t bytes);
/* Counts what the folder holds, and evicts what is past the budget. */
void cache_take_stock(struct cache *cache);
