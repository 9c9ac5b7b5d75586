/* The new query has three steps:
 *
 *   "#view"   the view's rows, as "#v0" and so on, with the types that its query gave them. So any
 *             expression over them has the type and the value that it has over the source.
 *   "#terms"  the query's groups and aggregates, if they must be computed again.
 *   the query's outputs, HAVING, ORDER BY and LIMIT. */
#include "sql/shortcut/match.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "sql/shape.h"
#include "sql/shortcut/grain.h"
#include "sql/shortcut/mean.h"
#include "sql/statement.h"
#include "sql/tree.h"

bool match_describe(struct duck_session *session, const char *sql, struct arena *arena,
                    struct columns_of *out, struct error *err)
{
    duckdb_prepared_statement prepared = NULL;
    TRY(statement_prepare(session, sql, &prepared, err));
    out->count = duck.prepared_statement_column_count(prepared);
    out->names = arena_alloc(arena, out->count, sizeof(char *));
    out->types = arena_alloc(arena, out->count, sizeof(char *));
    for (size_t i = 0; i < out->count; i++) {
        const char *name = duck.prepared_statement_column_name(prepared, i);
        out->names[i] = arena_strdup(arena, name);
        out->types[i] =
            shape_type(shape_make(duck.prepared_statement_column_logical_type(prepared, i), arena));
        duck.free((void *)name);
    }
    duck.destroy_prepare(&prepared);
    return true;
}

/* ---- Filters ---- */

static void add_conditions(json_t *filter, json_t *conditions)
{
    if (!tree_is(filter, "type", "CONJUNCTION_AND")) {
        json_array_append(conditions, filter);
        return;
    }
    const json_t *parts = json_object_get(filter, "children");
    for (size_t i = 0; i < json_array_size(parts); i++)
        add_conditions(json_array_get(parts, i), conditions);
}

/* A new array of the conditions of one filter that another lacks. Either may be NULL. */
static json_t *conditions_beyond(json_t *filter, json_t *other)
{
    json_t *conditions = json_array();
    json_t *others = json_array();
    add_conditions(filter, conditions);
    add_conditions(other, others);
    for (size_t i = json_array_size(conditions); i-- > 0;)
        if (rollup_find(others, json_array_get(conditions, i)) < json_array_size(others))
            json_array_remove(conditions, i);
    json_decref(others);
    return conditions;
}

const char *match_find_obstacle(const struct rollup *query, const struct rollup *view)
{
    json_t *missing = conditions_beyond(view->filter, query->filter);
    bool filters_more = json_array_size(missing) > 0;
    json_decref(missing);
    if (filters_more)
        return "its WHERE has a condition that the query lacks";
    if (view->is_grouped && !query->is_grouped)
        return "it has groups, and the query wants rows";
    if (view->is_grouped && json_array_size(view->groups) == 0 &&
        json_array_size(query->groups) > 0)
        return "it has no groups";
    return view->is_grouped || view->filter ? NULL : "it has as many rows as the table";
}

/* ---- What the view has ---- */

struct rewrite {
    struct match *match;
    json_t *outputs; /* those of the view's that are stored exactly */
    json_t *columns; /* the column of each */
    json_t *from;    /* expressions over the source that are the same for all of a view's row */
    json_t *to;      /* each of them over the view */
    struct buffer sql;
    struct error *err;
    bool failed;
};

static bool give_up(struct rewrite *rewrite, const char *obstacle)
{
    rewrite->match->obstacle = obstacle;
    return false;
}

static bool write_expression(struct rewrite *rewrite, const json_t *expression)
{
    rewrite->failed |=
        !rollup_format(rewrite->match->session, expression, &rewrite->sql, rewrite->err);
    return !rewrite->failed;
}

static bool lacks(struct rewrite *rewrite, const char *before, const json_t *expression)
{
    rewrite->sql.size = 0;
    TRY(write_expression(rewrite, expression));
    return give_up(rewrite, arena_printf(rewrite->match->arena, "%s%.200s", before,
                                         buffer_string(&rewrite->sql)));
}

static json_t *term(struct rewrite *rewrite, const char *prefix, size_t index)
{
    return rollup_column(arena_printf(rewrite->match->arena, "%s%zu", prefix, index));
}

static bool is_stored_exactly(const char *type)
{
    static const char *const types[] = {"BOOLEAN", "*INT", "*INTEGER", "DECIMAL(*)", "FLOAT",
                                        "DOUBLE",  "DATE", "TIME",     "TIMESTAMP",  "TIMESTAMPTZ",
                                        "VARCHAR", "BLOB", "UUID"};
    for (size_t i = 0; i < ARRAY_COUNT(types); i++)
        if (fnmatch(types[i], type, 0) == 0)
            return true;
    return false;
}

static void write_view(struct rewrite *rewrite)
{
    const struct match *match = rewrite->match;
    buffer_text(&rewrite->sql, "WITH \"#view\" AS (SELECT ");
    for (size_t i = 0; i < match->view_columns.count; i++) {
        if (!is_stored_exactly(match->view_columns.types[i]))
            continue;
        duck_quote_name(&rewrite->sql, match->view_columns.names[i]);
        buffer_printf(&rewrite->sql, "::%s AS \"#v%zu\", ", match->view_columns.types[i], i);
        json_array_append(rewrite->outputs, json_array_get(match->view->outputs, i));
        json_array_append_new(rewrite->columns, term(rewrite, "#v", i));
    }
    buffer_printf(&rewrite->sql, "0 AS \"#\" FROM %s)", match->stored);
}

/* The index among `outputs` of the one that is just this term of the view's; or their number. */
static size_t find_term(struct rewrite *rewrite, const char *prefix, size_t index)
{
    json_t *name = term(rewrite, prefix, index);
    size_t found = rollup_find(rewrite->outputs, name);
    json_decref(name);
    return found;
}

static void list_known(struct rewrite *rewrite)
{
    const struct rollup *view = rewrite->match->view;
    const struct rollup *query = rewrite->match->query;
    const json_t *known = view->is_grouped ? view->groups : rewrite->outputs;
    for (size_t i = 0; i < json_array_size(known); i++) {
        json_t *column =
            json_array_get(rewrite->columns, view->is_grouped ? find_term(rewrite, "#g", i) : i);
        if (column) {
            json_array_append(rewrite->from, json_array_get(known, i));
            json_array_append(rewrite->to, column);
        }
    }
    json_t *wanted = json_pack("[O? O O?]", query->filter, query->groups,
                               query->is_grouped ? NULL : query->outputs);
    for (size_t i = 0; i < query->aggregate_count; i++) {
        json_array_append(wanted, query->aggregates[i].argument);
        json_array_append(wanted, query->aggregates[i].filter);
    }
    grain_extend(rewrite->match, wanted, rewrite->from, rewrite->to);
    json_decref(wanted);
}

/* False, with nothing written, if the view's rows do not determine it. */
static bool write_known(struct rewrite *rewrite, const json_t *expression)
{
    json_t *known = rollup_substitute(expression, rewrite->from, rewrite->to);
    bool ok = known && write_expression(rewrite, known);
    json_decref(known);
    return ok;
}

static bool is_known(const struct rewrite *rewrite, const json_t *expression)
{
    json_t *known = rollup_substitute(expression, rewrite->from, rewrite->to);
    bool is_there = known != NULL;
    json_decref(known);
    return is_there;
}

static bool write_filter(struct rewrite *rewrite, const json_t *conditions)
{
    buffer_text(&rewrite->sql, " FROM \"#view\" WHERE true");
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        buffer_text(&rewrite->sql, " AND ");
        TRY(write_known(rewrite, json_array_get(conditions, i)) ||
            lacks(rewrite, "its columns do not decide ", json_array_get(conditions, i)));
    }
    return true;
}

/* ---- The last step ---- */

/* Takes the three, which are over "#terms". Only `having` may be NULL. */
static bool write_results(struct rewrite *rewrite, json_t *outputs, json_t *having,
                          json_t *modifiers)
{
    const struct columns_of *columns = &rewrite->match->query_columns;
    for (size_t i = 0; i < columns->count; i++) {
        json_t *named = json_copy(json_array_get(outputs, i));
        json_object_set_new(named, "alias", json_string(columns->names[i]));
        json_array_set_new(outputs, i, named);
    }
    json_t *tree =
        json_pack("{s[{s{ss s{s[]} so s{ss ss} so? so ss}}]}", "statements", "node", "type",
                  "SELECT_NODE", "cte_map", "map", "select_list", outputs, "from_table", "type",
                  "BASE_TABLE", "table_name", "#terms", "where_clause", having, "modifiers",
                  modifiers, "aggregate_handling", "STANDARD_HANDLING");
    rewrite->failed |= !tree_to_sql(rewrite->match->session, tree, &rewrite->sql, rewrite->err);
    json_decref(tree);
    return !rewrite->failed;
}

/* Where each of the view's rows is one of the result's. `results` has the query's outputs, its
 * modifiers and perhaps a HAVING, over the view's columns. */
static bool write_row_by_row(struct rewrite *rewrite, const json_t *conditions,
                             const json_t *results)
{
    buffer_text(&rewrite->sql, ", \"#terms\" AS (SELECT *");
    TRY(write_filter(rewrite, conditions));
    buffer_text(&rewrite->sql, ") ");
    return write_results(rewrite, json_copy(json_array_get(results, 0)),
                         json_incref(json_array_get(results, 2)),
                         json_incref(json_array_get(results, 1)));
}

/* ---- The same groups ---- */

static size_t find_aggregate(const struct rollup *view, struct rollup_aggregate wanted)
{
    size_t index = 0;
    while (index < view->aggregate_count &&
           !rollup_aggregate_equal(&view->aggregates[index], &wanted))
        index++;
    return index;
}

/* A new array for write_row_by_row; NULL unless the view has the query's groups and all it needs.
 */
static json_t *find_same_results(struct rewrite *rewrite)
{
    const struct rollup *query = rewrite->match->query;
    const struct rollup *view = rewrite->match->view;
    json_t *own = json_array();
    json_t *views = json_array();
    bool is_same = json_array_size(query->groups) == json_array_size(view->groups);
    for (size_t i = 0; i < json_array_size(query->groups); i++) {
        size_t index = rollup_find(view->groups, json_array_get(query->groups, i));
        is_same &= index < json_array_size(view->groups);
        json_array_append_new(own, term(rewrite, "#g", i));
        json_array_append_new(views, term(rewrite, "#g", index));
    }
    for (size_t i = 0; i < query->aggregate_count; i++) {
        json_array_append_new(own, term(rewrite, "#a", i));
        json_array_append_new(views,
                              term(rewrite, "#a", find_aggregate(view, query->aggregates[i])));
    }
    json_t *results = json_pack("[O O O*]", query->outputs, query->modifiers, query->having);
    json_t *renamed = is_same ? rollup_substitute(results, own, views) : NULL;
    bool has_all_groups = !view->having || (json_equal(json_array_get(renamed, 2), view->having) &&
                                            json_array_remove(renamed, 2) == 0);
    json_t *found = renamed && has_all_groups
                        ? rollup_substitute(renamed, rewrite->outputs, rewrite->columns)
                        : NULL;
    json_decref(renamed);
    json_decref(results);
    json_decref(own);
    json_decref(views);
    return found;
}

/* ---- Coarser groups ---- */

static const char *const function_names[] = {[ROLLUP_COUNT] = "count",
                                             [ROLLUP_SUM] = "sum",
                                             [ROLLUP_AVG] = "avg",
                                             [ROLLUP_MIN] = "min",
                                             [ROLLUP_MAX] = "max"};

/* `filter` is known, or NULL. */
static bool end_call(struct rewrite *rewrite, const json_t *filter)
{
    buffer_text(&rewrite->sql, filter ? ") FILTER (WHERE " : "");
    TRY(!filter || write_known(rewrite, filter));
    buffer_byte(&rewrite->sql, ')');
    return true;
}

/* One of the view's aggregates, and the part of the query's filter that it has yet to pass. */
struct part {
    const json_t *column; /* NULL if there is none */
    const char *type;
    const json_t *filter;
};

static struct part find_part(struct rewrite *rewrite, struct rollup_aggregate wanted,
                             enum rollup_function function)
{
    const struct match *match = rewrite->match;
    struct part part = {0};
    wanted.function = function;
    size_t index = find_term(rewrite, "#a", find_aggregate(match->view, wanted));
    if (index == json_array_size(rewrite->outputs) && wanted.filter &&
        is_known(rewrite, wanted.filter)) {
        part.filter = wanted.filter;
        wanted.filter = NULL;
        index = find_term(rewrite, "#a", find_aggregate(match->view, wanted));
    }
    part.column = wanted.is_distinct ? NULL : json_array_get(rewrite->columns, index);
    if (part.column)
        part.type =
            match->view_columns
                .types[rollup_find(match->view->outputs, json_array_get(rewrite->outputs, index))];
    return part;
}

static bool write_part(struct rewrite *rewrite, const char *function, struct part part)
{
    buffer_printf(&rewrite->sql, "%s(", function);
    return write_expression(rewrite, part.column) && end_call(rewrite, part.filter);
}

static bool write_mean(struct rewrite *rewrite, struct part sum, struct part count)
{
    struct buffer *sql = &rewrite->sql;
    if (strcmp(sum.type, "DOUBLE") == 0) {
        TRY(write_part(rewrite, "sum", sum));
        buffer_text(sql, " / ");
        return write_part(rewrite, "sum", count);
    }
    struct buffer name = {0};
    rewrite->failed |= !mean_register(rewrite->match->session, &name, rewrite->err);
    buffer_printf(sql, "%s(replace((", buffer_string(&name));
    buffer_free(&name);
    TRY(write_part(rewrite, "sum", sum));
    buffer_text(sql, ")::VARCHAR, '.', '')::HUGEINT, (");
    TRY(write_part(rewrite, "sum", count));
    const char *scale = strchr(sum.type, ',');
    buffer_printf(sql, ")::BIGINT, %ld)", scale ? strtol(scale + 1, NULL, 10) : 0);
    return true;
}

static bool refuse_aggregate(struct rewrite *rewrite, struct rollup_aggregate wanted)
{
    const char *what =
        arena_printf(rewrite->match->arena, "it has nothing to add up to %s%s%s",
                     function_names[wanted.function], wanted.is_distinct ? " DISTINCT" : "",
                     wanted.filter ? " with that FILTER" : "");
    return wanted.argument ? lacks(rewrite, arena_printf(rewrite->match->arena, "%s of ", what),
                                   wanted.argument)
                           : give_up(rewrite, what);
}

static bool write_aggregate(struct rewrite *rewrite, struct rollup_aggregate wanted)
{
    struct buffer *sql = &rewrite->sql;
    const char *name = function_names[wanted.function];
    bool minds_repeats = !wanted.is_distinct && wanted.function < ROLLUP_MIN;
    /* With no groups a view has a row even if the source has none. */
    const struct rollup *view = rewrite->match->view;
    if ((!view->is_grouped || (!minds_repeats && json_array_size(view->groups) > 0)) &&
        (!wanted.argument || is_known(rewrite, wanted.argument)) &&
        (!wanted.filter || is_known(rewrite, wanted.filter))) {
        buffer_printf(sql, "%s(%s", name,
                      wanted.is_distinct ? "DISTINCT "
                      : wanted.argument  ? ""
                                         : "*");
        return (!wanted.argument || write_known(rewrite, wanted.argument)) &&
               end_call(rewrite, wanted.filter);
    }
    bool is_mean = wanted.function == ROLLUP_AVG;
    struct part part = find_part(rewrite, wanted, is_mean ? ROLLUP_SUM : wanted.function);
    struct part count = find_part(rewrite, wanted, ROLLUP_COUNT);
    if (!part.column || (is_mean && !count.column))
        return refuse_aggregate(rewrite, wanted);
    if (is_mean)
        return write_mean(rewrite, part, count);
    if (wanted.function != ROLLUP_COUNT)
        return write_part(rewrite, name, part);
    TRY(write_part(rewrite, "coalesce(sum", part));
    buffer_text(sql, ", 0)::BIGINT");
    return true;
}

static bool write_regrouped(struct rewrite *rewrite, const json_t *conditions)
{
    const struct rollup *query = rewrite->match->query;
    struct buffer *sql = &rewrite->sql;
    if (rewrite->match->view->having)
        return give_up(rewrite, "its HAVING has left groups out");
    rewrite->match->regroups = true;
    buffer_text(sql, ", \"#terms\" AS (SELECT ");
    size_t group_count = json_array_size(query->groups);
    for (size_t i = 0; i < group_count; i++) {
        TRY(write_known(rewrite, json_array_get(query->groups, i)) ||
            lacks(rewrite, "its columns do not decide ", json_array_get(query->groups, i)));
        buffer_printf(sql, " AS \"" ROLLUP_GROUP_NAME "\", ", i);
    }
    for (size_t i = 0; i < query->aggregate_count; i++) {
        TRY(write_aggregate(rewrite, query->aggregates[i]));
        buffer_printf(sql, " AS \"" ROLLUP_AGGREGATE_NAME "\", ", i);
    }
    buffer_text(sql, "count(*) AS \"#\"");
    TRY(write_filter(rewrite, conditions));
    for (size_t i = 0; i < group_count; i++)
        buffer_printf(sql, "%s%zu", i ? ", " : " GROUP BY ", i + 1);
    buffer_text(sql, ") ");
    return write_results(rewrite, json_copy(query->outputs), json_incref(query->having),
                         json_incref(query->modifiers));
}

/* ---- The whole ---- */

static bool write_query(struct rewrite *rewrite, const json_t *conditions)
{
    const struct rollup *query = rewrite->match->query;
    const struct rollup *view = rewrite->match->view;
    write_view(rewrite);
    list_known(rewrite);
    json_t *results = NULL;
    if (!query->is_grouped) {
        json_t *wanted = json_pack("[O O]", query->outputs, query->modifiers);
        results = rollup_substitute(wanted, rewrite->from, rewrite->to);
        json_decref(wanted);
        TRY(results || give_up(rewrite, "it lacks a column that the query needs"));
    } else if (view->is_grouped &&
               (json_array_size(view->groups) || !json_array_size(conditions))) {
        results = find_same_results(rewrite);
    }
    bool ok = results ? write_row_by_row(rewrite, conditions, results)
                      : write_regrouped(rewrite, conditions);
    json_decref(results);
    return ok;
}

/* Names that start as those made here do would be taken for them in ORDER BY. */
static bool has_plain_columns(const struct columns_of *columns, const struct rollup *rollup)
{
    for (size_t i = 0; i < columns->count; i++)
        TRY(columns->names[i][0] != '#');
    return columns->count == json_array_size(rollup->outputs);
}

static bool has_same_columns(const struct match *match)
{
    struct columns_of found;
    struct error ignored;
    TRY(match_describe(match->session, match->sql, match->arena, &found, &ignored));
    for (size_t i = 0; i < found.count; i++)
        TRY(strcmp(found.names[i], match->query_columns.names[i]) == 0 &&
            strcmp(found.types[i], match->query_columns.types[i]) == 0);
    return true;
}

bool match_rewrite(struct match *match, struct error *err)
{
    struct rewrite rewrite = {match,        json_array(), json_array(),
                              json_array(), json_array(), .err = err};
    json_t *conditions = conditions_beyond(match->query->filter, match->view->filter);
    if (has_plain_columns(&match->query_columns, match->query) &&
        match->view_columns.count == json_array_size(match->view->outputs) &&
        write_query(&rewrite, conditions))
        match->sql = arena_strdup(match->arena, buffer_string(&rewrite.sql));
    if (!match->obstacle && (!match->sql || !has_same_columns(match)))
        match->obstacle = "the answer would not have the same columns";
    json_decref(conditions);
    json_decref(rewrite.outputs);
    json_decref(rewrite.columns);
    json_decref(rewrite.from);
    json_decref(rewrite.to);
    buffer_free(&rewrite.sql);
    return !rewrite.failed;
}
