/* POST tables/T/lookup: rows by key. */
#include "http/handlers.h"
#include "http/table_call.h"

static void on_found(struct http_request *request, struct table_request *result)
{
    if (table_read_failed(request, result))
        return;
    buffer_byte(&result->rows, '\n');
    http_reply(request, 200, HTTP_JSON, &result->rows);
}

static void on_found_packed(struct http_request *request, struct table_request *result)
{
    if (!table_read_failed(request, result))
        http_reply(request, 200, "application/octet-stream", &result->rows);
}

void api_look_up(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    if (!topic || request_refuses_loading(request, topic))
        return;
    bool is_packed = false;
    struct error err;
    if (!http_query_flag(request, "packed", &is_packed, &err)) {
        http_fail(request, &err);
        return;
    }
    /* The table may read the keys after the request has gone, so the call holds a copy. */
    size_t size = request->body.size;
    json_t *keys = json_stringn_nocheck(buffer_string(&request->body), size);
    struct table_request *call =
        table_call_new(request, topic->id, keys, is_packed ? on_found_packed : on_found);
    if (call)
        tables_lookup(request->services->tables, topic->id,
                      bytes_make(json_string_value(keys), size), is_packed, call);
    json_decref(keys);
}
