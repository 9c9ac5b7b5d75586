#include "http/registry.h"

#include <stdlib.h>

#include "http/permit.h"
#include "registry/calls.h"

struct serving {
    struct http_request *request;
    struct registry_call call;
};

json_t *registry_error_json(int code, const struct error *err)
{
    return json_pack("{s:i, s:s++}", "error_code", code, "message", err->message,
                     *err->hint ? ". " : "", err->hint);
}

/* Takes `answer`. A string is a schema's text, which goes out as it is. */
static void reply(struct http_request *request, unsigned status, json_t *answer)
{
    struct buffer body = {0};
    char *text = json_is_string(answer) ? NULL : json_dumps(answer, JSON_COMPACT | JSON_ENCODE_ANY);
    buffer_text(&body, text ? text : json_string_value(answer));
    free(text);
    json_decref(answer);
    http_reply(request, status, REGISTRY_JSON, &body);
}

static void done(struct registry_call *call)
{
    const struct serving *serving = CONTAINER_OF(call, struct serving, call);
    int refusal = (int)call->refusal;
    if (call->ok)
        reply(serving->request, 200, call->answer);
    else if (refusal)
        reply(serving->request, (unsigned)(refusal > 999 ? refusal / 100 : refusal),
              registry_error_json(refusal, &call->error));
    else
        http_fail(serving->request, &call->error);
}

/* Clients write "true" in either case, and anything else for false. */
static bool flag(const struct http_request *request, const char *name)
{
    const char *text = http_query(request, name);
    return text && strcasecmp(text, "true") == 0;
}

static bool may_see(const struct registry_call *call, const char *subject)
{
    struct error ignored;
    return request_check_subject(CONTAINER_OF(call, struct serving, call)->request, RIGHT_SEE,
                                 subject, &ignored);
}

static void serve(struct http_request *request, registry_handler *handler)
{
    struct serving *serving = arena_alloc(&request->arena, 1, sizeof *serving);
    const char *format = http_query(request, "format");
    serving->request = request;
    struct registry_call *call = &serving->call;
    *call = (struct registry_call){
        .handler = handler,
        .done = done,
        .may_see = may_see,
        .subject = http_param(request, "subject"),
        .version = http_param(request, "version"),
        .id = http_param(request, "id"),
        .subject_prefix = http_query(request, "subjectPrefix"),
        .with_deleted = flag(request, "deleted"),
        .only_deleted = flag(request, "deletedOnly") || flag(request, "deleted_only"),
        .only_latest = flag(request, "latestOnly"),
        .is_permanent = flag(request, "permanent"),
        .is_verbose = flag(request, "verbose"),
        .is_forced = flag(request, "force"),
        .is_serialized = format && strcasecmp(format, "serialized") == 0,
        .defaults_to_global = flag(request, "defaultToGlobal"),
        .limit = -1,
    };
    if (http_query_integer(request, "offset", 0, INT32_MAX, &call->offset, &call->error) &&
        http_query_integer(request, "limit", -1, INT32_MAX, &call->limit, &call->error) &&
        http_body_object(request, NULL, &call->body, &call->error))
        registry_run(request->services->registry, request->services->runtime, call);
    else
        http_fail(request, &call->error);
}

#define DEFINE(method, path, body, guard, call)                                                    \
    void serve_##call(struct http_request *request)                                                \
    {                                                                                              \
        serve(request, registry_##call);                                                           \
    }
REGISTRY_CALLS(DEFINE)
