/* Keeping within the budget. Whoever finds the cache nearly full lists its folder, and evicts the
 * entries that were used longest ago. Most of the room is set apart for entries that several
 * queries have read or that this node wrote, so a scan only ever displaces the rest. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/memory.h"
#include "storage/cache/internal.h"

#define LOCK_NAME "lock"
#define SPARE_DISK_BYTES (UINT64_C(10) << 30)

enum { /* Of the limit. */
       SWEEP_ABOVE_PERCENT = 95,
       TRIM_ABOVE_PERCENT = 90,
       SWEEP_TO_PERCENT = 80,
       OFTEN_PERCENT = 50,
       WRITTEN_PERCENT = 25,
       KEPT_PERCENT = OFTEN_PERCENT + WRITTEN_PERCENT, /* each may use what the other leaves */
       WRITE_PERCENT_MAX = 50,
       FILL_PERCENT_MAX = 100 - KEPT_PERCENT,
};

/* In the order in which they go. */
enum rank { RANK_PASSING, RANK_WRITTEN, RANK_OFTEN };

struct item {
    const char *path;
    uint64_t bytes;
    uint64_t weight; /* what it counts for in choosing */
    int64_t used_ms;
    enum rank earned;
    enum rank rank;
};

struct sweep {
    struct cache *cache;
    struct arena arena;
    struct item *items;
    size_t count;
    uint64_t bytes;
};

static uint64_t percent(uint64_t bytes, unsigned share)
{
    return bytes * share / 100;
}

static uint64_t used_bytes(const struct cache *cache)
{
    int64_t used = cache->shared->used_bytes;
    return used > 0 ? (uint64_t)used : 0;
}

static bool is_crowded(const struct cache *cache, unsigned share)
{
    return cache->shared->entry_count > (int64_t)percent(cache->shared->budget.entries, share);
}

static bool is_above(const struct cache *cache, uint64_t limit, uint64_t coming, unsigned share)
{
    return used_bytes(cache) + coming > percent(limit, share) || is_crowded(cache, share);
}

/* The budget, or less on a disk that is filling up: the journal needs it more. Also makes the
 * folder, which may have been deleted. */
static uint64_t find_limit(struct cache *cache)
{
    struct io *io = cache->io;
    const char *folder = cache->shared->folder;
    struct error ignored;
    uint64_t room = 0;
    if (!io->free_bytes(io, folder, &room, &ignored)) {
        if (io->make_folder(io, folder, &ignored))
            cache->shared->used_bytes = cache->shared->entry_count = 0;
        io->free_bytes(io, folder, &room, &ignored);
    }
    room += used_bytes(cache);
    room -= room / 2 < SPARE_DISK_BYTES ? room / 2 : SPARE_DISK_BYTES;
    return room < cache->shared->budget.bytes ? room : cache->shared->budget.bytes;
}

static void add_item(void *context, const char *name, bool is_folder)
{
    struct sweep *sweep = context;
    struct io *io = sweep->cache->io;
    if (is_folder || strcmp(name, LOCK_NAME) == 0)
        return;
    struct item item = {
        .path = arena_printf(&sweep->arena, "%s/%s", sweep->cache->shared->folder, name)};
    struct cache_usage usage;
    struct error ignored;
    if (!cache_entry_measure(sweep->cache, item.path, &usage, &item.bytes)) {
        io->remove(io, item.path, &ignored);
        return;
    }
    /* A time in the future, from damage or a clock that was set back, must not keep it for ever. */
    item.used_ms = usage.used_ms <= io->wall_ms(io) ? usage.used_ms : 0;
    if (usage.reader_count >= CACHE_READERS_OFTEN)
        item.earned = RANK_OFTEN;
    else if (usage.was_written)
        item.earned = RANK_WRITTEN;
    *ARRAY_PUSH(sweep->items, sweep->count) = item;
    sweep->bytes += item.bytes;
}

static int compare_newest_first(const void *a, const void *b)
{
    const struct item *x = a;
    const struct item *y = b;
    return (x->used_ms < y->used_ms) - (x->used_ms > y->used_ms);
}

/* Gives the newest items that have earned a rank that rank, up to `room` bytes. Returns theirs. */
static uint64_t grant(struct sweep *sweep, enum rank rank, uint64_t room)
{
    uint64_t granted = 0;
    for (struct item *item = sweep->items; item < sweep->items + sweep->count; item++) {
        if (item->earned == rank && item->rank != rank && item->weight <= room - granted) {
            item->rank = rank;
            granted += item->weight;
        }
    }
    return granted;
}

static void evict(struct sweep *sweep, uint64_t limit, uint64_t coming, enum rank rank_max)
{
    struct cache *cache = sweep->cache;
    if (sweep->count == 0 || !is_above(cache, limit, coming, TRIM_ABOVE_PERCENT))
        return;
    /* With too many entries, each weighs at least an equal share of the limit. */
    uint64_t least =
        is_crowded(cache, TRIM_ABOVE_PERCENT) ? limit / cache->shared->budget.entries : 0;
    uint64_t weight = coming;
    for (struct item *item = sweep->items; item < sweep->items + sweep->count; item++) {
        item->weight = item->bytes > least ? item->bytes : least;
        weight += item->weight;
    }
    qsort(sweep->items, sweep->count, sizeof *sweep->items, compare_newest_first);
    uint64_t kept = grant(sweep, RANK_OFTEN, percent(limit, OFTEN_PERCENT));
    kept += grant(sweep, RANK_WRITTEN, percent(limit, WRITTEN_PERCENT));
    kept += grant(sweep, RANK_OFTEN, percent(limit, KEPT_PERCENT) - kept);
    grant(sweep, RANK_WRITTEN, percent(limit, KEPT_PERCENT) - kept);

    for (enum rank rank = RANK_PASSING; rank <= rank_max; rank++) {
        for (size_t i = sweep->count; i-- > 0 && weight > percent(limit, SWEEP_TO_PERCENT);) {
            const struct item *item = &sweep->items[i];
            struct error ignored;
            if (item->rank != rank || !cache->io->remove(cache->io, item->path, &ignored))
                continue;
            weight -= item->weight;
            cache->shared->entry_count--;
            cache->shared->evicted_bytes += item->bytes;
            cache_release(cache, item->bytes);
        }
    }
}

/* Makes room for `coming` bytes. Does nothing while another sweep runs. */
static void sweep_folder(struct cache *cache, uint64_t coming, enum rank rank_max)
{
    struct io *io = cache->io;
    struct sweep sweep = {.cache = cache};
    struct error err;
    struct io_file *lock = NULL;
    const char *path = arena_printf(&sweep.arena, "%s/" LOCK_NAME, cache->shared->folder);
    /* A disk that is too full for the lock is all the more reason to go on. */
    if (io->open(io, path, IO_WRITE | IO_CREATE | IO_LOCK, &lock, &err) ||
        err.code != ERROR_CONFLICT) {
        int64_t counted = cache->shared->used_bytes;
        if (io->list(io, cache->shared->folder, add_item, &sweep, &err)) {
            cache->shared->used_bytes += (int64_t)sweep.bytes - counted;
            cache->shared->entry_count = (int64_t)sweep.count;
        }
        evict(&sweep, find_limit(cache), coming, rank_max);
    }
    if (lock)
        io->close(io, lock);
    free(sweep.items);
    arena_free(&sweep.arena);
}

void cache_take_stock(struct cache *cache)
{
    sweep_folder(cache, 0, RANK_PASSING);
}

void cache_trim(struct cache *cache)
{
    if (is_above(cache, find_limit(cache), 0, TRIM_ABOVE_PERCENT))
        cache_take_stock(cache);
}

bool cache_reserve(struct cache *cache, uint64_t bytes, bool is_write)
{
    uint64_t limit = find_limit(cache);
    bool is_wanted = bytes <= percent(limit, is_write ? WRITE_PERCENT_MAX : FILL_PERCENT_MAX);
    uint64_t coming = is_wanted ? bytes : 0;
    if (is_above(cache, limit, coming, SWEEP_ABOVE_PERCENT))
        sweep_folder(cache, coming, is_write ? RANK_WRITTEN : RANK_PASSING);
    TRY(is_wanted);
    if (atomic_fetch_add(&cache->shared->used_bytes, (int64_t)bytes) + (int64_t)bytes <=
        (int64_t)limit)
        return true;
    cache_release(cache, bytes);
    return false;
}

void cache_release(struct cache *cache, uint64_t bytes)
{
    cache->shared->used_bytes -= (int64_t)bytes;
}
