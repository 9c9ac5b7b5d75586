/* Syncs that wait together share the file system's commits, so many cost little more than one. */
#include <pthread.h>
#include <sys/param.h>

#include "storage/internal.h"

enum { THREADS_MAX = 16, SYNCS_PER_THREAD_MIN = 8 };

struct syncs {
    sync_one *sync;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool has_failed;
    struct error *err; /* of the first to fail */
};

static void *take_syncs(void *context)
{
    struct syncs *syncs = context;
    for (size_t index; !syncs->has_failed && (index = syncs->next++) < syncs->count;) {
        struct error err;
        if (!syncs->sync(syncs->context, index, &err) && !atomic_exchange(&syncs->has_failed, true))
            *syncs->err = err;
    }
    return NULL;
}

bool syncs_run(const struct io *io, size_t count, sync_one *sync, void *context, struct error *err)
{
    struct syncs syncs = {sync, context, count, .err = err};
    pthread_t threads[THREADS_MAX];
    /* A simulated machine must see its calls in the same order in every run. */
    size_t wanted = io == io_system() ? MIN(count / SYNCS_PER_THREAD_MIN, THREADS_MAX) : 0;
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, take_syncs, &syncs) == 0)
        started++;
    take_syncs(&syncs);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return !syncs.has_failed;
}
