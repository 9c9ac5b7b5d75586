/* Queries in Spark's SQL. */
#include "jobs/define/spark.h"

#include "jobs/define/spark_text.h"
#include "sql/tree.h"

static bool has(const json_t *node, const char *member)
{
    const json_t *value = json_object_get(node, member);
    return json_is_object(value) || json_array_size(value) > 0;
}

static void write_name(struct spark_text *text, const json_t *name)
{
    spark_name(text, json_string_value(name));
}

static void write_names(struct spark_text *text, const json_t *names)
{
    buffer_text(text->out, json_array_size(names) ? " (" : "");
    spark_list(text, names, ", ", write_name);
    buffer_text(text->out, json_array_size(names) ? ")" : "");
}

static void write_alias(struct spark_text *text, const char *alias)
{
    if (!*alias)
        return;
    buffer_text(text->out, " AS ");
    spark_name(text, alias);
}

static void write_clause(struct spark_text *text, const char *words, const json_t *expression)
{
    if (!json_is_object(expression))
        return;
    buffer_text(text->out, words);
    spark_expression(text, expression);
}

static void write_inner(struct spark_text *text, const json_t *query)
{
    buffer_byte(text->out, '(');
    spark_query(text, query);
    buffer_byte(text->out, ')');
}

/* ---- FROM ---- */

/* By now only a name that WITH defines has no namespace. */
static void write_table(struct spark_text *text, const json_t *node)
{
    const char *typed = tree_text(node, "table_name");
    struct table_name name = syntax_table_name(node, text->arena);
    if ((*tree_text(node, "schema_name") || strchr(typed, '.')) &&
        resolve_spell(text->tables, &name)) {
        const struct stored_view *view = resolve_find_view(text->tables, name);
        if (view && *tree_text(view->description, "spark_obstacle"))
            spark_refuse(text, arena_printf(text->arena, "view %s, which has no text for Spark",
                                            tree_text(view->description, "name")));
        spark_name(text, name.namespace);
        buffer_byte(text->out, '.');
    }
    spark_name(text, name.table);
    write_alias(text, *tree_text(node, "alias") ? tree_text(node, "alias") : typed);
}

static void write_from(struct spark_text *text, const json_t *node);

static void write_join(struct spark_text *text, const json_t *node)
{
    bool is_cross = tree_is(node, "ref_type", "CROSS");
    const json_t *right = json_object_get(node, "right");
    if (!is_cross && !tree_is(node, "ref_type", "REGULAR"))
        spark_refuse(text, arena_printf(text->arena, "%s JOIN", tree_text(node, "ref_type")));
    write_from(text, json_object_get(node, "left"));
    buffer_printf(text->out, " %s JOIN %s", is_cross ? "CROSS" : tree_text(node, "join_type"),
                  tree_is(right, "type", "JOIN") ? "(" : "");
    write_from(text, right);
    buffer_text(text->out, tree_is(right, "type", "JOIN") ? ")" : "");
    write_clause(text, " ON ", json_object_get(node, "condition"));
    buffer_text(text->out, has(node, "using_columns") ? " USING" : "");
    write_names(text, json_object_get(node, "using_columns"));
}

static void write_from(struct spark_text *text, const json_t *node)
{
    if (has(node, "sample") || has(node, "at_clause"))
        spark_refuse(text, "a sample");
    if (tree_is(node, "type", "JOIN")) {
        write_join(text, node);
    } else if (tree_is(node, "type", "BASE_TABLE")) {
        write_table(text, node);
    } else if (tree_is(node, "type", "SUBQUERY")) {
        if (strstr(tree_text(node, "alias"), " in macro "))
            spark_refuse(text, "a macro that passes a column into a subquery");
        write_inner(text, json_object_get(json_object_get(node, "subquery"), "node"));
        write_alias(text, tree_text(node, "alias"));
    } else {
        spark_refuse(text, "FROM with no table or subquery");
    }
    write_names(text, json_object_get(node, "column_name_alias"));
}

/* ---- Queries ---- */

static void write_output(struct spark_text *text, const json_t *node)
{
    spark_expression(text, node);
    write_alias(text, tree_text(node, "alias"));
}

static const json_t *find_modifier(const json_t *query, const char *type)
{
    const json_t *modifiers = json_object_get(query, "modifiers");
    for (size_t i = 0; i < json_array_size(modifiers); i++)
        if (tree_is(json_array_get(modifiers, i), "type", type))
            return json_array_get(modifiers, i);
    return NULL;
}

static bool orders_by_position(const json_t *query)
{
    const json_t *orders = json_object_get(find_modifier(query, "ORDER_MODIFIER"), "orders");
    for (size_t i = 0; i < json_array_size(orders); i++)
        if (tree_is(json_object_get(json_array_get(orders, i), "expression"), "class", "CONSTANT"))
            return true;
    return false;
}

static void write_select(struct spark_text *text, const json_t *node)
{
    const json_t *distinct = find_modifier(node, "DISTINCT_MODIFIER");
    const json_t *from = json_object_get(node, "from_table");
    bool groups_by_all = tree_is(node, "aggregate_handling", "FORCE_AGGREGATES");
    if (has(distinct, "distinct_on_targets") || has(node, "qualify") || has(node, "sample") ||
        json_array_size(json_object_get(node, "group_sets")) > 1)
        spark_refuse(text, "DISTINCT ON, QUALIFY, a sample or grouping sets");
    const json_t *columns = json_object_get(node, "select_list");
    text->counts_columns |= distinct || groups_by_all || orders_by_position(node);
    bool passes_on = text->counts_columns && tree_has_class(columns, "STAR");
    buffer_text(text->out, distinct ? "SELECT DISTINCT " : "SELECT ");
    spark_list(text, columns, ", ", write_output);
    text->counts_columns = passes_on;
    if (!tree_is(from, "type", "EMPTY")) {
        buffer_text(text->out, " FROM ");
        write_from(text, from);
    }
    write_clause(text, " WHERE ", json_object_get(node, "where_clause"));
    buffer_text(text->out, groups_by_all                    ? " GROUP BY ALL"
                           : has(node, "group_expressions") ? " GROUP BY "
                                                            : "");
    spark_list(text, json_object_get(node, "group_expressions"), ", ", spark_expression);
    write_clause(text, " HAVING ", json_object_get(node, "having"));
}

static void write_set_operation(struct spark_text *text, const json_t *node)
{
    if (tree_is(node, "setop_type", "UNION_BY_NAME"))
        spark_refuse(text, "UNION BY NAME");
    text->counts_columns = true;
    write_inner(text, json_object_get(node, "left"));
    buffer_printf(text->out, " %s%s ", tree_text(node, "setop_type"),
                  json_is_true(json_object_get(node, "setop_all")) ? " ALL" : "");
    write_inner(text, json_object_get(node, "right"));
}

static void write_definition(struct spark_text *text, const json_t *node)
{
    const json_t *value = json_object_get(node, "value");
    spark_name(text, tree_text(node, "key"));
    write_names(text, json_object_get(value, "aliases"));
    buffer_text(text->out, " AS ");
    write_inner(text, json_object_get(json_object_get(value, "query"), "node"));
}

void spark_query(struct spark_text *text, const json_t *node)
{
    bool counted_columns = text->counts_columns;
    const json_t *definitions = json_object_get(json_object_get(node, "cte_map"), "map");
    buffer_text(text->out, json_array_size(definitions) ? "WITH " : "");
    spark_list(text, definitions, ", ", write_definition);
    buffer_text(text->out, json_array_size(definitions) ? " " : "");
    if (tree_is(node, "type", "SELECT_NODE"))
        write_select(text, node);
    else if (tree_is(node, "type", "SET_OPERATION_NODE") && has(node, "left"))
        write_set_operation(text, node);
    else
        spark_refuse(text, "a recursive query");
    const json_t *order = find_modifier(node, "ORDER_MODIFIER");
    const json_t *limit = find_modifier(node, "LIMIT_MODIFIER");
    if (find_modifier(node, "LIMIT_PERCENT_MODIFIER"))
        spark_refuse(text, "a limit in percent");
    buffer_text(text->out, order ? " ORDER BY " : "");
    spark_list(text, json_object_get(order, "orders"), ", ", spark_order);
    write_clause(text, " LIMIT ", json_object_get(limit, "limit"));
    write_clause(text, " OFFSET ", json_object_get(limit, "offset"));
    text->counts_columns = counted_columns;
}

/* ---- The view ---- */

/* Spark takes a view's columns by position, and only widens their types. */
static void write_cast(struct spark_text *text, const struct result *result,
                       const struct field *field)
{
    static const char *const types[] = {[TYPE_INT] = "INT",
                                        [TYPE_LONG] = "BIGINT",
                                        [TYPE_FLOAT] = "FLOAT",
                                        [TYPE_DOUBLE] = "DOUBLE",
                                        [TYPE_DATE] = "DATE",
                                        [TYPE_TIMESTAMP] = "TIMESTAMP_NTZ",
                                        [TYPE_TIMESTAMPTZ] = "TIMESTAMP_LTZ",
                                        [TYPE_MAP] = NULL};
    const char *type = types[field->type.id];
    if (field->type.id == TYPE_DECIMAL)
        type =
            arena_printf(text->arena, "DECIMAL(%d, %d)", field->type.precision, field->type.scale);
    if (field->type.id == TYPE_TIME ||
        (field->type.id == TYPE_STRING && strcmp(result->duck_types[field->id], "VARCHAR") != 0))
        spark_refuse(
            text, arena_printf(text->arena, "a column of type %s", result->duck_types[field->id]));
    buffer_text(text->out, type ? "CAST(" : "");
    spark_name(text, field->name);
    if (type)
        buffer_printf(text->out, " AS %s)", type);
}

static void write_view(struct spark_text *text, const json_t *tree, const struct result *result)
{
    const struct field *root = &result->schema->root;
    for (size_t i = 0; i < root->child_count; i++) {
        buffer_text(text->out, i ? ", " : "SELECT ");
        write_cast(text, result, root->children[i]);
    }
    buffer_text(text->out, "\nFROM ");
    write_inner(text, tree_query(tree));
    buffer_text(text->out, " AS q");
    bool by_name = syntax_selects_star(tree);
    const json_t *columns = json_object_get(tree_query(tree), "select_list");
    for (size_t i = 0; by_name && i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        if (!*tree_text(column, "alias") && !tree_is(column, "class", "STAR") &&
            !tree_is(column, "class", "COLUMN_REF"))
            spark_refuse(text, "an expression with no name beside a *");
    }
    for (size_t i = 0; !by_name && i < root->child_count; i++) {
        buffer_text(text->out, i ? ", " : "(");
        spark_name(text, root->children[i]->name);
    }
    buffer_text(text->out, by_name ? "" : ")");
}

static void write_failure(struct spark_text *text, const struct result *result)
{
    text->out->size = 0;
    for (size_t i = 0; i < result->schema->root.child_count; i++) {
        buffer_text(text->out, i ? ", NULL" : "SELECT NULL");
        write_alias(text, result->schema->root.children[i]->name);
    }
    buffer_text(text->out, " WHERE CAST(raise_error(");
    spark_string(text, arena_printf(text->arena,
                                    "tarn has no text of this view for Spark, because of %s. "
                                    "Give one with tarn view --spark-sql.",
                                    text->obstacle));
    buffer_text(text->out, ") AS BOOLEAN)");
}

bool spark_translate(struct duck_session *session, const struct sql_definition *definition,
                     const struct result *result, struct arena *arena, struct buffer *out,
                     const char **obstacle, struct error *err)
{
    struct syntax syntax = {0};
    struct spark_text text = {.out = out, .arena = arena, .tables = definition->tables};
    bool ok = tree_parse(session, definition->statement, &syntax.tree, err);
    if (ok) {
        syntax_anchor(&syntax, NAMESPACE_DEFAULT, false, arena);
        write_view(&text, syntax.tree, result);
    }
    if (text.obstacle)
        write_failure(&text, result);
    *obstacle = text.obstacle;
    syntax_free(&syntax);
    return ok;
}
