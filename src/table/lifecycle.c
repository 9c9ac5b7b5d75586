/* Making, growing, renaming and dropping a topic together with its table. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/dropped.h"
#include "catalog/keying.h"
#include "table/edit.h"
#include "table/table.h"
#include "table/undrop.h"

struct creation {
    struct call call;
    struct tables *tables;
    struct table_request *request;
    char *name; /* of the topic; or with `metadata`, of the table in `namespace_name` */
    char *namespace_name;
    struct metadata *metadata;
    int32_t partition_count;
    json_t *settings;
    uint64_t changelog_id;
};

static bool create_table(struct creation *creation, const struct topic **out, struct error *err)
{
    struct identifier identifier = {creation->namespace_name, creation->name};
    TRY(catalog_create_table(creation->tables->context.catalog, identifier, creation->metadata,
                             creation->settings, out, err));
    creation->request->metadata_location = mem_strdup((*out)->metadata_location);
    metadata_format(creation->metadata, &creation->request->metadata);
    return true;
}

static void create_in_catalog(struct call *call)
{
    struct creation *creation = CONTAINER_OF(call, struct creation, call);
    struct catalog *catalog = creation->tables->context.catalog;
    struct table_request *request = creation->request;
    const struct topic *topic = NULL;
    bool ok = creation->metadata
                  ? create_table(creation, &topic, &request->error)
                  : catalog_create(catalog, creation->name, creation->partition_count,
                                   creation->settings, &topic, &request->error);
    if (ok) {
        request->error.code = ERROR_NONE;
        log_info("created topic \"%s\"", topic->name);
    } else if (request->error.code == ERROR_EXISTS && !creation->metadata) {
        topic = catalog_find(catalog, bytes_of(creation->name));
    }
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
    free(creation->name);
    free(creation->namespace_name);
    metadata_free(creation->metadata);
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

void tables_create_table(struct tables *tables, struct identifier identifier,
                         struct metadata *metadata, const json_t *settings,
                         struct table_request *request)
{
    struct creation *creation = mem_alloc(sizeof *creation);
    *creation = (struct creation){.tables = tables,
                                  .request = request,
                                  .name = mem_strdup(identifier.name),
                                  .namespace_name = mem_strdup(identifier.namespace_name),
                                  .metadata = metadata,
                                  .settings = json_deep_copy(settings)};
    runtime_call(tables->runtime, &creation->call, create_in_catalog, created);
}

struct growth {
    struct call call;
    struct tables *tables;
    struct table_request *request;
    int32_t partition_count;
};

static void grow_in_catalog(struct call *call)
{
    struct growth *growth = CONTAINER_OF(call, struct growth, call);
    struct table_request *request = growth->request;
    if (catalog_grow(growth->tables->context.catalog, request->topic_id, growth->partition_count,
                     &request->error))
        request->error.code = ERROR_NONE;
}

static void grown(struct call *call)
{
    struct growth *growth = CONTAINER_OF(call, struct growth, call);
    struct table_request *request = growth->request;
    const struct topic *topic = catalog_find_id(growth->tables->context.catalog, request->topic_id);
    if (topic && request->error.code == ERROR_NONE) {
        stream_update_topic(growth->tables->context.stream, topic);
        log_info("topic \"%s\" has %d partitions now", topic->name, topic->partition_count);
    }
    topic_release(topic);
    free(growth);
    request->done(request);
}

void tables_grow(struct tables *tables, uint64_t topic_id, int32_t partition_count,
                 struct table_request *request)
{
    struct growth *growth = mem_alloc(sizeof *growth);
    *growth =
        (struct growth){.tables = tables, .request = request, .partition_count = partition_count};
    request->topic_id = topic_id;
    runtime_call(tables->runtime, &growth->call, grow_in_catalog, grown);
}

/* The catalog changes first, and then each writer is told, by an edit that changes nothing. */
struct renaming {
    struct call call;
    struct tables *tables;
    struct table_request *request;
    struct arena arena;
    struct identifier to;
    struct table_request telling;
    struct table_edit edit;
    enum companion next_companion;
};

static void rename_in_catalog(struct call *call)
{
    struct renaming *renaming = CONTAINER_OF(call, struct renaming, call);
    struct table_request *request = renaming->request;
    struct identifier_text text;
    if (!catalog_rename(renaming->tables->context.catalog, request->topic_id, renaming->to,
                        &request->error))
        return;
    request->error.code = ERROR_NONE;
    log_info("renamed topic %" PRIu64 " to table \"%s\"", request->topic_id,
             identifier_format(renaming->to, &text));
}

static bool change_nothing(struct table_edit *edit, struct edit_subject *subject, struct error *err)
{
    (void)edit, (void)subject, (void)err;
    return true;
}

static void told(struct table_request *telling);

/* Ends the rename if `topic_id` is 0. */
static void tell_writer(struct renaming *renaming, uint64_t topic_id)
{
    struct table_request *request = renaming->request;
    if (!topic_id) {
        arena_free(&renaming->arena);
        free(renaming);
        request->done(request);
        return;
    }
    renaming->telling = (struct table_request){.done = told};
    renaming->edit = (struct table_edit){
        .topic_id = topic_id, .kind = EDIT_UNDER_RECORDS, .apply = change_nothing};
    tables_adopt(renaming->tables, topic_id);
    tables_edit(renaming->tables, (struct table_edit *[]){&renaming->edit}, 1, &renaming->telling);
}

/* The rename stands even if a writer could not be told: its next commit shows it the name. */
static void told(struct table_request *telling)
{
    struct renaming *renaming = CONTAINER_OF(telling, struct renaming, telling);
    free(renaming->edit.metadata_location);
    buffer_free(&renaming->edit.metadata);
    uint64_t id = 0;
    while (!id && renaming->next_companion < COMPANION_COUNT)
        id = companion_find(renaming->tables, renaming->request->topic_id,
                            renaming->next_companion++);
    tell_writer(renaming, id);
}

static void renamed(struct call *call)
{
    struct renaming *renaming = CONTAINER_OF(call, struct renaming, call);
    tell_writer(renaming, renaming->request->error.code ? 0 : renaming->request->topic_id);
}

void tables_rename(struct tables *tables, uint64_t topic_id, struct identifier to,
                   struct table_request *request)
{
    struct renaming *renaming = mem_zalloc(1, sizeof *renaming);
    renaming->tables = tables;
    renaming->request = request;
    renaming->to = (struct identifier){arena_strdup(&renaming->arena, to.namespace_name),
                                       arena_strdup(&renaming->arena, to.name)};
    request->topic_id = topic_id;
    runtime_call(tables->runtime, &renaming->call, rename_in_catalog, renamed);
}

/* The table halts first, since until then it may still make its companions. */
struct drop {
    struct halt halt;
    struct call call;
    struct ticket *ticket;
    struct table_request flush;
    bool keeps_files;
    bool is_final; /* it cannot be undone */
    struct table *halted[1 + COMPANION_COUNT];
    enum companion next_companion;
    size_t halted_count;
    bool ok;
    struct error error;
};

static void drop_from_catalog(struct call *call)
{
    struct drop *drop = CONTAINER_OF(call, struct drop, call);
    struct tables *tables = drop->ticket->tables;
    struct catalog *catalog = tables->context.catalog;
    uint64_t id = drop->halted[0]->id;
    drop->is_final |= tables_grace_ms(tables, drop->halted[0]->writer.topic) == 0;
    if (drop->is_final)
        drop->ok =
            (drop->keeps_files ? catalog_unregister : catalog_drop)(catalog, id, &drop->error);
    else
        drop->ok = catalog_set_aside(catalog, id, drop->keeps_files, &drop->error);
    for (size_t i = 0; drop->ok && i < drop->halted_count; i++)
        writer_reset(&drop->halted[i]->writer);
    if (drop->ok)
        keystore_delete(&tables->context.keys, id);
}

static void end_drop(struct call *call)
{
    struct drop *drop = CONTAINER_OF(call, struct drop, call);
    struct tables *tables = drop->ticket->tables;
    uint64_t ids[ARRAY_COUNT(drop->halted)] = {0};
    for (size_t i = 0; i < drop->halted_count; i++) {
        struct table *table = drop->halted[i];
        uint64_t id = ids[i] = table->id;
        if (!drop->ok) {
            table_halt(table, NULL);
            continue;
        }
        log_info("dropped topic \"%s\"", table->view.topic->name);
        table_remove(table);
        (drop->is_final ? stream_remove_topic : stream_park_topic)(tables->context.stream, id);
    }
    /* An undrop or a purge may have come before the loop heard of the drop. */
    for (size_t i = 0; drop->ok && i < drop->halted_count; i++)
        tables_adopt(tables, ids[i]);
    if (drop->ok && !drop->is_final)
        stream_remove_purged(tables->context.stream);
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

static struct drop *drop_new(struct tables *tables, uint64_t topic_id,
                             struct table_request *request)
{
    struct drop *drop = mem_zalloc(1, sizeof *drop);
    drop->halt.halted = halted;
    drop->ticket = ticket_new(tables, topic_id, request);
    return drop;
}

void tables_drop(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    halt_table(drop_new(tables, topic_id, request), topic_id);
}

void tables_drop_now(struct tables *tables, uint64_t topic_id, bool keeps_files,
                     struct table_request *request)
{
    struct drop *drop = drop_new(tables, topic_id, request);
    drop->keeps_files = keeps_files;
    drop->is_final = true;
    halt_table(drop, topic_id);
}

static void flushed_to_unregister(struct table_request *flush)
{
    struct drop *drop = CONTAINER_OF(flush, struct drop, flush);
    if (flush->error.code == ERROR_NONE) {
        halt_table(drop, drop->ticket->request->topic_id);
        return;
    }
    drop->error = flush->error;
    if (flush->error.code != ERROR_NOT_FOUND)
        error_format_hint(&drop->error,
                          "Its files would lack records. Purge it to drop it anyway.");
    end_drop(&drop->call);
}

void tables_unregister(struct tables *tables, uint64_t topic_id, struct table_request *request)
{
    struct drop *drop = drop_new(tables, topic_id, request);
    drop->keeps_files = true;
    drop->flush.done = flushed_to_unregister;
    tables_flush(tables, topic_id, &drop->flush);
}
