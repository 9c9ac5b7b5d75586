/* routes.h: the one table of what the port serves. A route under /api/v1 is also described in
 * openapi.json. */
#pragma once

#include "http/guard.h"
#include "http/request.h"

enum http_body {
    HTTP_BODY_NONE,  /* one that is sent anyway is held to the limit for JSON, and ignored */
    HTTP_BODY_JSON,  /* up to http.max-body-bytes */
    HTTP_BODY_LINES, /* up to HTTP_LINES_BYTES_MAX */
};

enum {
    HTTP_LINES_BYTES_MAX = 16 << 20,
};

struct http_route {
    const char *method;  /* a GET route also answers HEAD, where no HEAD route comes before it */
    const char *pattern; /* a segment in braces matches any that is not empty: see http_param */
    enum http_body body;
    enum http_guard guard;
    void (*handle)(struct http_request *request);
};

extern const struct http_route http_routes[];
extern const size_t http_route_count;
