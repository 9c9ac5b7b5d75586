/* POST tables/T/loads, POST tables/T/loads/L/commit and DELETE tables/T/loads/L.
 *
 * A load's transactional id is "tarn-load/TOPIC/", and then "id/" and the user's id, or a UUID. Its
 * token is "PRODUCER-EPOCH". */
#include <inttypes.h>
#include <stdlib.h>

#include "http/handlers.h"
#include "http/loads.h"
#include "http/table_call.h"

#define NAMED "id/"

struct load {
    struct http_request *request;
    const struct topic *topic; /* or NULL */
    struct transaction_request call;
    struct error refusal; /* why it is aborted in place of a commit */
};

static const char *id_prefix(struct http_request *request)
{
    return arena_printf(&request->arena, "tarn-load/%s/", http_param(request, "topic"));
}

static bool take_prefix(struct bytes *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0)
        return false;
    *text = bytes_make(text->data + size, text->size - size);
    return true;
}

/* Empty if the user gave none. */
static struct bytes users_id(const struct load *load)
{
    struct bytes id = load->call.id;
    bool is_named = take_prefix(&id, id_prefix(load->request)) && take_prefix(&id, NAMED);
    return is_named ? id : (struct bytes){0};
}

static bool refuse_ended(struct error *err)
{
    error_format(err, ERROR_CONFLICT,
                 "the load has been aborted: it was silent for %d seconds, another with its id has "
                 "begun, or it was told to",
                 LOAD_IDLE_MS / 1000);
    return error_hint(err, "Load again.");
}

static bool parse_token(const char *token, int64_t *producer_id, int64_t *epoch, struct error *err)
{
    char *end = NULL;
    *producer_id = strtoll(token, &end, 10);
    bool has_both = end != token && *end == '-' && end[1];
    *epoch = has_both ? strtoll(end + 1, &end, 10) : -1;
    if (has_both && !*end)
        return true;
    error_format(err, ERROR_INVALID, "\"%s\" does not name a load", token);
    return error_hint(err, "Pass on \"load\" from the answer that began it.");
}

bool load_find(struct http_request *request, const char *token, const struct topic *topic,
               struct transaction_request *out, bool *is_committed, struct error *err)
{
    struct stream *stream = request->services->stream;
    int64_t producer_id, epoch;
    TRY(parse_token(token, &producer_id, &epoch, err));
    const struct transaction_view *view = stream_transaction_of(stream, producer_id);
    struct bytes rest = view ? view->id : (struct bytes){0};
    if (!view || !take_prefix(&rest, id_prefix(request)))
        return error_set(err, ERROR_NOT_FOUND, "\"%s\" has no load %s",
                         http_param(request, "topic"), token);
    if (view->epoch != epoch || view->state == TRANSACTION_ABORTED)
        return refuse_ended(err);
    if (is_committed)
        *is_committed = view->state == TRANSACTION_COMMITTED;
    else if (view->state == TRANSACTION_COMMITTED)
        return error_set(err, ERROR_CONFLICT, "the load has been committed");
    if (view->partition_count > 0 && (!topic || view->partitions[0].topic_id != topic->id)) {
        error_format(err, ERROR_CONFLICT, "\"%s\" was dropped or renamed during the load",
                     http_param(request, "topic"));
        return error_hint(err, "Load again.");
    }
    out->id = bytes_make(arena_copy(&request->arena, view->id.data, view->id.size), view->id.size);
    out->producer_id = view->producer_id;
    out->epoch = view->epoch;
    stream_prolong_transaction(stream, view->producer_id);
    return true;
}

static struct load *load_new(struct http_request *request)
{
    struct load *load = request->state = arena_alloc(&request->arena, 1, sizeof *load);
    load->request = request;
    return load;
}

static void hold_topic(struct load *load)
{
    struct http_request *request = load->request;
    struct bytes name = bytes_of(http_param(request, "topic"));
    load->topic = request_hold_topic(request, catalog_find(request->services->catalog, name));
}

static void submit(struct load *load, enum transaction_action action,
                   void (*done)(struct transaction_request *call))
{
    load->call.action = action;
    load->call.done = done;
    stream_transact(load->request->services->stream, &load->call);
}

/* ---- Beginning ---- */

/* Any earlier load with the id is now fenced, so it has committed by now or never will. */
static void on_begun(struct transaction_request *call)
{
    struct load *load = CONTAINER_OF(call, struct load, call);
    struct http_request *request = load->request;
    if (call->result != TRANSACTION_OK) {
        http_fail(request, &call->write.error);
        return;
    }
    hold_topic(load);
    bool is_repeated = load->topic && stream_has_receipt(request->services->stream, load->topic->id,
                                                         users_id(load));
    json_t *answer = json_pack("{s:b}", "repeated", is_repeated);
    if (!is_repeated)
        json_object_set_new(answer, "load",
                            json_sprintf("%" PRId64 "-%d", call->producer_id, call->epoch));
    http_reply_json(request, 200, answer);
}

static bool read_id(struct http_request *request, struct bytes *out, struct error *err)
{
    json_t *body = NULL;
    TRY(catalog_check_name(bytes_of(http_param(request, "topic")), err));
    TRY(http_body_object(request, (const char *const[]){"id", NULL}, &body, err));
    const json_t *id = json_object_get(body, "id");
    size_t size = json_string_length(id);
    if (id && (size == 0 || size > RECEIPT_BYTES_MAX))
        return error_set(err, ERROR_INVALID, "a load's id is a text of 1 to %d bytes",
                         RECEIPT_BYTES_MAX);
    uint8_t uuid[UUID_BYTES];
    char random[UUID_TEXT_BYTES];
    io_uuid(request->services->runtime->io, uuid);
    uuid_format(uuid, random);
    *out = bytes_of(arena_printf(&request->arena, "%s%s%s", id_prefix(request), id ? NAMED : "",
                                 id ? json_string_value(id) : random));
    return true;
}

void api_begin_load(struct http_request *request)
{
    struct load *load = load_new(request);
    struct error err;
    if (!read_id(request, &load->call.id, &err)) {
        http_fail(request, &err);
        return;
    }
    load->call.producer_id = load->call.epoch = -1;
    load->call.timeout_ms = LOAD_IDLE_MS;
    submit(load, TRANSACTION_INIT, on_begun);
}

/* ---- Ending ---- */

/* A load with no lines has no transaction to end. */
static void on_ended(struct transaction_request *call)
{
    struct load *load = CONTAINER_OF(call, struct load, call);
    const struct transaction_view *view =
        stream_transaction_of(load->request->services->stream, call->producer_id);
    bool is_empty =
        call->result == TRANSACTION_WRONG_STATE && view && view->state == TRANSACTION_EMPTY;
    if (call->result == TRANSACTION_FENCED)
        refuse_ended(&call->write.error);
    if (load->refusal.code)
        http_fail(load->request, &load->refusal);
    else if (call->result != TRANSACTION_OK && !is_empty)
        http_fail(load->request, &call->write.error);
    else
        http_reply_json(load->request, 200,
                        json_pack("{s:b}", "committed", call->action == TRANSACTION_COMMIT));
}

static void commit(struct load *load)
{
    if (load->topic) {
        load->call.receipt_topic_id = load->topic->id;
        load->call.receipt = users_id(load);
    }
    submit(load, TRANSACTION_COMMIT, on_ended);
}

static void describe_tally(const struct tally *tally, const char *what, const char *joint,
                           struct buffer *out)
{
    for (size_t i = 0; i < tally->counts.count; i++) {
        const struct map_entry *entry = &tally->counts.entries[i];
        uint64_t count = *(const uint64_t *)entry->value;
        buffer_printf(out, ", %" PRIu64 " %s%s %s %s", count, what, count == 1 ? "" : "s", joint,
                      (const char *)entry->key.data);
    }
}

static void on_tried(struct http_request *request, const struct mishaps *mishaps)
{
    struct load *load = request->state;
    struct buffer found = {0};
    if (mishaps->raw_rows > 0)
        buffer_printf(&found, ", %" PRIu64 " row%s kept whole in _raw", mishaps->raw_rows,
                      mishaps->raw_rows == 1 ? "" : "s");
    describe_tally(&mishaps->dead_letters, "dead letter", "for", &found);
    describe_tally(&mishaps->rescued, "rescued value", "in", &found);
    if (found.size > 0) {
        error_format(&load->refusal, ERROR_INVALID, "the load is strict, and would give %s",
                     buffer_string(&found) + strlen(", "));
        error_format_hint(&load->refusal, "Mend the rows or the table's columns, or load without "
                                          "--strict to keep those values aside.");
        submit(load, TRANSACTION_ABORT, on_ended);
    } else {
        commit(load);
    }
    buffer_free(&found);
}

static bool read_strict(struct http_request *request, bool *out, struct error *err)
{
    json_t *body = NULL;
    TRY(http_body_object(request, (const char *const[]){"strict", NULL}, &body, err));
    const json_t *strict = json_object_get(body, "strict");
    *out = json_is_true(strict);
    return !strict || json_is_boolean(strict) ||
           error_set(err, ERROR_INVALID, "\"strict\" is true or false");
}

void api_commit_load(struct http_request *request)
{
    struct load *load = load_new(request);
    bool is_strict, is_committed;
    struct error err;
    hold_topic(load);
    if (!read_strict(request, &is_strict, &err) ||
        !load_find(request, http_param(request, "load"), load->topic, &load->call, &is_committed,
                   &err))
        http_fail(request, &err);
    else if (is_strict && load->topic && load->topic->settings.has_table && !is_committed)
        load_try(request, load->topic, load->call.producer_id, on_tried);
    else
        commit(load);
}

void api_abort_load(struct http_request *request)
{
    struct load *load = load_new(request);
    struct error err;
    hold_topic(load);
    if (load_find(request, http_param(request, "load"), load->topic, &load->call, NULL, &err))
        submit(load, TRANSACTION_ABORT, on_ended);
    else
        http_fail(request, &err);
}
