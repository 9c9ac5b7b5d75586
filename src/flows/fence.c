/* The node's own turn with a flow's transactional id. */
#include <stdlib.h>

#include "base/memory.h"
#include "flows/internal.h"
#include "stream/notes.h"
#include "stream/transaction.h"

enum { TRANSACTION_TIMEOUT_MS = 60000 };

struct fence {
    struct transaction_request transaction;
    struct flows *flows;
    char *owner;
    json_t *notes;
    struct buffer changes;
    fence_done *done;
    void *context;
};

static void spell_changes(struct fence *fence)
{
    const struct map *present =
        stream_notes(fence->flows->services->stream, bytes_of(fence->owner));
    for (size_t i = 0; present && i < present->count; i++)
        notes_add(&fence->changes, present->entries[i].key, bytes_of(""));
    const char *name;
    const json_t *value;
    json_object_foreach(fence->notes, name, value)
        notes_add(&fence->changes, bytes_of(name), bytes_of(json_string_value(value)));
}

static void advance(struct transaction_request *transaction)
{
    struct fence *fence = CONTAINER_OF(transaction, struct fence, transaction);
    struct error *err = &transaction->write.error;
    bool ok = transaction->result == TRANSACTION_OK;
    if (ok && fence->notes && transaction->action == TRANSACTION_INIT)
        spell_changes(fence);
    bool goes_on = ok && fence->changes.size > 0 && transaction->action != TRANSACTION_COMMIT;
    if (goes_on && scheduler_is_stopping(fence->flows->scheduler))
        goes_on = ok = error_set(err, ERROR_UNAVAILABLE, "the node is stopping");
    if (goes_on) {
        bool commits = transaction->action == TRANSACTION_ADD;
        transaction->action = commits ? TRANSACTION_COMMIT : TRANSACTION_ADD;
        transaction->notes = commits ? buffer_bytes(&fence->changes) : (struct bytes){0};
        stream_transact(fence->flows->services->stream, transaction);
        return;
    }
    fence->done(fence->context, ok ? NULL : err);
    json_decref(fence->notes);
    buffer_free(&fence->changes);
    free(fence->owner);
    free(fence);
}

void fence_start(struct flows *flows, const char *owner, json_t *notes, fence_done *done,
                 void *context)
{
    struct fence *fence = mem_alloc(sizeof *fence);
    *fence = (struct fence){.flows = flows,
                            .owner = mem_strdup(owner),
                            .notes = json_incref(notes),
                            .done = done,
                            .context = context};
    fence->transaction = (struct transaction_request){.done = advance,
                                                      .action = TRANSACTION_INIT,
                                                      .id = bytes_of(fence->owner),
                                                      .producer_id = -1,
                                                      .epoch = -1,
                                                      .timeout_ms = TRANSACTION_TIMEOUT_MS};
    stream_transact(flows->services->stream, &fence->transaction);
}
