#include "http/sql.h"

#include <stdlib.h>

#include "workers/workers.h"

struct query {
    struct work work;
    struct http_request *request;
    bool streaming; /* the status has gone out */
};

/* After the status, the error can only close the document. The connection is cut as well, so that
 * a client which overlooks the member cannot take part of the rows for all of them. */
static void fail(struct query *query, const struct error *err)
{
    if (!query->streaming) {
        http_fail(query->request, err);
        return;
    }
    json_t *body = http_error_json(err);
    char *object = json_dumps(body, JSON_COMPACT);
    http_stream_write(query->request, bytes_of("\n],"));
    http_stream_write(query->request, bytes_of(object + 1));
    http_stream_write(query->request, bytes_of("\n"));
    free(object);
    json_decref(body);
    http_stream_end(query->request, false);
}

static void on_output(struct work *work, struct bytes piece)
{
    struct query *query = CONTAINER_OF(work, struct query, work);
    if (!query->streaming)
        http_stream_begin(query->request, HTTP_JSON);
    query->streaming = true;
    if (!http_stream_write(query->request, piece))
        work_pause(work);
}

static void on_done(struct work *work)
{
    struct query *query = CONTAINER_OF(work, struct query, work);
    if (work->error.code == ERROR_NONE && !query->streaming)
        error_format(&work->error, ERROR_IO, "the worker gave no answer");
    if (work->error.code == ERROR_NONE)
        http_stream_end(query->request, true);
    else
        fail(query, &work->error);
}

static void on_drain(struct http_request *request)
{
    struct query *query = request->state;
    work_resume(&query->work);
}

static void on_cancel(struct http_request *request)
{
    struct query *query = request->state;
    work_cancel(&query->work);
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "the query was cancelled, as the node is stopping");
    fail(query, &err);
}

static bool check_body(struct http_request *request, struct error *err)
{
    static const char *const members[] = {"query", "explain", "time_zone", NULL};
    json_t *body = NULL;
    TRY(http_body_object(request, members, &body, err));
    const char *text = NULL;
    int explain = 0;
    if (json_unpack(body, "{s:s, s?b, s?s}", "query", &text, "explain", &explain, "time_zone",
                    &text) == 0)
        return true;
    error_set(err, ERROR_INVALID,
              "\"query\" must be a string; \"explain\", if given, a boolean, and \"time_zone\" a "
              "string");
    return error_hint(err, "Send a body such as {\"query\": \"SELECT count(*) FROM clicks\"}.");
}

void sql_handle(struct http_request *request)
{
    struct query *query = arena_alloc(&request->arena, 1, sizeof *query);
    *query = (struct query){.work = {.output = on_output, .done = on_done}, .request = request};
    struct error err;
    if (!check_body(request, &err) ||
        !workers_submit(request->services->workers, "sql", buffer_bytes(&request->body),
                        &query->work, &err)) {
        http_fail(request, &err);
        return;
    }
    request->state = query;
    request->on_cancel = on_cancel;
    request->on_drain = on_drain;
}
