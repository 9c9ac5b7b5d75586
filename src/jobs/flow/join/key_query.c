/* The query for the keys that a batch needs of one dimension. It selects, from the join's other
 * side, whatever the join makes equal to the key's columns. It may give more keys than are needed,
 * since the user's query still applies the whole condition, but never fewer. */
#include <strings.h>

#include "jobs/flow/join/dimension.h"
#include "sql/layout.h"
#include "sql/tree.h"

struct planner {
    struct dimension *dimension;
    struct flow *flow;
    json_t *blank; /* the tree of a query with a subquery, to make others of */
};

/* SELECT `values` FROM the other side WHERE all `filters`, within each WITH that the join sees. */
static bool format_select(const struct planner *planner, json_t *values, json_t *filters,
                          const char **out, struct error *err)
{
    const json_t *blank = tree_query(planner->blank);
    json_t *select = json_deep_copy(blank);
    json_object_set(select, "select_list", values);
    json_object_set(select, "from_table", planner->dimension->side);
    if (json_array_size(filters) > 0)
        json_object_set_new(select, "where_clause",
                            json_pack("{ss ss sO}", "class", "CONJUNCTION", "type",
                                      "CONJUNCTION_AND", "children", filters));
    for (const struct with *with = planner->dimension->place.with; with; with = with->outer) {
        json_t *outer = json_deep_copy(blank);
        json_t *definitions = json_object_get(json_object_get(outer, "cte_map"), "map");
        for (size_t i = 0; i < with->count; i++)
            json_array_append(definitions, json_array_get(with->definitions, i));
        json_object_set_new(json_object_get(json_object_get(outer, "from_table"), "subquery"),
                            "node", select);
        select = outer;
    }
    json_t *tree = json_deep_copy(planner->blank);
    json_object_set_new(json_array_get(json_object_get(tree, "statements"), 0), "node", select);
    struct buffer sql = {0};
    bool ok = tree_to_sql(&planner->flow->session, tree, &sql, err);
    *out = arena_strdup(&planner->flow->arena, buffer_string(&sql));
    buffer_free(&sql);
    json_decref(tree);
    return ok;
}

/* ---- What the other side can compute ---- */

static bool has_binding(const json_t *from, const char *name)
{
    if (tree_is(from, "type", "JOIN"))
        return has_binding(json_object_get(from, "left"), name) ||
               has_binding(json_object_get(from, "right"), name);
    return strcasecmp(join_binding_name(from), name) == 0;
}

/* Without its table, customer.name would be read as a field of a column "customer". */
static bool names_other_table(json_t *node, void *context)
{
    const struct dimension *dimension = context;
    const char *owner = join_name_part(node, 0);
    return *join_name_part(node, 1) && !has_binding(dimension->side, owner) &&
           has_binding(json_object_get(dimension->place.select, "from_table"), owner);
}

static bool check_steady(const struct planner *planner, json_t *node, const struct with *with,
                         struct error *err)
{
    const char *name = join_find_unsteady(planner->flow, node, with);
    if (!name)
        return true;
    error_set(err, ERROR_INVALID, "the keys to look up in \"%s\" may depend on %s",
              planner->dimension->lookup.topic, name);
    return error_hint(err, "Use it only in the SELECT list or the WHERE that follow the join.");
}

static bool describe(const struct planner *planner, json_t *value, struct type *out,
                     struct error *err)
{
    json_t *values = json_pack("[O]", value);
    const char *sql = NULL;
    struct result result = {0};
    bool ok = format_select(planner, values, NULL, &sql, err) &&
              result_describe(&result, &planner->flow->session,
                              arena_printf(&planner->flow->arena, "FROM (%s) t(v)", sql), err);
    if (ok)
        *out = result.schema->root.children[0]->type;
    result_free(&result);
    json_decref(values);
    return ok;
}

static bool is_of_side(const struct planner *planner, json_t *value, struct type *out)
{
    struct error ignored;
    return !join_tree_has(value, names_other_table, planner->dimension) &&
           describe(planner, value, out, &ignored);
}

static void split_conjuncts(json_t *condition, json_t *out)
{
    const json_t *children = json_object_get(condition, "children");
    if (tree_is(condition, "type", "CONJUNCTION_AND"))
        for (size_t i = 0; i < json_array_size(children); i++)
            split_conjuncts(json_array_get(children, i), out);
    else if (json_is_object(condition))
        json_array_append(out, condition);
}

/* The conditions that spare look-ups: a row that fails one matches nothing, or is dropped. */
static json_t *find_filters(const struct planner *planner)
{
    const struct dimension *dimension = planner->dimension;
    json_t *filters = json_array();
    split_conjuncts(json_object_get(dimension->join, "condition"), filters);
    if (dimension->place.is_filtered)
        split_conjuncts(json_object_get(dimension->place.select, "where_clause"), filters);
    for (size_t i = json_array_size(filters); i-- > 0;) {
        json_t *filter = json_array_get(filters, i);
        if (!is_of_side(planner, filter, &(struct type){0}) ||
            join_find_unsteady(planner->flow, filter, NULL))
            json_array_remove(filters, i);
    }
    return filters;
}

/* ---- The key's values ---- */

static bool is_column(const struct dimension *dimension, const json_t *node, const char *name)
{
    size_t count = json_array_size(json_object_get(node, "column_names"));
    return (count == 1 ||
            (count == 2 && strcasecmp(join_name_part(node, 0), dimension->binding) == 0)) &&
           strcasecmp(join_name_part(node, count - 1), name) == 0;
}

/* A new array of all that the join makes equal to the column. */
static json_t *list_equals(const struct dimension *dimension, const char *column)
{
    static const char *const sides[] = {"left", "right"};
    json_t *equals = json_array();
    const json_t *shared = json_object_get(dimension->join, "using_columns");
    bool is_shared = tree_is(dimension->join, "ref_type", "NATURAL");
    for (size_t i = 0; i < json_array_size(shared); i++)
        is_shared |= strcasecmp(json_string_value(json_array_get(shared, i)), column) == 0;
    if (is_shared)
        json_array_append_new(equals, json_pack("{ss ss s[s]}", "class", "COLUMN_REF", "type",
                                                "COLUMN_REF", "column_names", column));
    json_t *conjuncts = json_array();
    split_conjuncts(json_object_get(dimension->join, "condition"), conjuncts);
    for (size_t i = 0; i < json_array_size(conjuncts); i++) {
        const json_t *test = json_array_get(conjuncts, i);
        bool is_equality = tree_is(test, "type", "COMPARE_EQUAL") ||
                           tree_is(test, "type", "COMPARE_NOT_DISTINCT_FROM");
        for (size_t side = 0; is_equality && side < ARRAY_COUNT(sides); side++)
            if (is_column(dimension, json_object_get(test, sides[side]), column))
                json_array_append(equals, json_object_get(test, sides[1 - side]));
    }
    json_decref(conjuncts);
    return equals;
}

static enum type_id family_of(struct type type)
{
    switch (type.id) {
    case TYPE_INT:
    case TYPE_DECIMAL:
        return TYPE_LONG;
    case TYPE_DATE:
    case TYPE_TIMESTAMPTZ:
        return TYPE_TIMESTAMP;
    case TYPE_FIXED:
        return TYPE_BINARY;
    default:
        return type.id;
    }
}

/* SQL compares two types by casting one. If that is the key's and loses anything, one value equals
 * many keys, as 7 does '7' and '007'. */
static bool check_type(const struct dimension *dimension, const struct field *column,
                       struct type type, struct error *err)
{
    if (type.id == TYPE_STRING || family_of(type) == family_of(column->type))
        return true;
    struct buffer ours = {0};
    struct buffer theirs = {0};
    layout_format_type(column, &ours);
    type_format(type, &theirs);
    error_format(err, ERROR_INVALID,
                 "key column \"%s\" of \"%s\" is compared with a value of type %s, which could "
                 "equal several keys",
                 column->name, dimension->lookup.topic, buffer_string(&theirs));
    error_format_hint(err, "Cast the value to the key's type: CAST(... AS %s).",
                      buffer_string(&ours));
    buffer_free(&ours);
    buffer_free(&theirs);
    return false;
}

static bool add_value(const struct planner *planner, const struct field *column, json_t *values,
                      struct error *err)
{
    const struct dimension *dimension = planner->dimension;
    json_t *equals = list_equals(dimension, column->name);
    json_t *value = NULL;
    struct type type = {0};
    for (size_t i = 0; !value && i < json_array_size(equals); i++)
        if (is_of_side(planner, json_array_get(equals, i), &type))
            value = json_array_get(equals, i);
    /* It is for the user's query to fail on a row, since a later filter may spare it that. */
    if (value)
        json_array_append_new(values, tree_has_class(value, "SUBQUERY")
                                          ? json_incref(value)
                                          : json_pack("{ss ss s[O]}", "class", "OPERATOR", "type",
                                                      "OPERATOR_TRY", "children", value));
    json_decref(equals);
    if (value)
        return check_steady(planner, value, NULL, err) && check_type(dimension, column, type, err);
    error_set(err, ERROR_INVALID,
              "\"%s\" is not joined by its whole key: nothing from \"%s\" is made equal to its "
              "column \"%s\"",
              dimension->lookup.topic, planner->flow->topic, column->name);
    return error_hint(err,
                      "Add %s.%s = ... to ON, with the column alone on its side. For any other "
                      "join use `tarn view --materialized`.",
                      dimension->binding, column->name);
}

/* Keys must be distinct in their own types, or a row would be there twice. */
static bool prepare(const struct planner *planner, const char *select, struct error *err)
{
    struct dimension *dimension = planner->dimension;
    struct buffer sql = {0};
    buffer_text(&sql, "FROM (SELECT DISTINCT");
    for (size_t i = 0; i < dimension->lookup.key_count; i++) {
        buffer_printf(&sql, "%s TRY_CAST(#%zu AS ", i > 0 ? "," : "", i + 1);
        layout_format_type(dimension->lookup.key[i], &sql);
        buffer_printf(&sql, ") AS key_%zu", i);
    }
    buffer_printf(&sql, " FROM (%s)) WHERE true", select);
    for (size_t i = 0; i < dimension->lookup.key_count; i++)
        if (family_of(dimension->lookup.key[i]->type) == TYPE_TIMESTAMP)
            buffer_printf(&sql, " AND isfinite(key_%zu)", i); /* as all of a table's are */
    const char *text = arena_strdup(&planner->flow->arena, buffer_string(&sql));
    buffer_free(&sql);
    return flow_query_plan(&dimension->keys, &planner->flow->session, text, err) &&
           flow_query_bind(&dimension->keys, dimension->keys.result.schema, err);
}

static bool plan(const struct planner *planner, json_t *values, struct error *err)
{
    const struct dimension *dimension = planner->dimension;
    TRY(check_steady(planner, dimension->side, dimension->place.with, err));
    for (size_t i = 0; i < dimension->lookup.key_count; i++)
        TRY(add_value(planner, dimension->lookup.key[i], values, err));
    json_t *filters = find_filters(planner);
    const char *select = NULL;
    bool ok =
        format_select(planner, values, filters, &select, err) && prepare(planner, select, err);
    json_decref(filters);
    return ok;
}

bool dimension_plan_keys(struct dimension *dimension, struct flow *flow, struct error *err)
{
    struct planner planner = {.dimension = dimension, .flow = flow};
    json_t *values = json_array();
    bool ok = tree_parse(&flow->session, "SELECT * FROM (SELECT 1)", &planner.blank, err) &&
              plan(&planner, values, err);
    json_decref(values);
    json_decref(planner.blank);
    return ok;
}
