#include "table/readiness.h"

#include <sys/param.h>

#include "catalog/keying.h"
#include "table/table.h"

static bool has_driver(const struct table *table)
{
    return table->view.watermark.sources || *table->view.topic->settings.event_time;
}

/* With what is only promised. */
static struct level current_level(const struct table *table)
{
    struct level level = watermark_level(&table->view.watermark);
    level.ms = MAX(level.ms, table->marks.promised_ms);
    return level;
}

enum readiness_state tables_hasten_readiness(struct tables *tables, uint64_t topic_id,
                                             int64_t until_ms)
{
    tables_adopt(tables, topic_id);
    struct table *table = table_find(tables, topic_id);
    if (table && level_ready_ms(table->view.committed) >= until_ms)
        return READINESS_REACHED;
    if (!table || (!has_driver(table) && marks_are_known(table)))
        return READINESS_ABSENT;
    if (level_ready_ms(watermark_level(&table->view.watermark)) >= until_ms)
        table_commit_soon(table);
    else if (level_ready_ms(current_level(table)) >= until_ms)
        marks_store_promise(table);
    return READINESS_COMING;
}

/* ---- Passing it on ---- */

static struct table *find_origin(struct tables *tables, uint64_t topic_id)
{
    tables_adopt(tables, topic_id);
    struct table *table = table_find(tables, topic_id);
    bool is_changelog = table && topic_is_companion(table->view.topic, COMPANION_CHANGELOG);
    return is_changelog ? table_find(tables, table->view.topic->source_id) : table;
}

/* A changelog has a promise's records only once the writer has passed them. */
static struct level settled_level(const struct table *table)
{
    const struct table_view *view = &table->view;
    struct level level = view->settled;
    bool is_logged = !settings_has_changelog(&view->topic->settings) ||
                     !position_before(view->settled_position, table->marks.promised_at);
    if (is_logged && !position_before(view->settled_position, table->marks.changed_at))
        level.ms = MAX(level.ms, table->marks.promised_ms);
    return level;
}

bool tables_level(struct tables *tables, uint64_t topic_id, struct level *out)
{
    const struct table *table = find_origin(tables, topic_id);
    *out = table ? settled_level(table) : (struct level){WATERMARK_NONE, INT64_MAX};
    return table && (has_driver(table) || out->ms != WATERMARK_NONE);
}

bool tables_know_sources(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = find_origin(tables, topic_id);
    return !table || !table->view.topic->settings.has_table || marks_are_known(table);
}

json_t *tables_guards(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = table_find(tables, topic_id);
    return table ? table->view.watermark.guards : NULL;
}

void tables_watch_readiness(struct tables *tables, uint64_t topic_id, int64_t seen_ms,
                            struct readiness_watch *watch)
{
    struct table *table = find_origin(tables, topic_id);
    readiness_cancel_watch(watch);
    if (!table)
        return;
    watch->seen_ms = seen_ms;
    watch->link = &table->marks.watches;
    watch->next = *watch->link;
    if (watch->next)
        watch->next->link = &watch->next;
    *watch->link = watch;
}

void readiness_cancel_watch(struct readiness_watch *watch)
{
    if (!watch->link)
        return;
    *watch->link = watch->next;
    if (watch->next)
        watch->next->link = watch->link;
    watch->link = NULL;
}

static void wake(struct readiness_watch *watch)
{
    readiness_cancel_watch(watch);
    watch->wake(watch);
}

void readiness_wake_all(struct table *table)
{
    while (table->marks.watches)
        wake(table->marks.watches);
}

/* Those who read the table's properties hear of it soon. A backfill, which makes one partition
 * after another ready, gets no more than one such commit in an interval. */
static void commit_ready_partition(struct table *table)
{
    const struct table_view *view = &table->view;
    const struct arrival *ready = arrivals_last_by(
        &view->watermark.arrivals, level_ready_ms(watermark_level(&view->watermark)));
    if (!ready || ready->period.end_ms <= level_ready_ms(view->committed) || view->is_committing)
        return;
    struct io *io = table->tables->runtime->io;
    int64_t now_ms = io->steady_ms(io) + 1;
    int64_t last_ms = table->marks.hastened_ms;
    if (last_ms && now_ms - last_ms < view->topic->settings.commit_interval_ms)
        return;
    table->marks.hastened_ms = now_ms;
    table_commit_shortly(table);
}

void readiness_notice(struct table *table)
{
    struct level level = settled_level(table);
    for (struct readiness_watch *watch = table->marks.watches, *next; watch; watch = next) {
        next = watch->next;
        if (level.ms > watch->seen_ms)
            wake(watch);
    }
    commit_ready_partition(table);
}

/* ---- Describing ---- */

static const struct table *find_described(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = table_find(tables, topic_id);
    bool has_any = table && (has_driver(table) || table->view.watermark.guards ||
                             table->view.watermark.ms != WATERMARK_NONE);
    return has_any ? table : NULL;
}

static json_t *copy_times(const json_t *times)
{
    return times ? json_deep_copy(times) : json_object();
}

json_t *tables_describe_watermark(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = find_described(tables, topic_id);
    if (!table)
        return json_null();
    json_t *sources = copy_times(table->view.watermark.sources);
    int64_t ms = current_level(table).ms;
    if (ms > table->view.watermark.ms && table->view.watermark.sources)
        json_object_iter_set_new(sources, json_object_iter(sources), json_integer(ms));
    return json_pack("{s:o, s:o, s:o}", "ms", watermark_time_json(ms), "committed_ms",
                     watermark_time_json(table->view.committed.ms), "sources", sources);
}

static json_t *describe_inputs(const struct table *table)
{
    const struct inputs *inputs = &table->view.watermark.inputs;
    int64_t idle_after_ms = table->view.topic->settings.idle_after_ms;
    struct io *io = table->tables->runtime->io;
    int64_t idle_before_ms = inputs->idle_before_ms;
    if (idle_after_ms && io->steady_ms(io) - table->marks.added_ms >= idle_after_ms)
        idle_before_ms = MAX(idle_before_ms, io->wall_ms(io) - idle_after_ms);
    json_t *list = json_array();
    for (size_t i = 0; i < inputs->count; i++) {
        const struct input *input = &inputs->items[i];
        json_array_append_new(list, json_pack("{s:i, s:o, s:o, s:b}", "partition", (int)i, "ms",
                                              watermark_time_json(input->high_ms), "doubted_ms",
                                              watermark_time_json(input->doubted_ms), "idle",
                                              input->heard_ms < idle_before_ms));
    }
    return list;
}

static json_t *describe_partitions(const struct table *table)
{
    const struct arrivals *arrivals = &table->view.watermark.arrivals;
    struct level level = current_level(table);
    json_t *list = json_array();
    for (size_t i = 0; i < arrivals->count; i++) {
        const struct arrival *arrival = &arrivals->items[i];
        int64_t end_ms = arrival->period.end_ms;
        const char *state = end_ms <= level_ready_ms(table->view.committed)  ? "ready"
                            : end_ms <= level.ms && end_ms > level.passed_ms ? "held"
                                                                             : "arrived";
        json_array_append_new(list, json_pack("{s:s, s:s, s:I, s:I, s:I, s:I}", "name",
                                              arrival->period.name, "state", state, "start_ms",
                                              (json_int_t)arrival->period.start_ms, "end_ms",
                                              (json_int_t)end_ms, "rows", (json_int_t)arrival->rows,
                                              "late_rows", (json_int_t)arrival->late_rows));
    }
    return list;
}

json_t *tables_describe_readiness(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = find_described(tables, topic_id);
    if (!table)
        return json_null();
    const struct watermark *watermark = &table->view.watermark;
    return json_pack("{s:o, s:o, s:I, s:o, s:o}", "ready_ms",
                     watermark_time_json(level_ready_ms(table->view.committed)), "checks",
                     copy_times(watermark->guards), "late_rows",
                     (json_int_t)watermark->arrivals.late_rows, "inputs", describe_inputs(table),
                     "partitions", describe_partitions(table));
}
