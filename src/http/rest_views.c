/* The catalog's views, but for listing them. */
#include "catalog/namespaces.h"
#include "catalog/views.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/rest.h"
#include "http/trespass.h"
#include "iceberg/json.h"

enum view_action { VIEW_LOAD, VIEW_CREATE, VIEW_REGISTER, VIEW_COMMIT, VIEW_RENAME, VIEW_DROP };

struct view_call {
    struct call call;
    struct http_request *request;
    enum view_action action;
    struct identifier view;
    struct identifier to;
    const json_t *body;
    const char *registered;
    struct view_file file;
    bool ok;
    struct error error;
};

static bool act(struct view_call *call, struct catalog *catalog, struct error *err)
{
    switch (call->action) {
    case VIEW_LOAD:
        return catalog_load_view(catalog, call->view, &call->file, err);
    case VIEW_CREATE:
        return catalog_create_view(catalog, call->view, call->body, &call->file, err);
    case VIEW_REGISTER:
        return catalog_register_view(catalog, call->view, call->registered, &call->file, err);
    case VIEW_COMMIT:
        return catalog_commit_view(catalog, call->view, call->body, &call->file, err);
    case VIEW_RENAME:
        catalog_keep_namespace(catalog, call->view.namespace_name);
        return catalog_rename_view(catalog, call->view, call->to, err);
    case VIEW_DROP:
        catalog_keep_namespace(catalog, call->view.namespace_name);
        return catalog_drop_view(catalog, call->view, err);
    }
    return false;
}

static void work(struct call *base)
{
    struct view_call *call = CONTAINER_OF(base, struct view_call, call);
    call->ok = act(call, call->request->services->catalog, &call->error);
}

static void done(struct call *base)
{
    struct view_call *call = CONTAINER_OF(base, struct view_call, call);
    struct view_file file = call->file; /* The answer frees `call`. */
    bool is_new = call->action == VIEW_CREATE || call->action == VIEW_REGISTER;
    struct error whole = rest_error(&call->error);
    if (!call->ok && whole.code == ERROR_INVALID) /* as Iceberg's own catalogs do */
        http_fail_as(call->request, 400, "IllegalArgumentException", &whole);
    else if (!call->ok)
        rest_fail(call->request, is_new ? REST_NAMESPACE : REST_VIEW, &call->error);
    else if (file.location)
        rest_reply_metadata(call->request, file.location, NULL, buffer_bytes(&file.text));
    else
        http_reply_empty(call->request, 204);
    view_file_free(&file);
}

/* `part` is a body or one of its updates. What a view says that it reads cannot be dropped, and a
 * filter serves its source's records. False has failed the request. */
static bool permit_part(struct http_request *request, const json_t *part)
{
    struct error err;
    if (json_string_length(json_object_get(part, "location")) > 0 &&
        !request_may(request, RIGHT_ADMIN, EVERYTHING)) {
        trespass_refuse_location(&err);
        rest_fail(request, REST_VIEW, &err);
        return false;
    }
    const json_t *summary = json_object_get(json_object_get(part, "view-version"), "summary");
    const char *filtered = json_text_at(summary, VIEW_SUMMARY_FILTERS);
    const char *text = json_text_at(summary, VIEW_SUMMARY_READS);
    json_t *reads = text ? json_loads(text, 0, NULL) : NULL;
    bool ok = !filtered || request_permit_topic(request, RIGHT_READ, filtered);
    for (size_t i = 0; ok && i < json_array_size(reads); i++) {
        const char *name = json_string_value(json_array_get(reads, i));
        ok = !name || request_permit_topic(request, RIGHT_READ, name);
    }
    json_decref(reads);
    return ok;
}

static bool permit_body(struct http_request *request, const json_t *body)
{
    const json_t *updates = json_object_get(body, "updates");
    for (size_t i = 0; i < json_array_size(updates); i++)
        TRY(permit_part(request, json_array_get(updates, i)));
    return permit_part(request, body);
}

static void start(struct http_request *request, struct view_call filled)
{
    if (!permit_body(request, filled.body))
        return;
    struct view_call *call = arena_alloc(&request->arena, 1, sizeof *call);
    *call = filled;
    call->request = request;
    runtime_call(request->services->runtime, &call->call, work, done);
}

static struct identifier path_view(const struct http_request *request)
{
    return (struct identifier){http_param(request, "namespace"), http_param(request, "view")};
}

/* False has failed the request. */
static bool find_view(struct http_request *request, struct identifier view)
{
    enum warehouse warehouse;
    struct error err;
    TRY(rest_find_warehouse(request, &warehouse));
    if (catalog_check_view(request->services->catalog, view, &err))
        return true;
    rest_fail(request, REST_VIEW, &err);
    return false;
}

void rest_check_view(struct http_request *request)
{
    if (find_view(request, path_view(request)))
        http_reply_empty(request, 204);
}

void rest_load_view(struct http_request *request)
{
    if (find_view(request, path_view(request)))
        start(request, (struct view_call){.action = VIEW_LOAD, .view = path_view(request)});
}

void rest_create_view(struct http_request *request)
{
    struct view_call call = {.action = VIEW_CREATE};
    if (rest_read_new(request, &call.view, &call.body))
        start(request, call);
}

void rest_register_view(struct http_request *request)
{
    struct view_call call = {.action = VIEW_REGISTER};
    if (!rest_read_new(request, &call.view, &call.body))
        return;
    call.registered = rest_read_text(request, call.body, "metadata-location");
    if (call.registered)
        start(request, call);
}

void rest_commit_view(struct http_request *request)
{
    const json_t *body = rest_check_lake(request) ? rest_body(request) : NULL;
    if (body)
        start(request,
              (struct view_call){.action = VIEW_COMMIT, .view = path_view(request), .body = body});
}

void rest_rename_view(struct http_request *request)
{
    struct view_call call = {.action = VIEW_RENAME};
    if (rest_read_rename(request, &call.view, &call.to) && find_view(request, call.view))
        start(request, call);
}

void rest_drop_view(struct http_request *request)
{
    if (rest_check_lake(request) && find_view(request, path_view(request)))
        start(request, (struct view_call){.action = VIEW_DROP, .view = path_view(request)});
}
