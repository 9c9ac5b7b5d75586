/* POST tables/T/hold. */
#include "http/handlers.h"
#include "http/lull.h"
#include "http/table_call.h"
#include "table/edit.h"

static void on_held(struct http_request *request, struct table_request *result)
{
    if (table_call_failed(request, result))
        return;
    json_int_t held_ms = tables_held_ms(request->services->tables, result->topic_id);
    http_reply_json(
        request, 200,
        json_pack("{s:s, s:I}", "name", http_param(request, "topic"), "held_ms", held_ms));
}

static bool read_duration(struct http_request *request, int64_t *out, struct error *err)
{
    json_t *body = NULL;
    TRY(http_body_object(request, (const char *const[]){"duration_ms", NULL}, &body, err));
    const json_t *duration = json_object_get(body, "duration_ms");
    *out = json_integer_value(duration);
    if (json_is_integer(duration) && *out >= 0 && *out <= HOLD_MS_MAX)
        return true;
    error_format(err, ERROR_INVALID, "a hold needs \"duration_ms\", of at most %d hours",
                 HOLD_MS_MAX / 3600000);
    return error_hint(err, "Give a whole number of milliseconds; 0 ends a hold.");
}

void api_hold_table(struct http_request *request)
{
    struct error err;
    int64_t duration_ms = 0;
    if (!read_duration(request, &duration_ms, &err)) {
        http_fail(request, &err);
        return;
    }
    const struct topic *topic = request_find_table(request);
    if (!topic || lull_defers(request, topic->id))
        return;
    struct table_request *call = table_call_new(request, topic->id, NULL, on_held);
    if (call)
        tables_hold(request->services->tables, topic->id, duration_ms, call);
}
