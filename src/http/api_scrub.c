/* What the worker of an erasure asks of the node. Each call gives the topic's "id" beside its name.
 */
#include "http/handlers.h"
#include "http/table_call.h"
#include "stream/scrub.h"
#include "table/redaction.h"

enum { PLACE_BYTES = 12 };

/* Or NULL, having failed the request. */
static const struct topic *find_topic(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    int64_t id = 0;
    struct error err;
    if (!topic)
        return NULL;
    if (http_query_integer(request, "id", 1, INT64_MAX, &id, &err) &&
        ((uint64_t)id == topic->id ||
         error_set(&err, ERROR_CONFLICT, "\"%s\" is now another table", topic->name)))
        return topic;
    http_fail(request, &err);
    return NULL;
}

static bool read_position(const struct http_request *request, const char *name,
                          struct position *out, struct error *err)
{
    int64_t value = 0;
    TRY(http_query_integer(request, name, 0, INT64_MAX, &value, err));
    out->opaque = (uint64_t)value;
    return true;
}

/* ---- GET tables/T/journal ---- */

struct sift_call {
    struct stream_sift sift;
    struct http_request *request;
};

static void on_sifted(struct stream_sift *sift)
{
    struct http_request *request = CONTAINER_OF(sift, struct sift_call, sift)->request;
    if (sift->error.code) {
        buffer_free(&sift->batches);
        http_fail(request, &sift->error);
        return;
    }
    store_le64(buffer_extend(&sift->batches, 8), sift->range.after.opaque);
    store_le64(buffer_extend(&sift->batches, 8), sift->range.until.opaque);
    http_reply(request, 200, "application/octet-stream", &sift->batches);
}

void api_sift_journal(struct http_request *request)
{
    const struct topic *topic = find_topic(request);
    if (!topic)
        return;
    struct sift_call *call = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct sift_call){{.done = on_sifted, .range.topic_id = topic->id}, request};
    struct stream_sift *sift = &call->sift;
    struct error err;
    if (read_position(request, "after", &sift->range.after, &err) &&
        read_position(request, "until", &sift->range.until, &err) &&
        http_query_flag(request, "offloaded", &sift->range.is_offloaded, &err) &&
        http_query_flag(request, "skips_aborted", &sift->skips_aborted, &err))
        stream_sift(request->services->stream, sift);
    else
        http_fail(request, &err);
}

/* ---- POST tables/T/scrubs ---- */

struct scrub_call {
    struct stream_scrub scrub;
    struct http_request *request;
};

static void on_scrubbed(struct stream_scrub *scrub)
{
    struct http_request *request = CONTAINER_OF(scrub, struct scrub_call, scrub)->request;
    if (scrub->error.code)
        http_fail(request, &scrub->error);
    else
        http_reply_empty(request, 204);
}

static void cancel_scrub(struct http_request *request)
{
    ((struct scrub_call *)request->state)->scrub.is_cancelled = true;
}

void api_scrub_journal(struct http_request *request)
{
    const struct topic *topic = find_topic(request);
    if (!topic)
        return;
    struct scrub_call *call = request->state = arena_alloc(&request->arena, 1, sizeof *call);
    struct stream_scrub *scrub = &call->scrub;
    *call = (struct scrub_call){{.done = on_scrubbed, .topic_id = topic->id}, request};
    struct error err;
    if (!read_position(request, "until", &scrub->until, &err) ||
        (request->body.size % PLACE_BYTES != 0 &&
         !error_set(&err, ERROR_INVALID, "the body ends inside a record's place"))) {
        http_fail(request, &err);
        return;
    }
    scrub->place_count = request->body.size / PLACE_BYTES;
    scrub->places = arena_alloc(&request->arena, scrub->place_count + 1, sizeof *scrub->places);
    for (size_t i = 0; i < scrub->place_count; i++) {
        const uint8_t *at = request->body.data + i * PLACE_BYTES;
        scrub->places[i] = (struct record_place){load_le32(at), (int64_t)load_le64(at + 4)};
    }
    request->on_cancel = cancel_scrub;
    stream_scrub(request->services->stream, scrub);
}

/* ---- POST tables/T/redactions ---- */

/* The request waits for the table even if its client has gone, since the edit lives in it. */
struct redaction_call {
    struct table_redaction redaction;
    struct table_request result;
    struct http_request *request;
};

static void on_redacted(struct table_request *result)
{
    struct redaction_call *call = CONTAINER_OF(result, struct redaction_call, result);
    table_redaction_free(&call->redaction);
    if (!table_call_failed(call->request, result))
        http_reply_json(
            call->request, 200,
            json_pack("{s:I}", "committed", (json_int_t)call->redaction.committed.opaque));
}

void api_commit_redaction(struct http_request *request)
{
    const struct topic *topic = find_topic(request);
    if (!topic)
        return;
    struct redaction_call *call = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct redaction_call){{.topic_id = topic->id}, {.done = on_redacted}, request};
    json_t *body = NULL;
    int forgets_keys = 0;
    struct error err;
    if (!http_body_object(request, NULL, &body, &err) ||
        (json_unpack(body, "{s:s, s?s, s?b}", "base", &call->redaction.base, "draft",
                     &call->redaction.draft, "forgets_keys", &forgets_keys) != 0 &&
         !error_set(&err, ERROR_INVALID, "a redaction needs its \"base\""))) {
        http_fail(request, &err);
        return;
    }
    call->redaction.forgets_keys = forgets_keys;
    tables_redact(request->services->tables, &call->redaction, &call->result);
}
