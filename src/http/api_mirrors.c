/* Defining and promoting a mirror. */
#include <stdlib.h>

#include "catalog/catalog.h"
#include "http/handlers.h"
#include "http/relay.h"
#include "mirror/definition.h"
#include "mirror/mirrors.h"
#include "stream/stream.h"

enum { QUIET_MS_DEFAULT = 5000, QUIET_MS_MAX = 3600000 };

struct mirror_call {
    struct job_request job;
    struct stream_request forgetting;
    struct http_request *request;
    const char *result;
    json_t *answer;
};

static void on_cancel(struct http_request *request)
{
    job_request_cancel(&((struct mirror_call *)request->state)->job);
    http_fail_cancelled(request);
}

static struct mirror_call *call_new(struct http_request *request,
                                    void (*done)(struct job_request *request))
{
    struct mirror_call *call = request->state = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct mirror_call){.job.done = done, .request = request};
    request->on_cancel = on_cancel;
    return call;
}

/* A worker looks at the source, and changes nothing. `promotion` may be NULL. */
static void plan(struct http_request *request, json_t *definition, json_t *promotion)
{
    static const struct relay_form form = {"mirror", HTTP_JSON, "\n{", false};
    json_t *order =
        json_pack("{s:s, s:s, s:O, s:s, s:O*}", "task", "plan", "name", http_param(request, "name"),
                  "definition", definition, "cluster_id",
                  catalog_cluster_id(request->services->catalog), "promotion", promotion);
    char *input = json_dumps(order, JSON_COMPACT);
    json_decref(order);
    relay_start(request, &form, bytes_of(input));
    free(input);
}

static void on_defined(struct job_request *result)
{
    const struct mirror_call *call = CONTAINER_OF(result, struct mirror_call, job);
    if (result->error.code)
        http_fail(call->request, &result->error);
    else
        http_reply_json(call->request, 200,
                        json_pack("{s:s, s:s}", "name", http_param(call->request, "name"), "result",
                                  call->result));
}

static bool define(struct http_request *request, json_t **definition, struct error *err)
{
    static const char *const members[] = {"brokers",  "topics",   "exclude",   "config_file",
                                          "registry", "settings", "skip_lost", "replace",
                                          "dry_run",  NULL};
    const char *name = http_param(request, "name");
    json_t *body = NULL;
    int replaces = 0;
    int is_dry_run = 0;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, members, &body, err) && job_check_name(name, err) &&
        mirror_read_definition(body, catalog_node_defaults(request->services->catalog), definition,
                               err));
    if (json_unpack(body, "{s?b, s?b}", "replace", &replaces, "dry_run", &is_dry_run) != 0)
        return error_set(err, ERROR_INVALID, "\"replace\" and \"dry_run\" must be true or false");
    if (is_dry_run) {
        plan(request, *definition, NULL);
        return true;
    }
    struct mirror_call *call = call_new(request, on_defined);
    return mirror_define(request->services->scheduler, name, *definition, replaces, &call->job,
                         &call->result, err);
}

void api_define_mirror(struct http_request *request)
{
    json_t *definition = NULL;
    struct error err;
    if (!define(request, &definition, &err))
        http_fail(request, &err);
    json_decref(definition);
}

/* If that failed, a group that nothing reads is left. */
static void on_forgotten(struct stream_request *forgetting)
{
    const struct mirror_call *call = CONTAINER_OF(forgetting, struct mirror_call, forgetting);
    http_reply_json(call->request, 200, call->answer);
}

static void on_promoted(struct job_request *result)
{
    struct mirror_call *call = CONTAINER_OF(result, struct mirror_call, job);
    struct http_request *request = call->request;
    const char *name = http_param(request, "name");
    if (result->error.code) {
        http_fail(request, &result->error);
        return;
    }
    request->on_cancel = NULL;
    call->answer = json_pack("{s:s, s:s, s:O}", "name", name, "result", call->result, "steps",
                             result->reports);
    call->forgetting.done = on_forgotten;
    stream_delete_group(request->services->stream,
                        bytes_of(arena_printf(&request->arena, MIRROR_GROUP_PREFIX "%s", name)),
                        &call->forgetting);
}

static bool promote(struct http_request *request, struct error *err)
{
    static const char *const members[] = {"quiet_ms", "force", "dry_run", NULL};
    json_t *body = NULL;
    struct job *job = NULL;
    json_int_t quiet_ms = QUIET_MS_DEFAULT;
    int is_forced = 0;
    int is_dry_run = 0;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, members, &body, err) &&
        mirror_find(request->services->scheduler, http_param(request, "name"), &job, err));
    if (json_unpack(body, "{s?I, s?b, s?b}", "quiet_ms", &quiet_ms, "force", &is_forced, "dry_run",
                    &is_dry_run) != 0 ||
        quiet_ms < 0 || quiet_ms > QUIET_MS_MAX)
        return error_set(err, ERROR_INVALID,
                         "the quiet time must be at most an hour, and the others true or false");
    json_object_set_new(body, "quiet_ms", json_integer(quiet_ms));
    if (is_dry_run && mirror_is_promoted(job)) {
        http_reply_json(
            request, 200,
            json_pack("{s:s, s:s}", "name", http_param(request, "name"), "result", "unchanged"));
        return true;
    }
    if (is_dry_run) {
        plan(request, mirror_definition(job), body);
        return true;
    }
    struct mirror_call *call = call_new(request, on_promoted);
    call->job.task = "promote";
    call->job.arguments = body;
    call->result = mirror_is_promoted(job) ? "unchanged" : "promoted";
    return job_run(job, &call->job, err);
}

void api_promote_mirror(struct http_request *request)
{
    struct error err;
    if (!promote(request, &err))
        http_fail(request, &err);
}
