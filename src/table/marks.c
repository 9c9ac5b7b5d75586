#include "table/marks.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "table/periods.h"
#include "table/table.h"

enum {
    /* How often a mark that ends no period is stored: for a table that will commit anyway, and for
     * one that will commit for the mark alone. */
    BUSY_MARK_EVERY_MS = 5000,
    IDLE_MARK_EVERY_MS = 300000,
    PATIENCE_MS = 3000, /* for which a source waits for a writer to take its mark */
};

struct marking {
    struct ticket *ticket;
    size_t unfinished;
    struct error error;
};

/* One mark on its way to one table. */
struct delivery {
    struct stream_request append;
    struct tables *tables;
    struct marking *marking; /* or NULL */
    uint64_t topic_id;
    struct mark mark;
    bool may_change; /* the table's sources or guards */
    bool is_awaited; /* the writer should take it before the answer */
    int64_t sent_ms;
    struct delivery *next;
};

static int64_t steady_ms(const struct table *table)
{
    struct io *io = table->tables->runtime->io;
    return io->steady_ms(io);
}

static struct position topic_end(const struct table *table)
{
    return stream_topic_end(table->tables->context.stream, table->id);
}

void marks_init(struct table *table)
{
    table->marks = (struct table_marks){.changed_at = topic_end(table),
                                        .promised_ms = WATERMARK_NONE,
                                        .added_ms = steady_ms(table)};
}

bool marks_are_known(const struct table *table)
{
    return table->marks.unsent_count == 0 &&
           !position_before(table->view.position, table->marks.changed_at);
}

static bool is_guards(const struct mark *mark)
{
    return mark->action == MARK_GUARD || mark->action == MARK_PASS || mark->action == MARK_UNGUARD;
}

/* ---- Ahead of the writer ---- */

/* Its sources, as far as the journal has them. */
static const struct watermark *newest_sources(const struct table *table)
{
    const struct table_view *view = &table->view;
    bool is_behind = position_before(view->position, table->marks.ahead_at);
    return is_behind ? &table->marks.ahead : &view->watermark;
}

static void look_ahead(struct table *table, const struct mark *mark, struct position position)
{
    const struct watermark *newest = newest_sources(table);
    if (is_guards(mark) || mark->action == MARK_IDLE ||
        json_object_size(newest->sources) > WATERMARK_SOURCES_MAX)
        return;
    struct watermark ahead = {.ms = newest->ms,
                              .settled_ms = newest->settled_ms,
                              .sources = json_incref(newest->sources)};
    watermark_take_mark(&ahead, mark);
    ahead.settled_ms = MAX(ahead.settled_ms, ahead.ms);
    watermark_free(&table->marks.ahead);
    table->marks.ahead = ahead;
    table->marks.ahead_at = position;
}

/* ---- Deliveries ---- */

static void finish_one(struct marking *marking, const struct error *err)
{
    if (err && err->code && err->code != ERROR_NOT_FOUND)
        marking->error = *err;
    if (--marking->unfinished > 0)
        return;
    ticket_finish(marking->ticket, marking->error.code ? &marking->error : NULL);
    free(marking);
}

static void end_delivery(struct delivery *delivery)
{
    if (delivery->marking)
        finish_one(delivery->marking, &delivery->append.error);
    free(delivery);
}

/* A source has other tables, which must not wait for one that is stuck or far behind. */
static bool is_worth_waiting(struct table *table, const struct delivery *delivery)
{
    const struct table_view *view = &table->view;
    bool is_taken =
        !position_before(view->position, delivery->append.position) && !view->is_committing;
    if (is_taken || view->error || table->tables->stopping)
        return false;
    table->marks.is_lagging |= steady_ms(table) - delivery->sent_ms >= PATIENCE_MS;
    return !table->marks.is_lagging;
}

void marks_answer(struct table *table)
{
    struct table_marks *marks = &table->marks;
    if (marks->is_lagging && !position_before(table->view.position, topic_end(table)))
        marks->is_lagging = false;
    for (struct delivery **link = &marks->waiting, *delivery; (delivery = *link);) {
        if (is_worth_waiting(table, delivery)) {
            link = &delivery->next;
            continue;
        }
        *link = delivery->next;
        end_delivery(delivery);
    }
}

void marks_answer_all(struct table *table)
{
    for (struct delivery *delivery; (delivery = table->marks.waiting);) {
        table->marks.waiting = delivery->next;
        end_delivery(delivery);
    }
}

static void on_appended(struct stream_request *append)
{
    struct delivery *delivery = CONTAINER_OF(append, struct delivery, append);
    struct table *table = table_find(delivery->tables, delivery->topic_id);
    if (table)
        table->marks.unsent_count -= delivery->may_change;
    if (table && append->error.code) {
        table->marks.last = (struct mark){0};
        table->marks.is_promise_stored = false;
    } else if (table && delivery->may_change) {
        table->marks.changed_at = append->position;
    }
    if (table && !append->error.code)
        look_ahead(table, &delivery->mark, append->position);
    if (!table || append->error.code || !delivery->is_awaited) {
        end_delivery(delivery);
        return;
    }
    delivery->next = table->marks.waiting;
    table->marks.waiting = delivery;
    table_wake(table);
    marks_answer(table);
}

/* Whether the table has that source or guard in that state already, or is about to. */
static bool only_moves_time(const struct table *table, const struct mark *mark)
{
    const struct mark *last = &table->marks.last;
    const json_t *known = json_object_get(table->view.watermark.sources, mark->source);
    return mark->action == MARK_PASS || mark->action == MARK_IDLE ||
           (mark->action == last->action && strcmp(mark->source, last->source) == 0) ||
           (mark->action == MARK_ADVANCE && json_is_integer(known) && marks_are_known(table));
}

static void deliver(struct table *table, const struct mark *mark, bool is_awaited,
                    struct marking *marking)
{
    struct table_marks *marks = &table->marks;
    struct delivery *delivery = mem_alloc(sizeof *delivery);
    *delivery = (struct delivery){.append.done = on_appended,
                                  .tables = table->tables,
                                  .marking = marking,
                                  .topic_id = table->id,
                                  .mark = *mark,
                                  .may_change = !only_moves_time(table, mark),
                                  .is_awaited = is_awaited,
                                  .sent_ms = steady_ms(table)};
    if (marking)
        marking->unfinished++;
    marks->unsent_count += delivery->may_change;
    marks->last = *mark;
    marks->stored_ms = delivery->sent_ms;
    if (delivery->may_change)
        marks->promised_ms = WATERMARK_NONE;
    char *payload = mark_encode(mark);
    stream_append_alter(table->tables->context.stream, table->id, bytes_of(payload),
                        &delivery->append);
    free(payload);
}

void marks_store(struct table *table, const struct mark *mark)
{
    deliver(table, mark, false, NULL);
}

/* ---- Promises ---- */

void marks_promise(struct table *table, int64_t ms)
{
    if (ms <= table->marks.promised_ms)
        return;
    table->marks.promised_ms = ms;
    table->marks.promised_at = topic_end(table);
    table->marks.is_promise_stored = false;
    readiness_notice(table);
}

/* Records that are later than it may have come since, so it is exact for no period. */
void marks_store_promise(struct table *table)
{
    int64_t ms = table->marks.promised_ms;
    json_t *sources = table->view.watermark.sources;
    if (table->marks.is_promise_stored || ms <= table->view.watermark.ms)
        return;
    struct mark mark = {.action = sources ? MARK_ADVANCE : MARK_IDLE,
                        .ms = ms,
                        .since_ms = sources ? ms : WATERMARK_NONE};
    if (sources)
        snprintf(mark.source, sizeof mark.source, "%s",
                 json_object_iter_key(json_object_iter(sources)));
    table->marks.is_promise_stored = true;
    marks_store(table, &mark);
}

bool marks_would_cut(const struct table *table, int64_t since_ms, int64_t ms)
{
    const struct watermark *watermark = &table->view.watermark;
    const struct arrival *complete = arrivals_last_by(&watermark->arrivals, ms);
    return watermark->ms == WATERMARK_NONE ||
           (complete && complete->period.end_ms > watermark->ms) ||
           period_at(&table->view.topic->settings, MAX(since_ms, watermark->ms)).end_ms <= ms;
}

static bool can_keep_in_memory(const struct table *table, const struct mark *mark)
{
    const struct table_view *view = &table->view;
    bool is_busy = view->uncommitted_rows > 0 || position_before(view->position, topic_end(table));
    return steady_ms(table) - table->marks.stored_ms <
               (is_busy ? BUSY_MARK_EVERY_MS : IDLE_MARK_EVERY_MS) &&
           !marks_would_cut(table, mark->since_ms, mark->ms);
}

/* ---- Marks from outside ---- */

static bool changes_nothing(const struct watermark *watermark, const json_t *known,
                            const struct mark *mark)
{
    switch (mark->action) {
    case MARK_ADVANCE:
        return watermark_time_of(known) >= mark->ms && watermark->settled_ms >= mark->since_ms;
    case MARK_PASS:
        return !known || watermark_time_of(known) >= mark->ms;
    case MARK_LOAD:
        return json_is_null(known);
    case MARK_JOIN:
    case MARK_GUARD:
        return known;
    default:
        return !known;
    }
}

static void mark_table(struct table *table, const struct mark *mark, struct marking *marking)
{
    const struct watermark *watermark = &table->view.watermark;
    const json_t *peers = is_guards(mark) ? watermark->guards : watermark->sources;
    const json_t *known = json_object_get(peers, mark->source);
    if (marks_are_known(table) && changes_nothing(watermark, known, mark))
        return;
    bool is_routine = marks_are_known(table) && json_object_size(peers) == 1 &&
                      json_is_integer(known) && mark->action == MARK_ADVANCE;
    bool adds = mark->action != MARK_LEAVE && mark->action != MARK_UNGUARD;
    if (!known && adds && json_object_size(peers) >= WATERMARK_SOURCES_MAX) {
        error_format(&marking->error, ERROR_LIMIT, "table \"%s\" has %d %s, which is the limit",
                     table->view.topic->name, WATERMARK_SOURCES_MAX,
                     is_guards(mark) ? "checks that hold" : "sources");
        error_format_hint(&marking->error, "`tarn describe` lists them. Drop those that are over.");
    } else if (is_routine && can_keep_in_memory(table, mark)) {
        marks_promise(table, mark->ms);
    } else {
        /* What others have been told is not taken back. */
        if (mark->action != MARK_ADVANCE && mark->action != MARK_PASS)
            marks_store_promise(table);
        deliver(table, mark, !is_routine && mark->action != MARK_PASS, marking);
    }
}

void tables_mark(struct tables *tables, const struct mark *mark, const struct marked_table *marked,
                 size_t count, struct table_request *request)
{
    struct marking *marking = mem_alloc(sizeof *marking);
    *marking = (struct marking){.ticket = ticket_new(tables, 0, request), .unfinished = 1};
    struct mark own = *mark;
    for (size_t i = 0; i < count; i++) {
        tables_adopt(tables, marked[i].topic_id);
        struct table *table = table_find(tables, marked[i].topic_id);
        own.action = marked[i].action;
        if (table && table->view.topic->settings.has_table)
            mark_table(table, &own, marking);
    }
    finish_one(marking, NULL);
}

void tables_list_laggards(struct tables *tables, uint64_t topic_id, const struct mark *mark,
                          json_t *out)
{
    const struct table *table = table_find(tables, topic_id);
    const struct watermark *newest = table ? newest_sources(table) : NULL;
    if (!newest || json_object_size(newest->sources) < 2)
        return;
    struct watermark reached = {.ms = mark->ms, .settled_ms = MAX(newest->settled_ms, newest->ms)};
    if (reached.settled_ms == WATERMARK_NONE ||
        !watermark_ends_period(&reached, &table->view.topic->settings))
        return;
    const char *source;
    const json_t *value;
    json_object_foreach(newest->sources, source, value)
        if (strcmp(source, mark->source) != 0 && watermark_time_of(value) < mark->ms)
            json_object_set_new(out, source, json_string(table->view.topic->name));
}

uint64_t *tables_of_source(struct tables *tables, const char *source, size_t *count)
{
    uint64_t *ids = NULL;
    *count = 0;
    for (size_t i = 0; i < tables->by_id.count; i++) {
        const struct table *table = tables->by_id.entries[i].value;
        if (json_object_get(table->view.watermark.sources, source))
            *ARRAY_PUSH(ids, *count) = table->id;
    }
    return ids;
}

void tables_forget_source(struct tables *tables, const char *source, struct table_request *request)
{
    size_t count = 0;
    uint64_t *ids = tables_of_source(tables, source, &count);
    struct marked_table *marked = mem_zalloc(count, sizeof *marked);
    for (size_t i = 0; i < count; i++)
        marked[i] = (struct marked_table){ids[i], MARK_LEAVE};
    struct mark mark = {.ms = WATERMARK_NONE, .since_ms = WATERMARK_NONE};
    snprintf(mark.source, sizeof mark.source, "%s", source);
    tables_mark(tables, &mark, marked, count, request);
    free(marked);
    free(ids);
}
