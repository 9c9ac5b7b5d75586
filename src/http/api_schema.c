/* GET schemas/ID: a schema for a worker, whichever registry has it. */
#include <stdlib.h>

#include "http/handlers.h"
#include "registry/registry.h"
#include "registry/transfer.h"

struct finding {
    struct call call;
    struct http_request *request;
    int32_t id;
    struct buffer body;
    bool ok;
    struct error error;
};

static void find(struct call *call)
{
    struct finding *finding = CONTAINER_OF(call, struct finding, call);
    struct arena arena = {0};
    struct registry_schema schema;
    finding->ok = registry_find(finding->request->services->registry, finding->id, &arena, &schema,
                                &finding->error);
    if (finding->ok)
        schema_transfer_write(&schema, &finding->body);
    arena_free(&arena);
}

static void answer(struct call *call)
{
    struct finding *finding = CONTAINER_OF(call, struct finding, call);
    if (finding->ok)
        http_reply(finding->request, 200, "application/octet-stream", &finding->body);
    else
        http_fail(finding->request, &finding->error);
}

void api_find_schema(struct http_request *request)
{
    struct finding *finding = arena_alloc(&request->arena, 1, sizeof *finding);
    char *end = NULL;
    long long id = strtoll(http_param(request, "id"), &end, 10);
    *finding = (struct finding){.request = request, .id = (int32_t)id};
    if (!*end && id == finding->id) {
        runtime_call(request->services->runtime, &finding->call, find, answer);
        return;
    }
    error_format(&finding->error, ERROR_INVALID, "a schema's id is a 32-bit integer");
    http_fail(request, &finding->error);
}
