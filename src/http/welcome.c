#include "http/welcome.h"

#include "http/exchange.h"
#include "stream/stream.h"

struct welcome {
    struct stream_waiter waiter;
    struct http_request *request;
    struct call *call;
    void (*work)(struct call *call);
    void (*done)(struct call *call);
};

static void stop_waiting(struct http_request *request)
{
    stream_cancel_waiter(request->services->stream, &exchange_of(request)->welcome->waiter);
    http_fail_cancelled(request);
}

static void ask(struct stream_waiter *waiter)
{
    struct welcome *welcome = CONTAINER_OF(waiter, struct welcome, waiter);
    const struct http_services *services = welcome->request->services;
    bool is_welcome = stream_may_produce(services->stream, waiter);
    welcome->request->on_cancel = is_welcome ? NULL : stop_waiting;
    if (is_welcome)
        runtime_call(services->runtime, welcome->call, welcome->work, welcome->done);
}

void welcome_call(struct http_request *request, struct call *call, void (*work)(struct call *call),
                  void (*done)(struct call *call))
{
    struct welcome *welcome = arena_alloc(&request->arena, 1, sizeof *welcome);
    *welcome = (struct welcome){{.wake = ask}, request, call, work, done};
    exchange_of(request)->welcome = welcome;
    ask(&welcome->waiter);
}
