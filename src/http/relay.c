#include "http/relay.h"

#include <stdlib.h>

#include "auth/auth.h"
#include "http/exchange.h"
#include "workers/workers.h"

struct relay {
    struct work work;
    struct http_request *request;
    const struct relay_form *form;
    bool streaming; /* the status has gone out */
};

/* After the status, the error can only close the document. The connection is cut as well, so that
 * a client which overlooks the member cannot take part of the rows for all of them. */
static void fail(struct relay *relay, const struct error *err)
{
    if (!relay->streaming) {
        http_fail(relay->request, err);
        return;
    }
    json_t *body = http_error_json(err);
    char *object = json_dumps(body, JSON_COMPACT);
    http_stream_write(relay->request, bytes_of(relay->form->before_error));
    http_stream_write(relay->request, bytes_of(object + 1));
    http_stream_write(relay->request, bytes_of("\n"));
    free(object);
    json_decref(body);
    http_stream_end(relay->request, false);
}

static void on_output(struct work *work, struct bytes piece)
{
    struct relay *relay = CONTAINER_OF(work, struct relay, work);
    if (!relay->streaming)
        http_stream_begin(relay->request, relay->form->content_type);
    relay->streaming = true;
    if (!http_stream_write(relay->request, piece))
        work_pause(work);
}

static void on_done(struct work *work)
{
    struct relay *relay = CONTAINER_OF(work, struct relay, work);
    if (work->error.code == ERROR_NONE && !relay->streaming)
        error_format(&work->error, ERROR_IO, "the worker gave no answer");
    if (work->error.code == ERROR_NONE)
        http_stream_end(relay->request, true);
    else
        fail(relay, &work->error);
}

static void on_drain(struct http_request *request)
{
    struct relay *relay = request->state;
    work_resume(&relay->work);
}

static void on_cancel(struct http_request *request)
{
    struct relay *relay = request->state;
    work_cancel(&relay->work);
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "the request was cancelled, as the node is stopping");
    const struct exchange *exchange = exchange_of(request);
    fail(relay, exchange->refusal_status ? &exchange->refusal : &err);
}

void relay_start(struct http_request *request, const struct relay_form *form, struct bytes input)
{
    struct relay *relay = arena_alloc(&request->arena, 1, sizeof *relay);
    *relay = (struct relay){
        .work = {.output = on_output, .done = on_done, .is_untimed = form->is_untimed},
        .request = request,
        .form = form};
    struct error err;
    if (!auth_submit(request->services->auth, &request->principal, request->services->workers,
                     form->kind, input, &relay->work, &err)) {
        http_fail(request, &err);
        return;
    }
    request->state = relay;
    request->on_cancel = on_cancel;
    request->on_drain = on_drain;
}
