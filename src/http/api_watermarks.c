/* POST and DELETE watermarks/SOURCE, and GET tables/T/watermark. */
#include <sys/param.h>

#include "http/handlers.h"
#include "http/permit.h"
#include "http/table_call.h"
#include "table/marks.h"
#include "table/periods.h"
#include "table/readiness.h"

/* A source's clock may be wrong, but a time in another unit must not end every period for ever. */
enum { MARK_AHEAD_MS_MAX = 24 * 3600 * 1000 };

struct report {
    struct mark mark;
    struct marked_table *tables;
    size_t count;
    int64_t next_boundary_ms;
};

static bool read_source(struct http_request *request, struct mark *mark, struct error *err)
{
    const char *name = http_param(request, "source");
    json_t *text = json_string(name);
    bool is_valid = text && *name && strlen(name) <= WATERMARK_SOURCE_BYTES_MAX;
    json_decref(text);
    if (is_valid)
        memcpy(mark->source, name, strlen(name) + 1);
    return is_valid || error_set(err, ERROR_INVALID, "a source's name is 1 to %d bytes of UTF-8",
                                 WATERMARK_SOURCE_BYTES_MAX);
}

static bool read_time(const json_t *body, const char *name, int64_t max_ms, int64_t *out,
                      struct error *err)
{
    const json_t *value = json_object_get(body, name);
    *out = watermark_time_of(value);
    if (!value || json_is_null(value) || (*out >= 0 && *out <= max_ms))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is out of range", name);
    return error_hint(err, "Give whole milliseconds since 1970. \"watermark_ms\" is at most a day "
                           "ahead of the node's clock, and \"since_ms\" is no later than it.");
}

static bool add_table(struct http_request *request, const char *name, enum mark_action action,
                      struct error *err)
{
    struct report *report = request->state;
    struct catalog *catalog = request->services->catalog;
    TRY(auth_check_topic(request->services->auth, &request->principal, RIGHT_WRITE, name, err));
    const struct topic *topic = request_hold_topic(request, catalog_find(catalog, bytes_of(name)));
    if (!topic) {
        request_unknown_topic(request, name, err);
        return false;
    }
    TRY(topic_check_table(topic, err));
    if (topic->source_id) {
        error_set(err, ERROR_INVALID, "\"%s\" is written by tarn alone", name);
        return error_hint(err, "Name the table that it belongs to.");
    }
    report->tables[report->count++] = (struct marked_table){topic->id, action};
    if (action == MARK_ADVANCE) {
        int64_t end_ms = period_at(&topic->settings, report->mark.ms).end_ms;
        report->next_boundary_ms = MIN(report->next_boundary_ms, end_ms);
    }
    return true;
}

static bool add_tables(struct http_request *request, const json_t *names, enum mark_action action,
                       struct error *err)
{
    bool is_list = !names || json_is_array(names);
    for (size_t i = 0; is_list && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        is_list = name != NULL;
        TRY(!name || add_table(request, name, action, err));
    }
    return is_list || error_set(err, ERROR_INVALID,
                                "\"tables\", \"loading\" and \"left\" are lists of topics' names");
}

static bool read_report(struct http_request *request, struct report *report, struct error *err)
{
    static const char *const members[] = {"watermark_ms", "since_ms", "tables",
                                          "loading",      "left",     NULL};
    struct io *io = request->services->runtime->io;
    struct mark *mark = &report->mark;
    json_t *body = NULL;
    TRY(read_source(request, mark, err) && http_body_object(request, members, &body, err));
    TRY(read_time(body, "watermark_ms", io->wall_ms(io) + MARK_AHEAD_MS_MAX, &mark->ms, err) &&
        read_time(body, "since_ms", mark->ms, &mark->since_ms, err));
    const json_t *whole = json_object_get(body, "tables");
    const json_t *loading = json_object_get(body, "loading");
    const json_t *left = json_object_get(body, "left");
    if (json_array_size(whole) > 0 && mark->ms == WATERMARK_NONE)
        return error_set(err, ERROR_INVALID, "\"tables\" needs \"watermark_ms\"");
    report->tables = arena_alloc(
        &request->arena, json_array_size(whole) + json_array_size(loading) + json_array_size(left),
        sizeof *report->tables);
    return add_tables(request, whole, MARK_ADVANCE, err) &&
           add_tables(request, loading, MARK_LOAD, err) &&
           add_tables(request, left, MARK_LEAVE, err);
}

static void on_marked(struct http_request *request, struct table_request *result)
{
    const struct report *report = request->state;
    if (table_call_failed(request, result))
        return;
    json_t *laggards = json_object();
    for (size_t i = 0; i < report->count; i++)
        if (report->tables[i].action == MARK_ADVANCE)
            tables_list_laggards(request->services->tables, report->tables[i].topic_id,
                                 &report->mark, laggards);
    int64_t next_ms = report->next_boundary_ms;
    http_reply_json(request, 200,
                    json_pack("{s:o, s:o}", "next_boundary_ms",
                              next_ms == INT64_MAX ? json_null() : json_integer(next_ms),
                              "waiting_for", laggards));
}

void api_move_watermarks(struct http_request *request)
{
    struct report *report = request->state = arena_alloc(&request->arena, 1, sizeof *report);
    *report = (struct report){.next_boundary_ms = INT64_MAX};
    struct error err;
    if (!read_report(request, report, &err)) {
        request_fail_table(request, &err);
        return;
    }
    struct table_request *call =
        table_call_new(request, report->count ? report->tables[0].topic_id : 0, NULL, on_marked);
    if (call)
        tables_mark(request->services->tables, &report->mark, report->tables, report->count, call);
}

static void on_forgotten(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        http_reply_empty(request, 204);
}

void api_forget_source(struct http_request *request)
{
    struct table_request *call = table_call_new(request, 0, NULL, on_forgotten);
    if (call)
        tables_forget_source(request->services->tables, http_param(request, "source"), call);
}

/* ---- A long poll that, unlike a wait, has nothing committed and heeds no check ---- */

enum { POLL_MS_MAX = 600000 };

struct poll {
    struct readiness_watch watch;
    struct http_request *request;
    uint64_t topic_id;
};

static void reply_level(struct http_request *request)
{
    struct poll *poll = request->state;
    struct level level;
    readiness_cancel_watch(&poll->watch);
    tables_level(request->services->tables, poll->topic_id, &level);
    http_reply_json(request, 200, json_pack("{s:o}", "ms", watermark_time_json(level.ms)));
}

static void on_moved(struct readiness_watch *watch)
{
    http_set_timeout(CONTAINER_OF(watch, struct poll, watch)->request, 0, reply_level);
}

void api_read_watermark(struct http_request *request)
{
    const struct topic *topic = request_find_topic(request);
    if (!topic)
        return;
    struct poll *poll = request->state = arena_alloc(&request->arena, 1, sizeof *poll);
    *poll = (struct poll){{.wake = on_moved}, request, topic->id};
    int64_t after_ms = WATERMARK_NONE;
    int64_t wait_ms = 0;
    struct error err;
    if (!http_query_only(request, (const char *const[]){"after_ms", "wait_ms", NULL}, &err) ||
        !http_query_integer(request, "after_ms", 0, INT64_MAX, &after_ms, &err) ||
        !http_query_integer(request, "wait_ms", 0, POLL_MS_MAX, &wait_ms, &err)) {
        http_fail(request, &err);
        return;
    }
    struct level level;
    tables_level(request->services->tables, topic->id, &level);
    request->on_cancel = reply_level;
    http_set_timeout(request, level.ms > after_ms ? 0 : wait_ms, reply_level);
    tables_watch_readiness(request->services->tables, topic->id, after_ms, &poll->watch);
}
