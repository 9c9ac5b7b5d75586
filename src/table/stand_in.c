/* Answers live reads while a table's writer waits for a remote store to take a commit.
 *
 * A stand-in takes over the writer's last live answer, and adds the records that have come since
 * through a cursor and a draft of its own. It lives only as long as the commit's step, and all that
 * it has read is then thrown away: so it has no part in what is committed. When it meets anything
 * but plain rows it gives up, and the reads wait for the writer. A keyed table has none, since the
 * commit has its index. */
#include <stdlib.h>

#include "table/table.h"

enum {
    BEHIND_ROWS_MAX = 1 << 16, /* with more to add, it would be no quicker than the commit */
    STAND_IN_STEP_BYTES = 4 << 20,
};

struct stand_in {
    struct task task;
    struct table *table;
    struct ticket *serving;
    bool busy;
    struct task *deferred; /* to run once it is not */

    /* The step's while it is busy. */
    struct writer_context *context;
    struct metadata *metadata;
    struct stream_cursor *cursor;
    struct draft *draft;
    struct live live;
    size_t memory_bytes;
    struct position goal;
    bool may_grow_live;
    enum step_outcome outcome;
};

/* Under a schema that is not yet committed, the two drafts could give a value different types. */
static bool can_stand_in(const struct writer *writer)
{
    const struct draft *draft = writer->draft;
    return store_is_remote(writer->context->live_folder) && draft && !draft->resolver &&
           writer->metadata && writer->live.answer.location &&
           draft_change_count(draft) <= writer->live.change_count + BEHIND_ROWS_MAX &&
           schema_equal(build_schema(draft->build), metadata_schema(writer->metadata));
}

void stand_in_begin(struct table *table)
{
    struct writer *writer = &table->writer;
    struct writer_context *context = writer->context;
    if (!can_stand_in(writer))
        return;
    struct stand_in *stand_in = table->stand_in = mem_alloc(sizeof *stand_in);
    *stand_in = (struct stand_in){
        .table = table,
        .context = context,
        .metadata = metadata_copy(writer->metadata),
        .cursor = stream_cursor_open(context->stream, table->id, writer->live_progress),
        .live = live_inherit(&writer->live)};
    stand_in->draft = draft_new(writer->topic, metadata_schema(stand_in->metadata), NULL,
                                context->store, context->finder, context->memory_limit_bytes);
    tickets_move(&table->serving, TICKET_LIVE, &table->waiting);
    table->orders.live = false;
    stand_in_advance(table);
}

/* ---- Its steps, which block ---- */

static bool take_records(struct stand_in *stand_in, struct workbench *bench,
                         const struct stream_event *event, struct error *err)
{
    struct batch batch;
    struct batch_in_hand in_hand = {.partition = event->partition,
                                    .stored_ms = event->append_ms,
                                    .mark = {.position = event->progress.position}};
    struct outbox outboxes[COMPANION_COUNT] = {0};
    enum take_outcome outcome;
    bool ok = batch_parse(event->data, &batch, err) &&
              batch_records(&batch, &bench->decoder, &in_hand.records, err) &&
              draft_take(stand_in->draft, bench, &in_hand, outboxes, &outcome, err) &&
              outcome == TAKE_DONE && !draft_is_scouting(stand_in->draft);
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++) {
        ok &= outboxes[kind].batch.size == 0;
        buffer_free(&outboxes[kind].batch);
    }
    return ok;
}

static bool update_answer(struct stand_in *stand_in, struct workbench *bench, struct error *err)
{
    char *folder = writer_live_folder(stand_in->context, stand_in->draft->topic->id);
    struct live_source source = {.store = stand_in->context->store,
                                 .folder = folder,
                                 .committed = stand_in->metadata,
                                 .build = stand_in->draft->build,
                                 .change_count = draft_change_count(stand_in->draft),
                                 .may_write = stand_in->may_grow_live};
    bool ok = live_update(&stand_in->live, &source, bench, err);
    free(folder);
    return ok;
}

/* The writer will meet the cause of a failure for itself. */
static enum step_outcome read_to_goal(struct stand_in *stand_in, struct workbench *bench)
{
    struct error ignored;
    struct stream_event event;
    for (size_t bytes = 0; bytes < STAND_IN_STEP_BYTES; bytes += event.data.size) {
        if (!stream_cursor_next(stand_in->cursor, stand_in->goal, &event, &ignored) ||
            event.type == STREAM_EVENT_ALTER ||
            (event.type == STREAM_EVENT_RECORDS &&
             !take_records(stand_in, bench, &event, &ignored)))
            return STEP_FAILED;
        if (event.type == STREAM_EVENT_END)
            return update_answer(stand_in, bench, &ignored) ? STEP_DONE : STEP_FAILED;
    }
    return STEP_MORE;
}

static void count_memory(struct stand_in *stand_in, size_t bytes)
{
    atomic_fetch_add(&stand_in->context->memory_bytes, bytes - stand_in->memory_bytes);
    stand_in->memory_bytes = bytes;
}

static void end_step(struct task *task);

static void run_step(struct task *task)
{
    struct stand_in *stand_in = CONTAINER_OF(task, struct stand_in, task);
    struct workbench *bench = workbench_borrow(&stand_in->context->benches);
    stand_in->outcome = read_to_goal(stand_in, bench);
    workbench_return(&stand_in->context->benches, bench);
    stream_cursor_pause(stand_in->cursor);
    count_memory(stand_in, draft_allocated(stand_in->draft));
    executor_post(stand_in->table->tables->runtime->loop, task, end_step);
}

/* ---- On the loop ---- */

static void end_step(struct task *task)
{
    struct stand_in *stand_in = CONTAINER_OF(task, struct stand_in, task);
    struct table *table = stand_in->table;
    stand_in->busy = false;
    leases_add(table->tables->leases, &stand_in->live.retired);
    for (struct ticket *ticket; stand_in->outcome == STEP_DONE && (ticket = stand_in->serving);) {
        stand_in->serving = ticket->next;
        ticket_answer_live(ticket, &stand_in->live.answer);
    }
    if (stand_in->deferred)
        stand_in->deferred->run(stand_in->deferred);
    else
        stand_in_advance(table);
}

void stand_in_advance(struct table *table)
{
    struct stand_in *stand_in = table->stand_in;
    struct tables *tables = table->tables;
    if (!stand_in || stand_in->busy || stand_in->outcome == STEP_FAILED ||
        writer_context_bytes(&tables->context) > tables->context.memory_limit_bytes)
        return;
    if (!stand_in->serving) {
        tickets_move(&table->waiting, TICKET_LIVE, &stand_in->serving);
        stand_in->goal = stream_topic_end(tables->context.stream, table->id);
        stand_in->may_grow_live = tables_may_grow_live(tables);
    }
    stand_in->busy = stand_in->serving != NULL;
    if (stand_in->busy)
        executor_post(tables->runtime->compute, &stand_in->task, run_step);
}

bool stand_in_end(struct table *table, struct task *again)
{
    struct stand_in *stand_in = table->stand_in;
    if (!stand_in)
        return true;
    stand_in->deferred = again;
    if (stand_in->busy)
        return false;
    tickets_move(&stand_in->serving, TICKET_LIVE, &table->waiting);
    live_reset(&stand_in->live);
    leases_add(table->tables->leases, &stand_in->live.retired);
    count_memory(stand_in, 0);
    draft_free(stand_in->draft);
    stream_cursor_close(stand_in->cursor);
    metadata_free(stand_in->metadata);
    free(stand_in);
    table->stand_in = NULL;
    return true;
}
