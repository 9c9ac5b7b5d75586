/* Stores a writer's dead letters and changes in its companion topics, each made when needed. */
#include <stdlib.h>

#include "stream/transaction.h"
#include "table/table.h"

uint64_t companion_find(const struct tables *tables, uint64_t source_id, enum companion companion)
{
    const struct topic *topic =
        catalog_find_companion(tables->context.catalog, source_id, companion);
    uint64_t id = topic ? topic->id : 0;
    topic_release(topic);
    return id;
}

bool companion_make(struct catalog *catalog, uint64_t source_id, enum companion companion,
                    uint64_t *id, struct error *err)
{
    bool is_changelog = companion == COMPANION_CHANGELOG;
    json_t *settings = json_pack(
        "{s:s, s:s, s:s, s:s}", "tarn.format", is_changelog ? "json" : "raw", "tarn.columns",
        is_changelog ? "" : DEAD_LETTER_COLUMNS, "tarn.partition-by", "", "tarn.evolve", "true");
    if (is_changelog)
        json_object_set_new(settings, "tarn.ttl", json_string("7d"));
    const struct topic *topic = NULL;
    bool ok = catalog_create_companion(catalog, source_id, companion, settings, &topic, err);
    if (ok)
        *id = topic->id;
    topic_release(topic);
    json_decref(settings);
    return ok;
}

struct sending {
    struct table *table;
    enum companion companion;
    uint64_t companion_id;
    struct call call;
    struct error error;
    struct stream_produce produce;
    struct stream_produce_part part;
};

static void finish(struct sending *sending, struct error *err)
{
    struct table *table = sending->table;
    struct outbox *outbox = &table->writer.outboxes[sending->companion];
    outbox->has_open_parts =
        stream_has_open_parts(table->tables->context.stream, sending->companion_id);
    if (err)
        error_format_context(err, "cannot write to \"%s%s\"", table->view.topic->name,
                             companion_suffix(sending->companion));
    else
        buffer_free(&outbox->batch);
    table_resume(table, err);
    free(sending);
}

static void appended(struct stream_request *request)
{
    struct sending *sending = CONTAINER_OF(request, struct sending, produce.request);
    finish(sending, request->error.code ? &request->error : NULL);
}

static void append(struct sending *sending)
{
    struct table *table = sending->table;
    struct outbox *outbox = &table->writer.outboxes[sending->companion];
    tables_adopt(table->tables, sending->companion_id);
    if (outbox->batch.size == 0) {
        sending->produce.request.done = appended;
        stream_commit_parts(table->tables->context.stream, sending->companion_id,
                            &sending->produce.request);
        return;
    }
    if (writer_sends_parts(&table->writer, sending->companion)) {
        outbox->builder.flags = BATCH_TRANSACTIONAL;
        outbox->builder.producer_id = STREAM_PARTS_PRODUCER;
        outbox->builder.producer_epoch = 0;
    }
    sending->part = (struct stream_produce_part){.topic_id = sending->companion_id,
                                                 .batch = batch_finish(&outbox->builder)};
    sending->produce = (struct stream_produce){.request = {.done = appended},
                                               .parts = &sending->part,
                                               .part_count = 1,
                                               .all_or_none = true,
                                               .mark = outbox->mark};
    stream_produce(table->tables->context.stream, &sending->produce);
}

static void make(struct call *call)
{
    struct sending *sending = CONTAINER_OF(call, struct sending, call);
    (void)companion_make(sending->table->tables->context.catalog, sending->table->id,
                         sending->companion, &sending->companion_id, &sending->error);
}

static void made(struct call *call)
{
    struct sending *sending = CONTAINER_OF(call, struct sending, call);
    if (sending->companion_id)
        append(sending);
    else
        finish(sending, &sending->error);
}

void companion_send(struct table *table, enum companion companion)
{
    struct sending *sending = mem_zalloc(1, sizeof *sending);
    sending->table = table;
    sending->companion = companion;
    sending->companion_id = companion_find(table->tables, table->id, companion);
    if (sending->companion_id)
        append(sending);
    else
        runtime_call(table->tables->runtime, &sending->call, make, made);
}
