/* reading.h: one opening of a remote file. Bytes come from the cache, else from what was just
 * fetched, else from the store. Calls block; one thread at a time. */
#pragma once

#include "sql/remote/fetcher.h"

struct reading {
    struct remote_file *file;
    struct cache_entry *entry; /* or NULL */
    uint64_t size;
};

/* Close it after a failure too. */
bool reading_open(struct reading *reading, struct remote_file *file, struct error *err);
/* The range lies within `size`. */
bool reading_read(struct reading *reading, uint64_t offset, void *out, size_t size,
                  struct error *err);
void reading_close(struct reading *reading);
