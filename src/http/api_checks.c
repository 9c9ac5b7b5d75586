/* POST checks/NAME/release. */
#include "flows/flows.h"
#include "http/handlers.h"
#include "table/inputs.h"

struct release {
    struct job_request storing;
    struct http_request *request;
    int64_t until_ms;
};

static void on_stored(struct job_request *storing)
{
    const struct release *release = CONTAINER_OF(storing, struct release, storing);
    struct http_request *request = release->request;
    if (storing->error.code)
        http_fail(request, &storing->error);
    else
        http_reply_json(request, 200,
                        json_pack("{s:s, s:o}", "name", http_param(request, "name"), "released_ms",
                                  watermark_time_json(release->until_ms)));
}

static void cancel(struct http_request *request)
{
    job_request_cancel(request->state);
    http_fail_cancelled(request);
}

void api_release_check(struct http_request *request)
{
    struct release *release = request->state = arena_alloc(&request->arena, 1, sizeof *release);
    *release = (struct release){.storing.done = on_stored, .request = request};
    struct job *job = NULL;
    struct error err;
    if (flow_find(request->services->scheduler, http_param(request, "name"), &job, &err) &&
        flow_release(job, &release->storing, &release->until_ms, &err))
        request->on_cancel = cancel;
    else
        http_fail(request, &err);
}
