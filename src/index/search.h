/* search.h: looks a batch of keys up in one run after another. Each stage asks for the memory or
 * the disk blocks of all keys before the next stage uses any, so that their waits overlap. */
#pragma once

#include "index/run.h"

enum { SEARCH_KEYS_MAX = 256 };

struct search {
    const struct digest *keys;
    struct index_hit *hits;
    uint16_t open[SEARCH_KEYS_MAX]; /* the keys not yet found */
    size_t open_count;
};

void search_start(struct search *search, const struct digest *keys, struct index_hit *hits,
                  size_t count);
/* Looks for the open keys whose `high` is at least `high_min`. */
bool search_run(struct search *search, struct index_run *run, uint64_t high_min, struct error *err);
