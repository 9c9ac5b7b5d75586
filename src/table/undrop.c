/* A dropped topic has no writer, and the stream keeps its records and offsets out of sight. */
#include "table/undrop.h"

#include <stdlib.h>

#include "base/log.h"
#include "catalog/dropped.h"
#include "catalog/kept.h"
#include "table/commit.h"
#include "table/table.h"

enum { REVIEW_INTERVAL_MS = 1000, RETRY_MS = 60000 };

/* A companion means nothing without its table, nor a job's own table without that job. */
int64_t tables_grace_ms(const struct tables *tables, const struct topic *topic)
{
    bool is_derived = topic->source_id || json_object_get(topic->explicit_settings, SETTING_FLOW);
    return is_derived ? 0 : tables->options.drop_retention_ms;
}

struct errand {
    struct call call;
    struct tables *tables;
    struct table_request *request;
    char *name;
};

static void start_errand(struct tables *tables, uint64_t topic_id, const char *name,
                         struct table_request *request, void (*work)(struct call *call),
                         void (*done)(struct call *call))
{
    struct errand *errand = mem_alloc(sizeof *errand);
    *errand = (struct errand){
        .tables = tables, .request = request, .name = name ? mem_strdup(name) : NULL};
    request->topic_id = topic_id;
    runtime_call(tables->runtime, &errand->call, work, done);
}

static void end_errand(struct errand *errand)
{
    struct table_request *request = errand->request;
    free(errand->name);
    free(errand);
    request->done(request);
}

static void undrop_in_catalog(struct call *call)
{
    struct errand *errand = CONTAINER_OF(call, struct errand, call);
    struct table_request *request = errand->request;
    if (catalog_undrop(errand->tables->context.catalog, request->topic_id, errand->name,
                       &request->error))
        request->error.code = ERROR_NONE;
}

static void undropped(struct call *call)
{
    struct errand *errand = CONTAINER_OF(call, struct errand, call);
    uint64_t id = errand->request->topic_id;
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++)
        tables_adopt(errand->tables, companion_find(errand->tables, id, kind));
    tables_adopt(errand->tables, id);
    const struct table *table = table_find(errand->tables, id);
    if (table && !errand->request->error.code)
        log_info("brought back topic \"%s\"", table->view.topic->name);
    end_errand(errand);
}

void tables_undrop(struct tables *tables, uint64_t topic_id, const char *name,
                   struct table_request *request)
{
    start_errand(tables, topic_id, name, request, undrop_in_catalog, undropped);
}

static void tell_stream(struct tables *tables)
{
    uint64_t count = catalog_purge_count(tables->context.catalog);
    if (count != tables->purger.purge_count)
        stream_remove_purged(tables->context.stream);
    tables->purger.purge_count = count;
}

static void purge_in_catalog(struct call *call)
{
    struct errand *errand = CONTAINER_OF(call, struct errand, call);
    struct table_request *request = errand->request;
    if (catalog_purge(errand->tables->context.catalog, request->topic_id, &request->error))
        request->error.code = ERROR_NONE;
}

static void purged(struct call *call)
{
    struct errand *errand = CONTAINER_OF(call, struct errand, call);
    tell_stream(errand->tables);
    end_errand(errand);
}

void tables_purge(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    start_errand(tables, topic_id, NULL, request, purge_in_catalog, purged);
}

void purger_open(struct tables *tables)
{
    struct dropped_list list = catalog_list_dropped(tables->context.catalog);
    for (size_t i = 0; i < list.count; i++) {
        const struct topic *topic = list.items[i].topic;
        stream_table_committed(tables->context.stream, topic->id, commit_read_progress(topic));
    }
    dropped_list_free(&list);
}

static void purged_in_time(struct table_request *request)
{
    struct tables *tables = CONTAINER_OF(request, struct tables, purger.request);
    struct io *io = tables->runtime->io;
    bool has_failed = request->error.code && request->error.code != ERROR_NOT_FOUND;
    if (has_failed)
        log_error(&request->error, "a dropped table will be purged later");
    tables->purger.due_ms = has_failed ? io->steady_ms(io) + RETRY_MS : 0;
}

void purger_tick(struct tables *tables)
{
    struct purger *purger = &tables->purger;
    struct io *io = tables->runtime->io;
    tell_stream(tables);
    if (tables->stopping || io->steady_ms(io) < purger->due_ms)
        return;
    purger->due_ms = io->steady_ms(io) + REVIEW_INTERVAL_MS;
    struct dropped_list list = catalog_list_dropped(tables->context.catalog);
    const struct dropped *oldest = NULL;
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (!list.items[i].topic->source_id) {
            oldest = &list.items[i];
            count++;
        }
    }
    if (oldest && (count > DROPPED_MAX ||
                   io->wall_ms(io) - oldest->dropped_ms >= tables->options.drop_retention_ms)) {
        log_info("dropped topic \"%s\" can no longer be brought back", oldest->topic->name);
        purger->due_ms = INT64_MAX;
        purger->request = (struct table_request){.done = purged_in_time};
        tables_purge(tables, oldest->topic->id, &purger->request);
    }
    dropped_list_free(&list);
}
