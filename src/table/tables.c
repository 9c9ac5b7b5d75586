/* The set of tables, and the memory that they share. */
#include <stdlib.h>

#include "base/log.h"
#include "table/table.h"

enum {
    SPILLED_BYTES_MIN = 64 << 10,
};

static void notice_event(void *context, uint64_t topic_id, bool has_news)
{
    struct table *table = table_find(context, topic_id);
    if (table && table->view.topic->settings.has_table)
        table_notice_event(table, has_news);
}

struct tables *tables_open(const struct runtime *runtime, struct catalog *catalog,
                           struct stream *stream, struct store *store,
                           const struct tables_options *options)
{
    struct leases *leases = leases_open(runtime, store, catalog, options->live_lease_ms);

    struct tables *tables = mem_alloc(sizeof *tables);
    *tables = (struct tables){
        .runtime = runtime,
        .options = *options,
        .context = {.catalog = catalog,
                    .stream = stream,
                    .store = store,
                    .finder = schema_finder_of(options->registry),
                    .live_folder = leases_folder(leases),
                    .benches = WORKBENCHES_EMPTY,

                    .memory_limit_bytes = options->memory_bytes},
        .leases = leases,
    };
    tables->context.index_budget.limit_bytes = options->memory_bytes / 2;
    tables->context.keys =
        (struct keystore_place){store, options->index_folder, &tables->context.index_budget};
    struct topic_list list = catalog_list(catalog, NULL);
    for (size_t i = 0; i < list.count; i++)
        table_add(tables, list.topics[i]);
    topic_list_free(&list);
    purger_open(tables);
    stream_listen(stream, notice_event, tables);
    return tables;
}

void tables_close(struct tables *tables)
{
    stream_listen(tables->context.stream, NULL, NULL);
    for (size_t i = 0; i < tables->by_id.count; i++)
        table_free(tables->by_id.entries[i].value);
    map_free(&tables->by_id, NULL);
    map_free(&tables->awake, NULL);
    workbenches_free(&tables->context.benches);
    leases_close(tables->leases);
    free(tables);
}

void tables_adopt(struct tables *tables, uint64_t topic_id)
{
    if (table_find(tables, topic_id))
        return;
    const struct topic *topic = catalog_find_id(tables->context.catalog, topic_id);
    if (topic) {
        stream_add_topic(tables->context.stream, topic);
        table_add(tables, topic);
    }
    topic_release(topic);
}

void tables_tick(struct tables *tables)
{
    for (size_t i = 0; i < tables->awake.count;) {
        struct table *table = tables->awake.entries[i].value;
        reindex_tick(table);
        marks_answer(table);
        idleness_tick(table);
        table_advance(table);
        table->is_awake = !table_may_sleep(table);
        if (table->is_awake)
            i++;
        else
            map_remove(&tables->awake, MAP_KEY(table->id));
    }
    leases_tick(tables->leases);
    purger_tick(tables);
}

/* This starts below the budget, so that it is the largest buffers that go. At the budget itself
 * each writer spills its own. */
void tables_enforce_budget(struct tables *tables)
{
    size_t indexes = tables->context.index_budget.used_bytes;
    size_t limit = tables->options.memory_bytes;
    size_t goal = (indexes < limit ? limit - indexes : 0) / 4 * 3;
    if (tables->context.memory_bytes <= goal)
        return;
    for (;;) {
        struct table *largest = NULL;
        size_t staying = 0;
        for (size_t i = 0; i < tables->by_id.count; i++) {
            struct table *table = tables->by_id.entries[i].value;
            if (table->spill_wanted)
                continue;
            staying += table->view.memory_bytes;
            if (!largest || table->view.spare_bytes > largest->view.spare_bytes)
                largest = table;
        }
        if (staying <= goal || !largest || largest->view.spare_bytes < SPILLED_BYTES_MIN)
            return;
        largest->spill_wanted = true;
        table_advance(largest);
    }
}

bool tables_may_grow_live(const struct tables *tables)
{
    return tables->live_bytes + leases_size_bytes(tables->leases) <
           tables->options.live_budget_bytes;
}

struct stop {
    struct table_request *request;
    size_t unfinished;
    struct stop_flush {
        struct table_request request;
        struct stop *stop;
    } flushes[];
};

static void flushed_to_stop(struct table_request *request)
{
    struct stop *stop = CONTAINER_OF(request, struct stop_flush, request)->stop;
    struct table_request *whole = stop->request;
    if (request->error.code && request->error.code != ERROR_NOT_FOUND)
        whole->error = request->error;
    if (--stop->unfinished > 0)
        return;
    free(stop);
    whole->done(whole);
}

void tables_stop(struct tables *tables, struct table_request *request)
{
    /* One flush more than there are tables, of no topic, completes the stop of an empty node. */
    size_t count = tables->by_id.count;
    struct stop *stop = mem_zalloc(1, sizeof *stop + (count + 1) * sizeof stop->flushes[0]);
    stop->request = request;
    stop->unfinished = count + 1;
    tables->stopping = true;
    for (size_t i = 0; i <= count; i++) {
        struct table *table = i < count ? tables->by_id.entries[i].value : NULL;
        if (table)
            marks_answer_all(table);
        if (table && reindex_is_running(table))
            reindex_cancel(table);
        stop->flushes[i] = (struct stop_flush){.request = {.done = flushed_to_stop}, .stop = stop};
        tables_flush(tables, table ? table->id : 0, &stop->flushes[i].request);
    }
}
