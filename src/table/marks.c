#include "table/marks.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "table/periods.h"
#include "table/table.h"

/* How often a mark that ends no period is stored: for a table that will commit anyway, and for one
 * that will commit for the mark alone. */
enum { BUSY_MARK_EVERY_MS = 5000, IDLE_MARK_EVERY_MS = 300000 };

struct marking {
    struct ticket *ticket;
    size_t unfinished;
    struct error error;
};

/* One mark on its way to one table. */
struct delivery {
    struct stream_request append;
    struct table_request catch_up;
    struct tables *tables;
    struct marking *marking; /* or NULL */
    uint64_t topic_id;
    uint64_t question; /* its number, if the writer must take it before the answer; or 0 */
};

static int64_t steady_ms(const struct table *table)
{
    struct io *io = table->tables->runtime->io;
    return io->steady_ms(io);
}

static void finish_one(struct marking *marking, const struct error *err)
{
    if (err && err->code && err->code != ERROR_NOT_FOUND)
        marking->error = *err;
    if (--marking->unfinished > 0)
        return;
    ticket_finish(marking->ticket, marking->error.code ? &marking->error : NULL);
    free(marking);
}

static void end_delivery(struct delivery *delivery, const struct error *err)
{
    if (delivery->marking)
        finish_one(delivery->marking, err);
    free(delivery);
}

static void on_taken(struct table_request *request)
{
    struct delivery *delivery = CONTAINER_OF(request, struct delivery, catch_up);
    struct table *table = table_find(delivery->tables, delivery->topic_id);
    if (table && !request->error.code)
        table->marks.answered = MAX(table->marks.answered, delivery->question);
    end_delivery(delivery, &request->error);
}

static void on_appended(struct stream_request *append)
{
    struct delivery *delivery = CONTAINER_OF(append, struct delivery, append);
    if (append->error.code || !delivery->question || delivery->tables->stopping)
        end_delivery(delivery, &append->error);
    else
        tables_catch_up(delivery->tables, delivery->topic_id, &delivery->catch_up);
}

static void deliver(struct table *table, const struct mark *mark, bool asks,
                    struct marking *marking)
{
    struct delivery *delivery = mem_alloc(sizeof *delivery);
    *delivery = (struct delivery){.append.done = on_appended,
                                  .catch_up.done = on_taken,
                                  .tables = table->tables,
                                  .marking = marking,
                                  .topic_id = table->id,
                                  .question = asks ? ++table->marks.asked : 0};
    if (marking)
        marking->unfinished++;
    table->marks.has_promise = false;
    table->marks.stored_ms = steady_ms(table);
    char *payload = mark_encode(mark);
    stream_append_alter(table->tables->context.stream, table->id, bytes_of(payload),
                        &delivery->append);
    free(payload);
}

/* Whether the view has every mark that could change the table's sources. After a start it may not.
 */
static bool knows_sources(const struct table *table)
{
    return table->marks.asked > 0 && table->marks.asked == table->marks.answered;
}

static bool can_keep_in_memory(const struct table *table, const struct mark *mark)
{
    const struct table_view *view = &table->view;
    int64_t every_ms = view->uncommitted_rows > 0 ? BUSY_MARK_EVERY_MS : IDLE_MARK_EVERY_MS;
    int64_t from_ms = MAX(mark->since_ms, view->watermark.ms);
    return steady_ms(table) - table->marks.stored_ms < every_ms &&
           period_at(&view->topic->settings, from_ms).end_ms > mark->ms;
}

static bool changes_nothing(const struct watermark *watermark, const struct mark *mark)
{
    const json_t *known = json_object_get(watermark->sources, mark->source);
    if (mark->action == MARK_ADVANCE)
        return watermark_time_of(known) >= mark->ms && watermark->settled_ms >= mark->since_ms;
    return mark->action == MARK_LOAD ? json_is_null(known) : !known;
}

static void mark_table(struct table *table, const struct mark *mark, struct marking *marking)
{
    const struct watermark *watermark = &table->view.watermark;
    const json_t *known = json_object_get(watermark->sources, mark->source);
    size_t source_count = json_object_size(watermark->sources);
    if (knows_sources(table) && changes_nothing(watermark, mark))
        return;
    bool is_routine = knows_sources(table) && source_count == 1 && json_is_integer(known) &&
                      mark->action == MARK_ADVANCE;
    if (!known && mark->action != MARK_LEAVE && source_count >= WATERMARK_SOURCES_MAX) {
        error_format(&marking->error, ERROR_LIMIT,
                     "table \"%s\" has %d sources, which is the limit", table->view.topic->name,
                     WATERMARK_SOURCES_MAX);
        error_format_hint(&marking->error, "`tarn describe` lists them. Drop those that are over.");
    } else if (is_routine && can_keep_in_memory(table, mark)) {
        struct table_marks *marks = &table->marks;
        marks->promised_ms = marks->has_promise ? MAX(marks->promised_ms, mark->ms) : mark->ms;
        marks->has_promise = true;
    } else {
        deliver(table, mark, !is_routine, marking);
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
    if (!table || json_object_size(table->view.watermark.sources) < 2)
        return;
    struct watermark reached = {.ms = mark->ms, .settled_ms = table->view.watermark.settled_ms};
    if (reached.settled_ms == WATERMARK_NONE ||
        !watermark_ends_period(&reached, &table->view.topic->settings))
        return;
    const char *source;
    const json_t *value;
    json_object_foreach(table->view.watermark.sources, source, value)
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

/* Records that are later than it may have come since, so it is exact for no period. */
static void store_promise(struct table *table)
{
    int64_t ms = table->marks.promised_ms;
    struct mark mark = {.action = MARK_ADVANCE, .ms = ms, .since_ms = ms};
    snprintf(mark.source, sizeof mark.source, "%s",
             json_object_iter_key(json_object_iter(table->view.watermark.sources)));
    deliver(table, &mark, false, NULL);
}

static bool has_driver(const struct table *table)
{
    return table->view.watermark.sources || *table->view.topic->settings.event_time;
}

enum watermark_state tables_hasten_watermark(struct tables *tables, uint64_t topic_id,
                                             int64_t until_ms)
{
    tables_adopt(tables, topic_id);
    struct table *table = table_find(tables, topic_id);
    if (table && table->view.committed_watermark_ms >= until_ms)
        return WATERMARK_REACHED;
    if (!table || !has_driver(table))
        return WATERMARK_ABSENT;
    if (table->view.watermark.ms >= until_ms)
        table_commit_soon(table);
    else if (table->marks.has_promise && table->marks.promised_ms >= until_ms)
        store_promise(table);
    return WATERMARK_COMING;
}

json_t *tables_describe_watermark(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = table_find(tables, topic_id);
    if (!table || (!has_driver(table) && table->view.watermark.ms == WATERMARK_NONE))
        return json_null();
    const struct watermark *watermark = &table->view.watermark;
    json_t *sources = watermark->sources ? json_deep_copy(watermark->sources) : json_object();
    int64_t ms = watermark->ms;
    if (table->marks.has_promise && table->marks.promised_ms > ms) {
        ms = table->marks.promised_ms;
        json_object_iter_set_new(sources, json_object_iter(sources), json_integer(ms));
    }
    return json_pack("{s:o, s:o, s:o}", "ms", watermark_time_json(ms), "committed_ms",
                     watermark_time_json(table->view.committed_watermark_ms), "sources", sources);
}
