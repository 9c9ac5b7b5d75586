/* relay.h: passes a worker's answer on as a request's, at the client's pace. Call on the loop. */
#pragma once

#include "http/request.h"

struct relay_form {
    const char *kind; /* of work */
    const char *content_type;
    /* For a failure after the status has gone out: what precedes the member "error", which "}" and
     * a line feed follow. */
    const char *before_error;
    bool is_untimed; /* as in `struct work` */
};

/* Finishes the request. `form` must outlive it. */
void relay_start(struct http_request *request, const struct relay_form *form, struct bytes input);
