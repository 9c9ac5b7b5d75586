/* Holds back a thread's writes to S3, so that they all cost one round trip. */
#include <assert.h>
#include <stdlib.h>

#include "base/arena.h"
#include "storage/remote.h"

static _Thread_local struct gathering {
    struct store *store; /* NULL unless the thread is gathering */
    struct s3_write *writes;
    size_t count;
    struct arena arena;
} gathering;

void store_gather(struct store *store)
{
    assert(!gathering.store);
    gathering.store = store;
}

bool gather_take(struct upload *upload, const char *name)
{
    if (gathering.store != upload->store)
        return false;
    *ARRAY_PUSH(gathering.writes, gathering.count) =
        (struct s3_write){arena_strdup(&gathering.arena, name),
                          arena_strdup(&gathering.arena, upload->path), upload->size};
    upload->is_staged = false;
    return true;
}

bool store_send_gathered(struct store *store, bool ok, struct error *err)
{
    assert(gathering.store == store);
    struct gathering taken = gathering;
    gathering = (struct gathering){0};
    ok = ok && (taken.count == 0 || remote_publish(store, taken.writes, taken.count, err));
    struct error ignored; /* What stays behind goes when the store next opens. */
    for (size_t i = 0; i < taken.count; i++)
        store->io->remove(store->io, taken.writes[i].path, &ignored);
    free(taken.writes);
    arena_free(&taken.arena);
    return ok;
}
