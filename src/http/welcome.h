/* welcome.h: a request with records waits until the stream has room for them. Call on the loop. */
#pragma once

#include "http/request.h"

/* Then does as runtime_call, with no on_cancel. A request that is cancelled sooner is failed. */
void welcome_call(struct http_request *request, struct call *call, void (*work)(struct call *call),
                  void (*done)(struct call *call));
