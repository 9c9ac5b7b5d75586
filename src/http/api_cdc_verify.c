/* POST cdc/NAME/verify: a worker of its own compares the job's tables with their source. */
#include <stdlib.h>

#include "cdc/captures.h"
#include "http/handlers.h"
#include "http/relay.h"
#include "scheduler/kind.h"

static bool make_order(struct http_request *request, json_t **out, struct error *err)
{
    json_t *body = NULL;
    struct job *job = NULL;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, (const char *const[]){"tables", "repair", NULL}, &body, err) &&
        capture_find(request->services->scheduler, http_param(request, "name"), &job, err));
    json_t *globs = json_object_get(body, "tables");
    int repairs = 0;
    bool is_valid =
        json_unpack(body, "{s?b}", "repair", &repairs) == 0 && (!globs || json_is_array(globs));
    for (size_t i = 0; i < json_array_size(globs); i++)
        is_valid &= json_is_string(json_array_get(globs, i));
    if (!is_valid)
        return error_set(err, ERROR_INVALID,
                         "\"tables\" must be a list of patterns, and \"repair\" true or false");
    if (job->is_paused) {
        error_set(err, ERROR_CONFLICT, "the job is paused, so its tables are behind");
        return error_hint(err, "`tarn jobs resume %s` first.", job->name);
    }
    *out = capture_order(job, "verify");
    json_object_update_new(*out, json_pack("{s:O*, s:b}", "only", globs, "repair", repairs));
    return true;
}

void api_verify_cdc(struct http_request *request)
{
    static const struct relay_form form = {"cdc", HTTP_JSON, "\n{", .is_untimed = true};
    json_t *order = NULL;
    struct error err;
    if (!make_order(request, &order, &err)) {
        http_fail(request, &err);
        return;
    }
    char *input = json_dumps(order, JSON_COMPACT);
    relay_start(request, &form, bytes_of(input));
    free(input);
    json_decref(order);
}
