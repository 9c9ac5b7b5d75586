/* POST wait: a long poll for watermarks. */
#include <stdlib.h>

#include "flows/definition.h"
#include "flows/flows.h"
#include "formats/moment.h"
#include "formats/zone.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/table_call.h"
#include "scheduler/scheduler.h"
#include "table/marks.h"
#include "table/readiness.h"

enum { WAIT_MS_MAX = 600000, LOOK_EVERY_MS = 25 };

struct wait {
    const char *job; /* or NULL */
    uint64_t *named_ids;
    size_t named_count;
    enum moment_kind kind;
    int64_t until_us;
    int64_t deadline_ms;
};

/* What one look at the tables finds. */
struct look {
    json_t *tables; /* NULL if they need not be listed */
    bool is_reached;
};

static int64_t steady_ms(const struct http_request *request)
{
    struct io *io = request->services->runtime->io;
    return io->steady_ms(io);
}

static int64_t until_ms_for(const struct wait *wait, const struct topic *topic)
{
    struct zone *zone = wait->kind == MOMENT_ZONED ? NULL : zone_open(topic->settings.time_zone);
    int64_t until_us = zone ? zone_first_instant(zone, wait->until_us) : wait->until_us;
    zone_close(zone);
    return floor_divide(until_us + 999, 1000);
}

static bool look_at(struct http_request *request, uint64_t id, struct look *look, struct error *err)
{
    struct tables *tables = request->services->tables;
    const struct topic *topic =
        request_hold_topic(request, catalog_find_id(request->services->catalog, id));
    if (!topic)
        return error_set(err, ERROR_NOT_FOUND, "one of the tables was dropped");
    TRY(auth_check_topic(request->services->auth, &request->principal, RIGHT_SEE, topic->name,
                         err));
    int64_t until_ms = until_ms_for(request->state, topic);
    enum readiness_state state = tables_hasten_readiness(tables, id, until_ms);
    if (state == READINESS_ABSENT) {
        error_set(err, ERROR_INVALID, "nothing moves the watermark of \"%s\"", topic->name);
        return error_hint(err, "Name its time column: tarn alter %s --event-time COLUMN",
                          topic->name);
    }
    look->is_reached &= state == READINESS_REACHED;
    if (look->tables)
        json_array_append_new(
            look->tables, json_pack("{s:s, s:b, s:I, s:o, s:o}", "name", topic->name, "reached",
                                    state == READINESS_REACHED, "until_ms", (json_int_t)until_ms,
                                    "watermark", tables_describe_watermark(tables, id), "readiness",
                                    tables_describe_readiness(tables, id)));
    return true;
}

/* A job that has only just started has yet to name its tables. */
static bool check_job(struct http_request *request, const char *name, struct error *err)
{
    struct job *job = NULL;
    TRY(request_check_job(request, RIGHT_SEE, name, err));
    TRY(scheduler_find(request->services->scheduler, name, &job, err));
    json_t *description = job_describe(job);
    const char *kind = json_string_value(json_object_get(description, "kind"));
    bool has_watermarks = kind && (strcmp(kind, "cdc") == 0 || strcmp(kind, FLOW_ROUTE) == 0);
    json_decref(description);
    if (has_watermarks)
        return true;
    error_set(err, ERROR_INVALID, "job \"%s\" moves no watermark", name);
    return error_hint(err, "Name a job that writes tables, or tables that have tarn.event-time.");
}

/* For the caller to free. */
static uint64_t *find_jobs_tables(struct http_request *request, const char *name, size_t *count)
{
    struct job *job = NULL;
    struct error ignored;
    if (!flow_find(request->services->scheduler, name, &job, &ignored))
        return tables_of_source(request->services->tables, name, count);
    return flow_result_ids(job, count);
}

static bool look_at_all(struct http_request *request, struct look *look, struct error *err)
{
    const struct wait *wait = request->state;
    size_t count = 0;
    uint64_t *ids = wait->job ? find_jobs_tables(request, wait->job, &count) : NULL;
    look->is_reached = !wait->job || count > 0;
    bool ok = look->is_reached || check_job(request, wait->job, err);
    for (size_t i = 0; ok && i < count + wait->named_count; i++)
        ok = look_at(request, i < count ? ids[i] : wait->named_ids[i - count], look, err);
    free(ids);
    return ok;
}

static void look_again(struct http_request *request)
{
    const struct wait *wait = request->state;
    struct look look = {0};
    struct error err;
    bool ok = look_at_all(request, &look, &err);
    if (ok && !look.is_reached && steady_ms(request) < wait->deadline_ms) {
        http_set_timeout(request, LOOK_EVERY_MS, look_again);
        return;
    }
    look.tables = json_array();
    if (ok && look_at_all(request, &look, &err))
        http_reply_json(request, 200,
                        json_pack("{s:b, s:O}", "reached", look.is_reached, "tables", look.tables));
    else
        http_fail(request, &err);
    json_decref(look.tables);
}

static bool find_named(struct http_request *request, const json_t *names, struct error *err)
{
    struct wait *wait = request->state;
    struct catalog *catalog = request->services->catalog;
    wait->named_ids = arena_alloc(&request->arena, json_array_size(names), sizeof(uint64_t));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return error_set(err, ERROR_INVALID, "\"tables\" is a list of topics' names");
        TRY(auth_check_topic(request->services->auth, &request->principal, RIGHT_SEE, name, err));
        const struct topic *topic =
            request_hold_topic(request, catalog_find(catalog, bytes_of(name)));
        if (!topic)
            request_unknown_topic(request, name, err);
        TRY(topic && topic_check_table(topic, err));
        wait->named_ids[wait->named_count++] = topic->id;
    }
    return true;
}

static bool read_wait(struct http_request *request, struct wait *wait, struct error *err)
{
    static const char *const members[] = {"tables", "job", "until", "wait_ms", NULL};
    json_t *body = NULL;
    json_t *names = NULL;
    const char *until = NULL;
    json_int_t wait_ms = 0;
    TRY(http_body_object(request, members, &body, err));
    if (json_unpack(body, "{s?o, s?s, s:s, s?I}", "tables", &names, "job", &wait->job, "until",
                    &until, "wait_ms", &wait_ms) != 0 ||
        (names && !json_is_array(names)) || (!wait->job && json_array_size(names) == 0) ||
        wait_ms < 0 || wait_ms > WAIT_MS_MAX) {
        error_set(err, ERROR_INVALID, "a wait needs \"until\", and \"tables\" or \"job\"");
        return error_hint(err, "\"tables\" is a list, and \"wait_ms\" is at most %d.", WAIT_MS_MAX);
    }
    wait->kind = moment_parse(bytes_of(until), &wait->until_us);
    if (wait->kind == MOMENT_NONE) {
        error_set(err, ERROR_INVALID, "\"%.80s\" is not a time", until);
        return error_hint(err, "Give one such as 2026-12-25 or 2026-12-25T06:00Z.");
    }
    wait->deadline_ms = steady_ms(request) + wait_ms;
    return find_named(request, names, err);
}

void api_wait(struct http_request *request)
{
    struct wait *wait = request->state = arena_alloc(&request->arena, 1, sizeof *wait);
    *wait = (struct wait){0};
    struct error err;
    if (!read_wait(request, wait, &err)) {
        request_fail_table(request, &err);
        return;
    }
    request->on_cancel = http_fail_cancelled;
    look_again(request);
}
