/* Defining a job that follows a database, and having it load or repair a table. */
#include <stdlib.h>

#include "auth/auth.h"
#include "catalog/catalog.h"
#include "cdc/captures.h"
#include "cdc/definition.h"
#include "http/handlers.h"
#include "http/table_call.h"
#include "scheduler/kind.h"

struct defining {
    struct http_request *request;
    struct capture_wish wish;
    bool is_dry_run;
    const char *result;
    struct work planning;
    struct buffer plan;
    json_t *answer;
    struct job_request storing;
};

static void release(struct defining *defining)
{
    json_decref(defining->wish.definition);
    json_decref(defining->wish.passwords);
    json_decref(defining->answer);
    buffer_free(&defining->plan);
}

static void fail(struct defining *defining, const struct error *err)
{
    release(defining);
    http_fail(defining->request, err);
}

static void reply(struct defining *defining, const char *result)
{
    json_t *answer = json_pack("{s:s, s:s}", "name", defining->wish.name, "result", result);
    json_object_update(answer, defining->answer);
    release(defining);
    http_reply_json(defining->request, 200, answer);
}

static void on_cancel(struct http_request *request)
{
    struct defining *defining = request->state;
    work_cancel(&defining->planning);
    job_request_cancel(&defining->storing);
    release(defining);
    http_fail_cancelled(request);
}

static void on_stored(struct job_request *stored)
{
    struct defining *defining = CONTAINER_OF(stored, struct defining, storing);
    if (stored->error.code)
        fail(defining, &stored->error);
    else
        reply(defining, defining->result);
}

static bool store(struct defining *defining, struct error *err)
{
    defining->storing.done = on_stored;
    return capture_define(defining->request->services->scheduler, &defining->wish,
                          &defining->storing, &defining->result, err);
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct defining, planning)->plan, piece.data, piece.size);
}

static void on_planned(struct work *work)
{
    struct defining *defining = CONTAINER_OF(work, struct defining, planning);
    defining->answer = json_loads(buffer_string(&defining->plan), 0, NULL);
    bool is_refused = json_array_size(json_object_get(defining->answer, "obstacles")) > 0;
    if (!work->error.code && (is_refused || defining->is_dry_run))
        reply(defining, is_refused ? "refused" : "valid");
    else if (work->error.code || !store(defining, &work->error))
        fail(defining, &work->error);
}

/* A worker looks at the servers, and changes nothing. It goes by the job's id if there is one, so
 * that the job's own slot is not taken for another's. */
static bool plan(struct defining *defining, struct error *err)
{
    const struct http_services *services = defining->request->services;
    struct job *job = NULL;
    json_t *order = capture_find(services->scheduler, defining->wish.name, &job, err)
                        ? capture_order(job, "plan")
                        : json_pack("{s:s, s:s, s:s}", "task", "plan", "name", defining->wish.name,
                                    "id", "new");
    json_object_set(order, "source", defining->wish.definition);
    json_object_set(order, "passwords", defining->wish.passwords);
    char *input = json_dumps(order, JSON_COMPACT);
    defining->planning = (struct work){.output = on_output, .done = on_planned};
    bool ok = auth_submit(services->auth, &PRINCIPAL_OF_NODE, services->workers, capture_kind.name,
                          bytes_of(input), &defining->planning, err);
    json_decref(order);
    free(input);
    return ok;
}

static bool define(struct defining *defining, struct error *err)
{
    static const char *const members[] = {"sources",       "namespace", "tables",  "exclude",
                                          "merge",         "key",       "omit",    "shard_column",
                                          "chunk_rows",    "settings",  "replace", "dry_run",
                                          "password_file", "partition", NULL};
    struct http_request *request = defining->request;
    struct capture_wish *wish = &defining->wish;
    json_t *body = NULL;
    int replaces = 0;
    int is_dry_run = 0;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, members, &body, err) && job_check_name(wish->name, err) &&
        cdc_read_definition(wish->name, body, catalog_node_defaults(request->services->catalog),
                            &wish->definition, &wish->passwords, err));
    TRY(auth_check(request->services->auth, &request->principal, RIGHT_WRITE,
                   json_string_value(json_object_get(wish->definition, "namespace")), NULL, err));
    if (json_unpack(body, "{s?b, s?b}", "replace", &replaces, "dry_run", &is_dry_run) != 0)
        return error_set(err, ERROR_INVALID, "\"replace\" and \"dry_run\" must be true or false");
    wish->replaces = replaces || is_dry_run;
    defining->is_dry_run = is_dry_run;
    TRY(capture_check(request->services->scheduler, wish, &defining->result, err));
    request->on_cancel = on_cancel;
    return !is_dry_run && strcmp(defining->result, "unchanged") == 0 ? store(defining, err)
                                                                     : plan(defining, err);
}

void api_define_cdc(struct http_request *request)
{
    struct defining *defining = request->state = arena_alloc(&request->arena, 1, sizeof *defining);
    *defining = (struct defining){.request = request, .wish.name = http_param(request, "name")};
    struct error err;
    if (!define(defining, &err))
        fail(defining, &err);
}

/* With `keys` it is a repair. */
static bool reload(struct defining *defining, const struct topic *topic, const char *keys,
                   struct error *err)
{
    struct job *job = NULL;
    TRY(capture_find(defining->request->services->scheduler, defining->wish.name, &job, err));
    if (strcmp(topic->settings.cdc, job->name) != 0)
        return error_set(err, ERROR_INVALID, "\"%s\" is not a table of the job \"%s\"", topic->name,
                         job->name);
    if (keys && capture_repair(job, topic->name, keys))
        defining->result = "repairing";
    else
        capture_reload(job, topic->name);
    defining->request->on_cancel = on_cancel;
    return job_set_paused(job, job->is_paused, &defining->storing, err);
}

static void order_reload(struct http_request *request, const char *keys)
{
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return;
    struct defining *defining = request->state = arena_alloc(&request->arena, 1, sizeof *defining);
    *defining = (struct defining){.request = request,
                                  .wish.name = http_param(request, "name"),
                                  .result = "reloading",
                                  .storing.done = on_stored};
    struct error err;
    if (!reload(defining, topic, keys, &err))
        fail(defining, &err);
}

void api_reload_cdc_table(struct http_request *request)
{
    order_reload(request, NULL);
}

void api_repair_cdc_table(struct http_request *request)
{
    json_t *body = NULL;
    struct error err;
    if (!http_body_object(request, (const char *const[]){"delete", NULL}, &body, &err)) {
        http_fail(request, &err);
        return;
    }
    const char *keys = json_string_value(json_object_get(body, "delete"));
    order_reload(request, keys ? keys : "");
}
