#include "sql/pushdown.h"

#include "sql/condition.h"
#include "sql/tree.h"
#include "sql/view.h"

/* A stand-in is a call of repeat_row(), which has no statistics and takes no filter into itself, so
 * conditions stay expressions. Its row count, less this, is the index of its source. */
enum { STAND_IN_ROWS_BASE = 1000000 };

/* These would turn IN into a join, renumber a scan's columns, part a filter from its scan, or draw
 * conclusions from the stand-ins' contents. The last leaves joins that cannot be serialized. */
#define OPTIMIZERS_OFF                                                                             \
    "SET disabled_optimizers = 'in_clause, unused_columns, column_lifetime, common_subplan, "      \
    "late_materialization, statistics_propagation, row_group_pruner, build_side_probe_side'"

struct search {
    struct source *sources;
    size_t source_count;
    struct condition_scope scope;
};

/* One scan of a table, on its way up the plan. `{0}` is none. */
struct scan {
    struct filter *filter; /* the conditions so far */
    struct condition_scope scope;
};

static bool create_stand_in(struct duck_session *session, const struct source *source, size_t index,
                            struct error *err)
{
    struct buffer sql = {0};
    view_begin(source, "VIEW", &sql);
    buffer_text(&sql, "FROM repeat_row(");
    view_format_nulls(source, &sql);
    buffer_printf(&sql, ", num_rows = %zu)", STAND_IN_ROWS_BASE + index);
    bool ok = duck_run(session, buffer_string(&sql), err);
    buffer_free(&sql);
    return ok;
}

static struct source *scanned_source(const struct search *search, const json_t *node)
{
    const json_t *parameter = json_array_get(json_object_get(node, "named_parameters"), 0);
    int64_t rows = 0;
    if (!tree_is(node, "type", "LOGICAL_GET") || !tree_is(node, "name", "repeat_row") ||
        !tree_integer(json_object_get(json_object_get(parameter, "value"), "value"), &rows) ||
        rows < STAND_IN_ROWS_BASE || (size_t)(rows - STAND_IN_ROWS_BASE) >= search->source_count)
        return NULL;
    return &search->sources[rows - STAND_IN_ROWS_BASE];
}

static bool yields_columns_in_order(const json_t *scan, const struct source *source)
{
    const json_t *columns = json_object_get(scan, "column_indexes");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        int64_t index = 0;
        if (!tree_integer(json_object_get(json_array_get(columns, i), "index"), &index) ||
            index != (int64_t)i)
            return false;
    }
    return json_array_size(columns) == source->column_count &&
           json_array_size(json_object_get(scan, "projection_ids")) == 0;
}

/* A table that is scanned several times needs the rows of each scan. */
static struct scan begin_scan(const struct search *search, const json_t *node,
                              struct source *source)
{
    struct scan scan = {filter_group(search->scope.arena, FILTER_AND), search->scope};
    filter_add(source->filter, scan.filter);
    if (!yields_columns_in_order(node, source))
        return (struct scan){0};
    scan.scope.input_count = source->column_count;
    scan.scope.inputs = arena_alloc(scan.scope.arena, source->column_count, sizeof(struct field *));
    for (size_t i = 0; i < source->column_count; i++)
        scan.scope.inputs[i] = source->columns[i].field;
    return scan;
}

static struct scan follow_projection(struct scan scan, const json_t *expressions)
{
    size_t count = json_array_size(expressions);
    const struct field **outputs = arena_alloc(scan.scope.arena, count, sizeof(struct field *));
    for (size_t i = 0; i < count; i++)
        outputs[i] = condition_field(&scan.scope, json_array_get(expressions, i));
    scan.scope.inputs = outputs;
    scan.scope.input_count = count;
    return scan;
}

/* Gives the scan whose rows `node` passes on one by one, if there is one. DuckDB leaves a filter
 * that may throw, such as one with a cast, above the projections. */
static struct scan search_plan(const struct search *search, const json_t *node)
{
    struct scan scan = {0};
    const json_t *children = json_object_get(node, "children");
    for (size_t i = 0; i < json_array_size(children); i++)
        scan = search_plan(search, json_array_get(children, i));
    struct source *source = scanned_source(search, node);
    if (source)
        return begin_scan(search, node, source);

    const json_t *expressions = json_object_get(node, "expressions");
    if (scan.filter && tree_is(node, "type", "LOGICAL_PROJECTION"))
        return follow_projection(scan, expressions);
    if (!scan.filter || !tree_is(node, "type", "LOGICAL_FILTER"))
        return (struct scan){0};
    for (size_t i = 0; i < json_array_size(expressions); i++)
        filter_add(scan.filter, condition_to_filter(&scan.scope, json_array_get(expressions, i)));
    return json_array_size(json_object_get(node, "projection_map")) == 0 ? scan : (struct scan){0};
}

bool pushdown_create_stand_ins(struct duck_session *session, const struct source *sources,
                               size_t source_count, struct error *err)
{
    for (size_t i = 0; i < source_count; i++)
        if (sources[i].scanned)
            TRY(create_stand_in(session, &sources[i], i, err));
    return true;
}

bool pushdown_find_filters(struct duck_session *session, const char *query, bool zone_is_utc,
                           struct source *sources, size_t source_count, struct arena *arena,
                           struct error *err)
{
    TRY(duck_run(session, OPTIMIZERS_OFF, err));
    json_t *tree = NULL;
    struct error ignored;
    tree_serialize(session, "json_serialize_plan(?::VARCHAR, optimize := true)", query, &tree,
                   &ignored);
    const json_t *plan = json_array_get(json_object_get(tree, "plans"), 0);
    for (size_t i = 0; i < source_count; i++)
        sources[i].filter = filter_group(arena, plan ? FILTER_OR : FILTER_AND);
    struct search search = {sources, source_count, {.arena = arena, .zone_is_utc = zone_is_utc}};
    search_plan(&search, plan);
    json_decref(tree);
    return duck_run(session, "RESET disabled_optimizers", err);
}
