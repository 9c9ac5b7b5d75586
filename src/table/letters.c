/* Stores a writer's dead letters in its companion topic, which is made when first needed. */
#include <stdlib.h>

#include "table/table.h"

struct sending {
    struct table *table;
    struct call call;
    struct error error;
    uint64_t companion_id;
    struct stream_produce produce;
    struct stream_produce_part part;
};

static void finish(struct sending *sending, struct error *err)
{
    if (err)
        error_format_context(err, "cannot store dead letters");
    table_letters_sent(sending->table, err);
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
    struct letters *letters = &table->writer.letters;
    tables_adopt(table->tables, sending->companion_id);
    sending->part = (struct stream_produce_part){.topic_id = sending->companion_id,
                                                 .batch = batch_finish(&letters->builder)};
    sending->produce = (struct stream_produce){.request = {.done = appended},
                                               .parts = &sending->part,
                                               .part_count = 1,
                                               .all_or_none = true,
                                               .mark = letters->mark};
    stream_produce(table->tables->context.stream, &sending->produce);
}

static void make_companion(struct call *call)
{
    struct sending *sending = CONTAINER_OF(call, struct sending, call);
    json_t *settings = json_pack("{s:s, s:s, s:s}", "tarn.format", "raw", "tarn.columns",
                                 DEAD_LETTER_COLUMNS, "tarn.partition-by", "");
    const struct topic *companion = NULL;
    if (catalog_create_companion(sending->table->tables->context.catalog, sending->table->id,
                                 COMPANION_DEAD_LETTERS, settings, &companion, &sending->error))
        sending->companion_id = companion->id;
    topic_release(companion);
    json_decref(settings);
}

static void made_companion(struct call *call)
{
    struct sending *sending = CONTAINER_OF(call, struct sending, call);
    if (sending->companion_id)
        append(sending);
    else
        finish(sending, &sending->error);
}

void letters_send(struct table *table)
{
    struct sending *sending = mem_zalloc(1, sizeof *sending);
    sending->table = table;
    sending->companion_id = tables_companion_id(table->tables, table->id);
    if (sending->companion_id)
        append(sending);
    else
        runtime_call(table->tables->runtime, &sending->call, make_companion, made_companion);
}
