#include "journal/gather.h"

#include <time.h>

#include "base/memory.h"

enum {
    SMALL_BYTES = 512 << 10, /* with more, the disk has better things to do than wait */
    WAIT_US_MIN = 100,       /* a disk that syncs faster gains nothing */
    WAIT_US_MAX = 2000,
    MEAN_SYNCS = 32,
    SKIPS_AFTER_MISS = 8, /* so that traffic which waits for no answer is seldom delayed */
};

void gather_init(struct gather *gather, const struct runtime *runtime,
                 void (*resume)(struct gather *gather))
{
    *gather = (struct gather){.runtime = runtime, .resume = resume};
    sem_init(&gather->cut_short, 0, 0);
}

/* A simulated clock stands still during a sync, so no simulation gets here. */
static void wait_a_moment(struct call *call)
{
    struct gather *gather = CONTAINER_OF(call, struct gather, call);
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + gather->wait_us * 1000;
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    (void)sem_clockwait(&gather->cut_short, CLOCK_MONOTONIC, &until);
}

static void after_wait(struct call *call)
{
    struct gather *gather = CONTAINER_OF(call, struct gather, call);
    bool has_missed = gather->state == GATHER_WAITING;
    gather->state = GATHER_IDLE;
    (void)sem_trywait(&gather->cut_short); /* The wait may have ended just before the post. */
    if (!has_missed)
        return;
    gather->expected_count = 0;
    gather->skips_left = SKIPS_AFTER_MISS;
    gather->resume(gather);
}

bool gather_waits(struct gather *gather, uint64_t waiting_bytes)
{
    if (gather->waiting_count == 0 || gather->waiting_count >= gather->expected_count ||
        waiting_bytes >= SMALL_BYTES || gather->sync_us < WAIT_US_MIN)
        return false;
    if (gather->state == GATHER_IDLE) {
        gather->state = GATHER_WAITING;
        gather->wait_us = gather->sync_us < WAIT_US_MAX ? gather->sync_us : WAIT_US_MAX;
        runtime_call_on(gather->runtime, gather->runtime->journal, &gather->call, wait_a_moment,
                        after_wait);
    }
    return gather->state == GATHER_WAITING;
}

void gather_end(struct gather *gather)
{
    gather->flushed_count = gather->waiting_count;
    gather->waiting_count = gather->expected_count = 0;
    if (gather->state == GATHER_WAITING) {
        gather->state = GATHER_CUT_SHORT;
        sem_post(&gather->cut_short);
    }
}

/* Each time is in whole milliseconds, but their mean is exact. */
void gather_note_sync(struct gather *gather, int64_t took_ms, uint64_t bytes)
{
    if (bytes >= SMALL_BYTES)
        return;
    gather->sync_us += (took_ms * 1000 - gather->sync_us) / MEAN_SYNCS;
    if (gather->skips_left > 0)
        gather->skips_left--;
    else
        gather->expected_count = gather->flushed_count + gather->waiting_count;
}
