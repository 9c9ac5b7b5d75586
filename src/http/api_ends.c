/* GET tables/T/ends: a long poll for where a topic's partitions end. */
#include "http/handlers.h"
#include "http/offsets.h"
#include "http/table_call.h"
#include "stream/stream.h"

enum { ENDS_WAIT_MS_MAX = 60000 };

struct ends {
    struct http_request *request;
    const struct topic *topic;
    struct stream_watch watch;
};

static void reply(struct http_request *request)
{
    struct ends *ends = request->state;
    struct stream *stream = request->services->stream;
    json_t *start = json_array();
    json_t *end = json_array();
    json_t *high = json_array();
    struct stream_bounds bounds;
    stream_cancel_watch(stream, &ends->watch);
    for (int32_t i = 0; stream_bounds(stream, ends->topic->id, i, &bounds); i++) {
        json_array_append_new(start, json_integer(bounds.exact_start));
        json_array_append_new(end, json_integer(bounds.last_stable));
        json_array_append_new(high, json_integer(bounds.high_watermark));
    }
    bool is_dropped = json_array_size(end) == 0;
    json_t *answer = json_pack("{s:I, s:o, s:o, s:o}", "id", (json_int_t)ends->topic->id, "start",
                               start, "end", end, "high", high);
    if (!is_dropped) {
        http_reply_json(request, 200, answer);
        return;
    }
    struct error err;
    error_format(&err, ERROR_NOT_FOUND, "\"%s\" has been dropped", ends->topic->name);
    json_decref(answer);
    request_fail_table(request, &err);
}

static void on_wake(struct stream_watch *watch)
{
    reply(CONTAINER_OF(watch, struct ends, watch)->request);
}

static void watch_past(struct ends *ends, const int64_t *offsets)
{
    size_t count = (size_t)ends->topic->partition_count;
    struct stream_fetch_part *parts = arena_alloc(&ends->request->arena, count, sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct stream_fetch_part){
            .topic_id = ends->topic->id, .partition = (int32_t)i, .bounds.last_stable = offsets[i]};
    stream_watch(ends->request->services->stream, &ends->watch, parts, count);
}

void api_read_ends(struct http_request *request)
{
    const struct topic *topic = request_find_topic(request);
    if (!topic)
        return;
    struct ends *ends = request->state = arena_alloc(&request->arena, 1, sizeof *ends);
    *ends = (struct ends){request, topic, {.wake = on_wake, .read_committed = true}};
    size_t count = (size_t)topic->partition_count;
    int64_t *offsets = arena_alloc(&request->arena, count, sizeof *offsets);
    const char *given = http_query(request, "offsets");
    int64_t wait_ms = 0;
    struct error err;
    if (!http_query_only(request, (const char *const[]){"offsets", "wait_ms", NULL}, &err) ||
        !http_query_integer(request, "wait_ms", 0, ENDS_WAIT_MS_MAX, &wait_ms, &err) ||
        !offsets_parse(given ? given : "", count, true, offsets, &err)) {
        http_fail(request, &err);
    } else if (wait_ms == 0) {
        reply(request);
    } else {
        request->on_cancel = reply;
        http_set_timeout(request, wait_ms, reply);
        watch_past(ends, offsets);
    }
}
