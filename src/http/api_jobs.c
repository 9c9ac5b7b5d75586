/* Jobs, and a table's maintenance. */
#include "cdc/captures.h"
#include "flows/flows.h"
#include "flows/owner.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/table_call.h"
#include "iceberg/json.h"
#include "scheduler/kind.h"
#include "table/marks.h"
#include "table/tidy.h"

struct job_call {
    struct job_request job;
    struct http_request *request;
};

/* The job that the path names; or NULL, having failed the request. */
static struct job *find_job(struct http_request *request, const char *name)
{
    struct job *job = NULL;
    struct error err;
    if (scheduler_find(request->services->scheduler, name, &job, &err))
        return job;
    if (!request_may(request, RIGHT_READ, EVERYTHING))
        error_format_hint(&err, "`tarn jobs` lists them.");
    http_fail(request, &err);
    return NULL;
}

static void on_cancel(struct http_request *request)
{
    job_request_cancel(&((struct job_call *)request->state)->job);
    http_fail_cancelled(request);
}

static struct job_call *job_call_new(struct http_request *request,
                                     void (*done)(struct job_request *request))
{
    struct job_call *call = request->state = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct job_call){{.done = done}, request};
    return call;
}

void api_list_jobs(struct http_request *request)
{
    json_t *jobs = scheduler_describe(request->services->scheduler);
    struct error ignored;
    for (size_t i = json_array_size(jobs); i-- > 0;)
        if (!request_check_job(request, RIGHT_SEE, json_text_at(json_array_get(jobs, i), "name"),
                               &ignored))
            json_array_remove(jobs, i);
    http_reply_json(request, 200, json_pack("{s:o}", "jobs", jobs));
}

void api_show_job(struct http_request *request)
{
    struct job *job = find_job(request, http_param(request, "name"));
    if (job)
        http_reply_json(request, 200, job_describe(job));
}

static void on_stored(struct job_request *result)
{
    struct http_request *request = CONTAINER_OF(result, struct job_call, job)->request;
    if (result->error.code)
        http_fail(request, &result->error);
    else
        api_show_job(request);
}

static void set_paused(struct http_request *request, bool is_paused)
{
    struct job *job = find_job(request, http_param(request, "name"));
    struct error err;
    if (!job)
        return;
    request->on_cancel = on_cancel;
    if (!job_set_paused(job, is_paused, &job_call_new(request, on_stored)->job, &err))
        http_fail(request, &err);
}

void api_pause_job(struct http_request *request)
{
    set_paused(request, true);
}

void api_resume_job(struct http_request *request)
{
    set_paused(request, false);
}

static bool rerun(struct http_request *request, struct job *job, struct error *err)
{
    json_t *body = NULL;
    const char *since = NULL;
    int is_dry_run = 0;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, (const char *const[]){"since", "dry_run", NULL}, &body, err));
    if (json_unpack(body, "{s?s, s?b}", "since", &since, "dry_run", &is_dry_run) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"since\" must be a string, and \"dry_run\" a boolean");
    if (job->kind == &flow_kind) {
        TRY(flow_check_rerun(job->scheduler, job->name, &request->principal, err));
        api_rerun_flow(request, since, is_dry_run);
        return true;
    }
    if (since || is_dry_run) {
        error_set(err, ERROR_INVALID, "a rerun of \"%s\" rolls no table back", job->name);
        return error_hint(err,
                          "--since and --dry-run are for pipelines, routes, views and checks.");
    }
    job_rerun(job);
    http_reply_json(request, 200, job_describe(job));
    return true;
}

void api_rerun_job(struct http_request *request)
{
    struct job *job = find_job(request, http_param(request, "name"));
    struct error err;
    if (job && !rerun(request, job, &err))
        http_fail(request, &err);
}

static void reply_when_done(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        http_reply_empty(request, 204);
}

static void on_dropped(struct job_request *result)
{
    struct http_request *request = CONTAINER_OF(result, struct job_call, job)->request;
    if (result->error.code)
        http_fail(request, &result->error);
    else
        http_reply_empty(request, 204);
}

void api_drop_job(struct http_request *request)
{
    struct job *job = find_job(request, http_param(request, "name"));
    struct error err;
    if (!job)
        return;
    bool moves_watermarks = job->kind == &capture_kind;
    if (!job_drop(job, &err)) {
        http_fail(request, &err);
    } else if (!moves_watermarks) {
        request->on_cancel = on_cancel;
        if (!scheduler_store(request->services->scheduler, &job_call_new(request, on_dropped)->job,
                             &err))
            http_fail(request, &err);
    } else {
        struct table_request *call = table_call_new(request, 0, NULL, reply_when_done);
        if (call)
            tables_forget_source(request->services->tables, http_param(request, "name"), call);
    }
}

static void on_compacted(struct job_request *result)
{
    struct http_request *request = CONTAINER_OF(result, struct job_call, job)->request;
    if (result->error.code) {
        http_fail(request, &result->error);
        return;
    }
    http_reply_json(request, 200,
                    json_pack("{s:s, s:b, s:O}", "name", http_param(request, "topic"), "dry_run",
                              result->is_dry_run, "steps", result->reports));
}

static void compact_now(struct http_request *request)
{
    struct job_call *call = request->state;
    struct job *job = find_job(request, arena_printf(&request->arena, JOB_MAINTENANCE_PREFIX "%s",
                                                     http_param(request, "topic")));
    struct error err;
    if (!job)
        return;
    request->on_cancel = on_cancel;
    if (!job_run(job, &call->job, &err))
        http_fail(request, &err);
}

static void on_flushed(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        compact_now(request);
}

void api_compact_table(struct http_request *request)
{
    struct job_call *call = job_call_new(request, on_compacted);
    json_t *body = NULL;
    struct error err;
    if (!http_body_object(request, (const char *const[]){NULL}, &body, &err) ||
        !http_query_only(request, (const char *const[]){"dry_run", NULL}, &err) ||
        !http_query_flag(request, "dry_run", &call->job.is_dry_run, &err)) {
        http_fail(request, &err);
        return;
    }
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return;
    if (call->job.is_dry_run) {
        compact_now(request);
        return;
    }
    struct table_request *flush = table_call_new(request, topic->id, NULL, on_flushed);
    if (flush)
        tables_flush(request->services->tables, topic->id, flush);
}

void api_tidy_table(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return;
    /* The table may read the body after the request has gone, so the call holds a copy. */
    size_t size = request->body.size;
    json_t *body = json_stringn_nocheck(buffer_string(&request->body), size);
    struct table_request *call = table_call_new(request, topic->id, body, reply_when_done);
    if (call)
        tables_tidy(request->services->tables, request->services->catalog, topic->id,
                    bytes_make(json_string_value(body), size), call);
    json_decref(body);
}
