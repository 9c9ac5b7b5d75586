/* POST tables/T/rewrites: a worker hands in a compaction. */
#include "http/handlers.h"
#include "http/table_call.h"
#include "table/rewrite.h"

static void on_committed(struct http_request *request, struct table_request *result)
{
    if (table_call_failed(request, result))
        return;
    buffer_byte(&result->rows, '\n');
    http_reply(request, 200, HTTP_JSON, &result->rows);
}

static bool read_uri(struct http_request *request, const char **out, struct error *err)
{
    json_t *body = NULL;
    TRY(http_body_object(request, (const char *const[]){"uri", NULL}, &body, err));
    *out = json_string_value(json_object_get(body, "uri"));
    if (*out)
        return true;
    error_format(err, ERROR_INVALID,
                 "a rewrite needs \"uri\", the stored object that describes it");
    return error_hint(err, "This route is for workers. To compact a table, run tarn compact.");
}

void api_commit_rewrite(struct http_request *request)
{
    struct error err;
    const char *uri = NULL;
    if (!read_uri(request, &uri, &err)) {
        http_fail(request, &err);
        return;
    }
    const struct topic *topic = request_find_table(request);
    struct table_request *call =
        topic ? table_call_new(request, topic->id, NULL, on_committed) : NULL;
    if (call)
        tables_rewrite(request->services->tables, topic->id, uri, call);
}
