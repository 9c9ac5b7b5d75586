/* The coordinator's requests. Those for one id run one at a time, each against durable state. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "stream/shares.h"
#include "stream/transactors.h"

enum { EPOCH_MAX = INT16_MAX - 1 }; /* as in Kafka */

static void run(struct transaction_request *request);

static void take_turn(struct transactor *transactor, struct transaction_request *request)
{
    transactor->current = request;
    run(request);
}

static void finish(struct transaction_request *request)
{
    struct stream *stream = request->stream;
    struct transactor *transactor = request->transactor;
    if (request->write.error.code && request->result == TRANSACTION_OK)
        request->result = TRANSACTION_FAILED;
    offsets_unstage(stream, buffer_bytes(&request->staged), false);
    buffer_free(&request->staged);
    if (transactor) {
        const struct transaction_view *view = &transactor->standing.view;
        if (request->action == TRANSACTION_INIT && request->result == TRANSACTION_OK) {
            request->producer_id = view->producer_id;
            request->epoch = view->epoch;
        }
        transactor->current = NULL;
        transactor->is_ending = false;
        struct task *next = task_queue_pop(&transactor->waiting);
        if (next)
            take_turn(transactor, CONTAINER_OF(next, struct transaction_request, task));
        else if (view->producer_id < 0)
            transactor_remove(stream, transactor);
    }
    request->done(request);
}

static void finish_unwritten(struct task *task)
{
    finish(CONTAINER_OF(task, struct transaction_request, task));
}

/* For a request that stores nothing. */
static void answer(struct transaction_request *request, enum transaction_result result)
{
    request->result = result;
    executor_post(request->stream->runtime->loop, &request->task, finish_unwritten);
}

static void finish_written(struct stream_request *write)
{
    struct transaction_request *request = CONTAINER_OF(write, struct transaction_request, write);
    if (!write->error.code && request->transactor->is_ending) {
        struct transactors *all = &request->stream->transactors;
        all->commit_count += request->action == TRANSACTION_COMMIT;
        all->abort_count += request->action != TRANSACTION_COMMIT;
        all->timeout_count += request->action == TRANSACTION_TIME_OUT;
    }
    finish(request);
}

/* The transactor as it is, with no partitions to add. */
static struct standing next_standing(const struct transaction_request *request)
{
    struct standing next = request->transactor->standing;
    next.view.partition_count = 0;
    next.changed_ms = request->stream->io->wall_ms(request->stream->io);
    return next;
}

/* Stores `next`, and with it the end of the transaction if that is ending. */
static void store(struct transaction_request *request, const struct standing *next)
{
    struct stream *stream = request->stream;
    const struct transaction_view *view = &request->transactor->standing.view;
    struct ending ending = {0};
    if (request->transactor->is_ending)
        ending_prepare(stream, view->producer_id, view->epoch,
                       next->view.state == TRANSACTION_COMMITTED, view->partitions,
                       view->partition_count, &ending);
    struct buffer standing = {0};
    struct buffer receipt = {0};
    transactor_encode(next, buffer_bytes(&request->staged), &standing);
    if (request->receipt.size) {
        store_le64(buffer_extend(&receipt, 8), request->receipt_topic_id);
        text_encode(request->receipt, &receipt);
    }
    struct buffer notes = {0};
    if (request->notes.size) {
        text_encode(request->id, &notes);
        buffer_append(&notes, request->notes.data, request->notes.size);
    }
    request->start = journal_accepted_end(stream->journal);
    if (write_begin(stream, ending.entry_count + 3,
                    ending.payload_bytes + standing.size + receipt.size + notes.size,
                    &request->write.error)) {
        ending_add(stream, &ending);
        write_copy(stream, (struct journal_entry){.type = ENTRY_TRANSACTOR,
                                                  .payload = buffer_bytes(&standing)});
        if (receipt.size)
            write_copy(stream, (struct journal_entry){.type = ENTRY_RECEIPT,
                                                      .payload = buffer_bytes(&receipt)});
        if (notes.size)
            write_copy(stream, (struct journal_entry){.type = ENTRY_NOTES,
                                                      .payload = buffer_bytes(&notes)});
    }
    request->write.done = finish_written;
    write_commit(stream, &request->write, NULL);
    ending_free(&ending);
    buffer_free(&standing);
    buffer_free(&receipt);
    buffer_free(&notes);
}

static void run_again(struct stream_request *write)
{
    struct transaction_request *request = CONTAINER_OF(write, struct transaction_request, write);
    if (write->error.code)
        finish(request);
    else
        run(request);
}

/* Stops an open transaction from taking batches. False if some still wait for a sync: the request
 * then runs again after them. */
static bool start_ending(struct transaction_request *request)
{
    struct transactor *transactor = request->transactor;
    transactor->is_ending = transactor->standing.view.state == TRANSACTION_OPEN;
    if (transactor->unsynced_record_count == 0)
        return true;
    request->write.done = run_again;
    write_commit(request->stream, &request->write, NULL);
    return false;
}

static void raise_epoch(struct stream *stream, struct transaction_view *view)
{
    if (view->producer_id >= 0 && view->epoch < EPOCH_MAX) {
        view->epoch++;
        return;
    }
    view->producer_id = stream->accepted_producer_ids++;
    view->epoch = 0;
}

static void refuse_fenced(struct transaction_request *request)
{
    error_format(&request->write.error, ERROR_CONFLICT,
                 "a newer producer has the transactional id, or the transaction has timed out");
    error_format_hint(&request->write.error, "Start the producer again.");
    answer(request, TRANSACTION_FENCED);
}

static void refuse_unknown(struct transaction_request *request)
{
    error_format(&request->write.error, ERROR_CONFLICT,
                 "the transactional id is unknown, or not that of producer %" PRId64,
                 request->producer_id);
    error_format_hint(&request->write.error, "Start the producer again.");
    answer(request, TRANSACTION_UNKNOWN_PRODUCER);
}

static void refuse_state(struct transaction_request *request)
{
    static const char *const facts[] = {
        [TRANSACTION_EMPTY] = "no transaction is open",
        [TRANSACTION_COMMITTED] = "the transaction has been committed",
        [TRANSACTION_ABORTED] = "the transaction has been aborted",
    };
    error_format(&request->write.error, ERROR_CONFLICT, "%s",
                 facts[request->transactor->standing.view.state]);
    answer(request, TRANSACTION_WRONG_STATE);
}

static void init(struct transaction_request *request)
{
    struct standing next = next_standing(request);
    const struct transaction_view *view = &next.view;
    bool is_current = request->producer_id == view->producer_id && request->epoch == view->epoch;
    if (request->producer_id >= 0 && view->producer_id >= 0 && !is_current) {
        if (request->producer_id == next.asker_id && request->epoch == next.asker_epoch)
            answer(request, TRANSACTION_OK);
        else
            refuse_fenced(request);
        return;
    }
    if (!start_ending(request))
        return;
    raise_epoch(request->stream, &next.view);
    next.view.state = TRANSACTION_EMPTY;
    next.view.timeout_ms = request->timeout_ms;
    next.asker_id = request->producer_id;
    next.asker_epoch = request->epoch;
    store(request, &next);
}

static bool check_memory(const struct stream *stream, size_t more_bytes, struct error *err)
{
    if (stream->transactors.bytes + more_bytes <= TRANSACTIONS_BYTES_MAX)
        return true;
    error_format(err, ERROR_LIMIT,
                 "the partitions and offsets of open transactions would take more than %d MiB",
                 TRANSACTIONS_BYTES_MAX >> 20);
    return error_hint(err, "Commit more often.");
}

static bool check_add(const struct transaction_request *request, size_t count, struct error *err)
{
    const struct transaction_view *view = &request->transactor->standing.view;
    if (view->partition_count + count > TRANSACTION_PARTITIONS_MAX) {
        error_format(err, ERROR_LIMIT, "a transaction may write to %d partitions",
                     TRANSACTION_PARTITIONS_MAX);
        return error_hint(err, "Split it into several.");
    }
    if (view->state != TRANSACTION_OPEN &&
        request->stream->aborted_count >= TRANSACTIONS_ABORTED_MAX) {
        error_format(err, ERROR_LIMIT, "%d aborted transactions are within retention",
                     TRANSACTIONS_ABORTED_MAX);
        return error_hint(err, "Lower retention.ms on their topics; the tables keep every row.");
    }
    return check_memory(request->stream, count * TRANSACTION_PARTITION_BYTES, err);
}

/* Those that the transaction lacks, each once, for the caller to free. */
static struct transaction_partition *new_partitions(const struct transaction_request *request,
                                                    size_t *count)
{
    struct transaction_partition *found = NULL;
    struct map seen = {0};
    for (size_t i = 0; i < request->partition_count; i++) {
        struct transaction_partition at = request->partitions[i];
        if (stream_partition(request->stream, at.topic_id, (int32_t)at.partition) &&
            !transactor_has_partition(request->transactor, at) &&
            !map_put(&seen, MAP_KEY(at), &seen))
            *ARRAY_PUSH(found, *count) = at;
    }
    map_free(&seen, NULL);
    return found;
}

static void add(struct transaction_request *request)
{
    struct standing next = next_standing(request);
    struct transaction_partition *added = new_partitions(request, &next.view.partition_count);
    bool was_open = next.view.state == TRANSACTION_OPEN;
    next.view.partitions = added;
    next.view.state = TRANSACTION_OPEN;
    if (!was_open)
        next.view.started_ms = next.changed_ms;
    if (was_open && !added)
        answer(request, TRANSACTION_OK);
    else if (!check_add(request, next.view.partition_count, &request->write.error))
        answer(request, TRANSACTION_FAILED);
    else
        store(request, &next);
    free(added);
}

static void stage_offsets(struct transaction_request *request)
{
    struct standing next = next_standing(request);
    if (next.view.state != TRANSACTION_OPEN)
        refuse_state(request);
    else if (!check_memory(request->stream, request->staged.size, &request->write.error))
        answer(request, TRANSACTION_FAILED);
    else
        store(request, &next);
}

static void end(struct transaction_request *request)
{
    struct standing next = next_standing(request);
    enum transaction_state state = next.view.state;
    next.view.state =
        request->action == TRANSACTION_COMMIT ? TRANSACTION_COMMITTED : TRANSACTION_ABORTED;
    if (state == next.view.state)
        answer(request, TRANSACTION_OK);
    else if (state != TRANSACTION_OPEN && !(state == TRANSACTION_EMPTY && request->receipt.size))
        refuse_state(request);
    else if (start_ending(request))
        store(request, &next);
}

static void time_out(struct transaction_request *request)
{
    if (!start_ending(request))
        return;
    struct standing next = next_standing(request);
    raise_epoch(request->stream, &next.view);
    next.view.state = TRANSACTION_ABORTED;
    next.asker_id = -1;
    store(request, &next);
}

static void run(struct transaction_request *request)
{
    static void (*const actions[])(struct transaction_request * request) = {
        [TRANSACTION_INIT] = init,
        [TRANSACTION_ADD] = add,
        [TRANSACTION_STAGE_OFFSETS] = stage_offsets,
        [TRANSACTION_COMMIT] = end,
        [TRANSACTION_ABORT] = end,
        [TRANSACTION_TIME_OUT] = time_out,
    };
    const struct transaction_view *view = &request->transactor->standing.view;
    bool is_init = request->action == TRANSACTION_INIT;
    if (!is_init && (view->producer_id < 0 || request->producer_id != view->producer_id))
        refuse_unknown(request);
    else if (!is_init && request->epoch != view->epoch)
        refuse_fenced(request);
    else
        actions[request->action](request);
}

/* The checks that do not depend on the id's state. */
static enum transaction_result screen(struct transaction_request *request, struct error *err)
{
    if (request->id.size == 0 || request->id.size > TRANSACTION_ID_BYTES_MAX) {
        error_format(err, ERROR_INVALID, "a transactional id has 1 to %d bytes, not %zu",
                     TRANSACTION_ID_BYTES_MAX, request->id.size);
        return TRANSACTION_BAD_ID;
    }
    if (request->action == TRANSACTION_INIT &&
        (request->timeout_ms <= 0 || request->timeout_ms > TRANSACTION_TIMEOUT_MS_MAX)) {
        error_format(err, ERROR_INVALID, "transaction.timeout.ms is from 1 to %d, not %d",
                     TRANSACTION_TIMEOUT_MS_MAX, request->timeout_ms);
        return TRANSACTION_BAD_TIMEOUT;
    }
    if (!notes_check_room(request->stream, request->id, request->notes, err))
        return TRANSACTION_FAILED;
    if (request->action != TRANSACTION_STAGE_OFFSETS)
        return TRANSACTION_OK;
    /* From now on, or a member that joins while the request waits would be given stale offsets. */
    if (!offsets_encode_commit(request->stream, request->group, request->offsets,
                               request->offset_count, &request->staged, err))
        return TRANSACTION_FAILED;
    offsets_stage(request->stream, buffer_bytes(&request->staged));
    return TRANSACTION_OK;
}

void stream_transact(struct stream *stream, struct transaction_request *request)
{
    struct error *err = &request->write.error;
    err->code = ERROR_NONE;
    request->stream = stream;
    request->transactor = NULL;
    request->result = screen(request, err);
    if (request->result != TRANSACTION_OK) {
        answer(request, request->result);
        return;
    }
    struct transactor *transactor = map_get(&stream->transactors.by_id, request->id);
    if (!transactor && request->action != TRANSACTION_INIT) {
        refuse_unknown(request);
        return;
    }
    if (!transactor && !transactors_make_room(stream)) {
        error_format(err, ERROR_LIMIT, "%d transactions are open", TRANSACTION_IDS_MAX);
        error_format_hint(err, "Try again when some have ended.");
        answer(request, TRANSACTION_FAILED);
        return;
    }
    request->transactor = transactor ? transactor : transactor_new(stream, request->id);
    if (request->transactor->current)
        task_queue_push(&request->transactor->waiting, &request->task);
    else
        take_turn(request->transactor, request);
}

/* One that could not be stored is tried again at the next tick. */
static void timed_out(struct transaction_request *request)
{
    if (request->result == TRANSACTION_OK)
        log_warn("the transaction of \"%s\" timed out after %d ms, and is aborted",
                 (const char *)request->id.data, request->timeout_ms);
    free(request);
}

void transactors_time_out(struct stream *stream, int64_t now_ms)
{
    struct transactor *transactor;
    TAILQ_FOREACH(transactor, &stream->transactors.open, link)
    {
        if (transactor->current || now_ms < transactor->deadline_ms)
            continue;
        const struct transaction_view *view = &transactor->standing.view;
        struct transaction_request *request = mem_alloc(sizeof *request);
        *request = (struct transaction_request){.done = timed_out,
                                                .action = TRANSACTION_TIME_OUT,
                                                .id = view->id,
                                                .producer_id = view->producer_id,
                                                .epoch = view->epoch,
                                                .timeout_ms = view->timeout_ms};
        stream_transact(stream, request);
    }
}
