/* Making and replacing a flow: a worker plans it, its targets are made to fit, and it is stored. */
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/kept.h"
#include "catalog/keying.h"
#include "catalog/names.h"
#include "flows/fit.h"
#include "flows/internal.h"
#include "flows/owner.h"

struct defining {
    struct flow_wish *wish;
    struct flows *flows;
    const char *result;
    struct work planning;
    struct buffer output;
    json_t *plan;
    json_t *inputs;
    json_t *targets;   /* as fit_start takes them */
    struct fit *fit;   /* under way; or NULL */
    bool has_borrowed; /* the present targets */
    struct job_request storing;
};

/* So that they can be made anew. The flow stands still meanwhile, unless this is a dry run. */
static void borrow_targets(struct defining *defining, bool borrows)
{
    struct flow *flow = flows_find(defining->flows, defining->wish->name);
    if (!flow || defining->has_borrowed == borrows)
        return;
    defining->has_borrowed = flow->lends_targets = borrows;
    if (borrows && !defining->wish->is_dry_run)
        job_interrupt(&flow->job);
    graph_link(defining->flows);
}

static void release(struct defining *defining)
{
    borrow_targets(defining, false);
    buffer_free(&defining->output);
    json_decref(defining->plan);
    json_decref(defining->inputs);
    json_decref(defining->targets);
    free(defining);
}

/* `err` is NULL for success. */
static void finish(struct defining *defining, const struct error *err)
{
    struct flow_wish *wish = defining->wish;
    json_t *answer = wish->answer;
    wish->error = err ? *err : (struct error){0};
    release(defining);
    wish->done(wish);
    json_decref(answer);
}

void flow_wish_cancel(struct flow_wish *wish)
{
    struct defining *defining = wish->defining;
    work_cancel(&defining->planning);
    job_request_cancel(&defining->storing);
    if (defining->fit)
        fit_cancel(defining->fit);
    json_decref(wish->answer);
    release(defining);
}

static void on_stored(struct job_request *request)
{
    finish(CONTAINER_OF(request, struct defining, storing),
           request->error.code ? &request->error : NULL);
}

static bool await_storing(struct defining *defining, struct job *job, struct error *err)
{
    defining->storing.done = on_stored;
    return job_set_paused(job, job->is_paused, &defining->storing, err);
}

static struct defining *defining_new(struct scheduler *scheduler, struct flow_wish *wish)
{
    struct defining *defining = wish->defining = mem_alloc(sizeof *defining);
    *defining = (struct defining){.wish = wish,
                                  .flows = scheduler_state(scheduler, &flow_kind),
                                  .inputs = json_array(),
                                  .targets = json_array()};
    return defining;
}

/* ---- Targets ---- */

/* The name of the topic that stands for the same table, if there is one. A new value. */
static json_t *spell_name(const struct flows *flows, const char *name)
{
    struct flat_name flat = {0};
    if (strlen(name) < NAME_BYTES)
        names_split(name, &flat);
    const struct topic *topic = catalog_find_flat(
        flows->services->catalog, (struct identifier){flat.namespace_name, flat.table});
    json_t *spelling = json_string(topic ? topic->name : name);
    topic_release(topic);
    return spelling;
}

static bool add_target(struct defining *defining, json_t *given, json_t *settings,
                       struct error *err)
{
    const char *table = NULL;
    const char *columns = "";
    const char *key = "";
    json_t *own_settings = NULL;
    int is_own = 0;
    if (json_unpack(given, "{s:s, s?s, s?s, s?o, s?b}", "table", &table, "columns", &columns, "key",
                    &key, "settings", &own_settings, "is_own", &is_own) != 0)
        return error_set(err, ERROR_INVALID,
                         "a target needs \"table\", and strings for its "
                         "\"columns\" and \"key\"");
    TRY(catalog_check_name(bytes_of(table), err));
    TRY(owner_check_target(defining->flows, &defining->wish->principal, table, given, settings,
                           err));
    json_t *merged = json_object();
    json_object_update(merged, own_settings);
    json_object_update(merged, settings);
    json_array_append_new(defining->targets,
                          json_pack("{s:o, s:s*, s:s*, s:o, s:o*}", "table",
                                    spell_name(defining->flows, table), "columns",
                                    *columns ? columns : NULL, "key", *key ? key : NULL, "settings",
                                    merged, "is_own", is_own ? json_true() : NULL));
    return true;
}

/* The entry of a row for a target that now fits. `former` is the one that the row had, or NULL. */
static json_t *make_entry(const struct flows *flows, const json_t *target, const json_t *result,
                          json_t *former)
{
    if (json_equal(json_object_get(former, "id"), json_object_get(result, "id")))
        return json_incref(former);
    return json_pack("{s:O, s:I, s:O*, s:O}", "id", json_object_get(result, "id"), "restatements",
                     (json_int_t)graph_restatements(flows, json_text_at(result, "table")), "is_own",
                     json_object_get(target, "is_own"), "had_rows",
                     json_object_get(result, "had_rows"));
}

/* A new object with the names of the tables that the flow would write. */
static json_t *name_targets(const struct defining *defining, const struct flow *former)
{
    json_t *names = json_object();
    const char *topic;
    json_t *target;
    json_object_foreach(former ? flow_get(former, "targets") : NULL, topic, target)
        if (json_object_get(target, "is_added"))
            json_object_set(names, topic, target);
    size_t index;
    json_array_foreach(defining->targets, index, target)
        if (!json_object_get(target, "drops"))
            json_object_set_new(names, json_text_at(target, "table"), json_null());
    return names;
}

static bool check_graph(const struct defining *defining, struct error *err)
{
    const char *name = defining->wish->name;
    json_t *names = name_targets(defining, flows_find(defining->flows, name));
    bool ok = graph_check_cycle(defining->flows, name, defining->inputs, names, err) &&
              (json_object_size(names) <= FLOW_TARGETS_MAX ||
               error_set(err, ERROR_LIMIT, "a job may write %d tables", FLOW_TARGETS_MAX));
    json_decref(names);
    return ok;
}

/* ---- A whole flow ---- */

static const char *kind_of(const json_t *definition)
{
    return json_text_at(definition, "kind");
}

static bool check_settings(const json_t *definition, struct error *err)
{
    static const char *const of_job[] = {"tarn.columns",  "tarn.key",  "tarn.format",
                                         SETTING_TABLE,   SETTING_CDC, SETTING_MIRROR,
                                         SETTING_LOADING, SETTING_FLOW};
    for (size_t i = 0; i < ARRAY_COUNT(of_job); i++) {
        if (json_object_get(json_object_get(definition, "settings"), of_job[i])) {
            error_set(err, ERROR_INVALID, "\"%s\" is not yours to set here", of_job[i]);
            return error_hint(err, "The job decides its table's columns and format. A pipeline "
                                   "takes --key.");
        }
    }
    const json_t *settings = json_object_get(definition, "settings");
    if (json_object_get(definition, "materialized") &&
        (json_object_get(settings, "tarn.merge") || json_object_get(settings, "tarn.sequence")))
        return error_set(err, ERROR_INVALID,
                         "a view's new row replaces the old, so it takes no tarn.merge or "
                         "tarn.sequence");
    return true;
}

/* The same definition means something else once a macro that it calls has changed. Only a new plan
 * can tell. */
static bool may_call_other_macros(const struct defining *defining, const struct flow *flow)
{
    const json_t *expanded = json_object_get(flow_get(flow, "plan"), PLAN_EXPANDED);
    return defining->wish->replaces && expanded &&
           !json_equal(expanded, json_object_get(defining->plan, PLAN_EXPANDED));
}

static bool check_name(struct defining *defining, struct error *err)
{
    const struct flow_wish *wish = defining->wish;
    const struct flows *flows = defining->flows;
    const struct flow *flow = flows_find(flows, wish->name);
    const json_t *present = flow ? flow_get(flow, "definition") : NULL;
    if (flow && !flow_allows(flows->scheduler, wish->name, &wish->principal, RIGHT_ADMIN)) {
        error_set(err, ERROR_FORBIDDEN, "the job \"%s\" is another user's", wish->name);
        return error_hint(err, "Choose another name.");
    }
    if (present ? strcmp(kind_of(present), kind_of(wish->definition)) != 0
                : scheduler_has(flows->scheduler, wish->name)) {
        error_set(err, ERROR_EXISTS, "\"%s\" is another kind of job", wish->name);
        return error_hint(err, "Choose another name.");
    }
    if (!flow && flows->count == FLOWS_MAX) {
        error_set(err, ERROR_LIMIT, "a node may have %d pipelines, routes, views and checks",
                  FLOWS_MAX);
        return error_hint(err, "Drop one with `tarn jobs drop NAME`.");
    }
    bool is_same =
        flow && json_equal(present, wish->definition) && !may_call_other_macros(defining, flow);
    defining->result = is_same ? "unchanged" : flow ? "replaced" : "created";
    if (!flow || is_same || wish->replaces || wish->is_dry_run)
        return true;
    error_set(err, ERROR_EXISTS, "the job \"%s\" has another definition", wish->name);
    return error_hint(err, "Add --replace to change it.");
}

static const char *source_of(const struct defining *defining)
{
    return json_text_at(defining->plan, "source")
               ? json_string_value(json_array_get(defining->inputs, 0))
               : NULL;
}

static bool restarts(const struct defining *defining)
{
    return json_is_true(json_object_get(defining->plan, "restarts"));
}

/* A job deletes each changed key that its query gives no row for, even if another's does. */
static bool check_no_rival(const struct defining *defining, struct error *err)
{
    const struct flows *flows = defining->flows;
    const char *source = source_of(defining);
    const struct topic *topic =
        source ? catalog_find(flows->services->catalog, bytes_of(source)) : NULL;
    bool is_keyed = topic && settings_is_keyed(&topic->settings);
    topic_release(topic);
    const char *table = json_text_at(json_array_get(defining->targets, 0), "table");
    for (size_t i = 0; is_keyed && table && i < flows->count; i++) {
        const struct flow *other = flows->all[i];
        if (strcmp(other->job.name, defining->wish->name) == 0 ||
            !json_equal(flow_get(other, "source"), json_array_get(defining->inputs, 0)) ||
            !json_object_get(flow_get(other, "targets"), table))
            continue;
        error_set(err, ERROR_INVALID,
                  "the job \"%s\" writes the keys of \"%s\" to \"%s\" too, and each job would "
                  "delete the other's rows",
                  other->job.name, source, table);
        return error_hint(err, "Make them one query, with OR and CASE, or write to another table.");
    }
    return true;
}

/* What may have changed while it was planned is checked again before it is stored. */
static bool check_plan(struct defining *defining, struct error *err)
{
    const struct flow_wish *wish = defining->wish;
    TRY(owner_check_reach(defining->flows, &wish->principal, wish->definition, defining->inputs,
                          err));
    TRY(check_name(defining, err) && check_graph(defining, err) && check_no_rival(defining, err));
    const struct flow *former = flows_find(defining->flows, defining->wish->name);
    const char *had = former ? json_string_value(flow_get(former, "source")) : NULL;
    const char *has = source_of(defining);
    if (!former || restarts(defining) || strcmp(had ? had : "", has ? has : "") == 0)
        return true;
    error_set(err, ERROR_INVALID, "the job \"%s\" has its position in \"%s\", and cannot keep it",
              former->job.name, had ? had : "no table");
    return error_hint(err, "Drop it with `tarn jobs drop %s`, and make it again.",
                      former->job.name);
}

static void set_answer(struct defining *defining, const json_t *plan, json_t *targets)
{
    struct flow_wish *wish = defining->wish;
    wish->answer = json_pack("{s:s, s:s, s:s, s:b, s:s?, s:s?, s:o}", "name", wish->name, "kind",
                             kind_of(wish->definition), "result", defining->result, "dry_run",
                             wish->is_dry_run, "source", json_text_at(plan, "source"), "mode",
                             json_text_at(plan, "mode"), "targets",
                             targets ? json_incref(targets) : json_array());
}

/* True if one of its own has rows from before, or a rerun was ordered for other tables. */
static bool store_targets(struct defining *defining, struct flow *flow, const json_t *results)
{
    json_t *former = flow_get(flow, "targets");
    json_t *entries = name_targets(defining, flow);
    bool must_rerun = false;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *target = json_array_get(defining->targets, i);
        const char *table = json_text_at(target, "table");
        if (json_object_get(target, "drops"))
            continue;
        json_t *entry = make_entry(flow->flows, target, json_array_get(results, i),
                                   json_object_get(former, table));
        json_object_set_new(entries, table, entry);
        must_rerun |=
            json_object_get(entry, "is_own") && json_is_true(json_object_get(entry, "had_rows"));
    }
    if (!json_equal(former, entries)) {
        json_array_clear(flow->checkpoints);
        json_array_clear(flow->recent);
        must_rerun |= flow_get(flow, "rewind") != NULL;
    }
    graph_leave_targets(flow, entries);
    json_object_set_new(flow->row, "targets", entries);
    return must_rerun;
}

static void keep_start(json_t *plan, const json_t *former)
{
    json_object_del(plan, "start");
    if (json_object_get(former, "start"))
        json_object_set(plan, "start", json_object_get(former, "start"));
}

static bool store(struct defining *defining, json_t *results, struct error *err)
{
    struct flows *flows = defining->flows;
    const struct flow_wish *wish = defining->wish;
    struct flow *flow = flows_find(flows, wish->name);
    const char *source = source_of(defining);
    bool is_new = !flow;
    if (is_new)
        flow = flows_add(flows, wish->name);
    else
        keep_start(defining->plan, flow_get(flow, "plan"));
    job_restart(&flow->job);
    owner_set(flow, &wish->principal);
    json_object_del(flow->row, "is_done");
    json_object_del(flow->row, "source");
    if (!json_equal(json_object_get(flow_get(flow, "definition"), "on"),
                    json_object_get(wish->definition, "on")))
        json_object_del(flow->row, "released");
    json_object_update_new(flow->row, json_pack("{s:O, s:O, s:O, s:s*}", "definition",
                                                wish->definition, "plan", defining->plan, "inputs",
                                                defining->inputs, "source", source));
    if (is_new)
        graph_accept_source(flow);
    bool must_rerun = store_targets(defining, flow, results);
    graph_link(flows);
    if (must_rerun || (!is_new && restarts(defining)))
        rerun_everything(flow);
    position_appraise(flow);
    relay_tick(flow);
    return await_storing(defining, &flow->job, err);
}

static void on_fitted(void *context, json_t *results, const struct error *failure)
{
    struct defining *defining = context;
    struct error err;
    defining->fit = NULL;
    bool ok = !(failure && failure->code);
    if (!ok || !check_plan(defining, &err)) {
        finish(defining, ok ? &err : failure);
        return;
    }
    set_answer(defining, defining->plan, results);
    if (defining->wish->is_dry_run)
        finish(defining, NULL);
    else if (!store(defining, results, &err))
        finish(defining, &err);
}

static void add_input(struct defining *defining, const char *name)
{
    if (!name)
        return;
    json_t *spelling = spell_name(defining->flows, name);
    bool is_known = false;
    for (size_t i = 0; i < json_array_size(defining->inputs); i++)
        is_known |= json_equal(json_array_get(defining->inputs, i), spelling);
    if (!is_known)
        json_array_append(defining->inputs, spelling);
    json_decref(spelling);
}

static void drop_former_own(struct defining *defining)
{
    const struct flow *former = flows_find(defining->flows, defining->wish->name);
    json_t *kept = name_targets(defining, former);
    const char *topic;
    const json_t *entry;
    json_object_foreach(former ? flow_get(former, "targets") : NULL, topic, entry)
        if (json_object_get(entry, "is_own") && !json_object_get(kept, topic))
            json_array_append_new(defining->targets,
                                  json_pack("{s:s, s:b}", "table", topic, "drops", true));
    json_decref(kept);
}

static bool read_plan(struct defining *defining, struct error *err)
{
    defining->plan = json_loads(buffer_string(&defining->output), 0, NULL);
    if (!json_is_object(defining->plan))
        return error_set(err, ERROR_PROTOCOL, "the worker's answer cannot be read");
    add_input(defining, json_text_at(defining->plan, "source"));
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(defining->plan, "reads"), index, item)
        add_input(defining, json_string_value(item));
    json_t *settings = json_object_get(defining->wish->definition, "settings");
    json_array_foreach(json_object_get(defining->plan, "targets"), index, item)
        TRY(add_target(defining, item, index == 0 ? settings : NULL, err));
    json_array_foreach(defining->targets, index, item)
        json_object_set_new(item, "may_remake", json_true());
    drop_former_own(defining);
    return true;
}

static void start_fit(struct defining *defining, fit_done *done)
{
    const struct flows *flows = defining->flows;
    defining->fit = fit_start(flows->scheduler, flows->services, defining->wish->name,
                              defining->targets, defining->wish->is_dry_run, done, defining);
}

static bool is_unchanged(const struct defining *defining)
{
    return strcmp(defining->result, "unchanged") == 0 && !defining->wish->is_dry_run;
}

static bool keep_job(struct defining *defining, struct error *err)
{
    struct flow *flow = flows_find(defining->flows, defining->wish->name);
    const struct flow_wish *wish = defining->wish;
    TRY(!wish->replaces || owner_check(flow, &wish->principal, err));
    if (wish->replaces && owner_set(flow, &wish->principal)) {
        defining->result = "replaced";
        job_restart(&flow->job);
    }
    set_answer(defining, flow_get(flow, "plan"), NULL);
    return await_storing(defining, &flow->job, err);
}

static void on_planned(struct work *work)
{
    struct defining *defining = CONTAINER_OF(work, struct defining, planning);
    struct error err = work->error;
    if (err.code || !read_plan(defining, &err) || !check_plan(defining, &err)) {
        finish(defining, &err);
    } else if (is_unchanged(defining)) {
        if (!keep_job(defining, &err))
            finish(defining, &err);
    } else if (json_array_size(defining->targets) == 0) {
        on_fitted(defining, NULL, NULL);
    } else {
        borrow_targets(defining, restarts(defining));
        start_fit(defining, on_fitted);
    }
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct defining, planning)->output, piece.data, piece.size);
}

/* SQL's "default.t" is the topic "t", which is the only name that the worker's routes know. */
static void spell_tables(const struct flows *flows, json_t *definition)
{
    static const char *const members[] = {"from", "on", "into"};
    for (size_t i = 0; i < ARRAY_COUNT(members); i++) {
        const char *name = json_text_at(definition, members[i]);
        if (name)
            json_object_set_new(definition, members[i], spell_name(flows, name));
    }
}

/* Before the plan, which would tell of tables that the user may not know. */
static bool check_named(const struct defining *defining, struct error *err)
{
    const struct flow_wish *wish = defining->wish;
    json_t *inputs = json_pack("[O*O*]", json_object_get(wish->definition, "from"),
                               json_object_get(wish->definition, "on"));
    const char *into = json_text_at(wish->definition, "into");
    bool ok =
        owner_check_reach(defining->flows, &wish->principal, wish->definition, inputs, err) &&
        (!into || owner_check_target(defining->flows, &wish->principal, into, NULL, NULL, err));
    json_decref(inputs);
    return ok;
}

static bool begin_defining(struct defining *defining, struct workers *workers, struct error *err)
{
    const struct flow_wish *wish = defining->wish;
    spell_tables(defining->flows, wish->definition);
    TRY(job_check_name(wish->name, err) && check_settings(wish->definition, err) &&
        check_name(defining, err));
    TRY(check_named(defining, err));
    if (is_unchanged(defining))
        return keep_job(defining, err);
    json_t *order = flows_order(defining->flows, "plan", wish->name, wish->definition);
    char *input = json_dumps(order, JSON_COMPACT);
    defining->planning = (struct work){.output = on_output, .done = on_planned};
    bool ok = auth_submit(defining->flows->services->auth, &wish->principal, workers, WORK_FLOW,
                          bytes_of(input), &defining->planning, err);
    json_decref(order);
    free(input);
    return ok;
}

void flow_define(struct scheduler *scheduler, struct workers *workers, struct flow_wish *wish)
{
    struct defining *defining = defining_new(scheduler, wish);
    struct error err;
    if (!begin_defining(defining, workers, &err))
        finish(defining, &err);
}

/* ---- One more target ---- */

static bool store_added(struct defining *defining, const json_t *result, struct error *err)
{
    struct job *job = NULL;
    TRY(flow_find(defining->flows->scheduler, defining->wish->name, &job, err) &&
        flow_check_session(job, err) && check_graph(defining, err));
    const char *table = json_text_at(result, "table");
    json_t *former = json_object_get(flow_targets(job), table);
    json_t *entry =
        make_entry(defining->flows, json_array_get(defining->targets, 0), result, former);
    if (!former || json_object_get(former, "is_added"))
        json_object_set_new(entry, "is_added", json_true());
    /* A replacement has made it anew, and was then cut short. */
    bool has_lost_rows = former && entry != former;
    json_object_set_new(flow_targets(job), table, entry);
    graph_link(defining->flows);
    if (has_lost_rows)
        rerun_everything(flow_of(job));
    relay_tick(flow_of(job));
    defining->wish->answer = json_pack("{s:O}", "id", json_object_get(result, "id"));
    return await_storing(defining, job, err);
}

static void on_added(void *context, json_t *results, const struct error *failure)
{
    struct defining *defining = context;
    struct error err = *failure;
    defining->fit = NULL;
    if (!results || !store_added(defining, json_array_get(results, 0), &err))
        finish(defining, &err);
}

static bool begin_adding(struct defining *defining, struct error *err)
{
    struct job *job = NULL;
    TRY(flow_find(defining->flows->scheduler, defining->wish->name, &job, err));
    const struct flow *flow = flow_of(job);
    json_array_extend(defining->inputs, flow_get(flow, "inputs"));
    TRY(add_target(defining, defining->wish->definition, NULL, err));
    /* One that it has keeps the settings that it has by now. */
    json_t *target = json_array_get(defining->targets, 0);
    const char *table = json_text_at(target, "table");
    if (!json_object_get(flow_targets(job), table)) {
        json_t *settings = json_object_get(flow_get(flow, "definition"), "settings");
        TRY(owner_check_target(flow->flows, &defining->wish->principal, table, target, settings,
                               err));
        json_object_update(json_object_get(target, "settings"), settings);
    }
    return check_graph(defining, err);
}

void flow_add_target(struct scheduler *scheduler, struct flow_wish *wish)
{
    struct defining *defining = defining_new(scheduler, wish);
    struct error err;
    if (begin_adding(defining, &err))
        start_fit(defining, on_added);
    else
        finish(defining, &err);
}
