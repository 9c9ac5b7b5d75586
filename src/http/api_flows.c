/* Defining and rerunning the jobs that follow tables, and what their workers ask of the node. */
#include "flows/definition.h"
#include "flows/flows.h"
#include "http/handlers.h"
#include "http/shipping.h"
#include "http/table_call.h"
#include "iceberg/json.h"
#include "iceberg/metadata.h"
#include "iceberg/schema_json.h"

/* ---- Defining ---- */

struct wish_call {
    struct flow_wish wish;
    struct http_request *request;
};

static void on_granted(struct flow_wish *wish)
{
    struct http_request *request = CONTAINER_OF(wish, struct wish_call, wish)->request;
    json_decref(wish->definition);
    if (wish->error.code)
        http_fail(request, &wish->error);
    else
        http_reply_json(request, 200, json_incref(wish->answer));
}

static void cancel_wish(struct http_request *request)
{
    struct flow_wish *wish = request->state;
    flow_wish_cancel(wish);
    json_decref(wish->definition);
    http_fail_cancelled(request);
}

static struct flow_wish *wish_new(struct http_request *request)
{
    struct wish_call *call = request->state = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct wish_call){
        {.done = on_granted, .name = http_param(request, "name"), .principal = request->principal},
        request};
    request->on_cancel = cancel_wish;
    return &call->wish;
}

static bool read_wish(struct http_request *request, const char *kind, struct flow_wish *wish,
                      struct error *err)
{
    json_t *body = NULL;
    int replaces = 0;
    int is_dry_run = 0;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, NULL, &body, err));
    if (json_unpack(body, "{s?b, s?b}", "replace", &replaces, "dry_run", &is_dry_run) != 0)
        return error_set(err, ERROR_INVALID, "\"replace\" and \"dry_run\" must be true or false");
    wish->replaces = replaces;
    wish->is_dry_run = is_dry_run;
    return flow_read_definition(kind, body, &wish->definition, err);
}

void api_define_flow(struct http_request *request, const char *kind)
{
    struct flow_wish *wish = wish_new(request);
    if (read_wish(request, kind, wish, &wish->error))
        flow_define(request->services->scheduler, request->services->workers, wish);
    else
        on_granted(wish);
}

void api_define_pipeline(struct http_request *request)
{
    api_define_flow(request, FLOW_PIPELINE);
}

void api_define_route(struct http_request *request)
{
    api_define_flow(request, FLOW_ROUTE);
}

void api_define_check(struct http_request *request)
{
    api_define_flow(request, FLOW_CHECK);
}

void api_define_materialized(struct http_request *request)
{
    api_define_flow(request, FLOW_VIEW);
}

/* ---- Rerunning ---- */

struct rerun_call {
    struct flow_rerun rerun;
    struct http_request *request;
};

static void on_rerun(struct flow_rerun *rerun)
{
    struct http_request *request = CONTAINER_OF(rerun, struct rerun_call, rerun)->request;
    if (rerun->error.code)
        http_fail(request, &rerun->error);
    else
        http_reply_json(request, 200, json_incref(rerun->answer));
}

static void cancel_rerun(struct http_request *request)
{
    flow_rerun_cancel(request->state);
    http_fail_cancelled(request);
}

void api_rerun_flow(struct http_request *request, const char *since, bool is_dry_run)
{
    struct rerun_call *call = request->state = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct rerun_call){{.done = on_rerun,
                                 .name = http_param(request, "name"),
                                 .since = since,
                                 .is_dry_run = is_dry_run},
                                request};
    request->on_cancel = cancel_rerun;
    flow_rerun(request->services->scheduler, &call->rerun);
}

/* ---- For workers ---- */

/* The job that the path names; or NULL, having failed the request. */
static struct job *find_job(struct http_request *request)
{
    struct job *job = NULL;
    struct error err;
    if (flow_find(request->services->scheduler, http_param(request, "name"), &job, &err) &&
        flow_check_session(job, &err))
        return job;
    http_fail(request, &err);
    return NULL;
}

static bool owns(struct http_request *request, const struct topic *topic)
{
    struct job *job = NULL;
    struct error ignored;
    return flow_find(request->services->scheduler, http_param(request, "name"), &job, &ignored) &&
           flow_writes(job, topic->name, topic->id);
}

static void settled(struct http_request *request, const char *owner, struct position position)
{
    flow_settled(request->services->scheduler, owner, position);
}

static const struct shipper shipper = {.names_notes = true, .owns = owns, .settled = settled};

void api_begin_flow_session(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (job)
        shipping_begin(request, &shipper, flow_owner(job));
}

void api_store_flow_shipment(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (job)
        shipping_store(request, &shipper, flow_owner(job));
}

/* The worker needs its target's columns, though its owner may have no right to load that table. */
struct added_target {
    struct call call;
    struct http_request *request;
    uint64_t id;
    json_t *schema; /* NULL after a failure */
    struct error error;
};

static void read_schema(struct call *call)
{
    struct added_target *target = CONTAINER_OF(call, struct added_target, call);
    struct catalog *catalog = target->request->services->catalog;
    const struct topic *topic = catalog_find_id(catalog, target->id);
    struct metadata *metadata = NULL;
    if (!topic)
        error_format(&target->error, ERROR_NOT_FOUND, "the job's table has been dropped");
    else if (catalog_load_metadata(catalog, topic, &metadata, &target->error))
        target->schema = schema_to_json(metadata_schema(metadata), metadata_schema_id(metadata));
    metadata_free(metadata);
    topic_release(topic);
}

static void reply_target(struct call *call)
{
    const struct added_target *target = CONTAINER_OF(call, struct added_target, call);
    if (target->schema)
        http_reply_json(
            target->request, 200,
            json_pack("{s:I, s:o}", "id", (json_int_t)target->id, "schema", target->schema));
    else
        http_fail(target->request, &target->error);
}

static void on_target_added(struct flow_wish *wish)
{
    struct http_request *request = CONTAINER_OF(wish, struct wish_call, wish)->request;
    if (wish->error.code) {
        on_granted(wish);
        return;
    }
    json_decref(wish->definition);
    request->on_cancel = NULL;
    struct added_target *target = arena_alloc(&request->arena, 1, sizeof *target);
    target->request = request;
    target->id = (uint64_t)json_integer_at(wish->answer, "id", 0);
    runtime_call(request->services->runtime, &target->call, read_schema, reply_target);
}

void api_add_flow_target(struct http_request *request)
{
    struct flow_wish *wish = wish_new(request);
    json_t *body = NULL;
    if (!http_body_object(request, NULL, &body, &wish->error)) {
        on_granted(wish);
        return;
    }
    wish->definition = json_incref(body);
    wish->done = on_target_added;
    flow_add_target(request->services->scheduler, wish);
}

void api_report_flow(struct http_request *request)
{
    struct job *job = find_job(request);
    if (job)
        shipping_report(request, job, flow_owner(job), flow_report);
}
