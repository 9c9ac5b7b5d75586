/* cache.h: local copies of remote objects, whole or in part, within a budget. A node and its
 * workers share one. Calls block; threads may share it.
 *
 * Nothing here fails: what cannot be stored is left out, and what cannot be proved intact is a
 * miss. So its folder may be deleted or damaged at any time. Names are those of store_name. */
#pragma once

#include "base/io.h"

struct cache;
struct cache_entry;

enum { CACHE_BLOCK_BYTES = 4096 };

/* Whoever reads has an id, so that an entry can tell reads by several from many reads by one. */
enum { CACHE_READER_UNCOUNTED = 0 }; /* its reads are no reason to keep anything */

struct cache_budget {
    uint64_t bytes;   /* with 0 nothing is kept */
    uint32_t entries; /* at least 1. An eviction looks at every one. */
};

/* Takes stock of the folder, and trims it to the budget. */
bool cache_open(struct io *io, const char *folder, struct cache_budget budget, struct cache **out,
                struct error *err);
/* Child processes inherit this, and pass it to cache_join. */
int cache_descriptor(const struct cache *cache);
bool cache_join(struct io *io, int descriptor, struct cache **out, struct error *err);
void cache_close(struct cache *cache); /* takes NULL */

/* Call now and then. It evicts before a fill must, and when others have filled the disk. */
void cache_trim(struct cache *cache);

uint64_t cache_new_reader(struct cache *cache);
/* How much may be stored ahead of its use, with a fair chance of being there then. */
uint64_t cache_ahead_bytes(const struct cache *cache);

/* What the cache has of an object, or NULL. It stays readable if it is evicted. */
struct cache_entry *cache_find(struct cache *cache, const char *name, uint64_t reader);
uint64_t cache_entry_size(const struct cache_entry *entry); /* the whole object's */
/* Whether a read is likely to succeed. */
bool cache_entry_has(struct cache_entry *entry, uint64_t offset, size_t size);
/* False unless all of the range is there and intact; `out` may then hold anything. */
bool cache_entry_read(struct cache_entry *entry, uint64_t offset, void *out, size_t size);
void cache_entry_close(struct cache_entry *entry); /* takes NULL */

struct cache_part {
    const char *name;
    uint64_t object_size;
    uint64_t offset;   /* at the start of a block */
    struct bytes data; /* to the end of a block, or of the object */
};

/* Offers bytes that were fetched. */
void cache_fill(struct cache *cache, const struct cache_part *part, uint64_t reader);
/* Offers an object that was just written, in place of any older one. The file at `path` may be
 * changed and moved away. */
void cache_take(struct cache *cache, const char *name, const char *path, uint64_t size);
void cache_forget(struct cache *cache, const char *name);

/* For the metrics: a read that needed no request, and one that fetched `size` bytes. */
void cache_count_hit(struct cache *cache, uint64_t size);
void cache_count_miss(struct cache *cache, uint64_t size);
void cache_write_metrics(const struct cache *cache, struct buffer *out);
