#include "http/sql.h"

#include "http/relay.h"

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
    static const struct relay_form form = {"sql", HTTP_JSON, "\n],"};
    struct error err;
    if (check_body(request, &err))
        relay_start(request, &form, buffer_bytes(&request->body));
    else
        http_fail(request, &err);
}
