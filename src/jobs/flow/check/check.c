#include "jobs/flow/check/check.h"

#include "iceberg/json.h"
#include "jobs/flow/check/webhook.h"

static bool runs_on_each(const json_t *definition, const char *unit)
{
    const char *each = json_text_at(definition, "each");
    return strcmp(each ? each : "batch", unit) == 0;
}

const struct flow_operator *check_operator_for(const json_t *definition)
{
    return runs_on_each(definition, "partition") ? &check_partitions_operator
                                                 : &check_batches_operator;
}

bool check_begin_plan(struct flow *flow, const char *when, struct error *err)
{
    const json_t *definition = flow->definition;
    if (!runs_on_each(definition, "batch") && !runs_on_each(definition, "partition")) {
        error_set(err, ERROR_INVALID, "a check cannot run on each \"%.40s\"",
                  json_text_at(definition, "each"));
        return error_hint(err, "Give --each batch or --each partition.");
    }
    const char *url = json_text_at(definition, "webhook");
    struct buffer shown = {0};
    TRY(!url || webhook_check_url(url, &shown, err));
    if (url)
        json_object_set_new(flow->plan, "webhook", json_string(buffer_string(&shown)));
    json_object_set_new(
        flow->plan, "mode",
        json_sprintf("%s; a failure %s%s%s", when,
                     json_object_get(definition, "hold") ? "holds readiness back" : "warns",
                     url ? ", and is posted to " : "", buffer_string(&shown)));
    buffer_free(&shown);
    return true;
}
