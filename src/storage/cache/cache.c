/* The state that a node shares with its workers. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "storage/cache/internal.h"

enum {
    DESCRIPTOR_MIN = 16, /* clear of those that a child is given */
    AHEAD_SHARES = 16,
};

bool cache_join(struct io *io, int descriptor, struct cache **out, struct error *err)
{
    struct cache_shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (shared == MAP_FAILED)
        return error_errno(err, errno, "cannot map the cache's state");
    *out = mem_alloc(sizeof **out);
    **out = (struct cache){io, shared, descriptor};
    return true;
}

bool cache_open(struct io *io, const char *folder, struct cache_budget budget, struct cache **out,
                struct error *err)
{
    int made = memfd_create("tarn-cache", MFD_CLOEXEC);
    int descriptor = made < 0 ? -1 : fcntl(made, F_DUPFD, DESCRIPTOR_MIN);
    bool ok = descriptor >= 0 && ftruncate(descriptor, sizeof(struct cache_shared)) == 0
                  ? cache_join(io, descriptor, out, err)
                  : error_errno(err, errno, "cannot make the cache's state");
    if (made >= 0)
        close(made);
    if (!ok) {
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    struct cache_shared *shared = (*out)->shared;
    snprintf(shared->folder, sizeof shared->folder, "%s", folder);
    shared->budget = budget;
    cache_take_stock(*out);
    return true;
}

int cache_descriptor(const struct cache *cache)
{
    return cache->descriptor;
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    munmap(cache->shared, sizeof *cache->shared);
    close(cache->descriptor);
    free(cache);
}

uint64_t cache_new_reader(struct cache *cache)
{
    uint64_t id = 0;
    cache->io->random(cache->io, &id, sizeof id);
    return id | 1;
}

uint64_t cache_ahead_bytes(const struct cache *cache)
{
    return cache->shared->budget.bytes / AHEAD_SHARES;
}

void cache_count_hit(struct cache *cache, uint64_t size)
{
    cache->shared->hits++;
    cache->shared->hit_bytes += size;
}

void cache_count_miss(struct cache *cache, uint64_t size)
{
    cache->shared->misses++;
    cache->shared->fetched_bytes += size;
}

void cache_write_metrics(const struct cache *cache, struct buffer *out)
{
    const struct cache_shared *shared = cache->shared;
    int64_t used_bytes = shared->used_bytes;
    const struct metric metrics[] = {
        {"tarn_cache_bytes", METRIC_GAUGE, "Disk that copies of remote files take.",
         used_bytes > 0 ? (uint64_t)used_bytes : 0},
        {"tarn_cache_budget_bytes", METRIC_GAUGE, "The setting cache.bytes.", shared->budget.bytes},
        {"tarn_cache_hits_total", METRIC_COUNTER, "Reads of remote files that needed no request.",
         shared->hits},
        {"tarn_cache_hit_bytes_total", METRIC_COUNTER, "Bytes of those reads.", shared->hit_bytes},
        {"tarn_cache_misses_total", METRIC_COUNTER, "Reads of remote files that went to the store.",
         shared->misses},
        {"tarn_cache_fetched_bytes_total", METRIC_COUNTER,
         "Bytes that misses fetched, with what they read ahead.", shared->fetched_bytes},
        {"tarn_cache_evicted_bytes_total", METRIC_COUNTER, "Bytes evicted to make room.",
         shared->evicted_bytes},
        {"tarn_cache_damaged_reads_total", METRIC_COUNTER,
         "Reads that found a copy damaged, and dropped it.", shared->damaged_reads},
    };
    metrics_list(out, metrics, ARRAY_COUNT(metrics));
}
