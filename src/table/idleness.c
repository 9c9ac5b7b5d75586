/* Keeps silent inputs from holding a watermark for ever. The clock is read here and not by the
 * writer, which so makes the same of the journal whenever it reads it. */
#include <sys/param.h>

#include "table/table.h"

enum { STEPS_IN_IDLE_TIME = 10 }; /* in which the clock of a silent table moves */

/* An open transaction's records have yet to reach the writer, but their input is not silent. */
static int64_t spare_open_inputs(const struct table *table, int64_t before_ms)
{
    const struct inputs *inputs = &table->view.watermark.inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        struct stream_bounds bounds;
        if (stream_bounds(table->tables->context.stream, table->id, (int32_t)i, &bounds) &&
            bounds.last_stable < bounds.high_watermark)
            before_ms = MIN(before_ms, inputs->items[i].heard_ms);
    }
    return before_ms;
}

static bool frees_watermark(const struct table *table, int64_t before_ms)
{
    const struct watermark *watermark = &table->view.watermark;
    int64_t ms = inputs_earliest_ms(&watermark->inputs, before_ms);
    return before_ms > watermark->inputs.idle_before_ms && ms != INT64_MAX &&
           ms != WATERMARK_NONE && ms - table->view.topic->settings.lateness_ms > watermark->ms;
}

static void leave_out_inputs(struct table *table, int64_t before_ms)
{
    const struct mark *last = &table->marks.last;
    bool is_on_its_way =
        last->action == MARK_IDLE && last->since_ms > table->view.watermark.inputs.idle_before_ms;
    if (is_on_its_way || !frees_watermark(table, before_ms))
        return;
    before_ms = spare_open_inputs(table, before_ms);
    if (frees_watermark(table, before_ms))
        marks_store(table, &(struct mark){
                               .action = MARK_IDLE, .ms = WATERMARK_NONE, .since_ms = before_ms});
}

/* Event time goes on from the latest row at the clock's pace. So a live table follows the present,
 * and a backfill that has paused does not leap there. */
static void run_clock(struct table *table, int64_t now_ms, int64_t heard_ms)
{
    const struct settings *settings = &table->view.topic->settings;
    const struct watermark *watermark = &table->view.watermark;
    int64_t silence_ms = now_ms - heard_ms;
    silence_ms -= (silence_ms - settings->idle_after_ms) %
                  MAX(settings->idle_after_ms / STEPS_IN_IDLE_TIME, 1);
    int64_t ms = inputs_latest_ms(&watermark->inputs) +
                 MAX(silence_ms - MAX(settings->lateness_ms, settings->idle_after_ms),
                     -settings->lateness_ms);
    if (ms <= MAX(watermark->ms, table->marks.promised_ms) ||
        spare_open_inputs(table, INT64_MAX) != INT64_MAX)
        return;
    marks_promise(table, ms);
    if (marks_would_cut(table, WATERMARK_NONE, ms))
        marks_store_promise(table);
}

void idleness_tick(struct table *table)
{
    const struct table_view *view = &table->view;
    const struct settings *settings = &view->topic->settings;
    if (view->watermark.inputs.count == 0 || !settings->idle_after_ms || !*settings->event_time ||
        *settings->cdc || table->tables->stopping || !marks_are_known(table))
        return;
    struct io *io = table->tables->runtime->io;
    /* Nobody could be heard while the node was down. */
    if (io->steady_ms(io) - table->marks.added_ms < settings->idle_after_ms)
        return;
    int64_t now_ms = io->wall_ms(io);
    int64_t heard_ms = inputs_last_heard_ms(&view->watermark.inputs);
    if (now_ms - heard_ms < settings->idle_after_ms) {
        marks_store_promise(table);
        leave_out_inputs(table, now_ms - settings->idle_after_ms);
    } else if (!position_before(view->position,
                                stream_topic_end(table->tables->context.stream, table->id))) {
        run_clock(table, now_ms, heard_ms);
    }
}
