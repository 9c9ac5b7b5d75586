/* What a worker that retypes asks of the node: POST tables/T/lull and GET tables/T/rescues. */
#include "http/lull.h"

#include <stdlib.h>

#include "http/exchange.h"
#include "http/handlers.h"
#include "http/table_call.h"
#include "table/commit.h"
#include "table/edit.h"

enum { LULL_MS_MAX = 60000, POLL_MS = 10 };

struct lull {
    uint64_t topic_id;
    uint64_t until_ms;
    bool has_hold; /* the table's hold is this lull's, and no user's */
};

struct asking {
    uint64_t topic_id;
    int64_t duration_ms;
};

/* Each worker has at most one. */
static struct lull lulls[64];

static struct lull *find_lull(const struct http_request *request, uint64_t topic_id)
{
    for (struct lull *lull = lulls; lull < lulls + ARRAY_COUNT(lulls); lull++) {
        if (lull->until_ms <= uv_now(request->loop))
            *lull = (struct lull){0};
        if (lull->topic_id == topic_id)
            return lull;
    }
    return NULL;
}

static void run_again(struct http_request *request)
{
    request->on_cancel = NULL;
    exchange_of(request)->route->handle(request);
}

bool lull_defers(struct http_request *request, uint64_t topic_id)
{
    if (!find_lull(request, topic_id))
        return false;
    request->on_cancel = http_fail_cancelled;
    http_set_timeout(request, POLL_MS, run_again);
    return true;
}

static void reply(struct http_request *request, bool is_held)
{
    http_reply_json(request, 200, json_pack("{s:b}", "held", is_held));
}

/* Restarts the lull's time, or ends it if its table has failed. False once the request is over. */
static bool renew(struct http_request *request, struct table_request *result)
{
    const struct asking *asked = request->state;
    struct lull *lull = find_lull(request, asked->topic_id);
    if (lull)
        lull->until_ms =
            result->error.code ? 0 : uv_now(request->loop) + (uint64_t)asked->duration_ms;
    return !table_call_failed(request, result);
}

static void on_held(struct http_request *request, struct table_request *result)
{
    if (renew(request, result))
        reply(request, false);
}

/* Any hold that was on its way has begun by now, and later ones wait. */
static void on_caught_up(struct http_request *request, struct table_request *result)
{
    const struct asking *asked = request->state;
    struct tables *tables = request->services->tables;
    struct lull *lull = find_lull(request, asked->topic_id);
    if (table_call_failed(request, result)) {
        if (lull)
            lull->until_ms = 0;
    } else if (!lull || (!lull->has_hold && tables_held_ms(tables, asked->topic_id) > 0)) {
        renew(request, result);
        reply(request, true);
    } else {
        struct table_request *call = table_call_new(request, asked->topic_id, NULL, on_held);
        lull->has_hold = call != NULL;
        if (call)
            tables_hold(tables, asked->topic_id, asked->duration_ms, call);
    }
}

static void on_ended(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        reply(request, false);
}

static void end_lull(struct http_request *request, uint64_t topic_id)
{
    struct lull *lull = find_lull(request, topic_id);
    bool had_hold = lull && lull->has_hold;
    if (lull)
        lull->until_ms = 0;
    struct table_request *call =
        had_hold ? table_call_new(request, topic_id, NULL, on_ended) : NULL;
    if (call)
        tables_hold(request->services->tables, topic_id, 0, call);
    else if (!had_hold)
        reply(request, tables_held_ms(request->services->tables, topic_id) > 0);
}

static void begin_lull(struct http_request *request, uint64_t topic_id, int64_t duration_ms)
{
    struct lull *lull = find_lull(request, topic_id);
    lull = lull ? lull : find_lull(request, 0);
    if (!lull) {
        struct error err;
        error_format(&err, ERROR_UNAVAILABLE, "%zu tables have a lull already", ARRAY_COUNT(lulls));
        http_fail(request, &err);
        return;
    }
    struct asking *asked = request->state = arena_alloc(&request->arena, 1, sizeof *asked);
    *asked = (struct asking){topic_id, duration_ms};
    struct table_request *call = table_call_new(request, topic_id, NULL, on_caught_up);
    if (!call)
        return;
    lull->topic_id = topic_id;
    lull->until_ms = uv_now(request->loop) + LULL_MS_MAX;
    tables_catch_up(request->services->tables, topic_id, call);
}

void api_lull_table(struct http_request *request)
{
    json_t *body = NULL;
    struct error err;
    if (!http_body_object(request, (const char *const[]){"duration_ms", NULL}, &body, &err)) {
        http_fail(request, &err);
        return;
    }
    const json_t *duration = json_object_get(body, "duration_ms");
    json_int_t duration_ms = json_integer_value(duration);
    if (!json_is_integer(duration) || duration_ms < 0 || duration_ms > LULL_MS_MAX) {
        error_format(&err, ERROR_INVALID, "\"duration_ms\" must be a whole number from 0 to %d",
                     LULL_MS_MAX);
        http_fail(request, &err);
        return;
    }
    const struct topic *topic = request_find_table(request);
    if (topic && duration_ms > 0)
        begin_lull(request, topic->id, duration_ms);
    else if (topic)
        end_lull(request, topic->id);
}

void api_read_rescues(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return;
    struct mishaps committed = {0};
    commit_read_mishaps(topic, &committed);
    json_t *status = tables_status(request->services->tables, topic->id);
    json_t *fractions = json_object_get(status, "fractions");
    json_t *answer = json_pack("{s:o, s:o}", "committed", tally_to_json(&committed.rescued),
                               "fractions", fractions ? json_incref(fractions) : json_object());
    json_decref(status);
    mishaps_free(&committed);
    http_reply_json(request, 200, answer);
}
