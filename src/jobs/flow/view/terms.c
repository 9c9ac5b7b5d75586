#include "jobs/flow/view/terms.h"

#include "base/checksum.h"
#include "sql/text.h"
#include "sql/tree.h"

struct planner {
    struct terms *terms;
    struct flow *flow;
    struct buffer sql;
    const char *arguments[ROLLUP_TERMS_MAX + 1]; /* the SQL of each measure's */
    const char *obstacle;
};

static const char *take_sql(struct planner *planner)
{
    const char *text = arena_strdup(&planner->flow->arena, buffer_string(&planner->sql));
    planner->sql.size = 0;
    return text;
}

static bool format(struct planner *planner, const json_t *expression, struct error *err)
{
    return rollup_format(&planner->flow->session, expression, &planner->sql, err);
}

/* The source's top-level column that an expression is; or NULL. */
static const struct field *as_column(const struct planner *planner, const json_t *expression)
{
    const json_t *names = json_object_get(expression, "column_names");
    if (json_array_size(names) != 1)
        return NULL;
    return field_find_child(&metadata_schema(planner->flow->source.metadata)->root,
                            bytes_of(json_string_value(json_array_get(names, 0))));
}

/* ---- From a batch to terms ---- */

static bool is_zoned_bucket(const struct planner *planner, const json_t *group)
{
    const json_t *arguments = json_object_get(group, "children");
    const struct field *time = as_column(planner, json_array_get(arguments, 1));
    const char *unit = tree_text(json_object_get(json_array_get(arguments, 0), "value"), "value");
    return json_array_size(arguments) == 2 && time && time->type.id == TYPE_TIMESTAMPTZ &&
           (tree_is(group, "function_name", "time_bucket") ||
            (tree_is(group, "function_name", "date_trunc") && *unit &&
             text_find_word("second minute hour day week month year", unit)));
}

/* DuckDB takes a time with a zone through ICU's calendar, at five to ten times the cost of one
 * without. In UTC their buckets are the same. */
static bool format_group(struct planner *planner, const json_t *group, struct error *err)
{
    if (!is_zoned_bucket(planner, group))
        return format(planner, group, err);
    const json_t *arguments = json_object_get(group, "children");
    buffer_printf(&planner->sql, "make_timestamptz(epoch_us(%s(",
                  tree_text(group, "function_name"));
    TRY(format(planner, json_array_get(arguments, 0), err));
    buffer_text(&planner->sql, ", make_timestamp(epoch_us");
    TRY(format(planner, json_array_get(arguments, 1), err));
    buffer_text(&planner->sql, "))))");
    return true;
}

/* A row that an aggregate skips gives a null. A plain count needs no value, so any type will do. */
static bool format_argument(struct planner *planner, const struct rollup_aggregate *aggregate,
                            struct error *err)
{
    struct buffer *sql = &planner->sql;
    if (aggregate->filter) {
        buffer_text(sql, "CASE WHEN ");
        TRY(format(planner, aggregate->filter, err));
        buffer_text(sql, " THEN ");
    }
    bool only_counts = aggregate->function == ROLLUP_COUNT && !aggregate->is_distinct;
    if (aggregate->argument) {
        buffer_text(sql, only_counts ? "CASE WHEN " : "");
        TRY(format(planner, aggregate->argument, err));
        buffer_text(sql, only_counts ? " IS NOT NULL THEN true END" : "");
    } else {
        buffer_text(sql, "true");
    }
    buffer_text(sql, aggregate->filter ? " END" : "");
    return true;
}

static bool find_measures(struct planner *planner, struct error *err)
{
    struct terms *terms = planner->terms;
    for (size_t i = 0; i < terms->rollup->aggregate_count; i++) {
        const struct rollup_aggregate *aggregate = &terms->rollup->aggregates[i];
        terms->measures[i] = TERMS_ROWS;
        if (!aggregate->argument && !aggregate->filter)
            continue;
        TRY(format_argument(planner, aggregate, err));
        const char *argument = planner->arguments[terms->measure_count] = take_sql(planner);
        size_t measure = 0;
        while (strcmp(planner->arguments[measure], argument) != 0)
            measure++;
        terms->measures[i] = measure;
        terms->measure_count += measure == terms->measure_count;
    }
    return true;
}

static const char *duck_type_of(const struct terms *terms, size_t term)
{
    const struct result *result = &terms->query.result;
    return result->duck_types[result->schema->root.children[term]->id];
}

/* Whether tarn's type has all of DuckDB's values, with the same equality and order. */
static bool check_type(struct planner *planner, size_t term)
{
    struct field *field = planner->terms->schema->root.children[term];
    const char *name = type_is_nested(field->type) ? "" : duck_type_of(planner->terms, term);
    if (strstr(name, "HUGEINT"))
        field->type = (struct type){.id = TYPE_DECIMAL, .precision = DECIMAL_PRECISION_MAX};
    if (field->type.id == TYPE_STRING ? strcmp(name, "VARCHAR") == 0 || strcmp(name, "JSON") == 0
                                      : *name && !strstr(name, "_NS"))
        return true;
    type_format(field->type, &planner->sql);
    planner->obstacle =
        arena_printf(&planner->flow->arena, "it %s a value of type %s",
                     term < planner->terms->group_count ? "groups by" : "aggregates",
                     *name ? name : take_sql(planner));
    return false;
}

static bool plan_terms(struct planner *planner, struct error *err)
{
    struct terms *terms = planner->terms;
    struct buffer *sql = &planner->sql;
    TRY(find_measures(planner, err));
    buffer_text(sql, "SELECT ");
    for (size_t i = 0; i < terms->group_count; i++) {
        TRY(format_group(planner, json_array_get(terms->rollup->groups, i), err));
        buffer_printf(sql, " AS \"" ROLLUP_GROUP_NAME "\", ", i);
    }
    for (size_t i = 0; i < terms->measure_count; i++)
        buffer_printf(sql, "%s AS \"#m%zu\", ", planner->arguments[i], i);
    buffer_text(sql, COLUMN_SIGN "::BIGINT AS \"#sign\" FROM " FLOW_CHANGES);
    if (terms->rollup->filter) {
        buffer_text(sql, " WHERE ");
        TRY(format(planner, terms->rollup->filter, err));
    }
    TRY(flow_query_plan(&terms->query, &planner->flow->session, take_sql(planner), err));
    terms->schema = schema_copy(terms->query.result.schema);
    for (size_t i = 0; i < terms->group_count + terms->measure_count; i++)
        if (!check_type(planner, i))
            return true;
    for (size_t i = 0; i < terms->measure_count; i++)
        terms->plans[i] = (struct measure_plan){
            .type = terms->schema->root.children[terms->group_count + i]->type,
            .can_shrink = planner->flow->is_keyed};
    return flow_query_bind(&terms->query, terms->schema, err);
}

/* ---- From totals to rows ---- */

/* Also selects it, with the type that DuckDB would give it unless `cast` is NULL. */
static void add_total(struct planner *planner, const char *name, struct type type, const char *cast)
{
    struct schema *schema = planner->terms->totals_schema;
    buffer_printf(&planner->sql, "%s\"%s\"%s%s AS \"%s\"", schema->root.child_count ? ", " : "",
                  name, cast ? "::" : "", cast ? cast : "", name);
    schema_add(schema, &schema->root, schema->root.child_count, bytes_of(name), type);
}

static bool add_aggregate(struct planner *planner, size_t index)
{
    struct terms *terms = planner->terms;
    const struct rollup_aggregate *aggregate = &terms->rollup->aggregates[index];
    size_t measure = terms->measures[index];
    const char *given =
        measure == TERMS_ROWS ? "" : duck_type_of(terms, terms->group_count + measure);
    struct type type = {.id = TYPE_LONG};
    if (measure != TERMS_ROWS && !measure_plan_add(&terms->plans[measure], aggregate, &type)) {
        planner->obstacle = arena_printf(&planner->flow->arena, "it averages a %s", given);
        return false;
    }
    const char *cast = aggregate->function >= ROLLUP_MIN                      ? given
                       : type.id == TYPE_DECIMAL && !strstr(given, "DECIMAL") ? "HUGEINT"
                                                                              : NULL;
    add_total(planner, arena_printf(&planner->flow->arena, ROLLUP_AGGREGATE_NAME, index), type,
              cast);
    return true;
}

/* Leaves a query of the totals in `sql`. */
static bool plan_totals(struct planner *planner, struct error *err)
{
    struct terms *terms = planner->terms;
    struct arena *arena = &planner->flow->arena;
    terms->totals_schema = schema_new();
    buffer_text(&planner->sql, "SELECT ");
    for (size_t i = 0; i < terms->group_count; i++) {
        const struct field *group = terms->schema->root.children[i];
        add_total(planner, group->name, group->type, duck_type_of(terms, i));
    }
    for (size_t i = 0; i < terms->rollup->aggregate_count; i++)
        if (!add_aggregate(planner, i))
            return true;
    add_total(planner, COLUMN_VIEW_KEY, (struct type){.id = TYPE_STRING}, NULL);
    add_total(planner, "#mark", (struct type){.id = TYPE_LONG}, NULL);

    const struct field *root = &terms->totals_schema->root;
    struct source_column *columns = arena_alloc(arena, root->child_count, sizeof *columns);
    for (size_t i = 0; i < root->child_count; i++)
        columns[i].field = root->children[i];
    buffer_text(&planner->sql, " FROM (");
    TRY(relation_create(&planner->flow->session, columns, root->child_count, false, &planner->sql,
                        &terms->totals, err));
    buffer_byte(&planner->sql, ')');
    return true;
}

static bool rules_out_null(const json_t *filter, const json_t *expression)
{
    const json_t *children = json_object_get(filter, "children");
    if (tree_is(filter, "type", "OPERATOR_IS_NOT_NULL"))
        return json_equal(json_array_get(children, 0), expression);
    for (size_t i = 0; tree_is(filter, "type", "CONJUNCTION_AND") && i < json_array_size(children);
         i++)
        if (rules_out_null(json_array_get(children, i), expression))
            return true;
    return false;
}

static bool is_never_null(const struct planner *planner, const json_t *group)
{
    const struct field *field = as_column(planner, group);
    return (field && field->is_key) || rules_out_null(planner->terms->rollup->filter, group);
}

/* The groups are the table's key if they can be. Then `outputs` has the column of each. */
static bool find_own_key(const struct planner *planner, size_t *outputs)
{
    const struct terms *terms = planner->terms;
    TRY(terms->group_count > 0 && terms->group_count <= KEY_COLUMNS_MAX);
    for (size_t i = 0; i < terms->group_count; i++) {
        const struct field *field = terms->schema->root.children[i];
        json_t *column = rollup_column(field->name);
        outputs[i] = rollup_find(terms->rollup->outputs, column);
        json_decref(column);
        TRY(outputs[i] < json_array_size(terms->rollup->outputs) && type_can_be_key(field->type) &&
            is_never_null(planner, json_array_get(terms->rollup->groups, i)));
    }
    return true;
}

static bool plan_outlet(struct planner *planner, struct outlet *outlet,
                        const struct schema *columns, struct error *err)
{
    struct terms *terms = planner->terms;
    struct duck_session *session = &planner->flow->session;
    const char *totals = take_sql(planner);
    size_t outputs[KEY_COLUMNS_MAX] = {0};
    terms->has_view_key = !find_own_key(planner, outputs);
    TRY(outlet_format_outputs(session, terms->rollup->outputs, columns, &planner->sql, err));
    buffer_printf(&planner->sql, "%s" OUTLET_MARK " FROM (%s) WHERE ",
                  terms->has_view_key ? COLUMN_VIEW_KEY ", " : "", totals);
    /* CASE keeps HAVING from the groups that have gone, on which it might fail. */
    buffer_text(&planner->sql, "CASE WHEN " OUTLET_MARK " IS NOT NULL THEN ");
    if (terms->rollup->having)
        TRY(format(planner, terms->rollup->having, err));
    buffer_text(&planner->sql, terms->rollup->having ? " END" : "true END");
    TRY(outlet_plan(outlet, session, take_sql(planner), terms->has_view_key, err));

    if (terms->has_view_key)
        terms->key[terms->key_count++] = terms->group_count + terms->rollup->aggregate_count;
    for (size_t column = 0; !terms->has_view_key && column < columns->root.child_count; column++)
        for (size_t i = 0; i < terms->group_count; i++)
            if (outputs[i] == column) {
                outlet_mark_key(outlet, column);
                terms->key[terms->key_count++] = i;
            }
    return true;
}

bool terms_plan(struct terms *terms, struct outlet *outlet, struct flow *flow,
                const struct rollup *rollup, const struct schema *columns, const char **obstacle,
                struct error *err)
{
    terms->rollup = rollup;
    terms->group_count = json_array_size(rollup->groups);
    struct planner planner = {.terms = terms, .flow = flow};
    bool ok = plan_terms(&planner, err) && (planner.obstacle || plan_totals(&planner, err)) &&
              (planner.obstacle || plan_outlet(&planner, outlet, columns, err));
    *obstacle = planner.obstacle;
    buffer_free(&planner.sql);
    return ok;
}

uint32_t terms_fingerprint(const struct terms *terms)
{
    struct buffer text = {0};
    for (size_t i = 0; i < terms->schema->root.child_count; i++) {
        /* A type's cells and sums stay right when it is widened. */
        struct type type = terms->schema->root.children[i]->type;
        type.id = type.id == TYPE_INT ? TYPE_LONG : type.id == TYPE_FLOAT ? TYPE_DOUBLE : type.id;
        type.precision = DECIMAL_PRECISION_MAX;
        type_format(type, &text);
    }
    buffer_byte(&text, terms->measure_count > 0 && terms->plans[0].can_shrink);
    uint32_t fingerprint = checksum_crc32c(0, buffer_bytes(&text));
    buffer_free(&text);
    return fingerprint;
}

void terms_free(struct terms *terms)
{
    flow_query_free(&terms->query);
    schema_free(terms->schema);
    schema_free(terms->totals_schema);
}
