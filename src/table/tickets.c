/* Requests that wait for a table's writer. */
#include <stdlib.h>

#include "table/edit.h"
#include "table/table.h"

struct ticket *ticket_new(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    struct ticket *ticket = mem_zalloc(1, sizeof *ticket);
    ticket->tables = tables;
    ticket->request = request;
    request->topic_id = topic_id;
    request->error.code = ERROR_NONE;
    return ticket;
}

static void end_stage(struct task *task)
{
    struct ticket *ticket = CONTAINER_OF(task, struct ticket, task);
    struct table_request *request = ticket->request;
    void (*then)(struct ticket * ticket) = ticket->then;
    ticket->then = NULL;
    if (then && !request->error.code) {
        then(ticket);
        return;
    }
    json_decref(ticket->changes);
    free(ticket);
    request->done(request);
}

void ticket_finish(struct ticket *ticket, const struct error *err)
{
    if (err)
        ticket->request->error = *err;
    executor_post(ticket->tables->runtime->loop, &ticket->task, end_stage);
}

void ticket_answer_live(struct ticket *ticket, const struct tail *answer)
{
    ticket->request->metadata_location = mem_strdup(answer->location);
    buffer_append(&ticket->request->metadata, answer->text.data, answer->text.size);
    ticket_finish(ticket, NULL);
}

void tickets_move(struct ticket **from, enum ticket_kind kind, struct ticket **to)
{
    for (struct ticket *ticket; (ticket = *from);) {
        if (ticket->kind != kind) {
            from = &ticket->next;
            continue;
        }
        *from = ticket->next;
        ticket->next = *to;
        *to = ticket;
    }
}

void ticket_submit(struct ticket *ticket, uint64_t topic_id, enum ticket_kind kind)
{
    tables_adopt(ticket->tables, topic_id);
    struct table *table = table_find(ticket->tables, topic_id);
    ticket->kind = kind;
    if (table) {
        (table->view.topic->settings.has_table ? table_submit : plain_submit)(table, ticket);
        return;
    }
    struct error gone;
    error_format(&gone, ERROR_NOT_FOUND, "the topic was dropped");
    ticket_finish(ticket, &gone);
}

static void submit_to_own_table(struct ticket *ticket)
{
    ticket_submit(ticket, ticket->request->topic_id, ticket->then_kind);
}

static void flush_companions(struct ticket *ticket)
{
    uint64_t id = 0;
    while (!id && ticket->next_companion < COMPANION_COUNT)
        id = companion_find(ticket->tables, ticket->request->topic_id, ticket->next_companion++);
    ticket->then = id ? flush_companions : NULL;
    if (id)
        ticket_submit(ticket, id, TICKET_FLUSH);
    else
        ticket_finish(ticket, NULL);
}

/* A companion's records come from its source's writer, so that one has to catch up first. */
static void request_of_writer(struct tables *tables, uint64_t topic_id, enum ticket_kind kind,
                              struct table_request *request)
{
    struct ticket *ticket = ticket_new(tables, topic_id, request);
    const struct table *table = table_find(tables, topic_id);
    uint64_t source_id = table ? table->view.topic->source_id : 0;
    if (source_id) {
        ticket->then = submit_to_own_table;
        ticket->then_kind = kind;
        ticket_submit(ticket, source_id, TICKET_CATCH_UP);
    } else {
        ticket->then = kind == TICKET_FLUSH ? flush_companions : NULL;
        ticket_submit(ticket, topic_id, kind);
    }
}

void tables_flush(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    request_of_writer(tables, topic_id, TICKET_FLUSH, request);
}

void tables_catch_up(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    request_of_writer(tables, topic_id, TICKET_CATCH_UP, request);
}

void tables_live(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    request_of_writer(tables, topic_id, TICKET_LIVE, request);
}

void tables_hold(struct tables *tables, uint64_t topic_id, int64_t duration_ms,
                 struct table_request *request)
{
    struct ticket *ticket = ticket_new(tables, topic_id, request);
    struct table *table = table_find(tables, topic_id);
    ticket->hold_ms = duration_ms;
    if (duration_ms > 0 || !table) {
        ticket_submit(ticket, topic_id, TICKET_HOLD);
        return;
    }
    table->held_until_ms = 0;
    ticket_finish(ticket, NULL);
}

int64_t tables_held_ms(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = table_find(tables, topic_id);
    return table ? table_held_ms(table) : 0;
}

void tables_lookup(struct tables *tables, uint64_t topic_id, struct bytes keys, bool is_packed,
                   struct table_request *request)
{
    struct ticket *ticket = ticket_new(tables, topic_id, request);
    ticket->lookup = (struct lookup){keys, is_packed, &request->rows, &request->error, NULL};
    ticket_submit(ticket, topic_id, TICKET_LOOKUP);
}

/* No step that has met the entry can have reported yet: that takes a turn of the loop. */
static void alter_appended(struct stream_request *append)
{
    struct ticket *ticket = CONTAINER_OF(append, struct ticket, append);
    if (append->error.code)
        ticket_finish(ticket, &append->error);
    else
        ticket_submit(ticket, ticket->request->topic_id, TICKET_ALTER);
}

static void append_alter(struct ticket *ticket)
{
    struct io *io = ticket->tables->runtime->io;
    uint64_t random;
    io->random(io, &random, sizeof random);
    ticket->alter_id = (int64_t)(random >> 1 | 1);
    ticket->append = (struct stream_request){.done = alter_appended};
    char *payload = alter_encode(ticket->alter_id, ticket->changes);
    stream_append_alter(ticket->tables->context.stream, ticket->request->topic_id,
                        bytes_of(payload), &ticket->append);
    free(payload);
}

/* Checking first keeps a refused alter from causing a commit. */
void tables_alter(struct tables *tables, uint64_t topic_id, const json_t *changes, bool dry_run,
                  struct table_request *request)
{
    struct ticket *ticket = ticket_new(tables, topic_id, request);
    ticket->changes = json_deep_copy(changes);
    ticket->then = dry_run ? NULL : append_alter;
    ticket_submit(ticket, topic_id, TICKET_CHECK_ALTER);
}
