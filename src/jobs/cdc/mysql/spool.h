/* spool.h: the events of one transaction, held until its end is known. They are added, and then
 * read once. What exceeds SPOOL_MEMORY_BYTES waits in a file with no name. */
#pragma once

#include "jobs/cdc/mysql/event.h"

enum { SPOOL_MEMORY_BYTES = 4 << 20 };

/* `{0}` is empty. */
struct spool {
    struct buffer memory; /* what follows the file; when reading, a window on it */
    struct io_file *file;
    uint64_t file_size;
    uint64_t file_read;
    size_t memory_read;
    bool is_being_read;
};

static inline uint64_t spool_size(const struct spool *spool)
{
    return spool->file_size + spool->memory.size;
}

/* Keeps the event's type and body. */
bool spool_add(struct spool *spool, const char *folder, const struct binlog_event *event,
               struct error *err);
/* Moves all to the file, and frees the memory. */
bool spool_spill(struct spool *spool, const char *folder, struct error *err);
/* Goes back to an earlier spool_size. */
void spool_cut(struct spool *spool, uint64_t size);
/* `*out` lasts until the next call. Its type is 0 after the last event. */
bool spool_read(struct spool *spool, struct binlog_event *out, struct error *err);
void spool_clear(struct spool *spool);
void spool_free(struct spool *spool);
