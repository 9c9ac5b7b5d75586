/* The operator of a materialized view: chooses how it is kept, and passes the loop's calls on.
 *
 * Its plan also has "sql", with the macros as they then were; "is_incremental"; and if not, "why".
 */
#include "catalog/units.h"
#include "flows/definition.h"
#include "flows/work.h"
#include "iceberg/json.h"
#include "jobs/flow/view/grouping.h"
#include "jobs/flow/view/projection.h"
#include "jobs/flow/view/refresh.h"
#include "sql/shortcut/basis.h"

struct materialized {
    struct survey survey;
    struct syntax syntax;
    struct result result; /* the query's columns */
    struct rollup rollup;
    struct outlet outlet;
    struct terms terms;
    struct grouping grouping;
    struct refresh refresh;
};

/* NULL in the task that makes it. */
static const json_t *stored_plan(const struct flow *flow)
{
    return json_object_get(flow->order, "plan");
}

static bool has_groups(const struct materialized *view)
{
    return !view->survey.obstacle && view->rollup.is_grouped;
}

/* A view that was defined as incremental has a source and a state, and so cannot change its way. */
static bool check_way(const struct materialized *view, const struct flow *flow, struct error *err)
{
    if (!view->survey.obstacle ||
        !json_is_true(json_object_get(stored_plan(flow), "is_incremental")))
        return true;
    error_set(err, ERROR_INVALID, "the view can no longer be kept incrementally: %s",
              view->survey.obstacle);
    return error_hint(err, "Undo that change of its source, or drop the view and define it again.");
}

/* The node knows a job's inputs from its stored plan, and passes on the readiness of just those. */
static bool check_reads(const struct flow *flow, struct error *err)
{
    const json_t *known = json_object_get(stored_plan(flow), "reads");
    const json_t *reads = json_object_get(flow->plan, "reads");
    for (size_t i = 0; known && i < json_array_size(reads); i++) {
        size_t at = 0;
        while (at < json_array_size(known) &&
               !json_equal(json_array_get(known, at), json_array_get(reads, i)))
            at++;
        if (at < json_array_size(known))
            continue;
        error_set(err, ERROR_INVALID, "a plain view has been replaced, and now has it read \"%s\"",
                  json_string_value(json_array_get(reads, i)));
        return error_hint(err, "Define \"%s\" again with --replace.", flow->name);
    }
    return true;
}

/* ---- Planning ---- */

static bool tell_way(const struct materialized *view, struct flow *flow, struct error *err)
{
    const struct survey *survey = &view->survey;
    struct buffer mode = {0};
    int64_t interval_ms = 0;
    TRY(refresh_read_interval(flow->definition, &interval_ms, err));
    if (survey->obstacle) {
        buffer_text(&mode, survey->is_volatile
                               ? "by refresh every "
                               : "by refresh when a source has changed, at most every ");
        units_format_duration(interval_ms, &mode);
        buffer_printf(&mode, ", because %s", survey->obstacle);
        json_t *reads = json_copy(survey->topics);
        const char *name;
        const json_t *text;
        json_object_foreach(survey->views, name, text)
            json_array_append_new(reads, json_string(name));
        json_object_set_new(flow->plan, "reads", reads);
        json_object_del(flow->plan, "source");
    } else {
        buffer_text(&mode, "incrementally, because it only filters or groups one table");
    }
    json_object_update_new(flow->plan,
                           json_pack("{ss ss sb ss* sb}", "sql", survey->statement, "mode",
                                     buffer_string(&mode), "is_incremental", !survey->obstacle,
                                     "why", survey->obstacle, "restarts", true));
    json_t *expanded = json_copy(survey->views);
    json_object_set_new(expanded, json_text_at(flow->definition, "sql"),
                        json_string(survey->statement));
    json_object_set_new(flow->plan, PLAN_EXPANDED, expanded);
    buffer_free(&mode);
    flow->topic = survey->obstacle ? NULL : json_string_value(json_array_get(survey->topics, 0));
    return true;
}

static bool choose(void *state, struct flow *flow, struct error *err)
{
    struct materialized *view = state;
    const json_t *stored = stored_plan(flow);
    if (stored)
        flow->text = json_text_at(stored, "sql");
    TRY(survey_run(flow, &view->survey, err));
    if (json_text_at(stored, "why"))
        view->survey.obstacle = json_text_at(stored, "why");
    /* The source's key is needed even if the query does not name it. */
    flow->text = arena_printf(&flow->arena, "%s " COLUMN_VIEW_KEY, view->survey.statement);
    return check_way(view, flow, err) && tell_way(view, flow, err) && check_reads(flow, err);
}

static bool plan_incremental(struct materialized *view, struct flow *flow, struct error *err)
{
    const char **obstacle = &view->survey.obstacle;
    const char *sql = NULL;
    TRY(flow_read_sql(flow, view->survey.statement, &view->syntax, err) &&
        rollup_read(&flow->session, &view->syntax, flow->source.columns, flow->source.column_count,
                    &flow->arena, &view->rollup, err));
    *obstacle = view->rollup.obstacle;
    if (*obstacle)
        return true;
    TRY(flow_adapt_sql(flow, &view->syntax, &sql, err) &&
        result_describe(&view->result, &flow->session, sql, err));
    const struct schema *columns = view->result.schema;
    bool is_planned =
        columns->root.child_count == json_array_size(view->rollup.outputs) &&
        (view->rollup.is_grouped
             ? terms_plan(&view->terms, &view->outlet, flow, &view->rollup, columns, obstacle, err)
             : projection_plan(&view->outlet, flow, &view->rollup, columns, err));
    /* The query itself binds, so its parts alone are at fault. */
    if (!*obstacle && (!is_planned || !outlet_has_columns(&view->outlet, columns)))
        *obstacle = "its columns depend on how the query is written";
    return true;
}

static json_t *plan_own_target(struct flow *flow, const char *topic, const struct schema *schema)
{
    json_t *target = flow_plan_target(flow, topic, schema);
    json_object_set_new(target, "is_own", json_true());
    return target;
}

static bool plan(void *state, struct flow *flow, struct error *err)
{
    struct materialized *view = state;
    TRY(view->survey.obstacle || (plan_incremental(view, flow, err) && check_way(view, flow, err) &&
                                  tell_way(view, flow, err)));
    if (view->survey.obstacle) {
        outlet_free(&view->outlet);
        view->refresh =
            (struct refresh){.flow = flow, .survey = &view->survey, .outlet = &view->outlet};
        TRY(refresh_plan(&view->refresh, err));
    }
    plan_own_target(flow, flow->name, view->outlet.schema);
    if (has_groups(view)) {
        struct schema *schema = stash_schema();
        json_object_set_new(plan_own_target(flow, grouping_state_topic(flow), schema), "settings",
                            stash_settings());
        schema_free(schema);
    }
    return true;
}

/* ---- Following ---- */

/* Once the rows have been made on two bases, no query is answered from them. */
static void note_basis(const struct materialized *view, struct flow *flow)
{
    int64_t basis = basis_of(flow->source.metadata, &view->rollup);
    int64_t noted = json_integer_at(flow->note, NOTE_BASIS, basis);
    json_set_integer(flow->note, NOTE_BASIS, noted == basis ? basis : BASIS_NONE);
    flow->is_dirty = true;
}

/* Its rows keep what a field gave them, also once the query no longer sees that field so. */
static void note_names(const struct materialized *view, struct flow *flow)
{
    const struct metadata *source = flow->source.metadata;
    struct basis_names former =
        basis_names_of(source, &view->rollup, json_integer_at(flow->note, "last_field_id", 0));
    if (former.checksum != json_integer_at(flow->note, "field_names", 0))
        json_object_set_new(flow->note, NOTE_IS_STALE, json_true());
    struct basis_names present = basis_names_of(source, &view->rollup, INT64_MAX);
    json_set_integer(flow->note, "field_names", present.checksum);
    json_set_integer(flow->note, "last_field_id", present.last_id);
}

static bool open_view(void *state, struct flow *flow, struct error *err)
{
    struct materialized *view = state;
    if (!view->survey.obstacle) {
        note_basis(view, flow);
        note_names(view, flow);
    }
    TRY(view->survey.obstacle || outlet_open(&view->outlet, flow, err));
    return !has_groups(view) ||
           grouping_open(&view->grouping, &view->terms, &view->outlet, flow, err);
}

static bool take(void *state, struct flow *flow, const struct flow_batch *batch, struct error *err)
{
    struct materialized *view = state;
    (void)batch;
    return has_groups(view) ? grouping_take(&view->grouping, err)
                            : outlet_run(&view->outlet, flow, NULL, err);
}

static bool tick(void *state, struct flow *flow, struct error *err)
{
    struct materialized *view = state;
    (void)flow;
    if (view->survey.obstacle)
        return refresh_tick(&view->refresh, err);
    return !has_groups(view) || grouping_write(&view->grouping, err);
}

static void close_view(void *state)
{
    struct materialized *view = state;
    grouping_close(&view->grouping);
    terms_free(&view->terms);
    outlet_free(&view->outlet);
    rollup_free(&view->rollup);
    result_free(&view->result);
    syntax_free(&view->syntax);
    survey_free(&view->survey);
}

const struct flow_operator view_operator = {
    .kind = FLOW_VIEW,
    .state_bytes = sizeof(struct materialized),
    .choose = choose,
    .plan = plan,
    .open = open_view,
    .take = take,
    .tick = tick,
    .close = close_view,
};
