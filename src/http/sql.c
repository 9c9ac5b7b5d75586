#include "http/sql.h"

#include <stdlib.h>

#include "catalog/catalog.h"
#include "http/relay.h"

#define ARROW_STREAM "application/vnd.apache.arrow.stream"

static bool read_body(struct http_request *request, json_t **out, struct error *err)
{
    static const char *const members[] = {"query", "explain", "time_zone", "at", "tag", NULL};
    TRY(http_body_object(request, members, out, err));
    const char *text = NULL;
    const char *at = NULL;
    const char *tag = NULL;
    int explain = 0;
    if (json_unpack(*out, "{s:s, s?b, s?s, s?s, s?s}", "query", &text, "explain", &explain,
                    "time_zone", &text, "at", &at, "tag", &tag) == 0)
        return !at || !tag || error_set(err, ERROR_INVALID, "\"at\" does not go with \"tag\"");
    error_set(err, ERROR_INVALID,
              "\"query\" must be a string; \"explain\", if given, a boolean, and \"time_zone\", "
              "\"at\" and \"tag\" strings");
    return error_hint(err, "Send a body such as {\"query\": \"SELECT count(*) FROM clicks\"}.");
}

void sql_handle(struct http_request *request)
{
    static const struct relay_form form = {"sql", HTTP_JSON, "\n],", false};
    static const struct relay_form arrow_form = {"sql", ARROW_STREAM, "\n{", false};
    const char *accepted = http_header(request, "Accept");
    bool is_arrow = accepted && strcasestr(accepted, ARROW_STREAM);
    struct error err;
    json_t *body = NULL;
    if (!read_body(request, &body, &err)) {
        http_fail(request, &err);
        return;
    }
    const json_t *defaults = catalog_node_defaults(request->services->catalog);
    json_object_set_new(body, "table_zone",
                        json_deep_copy(json_object_get(defaults, "tarn.time-zone")));
    json_object_set_new(body, "arrow", json_boolean(is_arrow));
    char *input = json_dumps(body, JSON_COMPACT);
    relay_start(request, is_arrow ? &arrow_form : &form, bytes_of(input));
    free(input);
}
