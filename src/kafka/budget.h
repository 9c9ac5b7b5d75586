/* budget.h: memory that all connections share: a count of it, a line of those who wait for some,
 * and a few large buffers kept warm, since fresh pages cost far more than a copy. */
#pragma once

#include <sys/queue.h>

#include "base/buffer.h"

enum { BUDGET_SPARES_MAX = 8, BUDGET_SPARE_BYTES_MIN = 128 << 10 };

/* Embed one, zeroed, and set `wake`. */
struct budget_waiter {
    void (*wake)(struct budget_waiter *waiter);
    TAILQ_ENTRY(budget_waiter) link;
    bool waiting;
};

/* Takers ask first and count afterwards, so `used` may pass `limit` by one taker's share. */
struct budget {
    size_t limit;
    size_t used;
    TAILQ_HEAD(, budget_waiter) waiters;
    struct buffer spares[BUDGET_SPARES_MAX];
    size_t spare_count;
    size_t spare_bytes;
};

void budget_init(struct budget *budget, size_t limit);
void budget_free_spares(struct budget *budget);

static inline bool budget_has_room(const struct budget *budget)
{
    return budget->used < budget->limit;
}

static inline bool budget_has_waiters(const struct budget *budget)
{
    return !TAILQ_EMPTY(&budget->waiters);
}

/* Changes one holder's share, which `*share` remembers, to `size`. */
static inline void budget_count(struct budget *budget, size_t *share, size_t size)
{
    budget->used += size - *share;
    *share = size;
}

/* Each does nothing if it has been done. */
void budget_wait(struct budget *budget, struct budget_waiter *waiter);
void budget_cancel(struct budget *budget, struct budget_waiter *waiter);
/* Wakes the one that has waited longest. There must be one. */
void budget_wake(struct budget *budget);

/* Moves the buffer's contents to one that holds at least BUDGET_SPARE_BYTES_MIN. */
void budget_enlarge(struct budget *budget, struct buffer *buffer);
/* Moves the contents after `skip` to a buffer of their own size, and keeps or frees the old one. */
void budget_shrink(struct budget *budget, struct buffer *buffer, size_t skip);
/* Keeps or frees the buffer's memory, and leaves it empty. */
void budget_recycle(struct budget *budget, struct buffer *buffer);
