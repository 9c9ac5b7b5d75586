/* Requests to a plain stream. No record waits for a table, so its settings change in the catalog
 * alone, with no entry in the journal. */
#include <stdlib.h>

#include "table/table.h"

struct plain_alter {
    struct call call;
    struct ticket *ticket;
    bool dry_run;
    bool ok;
    struct error error;
};

static void alter_in_catalog(struct call *call)
{
    struct plain_alter *alter = CONTAINER_OF(call, struct plain_alter, call);
    const struct ticket *ticket = alter->ticket;
    alter->ok = catalog_alter_plain(ticket->tables->context.catalog, ticket->request->topic_id,
                                    ticket->changes, alter->dry_run, &alter->error);
}

static void altered(struct call *call)
{
    struct plain_alter *alter = CONTAINER_OF(call, struct plain_alter, call);
    struct ticket *ticket = alter->ticket;
    const struct writer_context *context = &ticket->tables->context;
    const struct topic *topic = catalog_find_id(context->catalog, ticket->request->topic_id);
    if (topic)
        stream_update_topic(context->stream, topic);
    topic_release(topic);
    ticket_finish(ticket, alter->ok ? NULL : &alter->error);
    free(alter);
}

void plain_submit(struct table *table, struct ticket *ticket)
{
    if (ticket->kind == TICKET_CATCH_UP || ticket->kind == TICKET_FLUSH) {
        ticket_finish(ticket, NULL);
    } else if (ticket->kind == TICKET_CHECK_ALTER &&
               !json_is_object(json_object_get(ticket->changes, "tarn.columns"))) {
        struct plain_alter *alter = mem_alloc(sizeof *alter);
        *alter = (struct plain_alter){.ticket = ticket, .dry_run = !ticket->then};
        ticket->then = NULL;
        runtime_call(table->tables->runtime, &alter->call, alter_in_catalog, altered);
    } else {
        struct error err;
        topic_check_table(table->view.topic, &err);
        ticket_finish(ticket, &err);
    }
}
