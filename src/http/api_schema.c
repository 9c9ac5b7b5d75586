/* GET schemas/ID: a schema for a worker, whichever registry has it. */
#include <stdlib.h>

#include "http/handlers.h"
#include "registry/registry.h"
#include "registry/transfer.h"

struct finding {
    struct call call;
    struct http_request *request;
    int32_t id;
    const struct registry_schema *schema;
    bool ok;
    struct error error;
};

static void find(struct call *call)
{
    struct finding *finding = CONTAINER_OF(call, struct finding, call);
    finding->ok = registry_find(finding->request->services->registry, finding->id, &finding->schema,
                                &finding->error);
}

static void answer(struct call *call)
{
    struct finding *finding = CONTAINER_OF(call, struct finding, call);
    struct buffer body = {0};
    if (!finding->ok) {
        http_fail(finding->request, &finding->error);
        return;
    }
    schema_transfer_write(finding->schema, &body);
    http_reply(finding->request, 200, "application/octet-stream", &body);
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
