#include "request.h"

#include "base/memory.h"
#include "machine.h"

static struct request *in_flight; /* the oldest first */

static struct request *add(struct model_topic *topic, void (*heard)(struct request *request))
{
    struct request **link = &in_flight;
    while (*link)
        link = &(*link)->next;
    *link = mem_zalloc(1, sizeof **link);
    (*link)->heard = heard;
    (*link)->topic = topic;
    (*link)->end = topic ? topic->end : 0;
    return *link;
}

static void on_written(struct stream_request *write)
{
    CONTAINER_OF(write, struct request, write)->is_answered = true;
}

static void on_fetched(struct stream_fetch *fetch)
{
    CONTAINER_OF(fetch, struct request, fetch)->is_answered = true;
}

static void on_transacted(struct transaction_request *transact)
{
    CONTAINER_OF(transact, struct request, transact)->is_answered = true;
}

static void on_answered(struct table_request *table)
{
    CONTAINER_OF(table, struct request, table)->is_answered = true;
}

struct request *request_write(struct model_topic *topic, void (*heard)(struct request *request))
{
    struct request *request = add(topic, heard);
    request->write.done = on_written;
    return request;
}

struct request *request_produce(struct model_topic *topic, void (*heard)(struct request *request))
{
    _Static_assert(offsetof(struct stream_produce, request) == 0, "`write` is the same member");
    struct request *request = request_write(topic, heard);
    request->produce.parts = &request->produce_part;
    request->produce.part_count = 1;
    return request;
}

struct request *request_fetch(struct model_topic *topic, void (*heard)(struct request *request))
{
    struct request *request = add(topic, heard);
    request->fetch =
        (struct stream_fetch){.done = on_fetched, .parts = &request->fetch_part, .part_count = 1};
    request->is_read = true;
    return request;
}

struct request *request_transact(void (*heard)(struct request *request))
{
    struct request *request = add(NULL, heard);
    request->transact.done = on_transacted;
    return request;
}

struct request *request_table(struct model_topic *topic, void (*heard)(struct request *request))
{
    struct request *request = add(topic, heard);
    request->table.done = on_answered;
    return request;
}

bool request_succeeded(struct request *request)
{
    const struct error *err = &request->table.error;
    if (err->code != ERROR_NONE && request->topic->state == TOPIC_LIVE)
        machine_judge(err);
    return request->is_good = err->code == ERROR_NONE;
}

static void hear(bool reads)
{
    for (struct request **link = &in_flight; *link;) {
        struct request *request = *link;
        if (!request->is_answered || request->is_read != reads) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        request->heard(request);
        request->is_heard = true;
    }
}

/* A read may show what the same step acknowledged. */
void requests_hear(void)
{
    hear(false);
    hear(true);
}

void requests_cut_off(void)
{
    hear(false);
    in_flight = NULL;
}

void requests_settle(void)
{
    while (in_flight)
        node_await(&in_flight->is_heard, "a request");
}
