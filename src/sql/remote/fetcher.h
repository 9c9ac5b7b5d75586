/* fetcher.h: a session's remote files, and the parts of them that it is fetching or has just
 * fetched. Those go to the cache too, but stay in memory for a while, so that a query makes much
 * the same requests when the cache is full, off or deleted. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "parquet/chunks.h"
#include "storage/cache/cache.h"
#include "storage/store.h"

/* Files that are read in turn, and in the same columns. */
struct remote_scan {
    struct remote_file **files;
    size_t file_count;
    struct map columns; /* those read so far, by parquet_chunk's `column` */
};

/* The fetcher's lock guards all from `size` on. */
struct remote_file {
    struct fetcher *fetcher;
    struct remote_scan *scan;
    size_t index; /* in it */
    struct store *store;
    char *uri;
    struct error *failure; /* or NULL; mount.c's */

    uint64_t size;
    struct span *spans;
    bool was_opened;
    bool is_end_sought; /* it has been fetched ahead, or found in the cache */
    bool has_layout;    /* the rest are known */
    struct parquet_chunk *chunks;
    size_t chunk_count;
    bool *groups_read;
    size_t group_count;
};

struct fetcher {
    pthread_mutex_t lock;
    pthread_cond_t fetched;
    size_t batch_bytes_max;
    bool is_query;
    uint64_t reader; /* for the cache */
    struct map scans;
    struct span *oldest; /* of those that have arrived */
    struct span *newest;
    size_t kept_bytes;
};

/* Ranges to fetch together. Start with `{.fetcher}`. */
struct fetch_batch {
    struct fetcher *fetcher;
    struct span **spans;
    size_t count;
    uint64_t bytes;
};

void fetcher_init(struct fetcher *fetcher, size_t memory_bytes, bool is_query);
void fetcher_free(struct fetcher *fetcher);
struct remote_file *fetcher_add(struct fetcher *fetcher, struct store *store, const char *uri,
                                uint64_t size, const void *scan);

/* What the cache has of it, or NULL. Only DuckDB's own opening of a file `counts` as a use. */
struct cache_entry *remote_file_find(const struct remote_file *file, bool counts);

/* Call the rest with the lock held. */

/* Copies as much of the range as memory has from `offset` on, and returns that size. If it is on
 * its way and `waits`, that releases the lock for a time. */
size_t remote_file_copy(struct remote_file *file, uint64_t offset, void *out, size_t size,
                        bool waits);
/* Whether the range is in memory or on its way. */
bool remote_file_has(const struct remote_file *file, uint64_t offset, uint64_t end);

/* Adds a range, or widens a nearby one. Returns false if the batch was full. The first range always
 * fits, and is the one that is needed; the others are read ahead. */
bool fetch_batch_add(struct fetch_batch *batch, struct remote_file *file, uint64_t offset,
                     uint64_t end);
/* Fetches and frees the batch, with the lock released meanwhile. On success its first range is in
 * memory until the lock is next released. ERROR_CORRUPT if a file's size is not as thought. */
bool fetch_batch_run(struct fetch_batch *batch, struct error *err);
