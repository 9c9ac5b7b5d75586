/* lookup_cache.h: what look-ups in one table have answered lately, for as long as its changelog
 * shows that it still holds. Keys are spelled as the changelog spells them. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"

struct client;

struct cache_generation {
    struct map rows;
    struct arena arena;
    size_t bytes;
};

/* Zero it and set `bytes_max`. */
struct lookup_cache {
    size_t bytes_max;
    /* When the young one is half the budget, it replaces the old one. */
    struct cache_generation young;
    struct cache_generation old;
    size_t used_count; /* keys asked for since the last catch-up */

    bool is_following;
    int64_t offset;       /* no row is older than the changelog before this */
    struct buffer commit; /* the table's last, as of `offset` */
    struct buffer answer;
};

/* Forgets each key that the table has changed before `changelog_end`, or else all of them. That and
 * `commit` are from a look-up's answer. */
void lookup_cache_catch_up(struct lookup_cache *cache, struct client *client, const char *topic,
                           int64_t changelog_end, struct bytes commit);
/* `*row` is packed, or empty if the key has none. It lasts until the next call. */
bool lookup_cache_get(struct lookup_cache *cache, struct bytes key, struct bytes *row);
/* For a row that was looked up after the last catch-up. It may not be kept. */
void lookup_cache_put(struct lookup_cache *cache, struct bytes key, struct bytes row);
void lookup_cache_free(struct lookup_cache *cache);
