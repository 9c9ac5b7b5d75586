/* POST tables/T/redrive, and what its worker asks of the node. */
#include <stdio.h>
#include <stdlib.h>

#include "auth/auth.h"
#include "erasure/erasures.h"
#include "http/handlers.h"
#include "http/shipping.h"
#include "http/table_call.h"
#include "stream/notes.h"
#include "stream/transaction.h"
#include "table/redrive.h"
#include "workers/workers.h"

/* After a crash, consumers of committed records wait this long for its open transaction. */
enum { IDLE_MS = 30000 };

struct redriving {
    struct http_request *request;
    const struct topic *topic;
    const char *reason;
    struct work work;
    struct buffer answer;
    struct transaction_request fence;
    char owner[REDRIVE_OWNER_BYTES];
    int is_dry_run;
};

/* By topic id. A second would only fence the first. */
static struct map running;

static const char *owner_of(struct http_request *request, const struct topic *topic)
{
    return arena_printf(&request->arena, REDRIVE_OWNER_FORMAT, topic->id);
}

static bool owns(struct http_request *request, const struct topic *topic)
{
    struct error ignored;
    return strcmp(topic->name, http_param(request, "topic")) == 0 &&
           topic_check_writable(topic, &ignored);
}

static const struct shipper shipper = {.names_notes = true, .owns = owns, .idle_ms = IDLE_MS};

/* Or NULL, having failed the request. An erasure comes to the letters after their table, and so a
 * letter could put an erased row back. Each shipment asks, since one may begin during a re-drive.
 */
static const struct topic *find_recipient(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    const char *job =
        topic ? erasures_find_unfinished(request->services->scheduler, topic->id) : NULL;
    if (!job)
        return topic;
    struct error err;
    error_format(&err, ERROR_CONFLICT, "job \"%s\" is erasing rows that a letter could bring back",
                 job);
    error_format_hint(&err, "Run this again when it is done: no letter is sent twice.");
    http_fail(request, &err);
    return NULL;
}

void api_begin_redrive_session(struct http_request *request)
{
    const struct topic *topic = find_recipient(request);
    if (topic)
        shipping_begin(request, &shipper, owner_of(request, topic));
}

void api_store_redrive_shipment(struct http_request *request)
{
    const struct topic *topic = find_recipient(request);
    if (topic)
        shipping_store(request, &shipper, owner_of(request, topic));
}

static void finish(struct redriving *redriving)
{
    struct http_request *request = redriving->request;
    if (!redriving->is_dry_run)
        map_remove(&running, MAP_KEY(redriving->topic->id));
    if (running.count == 0)
        map_free(&running, NULL);
    if (!redriving->work.error.code) {
        http_reply(request, 200, HTTP_JSON, &redriving->answer);
        return;
    }
    buffer_free(&redriving->answer);
    if (!*redriving->work.error.hint)
        error_format_hint(&redriving->work.error, "Run it again: no letter is sent twice.");
    http_fail(request, &redriving->work.error);
}

static void on_fenced(struct transaction_request *fence)
{
    finish(CONTAINER_OF(fence, struct redriving, fence));
}

static void on_done(struct work *work)
{
    struct redriving *redriving = CONTAINER_OF(work, struct redriving, work);
    redriving->request->on_cancel = NULL;
    if (!work->error.code || redriving->is_dry_run) {
        finish(redriving);
        return;
    }
    redriving->fence = (struct transaction_request){.done = on_fenced,
                                                    .action = TRANSACTION_INIT,
                                                    .id = bytes_of(redriving->owner),
                                                    .producer_id = -1,
                                                    .epoch = -1,
                                                    .timeout_ms = IDLE_MS};
    stream_transact(redriving->request->services->stream, &redriving->fence);
}

static void on_cancel(struct http_request *request)
{
    struct redriving *redriving = request->state;
    work_cancel(&redriving->work);
    error_format(&redriving->work.error, ERROR_UNAVAILABLE, "the re-drive was cancelled");
    on_done(&redriving->work);
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct redriving, work)->answer, piece.data, piece.size);
}

static json_t *make_order(const struct redriving *redriving)
{
    const struct http_services *services = redriving->request->services;
    const struct topic *topic = redriving->topic;
    const struct topic *letters =
        catalog_find_companion(services->catalog, topic->id, COMPANION_DEAD_LETTERS);
    json_t *order =
        json_pack("{s:s, s:I, s:s, s:s, s:o, s:o*, s:o*, s:s*, s:b}", "name", topic->name, "id",
                  (json_int_t)topic->id, "namespace", topic->namespace_name, "table",
                  topic->table_name, "settings", json_deep_copy(topic->explicit_settings),
                  "defaults", json_deep_copy(catalog_node_defaults(services->catalog)), "letters",
                  letters ? json_pack("{s:I, s:s}", "id", (json_int_t)letters->id, "table",
                                      letters->table_name)
                          : NULL,
                  "reason", redriving->reason, "dry_run", redriving->is_dry_run);
    topic_release(letters);
    const struct map *notes = stream_notes(services->stream, bytes_of(redriving->owner));
    const struct buffer *done = notes ? map_get(notes, bytes_of(REDRIVE_DONE)) : NULL;
    if (done && redriving->is_dry_run)
        json_object_set_new(order, "notes",
                            json_pack("{s:o*}", REDRIVE_DONE,
                                      json_loadb((const char *)done->data, done->size, 0, NULL)));
    return order;
}

static void submit(struct http_request *request, struct table_request *caught_up)
{
    struct redriving *redriving = request->state;
    struct error *err = &redriving->work.error;
    if (table_call_failed(request, caught_up))
        return;
    if (!redriving->is_dry_run && map_put(&running, MAP_KEY(redriving->topic->id), &running)) {
        error_format(err, ERROR_CONFLICT, "the dead letters of \"%s\" are being re-driven already",
                     redriving->topic->name);
        error_format_hint(err, "Wait for that to end.");
        http_fail(request, err);
        return;
    }
    json_t *order = make_order(redriving);
    char *text = json_dumps(order, JSON_COMPACT);
    request->on_cancel = on_cancel;
    if (!auth_submit(request->services->auth, &PRINCIPAL_OF_NODE, request->services->workers,
                     WORK_REDRIVE, bytes_of(text), &redriving->work, err))
        finish(redriving);
    free(text);
    json_decref(order);
}

static bool read_body(struct http_request *request, struct redriving *redriving, struct error *err)
{
    json_t *body = NULL;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, (const char *const[]){"reason", "dry_run", NULL}, &body, err));
    if (json_unpack(body, "{s?s, s?b}", "reason", &redriving->reason, "dry_run",
                    &redriving->is_dry_run) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"reason\" must be a string, and \"dry_run\" a boolean");
    if (!redriving->topic->source_id)
        return topic_check_writable(redriving->topic, err);
    error_set(err, ERROR_INVALID, "\"%s\" has no dead letters of its own", redriving->topic->name);
    return error_hint(err, "Name the table that it belongs to.");
}

void api_redrive(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return;
    struct redriving *redriving = request->state =
        arena_alloc(&request->arena, 1, sizeof *redriving);
    *redriving =
        (struct redriving){.request = request,
                           .topic = topic,
                           .work = {.output = on_output, .done = on_done, .is_untimed = true}};
    snprintf(redriving->owner, sizeof redriving->owner, REDRIVE_OWNER_FORMAT, topic->id);
    struct error err;
    if (!read_body(request, redriving, &err)) {
        http_fail(request, &err);
        return;
    }
    struct table_request *call = table_call_new(request, topic->id, NULL, submit);
    if (call)
        tables_catch_up(request->services->tables, topic->id, call);
}
