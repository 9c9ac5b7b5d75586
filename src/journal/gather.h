/* gather.h: whether the next sync should wait a moment for more appends. Call on the loop.
 *
 * A producer has only a few requests in flight, and sends the next ones when it is answered. If a
 * sync began as soon as the last had ended, those would just miss it, and every request would last
 * two syncs. So a small sync waits for as many appends as were under way when the last one ended,
 * though for no longer than a sync takes. */
#pragma once

#include <semaphore.h>

#include "base/executor.h"

struct gather {
    size_t waiting_count; /* appends since the last flush began: the owner counts them */

    const struct runtime *runtime;
    void (*resume)(struct gather *gather);
    size_t flushed_count;
    size_t expected_count;
    int64_t sync_us; /* a running mean, of small syncs */
    unsigned skips_left;

    /* The wait takes the journal's thread, since the loop's timers count whole milliseconds. */
    struct call call;
    sem_t cut_short;
    int64_t wait_us;
    enum { GATHER_IDLE, GATHER_WAITING, GATHER_CUT_SHORT } state;
};

void gather_init(struct gather *gather, const struct runtime *runtime,
                 void (*resume)(struct gather *gather));
/* If true, ask again after the next append, and when `resume` runs. */
bool gather_waits(struct gather *gather, uint64_t waiting_bytes);
/* A flush begins. */
void gather_end(struct gather *gather);
/* It is durable. `bytes` counts it and what has come since. */
void gather_note_sync(struct gather *gather, int64_t took_ms, uint64_t bytes);
