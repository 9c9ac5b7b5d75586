/* Making and dropping a topic together with its table. */
#include <stdlib.h>

#include "base/log.h"
#include "catalog/keying.h"
#include "table/table.h"

struct creation {
    struct call call;
    struct tables *tables;
    struct table_request *request;
    char *name;
    int32_t partition_count;
    json_t *settings;
    uint64_t changelog_id;
};

static void create_in_catalog(struct call *call)
{
    struct creation *creation = CONTAINER_OF(call, struct creation, call);
    struct catalog *catalog = creation->tables->context.catalog;
    struct table_request *request = creation->request;
    const struct topic *topic = NULL;
    if (catalog_create(catalog, creation->name, creation->partition_count, creation->settings,
                       &topic, &request->error))
        request->error.code = ERROR_NONE;
    else if (request->error.code == ERROR_EXISTS)
        topic = catalog_find(catalog, bytes_of(creation->name));
    request->topic_id = topic ? topic->id : 0;
    /* Consumers can then subscribe at once. Should this fail, the first change makes it. */
    struct error err;
    if (topic && settings_has_changelog(&topic->settings) &&
        !companion_make(catalog, topic->id, COMPANION_CHANGELOG, &creation->changelog_id, &err))
        log_error(&err, "cannot make the changelog of \"%s\" yet", topic->name);
    topic_release(topic);
}

static void created(struct call *call)
{
    struct creation *creation = CONTAINER_OF(call, struct creation, call);
    struct table_request *request = creation->request;
    tables_adopt(creation->tables, request->topic_id);
    tables_adopt(creation->tables, creation->changelog_id);
    if (!request->error.code)
        log_info("created topic \"%s\"", creation->name);
    free(creation->name);
    json_decref(creation->settings);
    free(creation);
    request->done(request);
}

void tables_create(struct tables *tables, const char *name, int32_t partition_count,
                   const json_t *settings, struct table_request *request)
{
    struct creation *creation = mem_alloc(sizeof *creation);
    *creation = (struct creation){.tables = tables,
                                  .request = request,
                                  .name = mem_strdup(name),
                                  .partition_count = partition_count,
                                  .settings = json_deep_copy(settings)};
    runtime_call(tables->runtime, &creation->call, create_in_catalog, created);
}

/* The table halts first, since until then it may still make its companions. */
struct drop {
    struct halt halt;
    struct call call;
    struct ticket *ticket;
    struct table *halted[1 + COMPANION_COUNT];
    enum companion next_companion;
    size_t halted_count;
    bool ok;
    struct error error;
};

static void drop_from_catalog(struct call *call)
{
    struct drop *drop = CONTAINER_OF(call, struct drop, call);
    drop->ok =
        catalog_drop(drop->ticket->tables->context.catalog, drop->halted[0]->id, &drop->error);
    for (size_t i = 0; drop->ok && i < drop->halted_count; i++)
        writer_reset(&drop->halted[i]->writer);
    if (drop->ok)
        keystore_delete(&drop->ticket->tables->context.keys, drop->halted[0]->id);
}

static void end_drop(struct call *call)
{
    struct drop *drop = CONTAINER_OF(call, struct drop, call);
    for (size_t i = 0; i < drop->halted_count; i++) {
        struct table *table = drop->halted[i];
        uint64_t id = table->id;
        if (!drop->ok) {
            table_halt(table, NULL);
            continue;
        }
        log_info("dropped topic \"%s\"", table->view.topic->name);
        table_remove(table);
        stream_remove_topic(drop->ticket->tables->context.stream, id);
    }
    ticket_finish(drop->ticket, drop->ok ? NULL : &drop->error);
    free(drop);
}

static void halt_table(struct drop *drop, uint64_t topic_id)
{
    struct tables *tables = drop->ticket->tables;
    tables_adopt(tables, topic_id);
    struct table *table = table_find(tables, topic_id);
    if (table && !table->halt) {
        drop->halted[drop->halted_count++] = table;
        table_halt(table, &drop->halt);
        return;
    }
    if (table && drop->halted_count > 0)
        error_format(&drop->error, ERROR_UNAVAILABLE, "a companion of the topic is being dropped");
    else
        error_format(&drop->error, ERROR_NOT_FOUND, "the topic was dropped");
    end_drop(&drop->call);
}

static void halted(struct halt *halt)
{
    struct drop *drop = CONTAINER_OF(halt, struct drop, halt);
    struct tables *tables = drop->ticket->tables;
    uint64_t companion_id = 0;
    while (!companion_id && drop->next_companion < COMPANION_COUNT)
        companion_id = companion_find(tables, drop->halted[0]->id, drop->next_companion++);
    if (companion_id)
        halt_table(drop, companion_id);
    else
        runtime_call(tables->runtime, &drop->call, drop_from_catalog, end_drop);
}

void tables_drop(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    struct drop *drop = mem_zalloc(1, sizeof *drop);
    drop->halt.halted = halted;
    drop->ticket = ticket_new(tables, topic_id, request);
    halt_table(drop, topic_id);
}
