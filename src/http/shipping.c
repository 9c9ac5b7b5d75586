#include "http/shipping.h"

#include <stdlib.h>

#include "http/table_call.h"
#include "http/welcome.h"
#include "stream/notes.h"
#include "stream/shipment.h"
#include "stream/transaction.h"

/* Since its worker last called. A pause of the job leaves a transaction open for that long. */
enum { TRANSACTION_IDLE_MS = 10 * 60 * 1000 };

struct delivery {
    struct http_request *request;
    const struct shipper *shipper;
    struct transaction_request transaction;
    bool commits;
    struct call call;
    struct stream_shipment shipment;
    struct stream_produce produce;
};

static struct delivery *delivery_new(struct http_request *request, const struct shipper *shipper,
                                     const char *owner)
{
    struct delivery *delivery = arena_alloc(&request->arena, 1, sizeof *delivery);
    delivery->request = request;
    delivery->shipper = shipper;
    delivery->transaction.id = bytes_of(arena_strdup(&request->arena, owner));
    return delivery;
}

static void tell_if_settled(const struct delivery *delivery)
{
    const struct transaction_request *transaction = &delivery->transaction;
    if (transaction->result == TRANSACTION_OK && delivery->shipper->settled)
        delivery->shipper->settled(delivery->request, (const char *)transaction->id.data,
                                   transaction->start);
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
    delivery->transaction.start = (struct position){0};
    stream_transact(delivery->request->services->stream, &delivery->transaction);
}

/* ---- Sessions ---- */

/* Ends the object that `answer` has begun. */
static void reply_with_notes(struct http_request *request, const struct shipper *shipper,
                             struct bytes owner, struct buffer *answer)
{
    const struct map *notes = stream_notes(request->services->stream, owner);
    buffer_text(answer, shipper->names_notes ? "\"notes\":{" : "\"notes\":[");
    for (size_t i = 0; notes && i < notes->count; i++) {
        const struct buffer *note = notes->entries[i].value;
        buffer_text(answer, i ? "," : "");
        if (shipper->names_notes) {
            buffer_json_string(answer, notes->entries[i].key);
            buffer_byte(answer, ':');
        }
        buffer_append(answer, note->data, note->size);
    }
    buffer_text(answer, shipper->names_notes ? "}}" : "]}");
    http_reply(request, 200, HTTP_JSON, answer);
}

void shipping_read_notes(struct http_request *request, const struct shipper *shipper,
                         const char *owner)
{
    struct buffer answer = {0};
    buffer_byte(&answer, '{');
    reply_with_notes(request, shipper, bytes_of(owner), &answer);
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
    tell_if_settled(delivery);
    reply_with_notes(delivery->request, delivery->shipper, transaction->id, &answer);
}

static void fence(struct delivery *delivery, void (*done)(struct transaction_request *))
{
    delivery->transaction.producer_id = delivery->transaction.epoch = -1;
    const struct shipper *shipper = delivery->shipper;
    delivery->transaction.timeout_ms =
        shipper && shipper->idle_ms ? shipper->idle_ms : TRANSACTION_IDLE_MS;
    submit(delivery, TRANSACTION_INIT, done);
}

void shipping_begin(struct http_request *request, const struct shipper *shipper, const char *owner)
{
    fence(delivery_new(request, shipper, owner), on_begun);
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

void shipping_end(struct http_request *request, const char *owner)
{
    fence(delivery_new(request, NULL, owner), forget_notes);
}

/* ---- Shipments: add their topics to the transaction, store their batches, perhaps commit ---- */

static void on_committed(struct transaction_request *transaction)
{
    struct delivery *delivery = CONTAINER_OF(transaction, struct delivery, transaction);
    tell_if_settled(delivery);
    finish(delivery, &transaction->write.error);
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
        added[i].partition = delivery->shipment.parts[i].partition;
        const struct topic *topic = request_hold_topic(
            request, catalog_find_id(request->services->catalog, added[i].topic_id));
        if (!topic || !delivery->shipper->owns(request, topic))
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

void shipping_store(struct http_request *request, const struct shipper *shipper, const char *owner)
{
    struct delivery *delivery = delivery_new(request, shipper, owner);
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
    welcome_call(request, &delivery->call, read_shipment, add_topics);
}

void shipping_report(struct http_request *request, struct job *job, const char *owner,
                     void (*take)(struct job *job, json_t *status))
{
    json_t *body = NULL;
    struct error err;
    if (!http_body_object(request, NULL, &body, &err)) {
        http_fail(request, &err);
        return;
    }
    struct stream *stream = request->services->stream;
    const struct transaction_view *open = stream_transaction(stream, bytes_of(owner));
    if (open)
        stream_prolong_transaction(stream, open->producer_id);
    take(job, body);
    http_reply_empty(request, 204);
}
