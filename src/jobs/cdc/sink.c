/* Sends a run's records to its node, a few MiB at a time, inside one transaction after another. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/client.h"
#include "jobs/cdc/engine.h"
#include "stream/shipment.h"

enum { BATCHED_BYTES_MAX = 2 << 20, RECORD_OVERHEAD_BYTES = 16 };

/* The node may take long: it commits a table to alter it, and slows down a producer. */
static bool keep_servers_alive(void *context)
{
    struct cdc_run *run = context;
    return run->alive_error.code || !cdc_keep_alive(run, &run->alive_error);
}

static bool send_request(struct cdc_run *run, struct client_request request, json_t **out,
                         struct error *err)
{
    struct buffer path = {0};
    buffer_text(&path, "/api/v1");
    if (request.path[0] != '/') {
        buffer_text(&path, "/cdc/");
        client_escape(&path, run->name);
        buffer_byte(&path, '/');
    }
    buffer_text(&path, request.path);
    request.path = buffer_string(&path);
    request.cancelled = keep_servers_alive;
    request.context = run;
    bool ok = client_send(run->site->client, &request, out, err);
    buffer_free(&path);
    if (!ok && run->alive_error.code)
        *err = run->alive_error;
    return ok;
}

bool cdc_call(struct cdc_run *run, const char *method, const char *path, json_t *body, json_t **out,
              struct error *err)
{
    struct buffer text = {0};
    if (body)
        json_format(body, &text);
    struct client_request request = {method, path, body ? "application/json" : NULL,
                                     .body = buffer_bytes(&text)};
    bool ok = send_request(run, request, out, err);
    buffer_free(&text);
    json_decref(body);
    return ok;
}

bool cdc_sink_open(struct cdc_run *run, struct error *err)
{
    json_t *session = NULL;
    TRY(cdc_call(run, "POST", "sessions", json_object(), &session, err));
    run->producer_id = json_integer_at(session, "producer", -1);
    run->epoch = (int16_t)json_integer_at(session, "epoch", -1);
    bool ok = cdc_progress_read(run, json_object_get(session, "notes"), err);
    json_decref(session);
    return ok;
}

/* It commits if there are notes. */
static bool ship(struct cdc_run *run, struct bytes notes, struct error *err)
{
    stream_shipment_begin(&run->shipment, notes);
    for (size_t i = 0; i < run->batched_count; i++) {
        struct cdc_target *target = run->batched[i];
        target->builder.flags = BATCH_TRANSACTIONAL;
        target->builder.producer_id = run->producer_id;
        target->builder.producer_epoch = run->epoch;
        target->builder.base_sequence = (int32_t)(target->shipped_count & INT32_MAX);
        target->shipped_count += (uint32_t)target->builder.record_count;
        stream_shipment_add(&run->shipment, target->id, batch_finish(&target->builder));
        buffer_free(&target->batch);
    }
    run->batched_count = run->batched_bytes = 0;
    char *path = mem_printf("shipments?producer=%" PRId64 "&epoch=%d&commit=%s", run->producer_id,
                            run->epoch, notes.size ? "true" : "false");
    struct client_request request = {"POST", path, "application/octet-stream",
                                     .body = buffer_bytes(&run->shipment)};
    bool ok = send_request(run, request, NULL, err);
    free(path);
    return ok;
}

bool cdc_sink_add(struct cdc_run *run, struct cdc_target *target, struct bytes record,
                  struct error *err)
{
    if (UNLIKELY(run->batched_bytes + record.size > BATCHED_BYTES_MAX && run->batched_count > 0))
        TRY(ship(run, (struct bytes){0}, err));
    if (UNLIKELY(target->batch.size == 0)) {
        target->builder = batch_begin(&target->batch);
        *ARRAY_PUSH(run->batched, run->batched_count) = target;
        run->batched_bytes += BATCH_HEADER_BYTES + sizeof target->id;
    }
    batch_add(&target->builder, run->record_ms, (struct bytes){0}, record, NULL, 0);
    run->batched_bytes += record.size + RECORD_OVERHEAD_BYTES;
    target->last_transaction = run->transaction;
    run->has_news = true;
    return true;
}

bool cdc_commit(struct cdc_run *run, struct error *err)
{
    struct buffer notes = {0};
    cdc_progress_write(run, &notes);
    bool fits = notes.size + run->batched_bytes < STREAM_SHIPMENT_BYTES_MAX;
    bool ok = (fits || ship(run, (struct bytes){0}, err)) && ship(run, buffer_bytes(&notes), err);
    buffer_free(&notes);
    TRY(ok);
    run->has_news = false;
    run->stored_order = run->done_order;
    run->committed_ms = cdc_steady_ms();
    for (size_t i = 0; i < run->server_count; i++)
        run->servers[i].stored = run->servers[i].bookmark.position;
    return cdc_acknowledge(run, err);
}
