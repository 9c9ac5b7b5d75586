#include "jobs/flow/step.h"

#include "iceberg/json.h"
#include "jobs/flow/check/check.h"
#include "jobs/flow/feed/feed.h"
#include "jobs/flow/run.h"

static const struct flow_operator *const operators[] = {
    &pipeline_operator,
    &view_operator,
    &route_operator,
};

static const struct flow_operator *find_operator(const json_t *definition)
{
    const char *kind = json_text_at(definition, "kind");
    if (json_is_true(json_object_get(definition, "batch")))
        return &pipeline_once_operator;
    if (kind && strcmp(kind, FLOW_CHECK) == 0)
        return check_operator_for(definition);
    for (size_t i = 0; kind && i < ARRAY_COUNT(operators); i++)
        if (strcmp(operators[i]->kind, kind) == 0)
            return operators[i];
    return NULL;
}

static bool answer_plan(struct flow *flow, struct error *err)
{
    json_t *start = NULL;
    TRY(!flow->topic ||
        feed_find_start(flow, json_text_at(flow->definition, "since"), &start, err));
    if (start)
        json_object_set_new(flow->plan, "start", start);
    return job_answer(flow->site, flow->plan, err);
}

static bool answer_ending(const struct flow *flow, struct error *err)
{
    json_t *answer = json_pack("{s:s}", "summary", flow->ending);
    bool ok = job_answer(flow->site, answer, err);
    json_decref(answer);
    return ok;
}

static bool run_once(struct flow_run *run, bool *is_over, struct error *err)
{
    struct flow *flow = &run->flow;
    const char *task = json_text_at(flow->order, "task");
    TRY(flow_run_plan(run, err));
    *is_over = true;
    if (task && strcmp(task, "plan") == 0)
        return answer_plan(flow, err);
    TRY(flow_run_follow(run, err) || flow->is_outdated);
    *is_over = flow->ending != NULL;
    return !*is_over || answer_ending(flow, err);
}

bool job_flow(const struct job_site *site, struct sql_engine *engine, struct bytes input,
              struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    const struct flow_operator *kind = find_operator(json_object_get(order, "definition"));
    bool ok = kind || error_set(err, ERROR_PROTOCOL, "the order for a flow cannot be read");
    for (bool is_over = false; ok && !is_over;) {
        struct flow_run run = {.flow = {.site = site, .engine = engine, .order = order},
                               .kind = kind};
        ok = run_once(&run, &is_over, err);
        flow_run_end(&run);
    }
    json_decref(order);
    return ok;
}
