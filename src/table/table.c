#include "table/table.h"

#include <stdlib.h>

#include "base/log.h"
#include "catalog/uses.h"
#include "stream/transaction.h"
#include "table/commit.h"

enum {
    FIRST_COMMIT_MS = 1000, /* after a quiet spell */
    COMMIT_LEAD_MS = 300,   /* a commit starts this early, to be done within its interval */
    REST_AFTER_MS = 60000,
    RETRY_MS_MIN = 250,
    RETRY_MS_MAX = 5000,
};

static int64_t now_ms(const struct table *table)
{
    struct io *io = table->tables->runtime->io;
    return io->steady_ms(io) + 1; /* never 0 */
}

static bool is_due(int64_t due_ms, int64_t now)
{
    return due_ms != 0 && due_ms <= now;
}

int64_t table_held_ms(const struct table *table)
{
    int64_t left_ms = table->held_until_ms - now_ms(table);
    return left_ms > 0 ? left_ms : 0;
}

static bool commit_is_due(const struct table *table, int64_t now)
{
    return is_due(table->commit_due_ms, now) && now >= table->held_until_ms;
}

static struct position topic_end(const struct table *table)
{
    return stream_topic_end(table->tables->context.stream, table->id);
}

void table_wake(struct table *table)
{
    if (!table->is_awake)
        map_put(&table->tables->awake, MAP_KEY(table->id), table);
    table->is_awake = true;
}

static void commit_within(struct table *table, int64_t delay_ms)
{
    table_wake(table);
    int64_t interval_ms = table->view.topic->settings.commit_interval_ms;
    int64_t lead_ms = interval_ms / 4 < COMMIT_LEAD_MS ? interval_ms / 4 : COMMIT_LEAD_MS;
    int64_t due_ms =
        now_ms(table) + (delay_ms < interval_ms - lead_ms ? delay_ms : interval_ms - lead_ms);
    if (table->commit_due_ms == 0 || due_ms < table->commit_due_ms)
        table->commit_due_ms = due_ms;
}

void table_notice_event(struct table *table, bool has_news)
{
    struct io *io = table->tables->runtime->io;
    int64_t now = now_ms(table);
    bool was_quiet = table->last_event_ms == 0 ||
                     now - table->last_event_ms >= table->view.topic->settings.commit_interval_ms;
    commit_within(table, was_quiet && has_news ? FIRST_COMMIT_MS : INT64_MAX);
    if (has_news)
        table->last_event_ms = now;
    if (table->behind_since_ms == 0)
        table->behind_since_ms = io->wall_ms(io);
    table_advance(table);
}

void table_commit_soon(struct table *table)
{
    if (table->view.error || (table->has_goal && table->orders.commit))
        return;
    commit_within(table, 0);
    table_advance(table);
}

void table_commit_shortly(struct table *table)
{
    if (!table->view.error)
        commit_within(table, FIRST_COMMIT_MS);
}

struct table *table_find(const struct tables *tables, uint64_t id)
{
    return map_get(&tables->by_id, MAP_KEY(id));
}

struct table *table_add(struct tables *tables, const struct topic *topic)
{
    struct table *table = mem_zalloc(1, sizeof *table);
    table->tables = tables;
    table->id = topic->id;
    table->view = (struct table_view){.topic = topic_retain(topic), .position = topic->position};

    writer_init(&table->writer, &tables->context, topic);
    table->view.watermark = watermark_copy(&table->writer.watermark);
    table->view.committed = table->view.settled = watermark_level(&table->view.watermark);
    marks_init(table);
    map_put(&tables->by_id, MAP_KEY(table->id), table);
    table_wake(table);
    struct stream *stream = tables->context.stream;
    if (!topic->settings.has_table) {
        stream_table_committed(stream, topic->id,
                               (struct stream_progress){.position = {UINT64_MAX}});
        return table;
    }
    stream_table_committed(stream, topic->id, commit_read_progress(topic));
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++) {
        uint64_t id = companion_find(tables, topic->id, kind);
        table->writer.outboxes[kind].mark = stream_topic_mark(stream, id);
        table->writer.outboxes[kind].has_open_parts = stream_has_open_parts(stream, id);
    }

    if (table->writer.difference.folder || !*topic->metadata_location)
        table->outcome = STEP_MORE;
    if (position_before(topic->position, topic_end(table)))
        table_notice_event(table, true);
    return table;
}

static void fail_tickets(struct ticket **list, const struct error *err)
{
    for (struct ticket *ticket = *list, *next; ticket; ticket = next) {
        next = ticket->next;
        ticket_finish(ticket, err);
    }
    *list = NULL;
}

void table_free(struct table *table)
{
    writer_free(&table->writer);
    topic_release(table->view.topic);
    mishaps_free(&table->view.uncommitted_mishaps);
    watermark_free(&table->view.watermark);
    watermark_free(&table->marks.ahead);
    free(table->view.error);
    free(table->view.warning);
    free(table->reindex);
    free(table);
}

void table_remove(struct table *table)
{
    struct tables *tables = table->tables;
    struct error gone;
    error_format(&gone, ERROR_NOT_FOUND, "topic \"%s\" was dropped", table->view.topic->name);
    fail_tickets(&table->waiting, &gone);
    fail_tickets(&table->serving, &gone);
    fail_tickets(&table->alters, &gone);
    marks_answer_all(table);
    readiness_wake_all(table);
    leases_add(tables->leases, &table->writer.live.retired);
    leases_discard(tables->leases, &table->writer.unwanted);
    tables->live_bytes -= table->view.live_bytes;
    map_remove(&tables->by_id, MAP_KEY(table->id));
    map_remove(&tables->awake, MAP_KEY(table->id));
    table_free(table);
}

/* Keeps a copy of `err`, which may be NULL. True if it is news. */
static bool keep_error(struct error **kept, const struct error *err)
{
    bool is_news = err && (!*kept || strcmp((*kept)->message, err->message) != 0);
    free(*kept);
    *kept = err ? (struct error *)mem_copy(err, sizeof *err) : NULL;
    return is_news;
}

static void forget_failure(struct table *table)
{
    if (table->view.error)
        log_info("table \"%s\" commits again", table->view.topic->name);
    keep_error(&table->view.error, NULL);
    table->retry_due_ms = table->retry_delay_ms = 0;
}

static void notice_commit(struct table *table)
{
    struct table_view *view = &table->view;
    struct stream *stream = table->tables->context.stream;
    const struct topic *topic = table->writer.topic;
    bool is_altered = !json_equal(view->topic->explicit_settings, topic->explicit_settings) ||
                      strcmp(view->topic->name, topic->name) != 0;
    view->commit_count += position_before(view->topic->position, topic->position);
    topic_release(view->topic);
    view->topic = topic_retain(topic);
    struct watermark committed = watermark_read(topic);
    view->committed = watermark_level(&committed);
    watermark_free(&committed);
    stream_table_committed(stream, table->id, commit_read_progress(topic));
    if (is_altered)
        stream_update_topic(stream, view->topic);

    if (position_before(view->topic->position, topic_end(table)))
        commit_within(table, INT64_MAX);
    else
        table->commit_due_ms = 0;
    forget_failure(table);
}

static void settle_alter(struct table *table)
{
    struct writer *writer = &table->writer;
    for (struct ticket **link = &table->alters; *link; link = &(*link)->next) {
        struct ticket *ticket = *link;
        if (ticket->alter_id == writer->settled_alter_id) {
            *link = ticket->next;
            ticket_finish(ticket, writer->alter_error.code ? &writer->alter_error : NULL);
            break;
        }
    }
    writer->settled_alter_id = 0;
}

static void update_view(struct table *table)
{
    struct writer *writer = &table->writer;
    struct table_view *view = &table->view;
    const struct draft *draft = writer->draft;
    if (writer->topic != view->topic)
        notice_commit(table);
    if (writer->settled_alter_id) {
        keep_error(&view->warning, NULL);
        settle_alter(table);
    }
    watermark_free(&view->watermark);
    view->watermark = watermark_copy(&writer->watermark);
    if (writer_is_settled(writer) && !position_before(writer->position, view->settled_position)) {
        view->settled = watermark_level(&writer->watermark);
        view->settled_position = writer->position;
    }
    view->is_committing = writer->phase != PHASE_READING;
    view->position = writer->position;
    view->position_ms = writer->position_ms;
    view->oldest_ms = writer->oldest_ms;
    view->uncommitted_rows = draft ? draft_change_count(draft) : 0;
    view->is_reshaped =
        draft && !(writer->metadata &&
                   schema_equal(shape_schema(draft->shape), metadata_schema(writer->metadata)));
    if (draft && draft->resolver)
        view->keyed_rows = resolver_result(draft->resolver)->row_count;
    view->memory_bytes = writer->memory_bytes;
    view->spare_bytes = writer->spare_bytes;
    mishaps_free(&view->uncommitted_mishaps);
    if (draft)
        mishaps_add(&view->uncommitted_mishaps, &draft->mishaps);
    if (draft && keep_error(&view->warning, draft->left_out.code ? &draft->left_out : NULL))
        log_warn("table \"%s\" is not partitioned as asked: %s", view->topic->name,
                 draft->left_out.message);
    if (!position_before(view->position, topic_end(table)))
        table->behind_since_ms = 0;

    leases_add(table->tables->leases, &writer->live.retired);
    leases_discard(table->tables->leases, &writer->unwanted);
    table->tables->live_bytes -= view->live_bytes;
    const struct ledger *ledger = writer->keystore.ledger;
    view->live_bytes = live_size_bytes(&writer->live) + (ledger ? ledger_tail_bytes(ledger) : 0);
    table->tables->live_bytes += view->live_bytes;
}

static void answer_live(const struct writer *writer, struct ticket *ticket)
{
    if (writer->live_error.code) {
        struct error err = writer->live_error;
        err.code = ERROR_UNAVAILABLE;
        ticket_finish(ticket, &err);
        return;
    }
    ticket_answer_live(ticket, &writer->live.answer);
}

static void answer_check(const struct writer *writer, struct ticket *ticket)
{
    struct altered altered;
    struct error err;
    bool ok = writer_plan_alter(writer, ticket->changes, &altered, &err) &&
              (altered.settings.changelog ||
               catalog_check_unfollowed(writer->context->catalog, writer->topic, &err));
    altered_free(&altered);
    ticket_finish(ticket, ok ? NULL : &err);
}

static void add_ticket(struct ticket **list, struct ticket *ticket)
{
    ticket->next = *list;
    *list = ticket;
}

static bool must_yield(const struct table *table, const struct ticket *ticket)
{
    return ticket->yields_to_hold && table_held_ms(table) > 0;
}

/* Lends the table for the oldest of the loans, and has the others wait. False if none takes it. */
static bool lend(struct table *table, struct ticket *loans)
{
    bool is_lent = false;
    for (struct ticket *ticket = loans, *next; ticket; ticket = next) {
        next = ticket->next;
        if (must_yield(table, ticket)) {
            struct error err;
            error_format(&err, ERROR_CONFLICT, "table \"%s\" is held", table->view.topic->name);
            error_format_hint(&err, "Try again when the hold is over; tarn flush ends it.");
            ticket_finish(ticket, &err);
        } else if (is_lent) {
            add_ticket(&table->waiting, ticket);
        } else {
            ticket_finish(ticket, NULL);
            is_lent = true;
        }
    }
    return is_lent;
}

/* True if the table is then lent. */
static bool reach_goal(struct table *table)
{
    /* A read has met an outage, and no commit will come to show that it is over. */
    if (table->view.error && table->view.error->code == ERROR_UNAVAILABLE &&
        !position_before(table->view.topic->position, topic_end(table)))
        forget_failure(table);
    struct ticket *loans = NULL;
    for (struct ticket *ticket = table->serving, *next; ticket; ticket = next) {
        next = ticket->next;
        if (ticket->kind == TICKET_HOLD)
            table->held_until_ms = now_ms(table) + ticket->hold_ms;
        if (ticket->kind == TICKET_LIVE)
            answer_live(&table->writer, ticket);
        else if (ticket->kind == TICKET_CHECK_ALTER)
            answer_check(&table->writer, ticket);
        else if (ticket->kind == TICKET_LOAN)
            add_ticket(&loans, ticket);
        else
            ticket_finish(ticket, NULL);
    }
    table->serving = NULL;
    table->has_goal = false;
    table->rest_due_ms = table->orders.rest ? 0 : now_ms(table) + REST_AFTER_MS;
    return lend(table, loans);
}

/* Has the commit tried again later. Gives the answer for those who wait for it. */
static struct error note_failure(struct table *table, const struct error *cause)
{
    const char *name = table->view.topic->name;
    if (keep_error(&table->view.error, cause))
        log_error(cause, "table \"%s\" cannot commit, and will keep trying", name);
    int64_t delay_ms = table->retry_delay_ms ? 2 * table->retry_delay_ms : RETRY_MS_MIN;
    table->retry_delay_ms = delay_ms < RETRY_MS_MAX ? delay_ms : RETRY_MS_MAX;
    table->commit_due_ms = now_ms(table) + table->retry_delay_ms;

    struct error err = *cause;
    err.code = ERROR_UNAVAILABLE;
    error_format_context(&err, "table \"%s\" is behind its topic", name);
    return err;
}

static void back_off(struct table *table, const struct error *cause)
{
    struct error err = note_failure(table, cause);
    table->retry_due_ms = table->commit_due_ms;
    table->has_goal = false;
    fail_tickets(&table->serving, &err);
    error_format_hint(&err, "The change is recorded, and applies once the table can commit.");
    fail_tickets(&table->alters, &err);
}

static bool needs_commit(const struct table *table, const struct ticket *ticket)
{
    return ticket->kind == TICKET_FLUSH || ticket->kind == TICKET_HOLD ||
           (ticket->commits_first && !must_yield(table, ticket));
}

/* The writer reads on meanwhile, so look-ups and the changelog stay fresh. */
static void put_off_commit(struct table *table)
{
    struct error err = note_failure(table, &table->writer.error);
    for (struct ticket **link = &table->serving, *ticket; (ticket = *link);) {
        if (needs_commit(table, ticket) || ticket->commits_first) {
            *link = ticket->next;
            ticket_finish(ticket, &err);
        } else {
            link = &ticket->next;
        }
    }
}

/* Records that tarn cannot write must not stop other engines, which alone can lift the bar. Takes
 * the loans out of those being served, and gives the ones that need no commit. */
static struct ticket *spare_loans(struct table *table)
{
    struct ticket *loans = NULL;
    for (struct ticket **link = &table->serving, *ticket; (ticket = *link);) {
        if (ticket->kind != TICKET_LOAN) {
            link = &ticket->next;
            continue;
        }
        *link = ticket->next;
        if (ticket->commits_first)
            ticket_finish(ticket, &table->writer.error);
        else
            add_ticket(&loans, ticket);
    }
    return loans;
}

static void become_idle(struct table *table)
{
    table->busy = false;
    if (table->halt)
        table->halt->halted(table->halt);
    else
        table_advance(table);
}

void table_resume(struct table *table, const struct error *err)
{
    if (err)
        back_off(table, err);
    become_idle(table);
}

void table_give_back(struct table *table)
{
    update_view(table);
    table->outcome = STEP_MORE;
    become_idle(table);
}

static void finish_step(struct task *task)
{
    struct table *table = CONTAINER_OF(task, struct table, task);
    struct tables *tables = table->tables;
    if (!stand_in_end(table, task))
        return;
    if (table->orders.spill)
        table->spill_wanted = false;
    update_view(table);
    marks_answer(table);
    readiness_notice(table);
    if (table->outcome == STEP_NEEDS_INDEX && !table->halt) {
        reindex_start(table);
        return;
    }
    if (table->outcome == STEP_DONE && table->writer.has_put_off_commit)
        put_off_commit(table);
    if (table->outcome == STEP_STALLED)
        back_off(table, &table->writer.error);
    if (table->outcome == STEP_DONE && reach_goal(table))
        return;
    if (table->outcome == STEP_FAILED) {
        struct ticket *loans = table->writer.metadata ? spare_loans(table) : NULL;
        back_off(table, &table->writer.error);
        if (lend(table, loans))
            return;
    }
    become_idle(table);
    tables_enforce_budget(tables);
}

static void run_step(struct task *task)
{
    struct table *table = CONTAINER_OF(task, struct table, task);
    table->outcome = writer_step(&table->writer, &table->orders);
    json_decref(table->orders.offsets);
    table->orders.offsets = NULL;
    executor_post(table->tables->runtime->loop, task, finish_step);
}

/* With no one waiting and no commit due, the goal just follows the topic's end. */
static json_t *list_offsets(const struct table *table)
{
    json_t *offsets = json_array();
    struct stream_bounds bounds;
    for (int32_t p = 0; stream_bounds(table->tables->context.stream, table->id, p, &bounds); p++)
        json_array_append_new(offsets, json_integer(bounds.high_watermark));
    return offsets;
}

static void give_orders(struct table *table, int64_t now)
{
    struct orders *orders = &table->orders;
    *orders = (struct orders){.goal = topic_end(table),
                              .commit = commit_is_due(table, now),
                              .is_held = now < table->held_until_ms,
                              .may_grow_live = tables_may_grow_live(table->tables),
                              .rest = !table->waiting && is_due(table->rest_due_ms, now)};
    table->serving = table->waiting;
    table->waiting = NULL;
    orders->is_awaited = table->serving != NULL;
    for (struct ticket *ticket = table->serving; ticket; ticket = ticket->next) {
        if (ticket->kind == TICKET_LOOKUP) {
            ticket->lookup.next = orders->lookups;
            orders->lookups = &ticket->lookup;
        }
        orders->commit |= needs_commit(table, ticket);
        orders->need_table |= ticket->kind == TICKET_LOAN;
        orders->live |= ticket->kind == TICKET_LIVE;
        orders->need_schema |= ticket->kind == TICKET_CHECK_ALTER || ticket->kind == TICKET_LOAN;
    }
    if (orders->commit)
        table->commit_due_ms = 0;
    table->has_goal = table->serving || orders->commit;
}

static bool has_work(const struct table *table, int64_t now)
{
    if (table->has_goal || table->waiting)
        return true;
    if (table->tables->stopping || now < table->retry_due_ms)
        return false;
    return table->outcome != STEP_DONE || table->writer.has_chores || table->spill_wanted ||
           commit_is_due(table, now) || is_due(table->rest_due_ms, now) ||
           (table->behind_since_ms && position_before(table->view.position, topic_end(table)));
}

bool table_may_sleep(const struct table *table)
{
    bool awaits_time = table->commit_due_ms || table->rest_due_ms || table->retry_due_ms ||
                       table->marks.waiting || table->reindex ||
                       table->view.watermark.inputs.count > 0;
    return !awaits_time && !table->busy && !table->halt &&
           !(table->view.topic->settings.has_table && has_work(table, now_ms(table)));
}

void table_advance(struct table *table)
{
    table_wake(table);
    stand_in_advance(table);
    if (table->busy || table->halt || !table->view.topic->settings.has_table)
        return;
    int64_t now = now_ms(table);
    if (!has_work(table, now))
        return;
    if (!table->has_goal)
        give_orders(table, now);
    table->orders.spill = table->spill_wanted;
    table->busy = true;

    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++) {
        if (writer_owes(&table->writer, kind)) {
            companion_send(table, kind);
            return;
        }
    }
    struct tables *tables = table->tables;
    struct stream_bounds changelog = {0};
    if (table->orders.live || table->orders.lookups || table->writer.phase == PHASE_COMMITTING)
        stream_bounds(tables->context.stream,
                      companion_find(tables, table->id, COMPANION_CHANGELOG), 0, &changelog);
    table->orders.changelog_end = changelog.high_watermark;
    if (table->writer.phase == PHASE_COMMITTING) {
        table->orders.offsets = list_offsets(table);
        stand_in_begin(table);
    }
    bool only_waits = table->writer.phase >= PHASE_COMMITTING;
    executor_post(only_waits ? tables->runtime->blocking : tables->runtime->compute, &table->task,
                  run_step);
}

void table_submit(struct table *table, struct ticket *ticket)
{
    if (ticket->kind == TICKET_FLUSH)
        table->held_until_ms = 0;
    add_ticket(ticket->kind == TICKET_ALTER ? &table->alters : &table->waiting, ticket);
    table_advance(table);
}

void table_halt(struct table *table, struct halt *halt)
{
    table->halt = halt;
    if (reindex_is_running(table))
        reindex_cancel(table);
    else if (!table->busy)
        become_idle(table);
}
