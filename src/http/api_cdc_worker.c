/* What the worker of a job that follows a database asks of its node. */
#include <stdlib.h>

#include "cdc/captures.h"
#include "http/handlers.h"
#include "http/table_call.h"
#include "stream/notes.h"
#include "stream/shipment.h"
#include "stream/transaction.h"

/* Since its worker last called. A pause of the job leaves a transaction open for that long. */
enum { TRANSACTION_IDLE_MS = 10 * 60 * 1000 };

struct delivery {
    struct http_request *request;
    struct transaction_request transaction;
    bool commits;
    struct stream_waiter waiter;
    struct call call;
    struct stream_shipment shipment;
    struct stream_produce produce;
};

/* The job that the path names; or NULL, having failed the request. */
static struct job *find_job(struct http_request *request)
{
    struct job *job = NULL;
    struct error err;
    if (capture_find(request->services->scheduler, http_param(request, "name"), &job, &err))
        return job;
    http_fail(request, &err);
    return NULL;
}

static struct delivery *delivery_new(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (!job)
        return NULL;
    struct delivery *delivery = request->state = arena_alloc(&request->arena, 1, sizeof *delivery);
    delivery->request = request;
    delivery->transaction.id = bytes_of(arena_strdup(&request->arena, capture_owner(job)));
    return delivery;
}

static void finish(struct delivery *delivery, const struct error *err)
{
    free(delivery->shipment.parts);
    if (err->code)
        http_fail(delivery->request, err);
    else
        http_reply_empty(delivery->request, 204);
}

static void submit(struct delivery *delivery, enum transaction_action action,
                   void (*done)(struct transaction_request *transaction))
{
    delivery->transaction.action = action;
    delivery->transaction.done = done;
    stream_transact(delivery->request->services->stream, &delivery->transaction);
}

/* ---- Sessions ---- */

/* Ends the object that `answer` has begun. */
static void reply_with_notes(struct http_request *request, struct bytes owner,
                             struct buffer *answer)
{
    const struct map *notes = stream_notes(request->services->stream, owner);
    buffer_text(answer, "\"notes\":[");
    for (size_t i = 0; notes && i < notes->count; i++) {
        const struct buffer *note = notes->entries[i].value;
        buffer_text(answer, i ? "," : "");
        buffer_append(answer, note->data, note->size);
    }
    buffer_text(answer, "]}");
    http_reply(request, 200, HTTP_JSON, answer);
}

void api_read_cdc_progress(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (!job)
        return;
    struct buffer answer = {0};
    buffer_byte(&answer, '{');
    reply_with_notes(request, bytes_of(capture_owner(job)), &answer);
}

/* Any earlier worker is now fenced, so the notes are final. */
static void on_begun(struct transaction_request *transaction)
{
    struct delivery *delivery = CONTAINER_OF(transaction, struct delivery, transaction);
    if (transaction->result != TRANSACTION_OK) {
        finish(delivery, &transaction->write.error);
        return;
    }
    struct buffer answer = {0};
    buffer_printf(&answer, "{\"producer\":%lld,\"epoch\":%d,", (long long)transaction->producer_id,
                  transaction->epoch);
    reply_with_notes(delivery->request, transaction->id, &answer);
}

static void fence(struct http_request *request, void (*done)(struct transaction_request *))
{
    struct delivery *delivery = delivery_new(request);
    if (!delivery)
        return;
    delivery->transaction.producer_id = delivery->transaction.epoch = -1;
    delivery->transaction.timeout_ms = TRANSACTION_IDLE_MS;
    submit(delivery, TRANSACTION_INIT, done);
}

void api_begin_cdc_session(struct http_request *request)
{
    fence(request, on_begun);
}

static void on_forgotten(struct stream_request *forgetting)
{
    finish(CONTAINER_OF(forgetting, struct delivery, produce.request), &forgetting->error);
}

static void forget_notes(struct transaction_request *transaction)
{
    struct delivery *delivery = CONTAINER_OF(transaction, struct delivery, transaction);
    delivery->produce.request.done = on_forgotten;
    if (transaction->result == TRANSACTION_OK)
        stream_forget_notes(delivery->request->services->stream, transaction->id,
                            &delivery->produce.request);
    else
        finish(delivery, &transaction->write.error);
}

void api_end_cdc_sessions(struct http_request *request)
{
    fence(request, forget_notes);
}

/* ---- Shipments: add their topics to the transaction, store their batches, perhaps commit ---- */

static void on_committed(struct transaction_request *transaction)
{
    finish(CONTAINER_OF(transaction, struct delivery, transaction), &transaction->write.error);
}

static void on_produced(struct stream_request *produced)
{
    struct delivery *delivery = CONTAINER_OF(produced, struct delivery, produce.request);
    for (size_t i = 0; !produced->error.code && i < delivery->shipment.part_count; i++) {
        enum stream_result result = delivery->shipment.parts[i].result;
        if (result == STREAM_TRANSACTION_FULL) {
            error_format(&produced->error, ERROR_LIMIT, "a transaction has over %d rows",
                         TRANSACTION_RECORDS_MAX);
            error_format_hint(&produced->error, "Drop the job, and make it again.");
        } else if (result != STREAM_OK) {
            error_format(&produced->error, ERROR_CONFLICT, "the job's transaction has ended");
        }
    }
    if (produced->error.code || !delivery->commits) {
        finish(delivery, &produced->error);
        return;
    }
    delivery->transaction.notes = delivery->shipment.notes;
    submit(delivery, TRANSACTION_COMMIT, on_committed);
}

static void on_added(struct transaction_request *transaction)
{
    struct delivery *delivery = CONTAINER_OF(transaction, struct delivery, transaction);
    struct stream *stream = delivery->request->services->stream;
    if (transaction->result != TRANSACTION_OK) {
        finish(delivery, &transaction->write.error);
        return;
    }
    stream_prolong_transaction(stream, transaction->producer_id);
    delivery->produce = (struct stream_produce){.request.done = on_produced,
                                                .parts = delivery->shipment.parts,
                                                .part_count = delivery->shipment.part_count,
                                                .all_or_none = true,
                                                .any_size = true};
    if (delivery->shipment.part_count > 0)
        stream_produce(stream, &delivery->produce);
    else
        on_produced(&delivery->produce.request);
}

static void add_topics(struct call *call)
{
    struct delivery *delivery = CONTAINER_OF(call, struct delivery, call);
    struct http_request *request = delivery->request;
    struct error *err = &delivery->produce.request.error;
    size_t count = delivery->shipment.part_count;
    struct transaction_partition *added = arena_alloc(&request->arena, count, sizeof *added);
    for (size_t i = 0; !err->code && i < count; i++) {
        added[i].topic_id = delivery->shipment.parts[i].topic_id;
        const struct topic *topic = request_hold_topic(
            request, catalog_find_id(request->services->catalog, added[i].topic_id));
        if (!topic || strcmp(topic->settings.cdc, http_param(request, "name")) != 0)
            error_format(err, ERROR_CONFLICT, "a table has been dropped, or is not this job's");
    }
    delivery->transaction.partitions = added;
    delivery->transaction.partition_count = count;
    if (err->code)
        finish(delivery, err);
    else
        submit(delivery, TRANSACTION_ADD, on_added);
}

static void read_shipment(struct call *call)
{
    struct delivery *delivery = CONTAINER_OF(call, struct delivery, call);
    stream_shipment_read(&delivery->request->body, delivery->transaction.producer_id,
                         &delivery->shipment, &delivery->produce.request.error);
}

static void stop_waiting(struct http_request *request)
{
    stream_cancel_waiter(request->services->stream, &((struct delivery *)request->state)->waiter);
    http_fail_cancelled(request);
}

static void read_when_welcome(struct stream_waiter *waiter)
{
    struct delivery *delivery = CONTAINER_OF(waiter, struct delivery, waiter);
    const struct http_services *services = delivery->request->services;
    bool is_welcome = stream_may_produce(services->stream, waiter);
    delivery->request->on_cancel = is_welcome ? NULL : stop_waiting;
    if (is_welcome)
        runtime_call(services->runtime, &delivery->call, read_shipment, add_topics);
}

void api_store_cdc_shipment(struct http_request *request)
{
    struct delivery *delivery = delivery_new(request);
    if (!delivery)
        return;
    int64_t epoch = -1;
    struct error err;
    if (!http_query_integer(request, "producer", 0, INT64_MAX, &delivery->transaction.producer_id,
                            &err) ||
        !http_query_integer(request, "epoch", 0, INT16_MAX, &epoch, &err) ||
        !http_query_flag(request, "commit", &delivery->commits, &err)) {
        finish(delivery, &err);
        return;
    }
    delivery->transaction.epoch = (int16_t)epoch;
    delivery->waiter.wake = read_when_welcome;
    read_when_welcome(&delivery->waiter);
}

/* ---- Tables and reports ---- */

static void add_table(const struct http_request *request, const struct topic *topic, json_t *tables)
{
    if (!topic || strcmp(topic->settings.cdc, http_param(request, "name")) != 0)
        return;
    json_object_set_new(tables, topic->name,
                        json_pack("{s:I, s:s, s:b}", "id", (json_int_t)topic->id, "columns",
                                  topic->settings.columns, "loading",
                                  topic->settings.loading != LOADING_NO));
}

/* Answers {TOPIC: {"id", "columns", "loading"}}, with tarn.columns as the second. The query may
 * name one "topic", which then has its writer's "status" too. */
void api_list_cdc_tables(struct http_request *request)
{
    const struct http_services *services = request->services;
    const char *only = http_query(request, "topic");
    json_t *tables = json_object();
    if (only) {
        const struct topic *topic =
            request_hold_topic(request, catalog_find(services->catalog, bytes_of(only)));
        add_table(request, topic, tables);
        if (json_object_size(tables) > 0)
            json_object_set_new(json_object_get(tables, only), "status",
                                tables_status(services->tables, topic->id));
    } else {
        struct topic_list list = catalog_list(services->catalog, NULL);
        for (size_t i = 0; i < list.count; i++)
            add_table(request, list.topics[i], tables);
        topic_list_free(&list);
    }
    http_reply_json(request, 200, tables);
}

void api_report_cdc(struct http_request *request)
{
    struct job *job = find_job(request);
    if (!job)
        return;
    struct stream *stream = request->services->stream;
    json_t *body = NULL;
    struct error err;
    if (!http_body_object(request, NULL, &body, &err)) {
        http_fail(request, &err);
        return;
    }
    const struct transaction_view *open = stream_transaction(stream, bytes_of(capture_owner(job)));
    if (open)
        stream_prolong_transaction(stream, open->producer_id);
    capture_report(job, body);
    http_reply_empty(request, 204);
}
