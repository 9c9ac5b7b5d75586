/* Listing, defining and dropping macros. A worker checks each, and then the node stores it. */
#include <stdlib.h>

#include "auth/auth.h"
#include "catalog/macros.h"
#include "http/handlers.h"
#include "workers/workers.h"

struct macro_call {
    struct http_request *request;
    bool replaces;
    bool is_dry_run;
    struct work work;
    struct buffer checked; /* the worker's answer */
    struct call call;
    json_t *answer; /* NULL after a failure */
    struct error error;
};

void api_list_macros(struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{so}", "macros", catalog_macros(request->services->catalog)));
}

static void finish(struct call *base)
{
    struct macro_call *call = CONTAINER_OF(base, struct macro_call, call);
    buffer_free(&call->checked);
    if (call->answer)
        http_reply_json(call->request, 200, call->answer);
    else
        http_fail(call->request, &call->error);
}

static void store(struct call *base)
{
    struct macro_call *call = CONTAINER_OF(base, struct macro_call, call);
    json_t *macro = json_loads(buffer_string(&call->checked), 0, NULL);
    bool replaces = call->replaces || json_is_true(json_object_get(macro, "replace"));
    const char *result = NULL;
    if (!macro)
        error_format(&call->error, ERROR_IO, "the worker gave no answer");
    else if (catalog_put_macro(call->request->services->catalog, macro, replaces, call->is_dry_run,
                               &result, &call->error))
        call->answer = json_pack("{sO ss sb}", "name", json_object_get(macro, "name"), "result",
                                 result, "dry_run", call->is_dry_run);
    json_decref(macro);
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct macro_call, work)->checked, piece.data, piece.size);
}

static void on_checked(struct work *work)
{
    struct macro_call *call = CONTAINER_OF(work, struct macro_call, work);
    call->request->on_cancel = NULL;
    call->error = work->error;
    if (work->error.code)
        finish(&call->call);
    else
        runtime_call(call->request->services->runtime, &call->call, store, finish);
}

static void on_cancel(struct http_request *request)
{
    struct macro_call *call = request->state;
    work_cancel(&call->work);
    buffer_free(&call->checked);
    http_fail_cancelled(request);
}

static bool submit(struct macro_call *call, struct error *err)
{
    struct http_request *request = call->request;
    json_t *body = NULL;
    TRY(http_body_object(request, (const char *const[]){"sql", "replace", "dry_run", NULL}, &body,
                         err));
    const char *sql = NULL;
    int replaces = 0, is_dry_run = 0;
    if (json_unpack(body, "{s:s, s?b, s?b}", "sql", &sql, "replace", &replaces, "dry_run",
                    &is_dry_run) != 0)
        return error_set(err, ERROR_INVALID, "\"sql\" must be a string, and the rest booleans");
    call->replaces = replaces;
    call->is_dry_run = is_dry_run;
    call->work = (struct work){.output = on_output, .done = on_checked};
    return auth_submit(request->services->auth, &request->principal, request->services->workers,
                       "macro", bytes_of(sql), &call->work, err);
}

void api_define_macro(struct http_request *request)
{
    struct macro_call *call = request->state = arena_alloc(&request->arena, 1, sizeof *call);
    call->request = request;
    if (submit(call, &call->error))
        request->on_cancel = on_cancel;
    else
        finish(&call->call);
}

static void drop(struct call *base)
{
    struct macro_call *call = CONTAINER_OF(base, struct macro_call, call);
    const char *name = http_param(call->request, "name");
    if (catalog_drop_macro(call->request->services->catalog, name, call->is_dry_run, &call->error))
        call->answer =
            json_pack("{ss ss sb}", "name", name, "result", "dropped", "dry_run", call->is_dry_run);
}

void api_drop_macro(struct http_request *request)
{
    struct macro_call *call = arena_alloc(&request->arena, 1, sizeof *call);
    call->request = request;
    if (http_query_only(request, (const char *const[]){"dry_run", NULL}, &call->error) &&
        http_query_flag(request, "dry_run", &call->is_dry_run, &call->error))
        runtime_call(request->services->runtime, &call->call, drop, finish);
    else
        finish(&call->call);
}
