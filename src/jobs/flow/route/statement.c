#include "jobs/flow/route/statement.h"

#include <strings.h>

#include "iceberg/json.h"
#include "sql/functions.h"
#include "sql/tree.h"

static bool is_carried(const struct field *field)
{
    static const char *const left_out[] = {COLUMN_KAFKA, COLUMN_RAW, COLUMN_RESCUED, COLUMN_ROUTE,
                                           COLUMN_ROUTE_REASON};
    for (size_t i = 0; i < ARRAY_COUNT(left_out); i++)
        TRY(strcasecmp(field->name, left_out[i]) != 0);
    return true;
}

/* Gives the number of items in the select list. */
static size_t format_statement(const struct flow *flow, struct buffer *sql)
{
    const struct field *root = &metadata_schema(flow->source.metadata)->root;
    const char *join = json_text_at(flow->definition, "join");
    size_t count = 2;
    buffer_text(sql, "SELECT ");
    for (size_t i = 0; i < root->child_count; i++) {
        if (!is_carried(root->children[i]))
            continue;
        duck_quote_name(sql, flow->source.name.table);
        buffer_byte(sql, '.');
        duck_quote_name(sql, root->children[i]->name);
        buffer_text(sql, ", ");
        count++;
    }
    buffer_printf(sql,
                  "CAST((\n%s\n) AS VARCHAR) AS " COLUMN_ROUTE
                  ", NULL::VARCHAR AS " COLUMN_ROUTE_REASON " FROM ",
                  json_text_at(flow->definition, "to"));
    duck_quote_name(sql, flow->source.name.namespace);
    buffer_byte(sql, '.');
    duck_quote_name(sql, flow->source.name.table);
    if (join)
        buffer_printf(sql, " LEFT JOIN\n%s\n", join);
    return count;
}

static bool check_expression(struct flow *flow, json_t *node, struct error *err)
{
    enum function_kind kind = FUNCTION_PLAIN;
    if (tree_is(node, "class", "SUBQUERY"))
        return true;
    TRY(!tree_is(node, "class", "FUNCTION") ||
        functions_classify(&flow->session, tree_text(node, "function_name"),
                           json_array_size(json_object_get(node, "children")), &kind, err));
    if (kind == FUNCTION_EXPANDING || kind == FUNCTION_AGGREGATE ||
        tree_is(node, "class", "WINDOW") || tree_is(node, "class", "STAR")) {
        error_set(err, ERROR_INVALID, "--to must give one name for each row, from that row alone");
        return error_hint(err, "Use no aggregate, window function, unnest or *.");
    }
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        TRY(check_expression(flow, at.child, err));
    return true;
}

static bool keeps_rows(const json_t *select)
{
    const json_t *from = json_object_get(select, "from_table");
    while (tree_is(from, "join_type", "LEFT") &&
           tree_is(json_object_get(from, "right"), "type", "BASE_TABLE"))
        from = json_object_get(from, "left");
    return tree_is(from, "type", "BASE_TABLE") &&
           !json_is_object(json_object_get(select, "where_clause"));
}

static bool check_statement(struct flow *flow, json_t *tree, size_t count, struct error *err)
{
    json_t *select = tree_query(tree);
    json_t *items = json_object_get(select, "select_list");
    json_t *route = json_array_get(items, count - 2);
    if (json_array_size(items) != count || !tree_is(route, "alias", COLUMN_ROUTE)) {
        error_set(err, ERROR_INVALID, "--to is not one expression");
        return error_hint(err, "For example: --to \"'shop.orders_' || country\"");
    }
    if (!keeps_rows(select)) {
        error_set(err, ERROR_INVALID, "--join must name a table and its key, and drop no rows");
        return error_hint(err, "For example: --join 'ops.rules USING (tenant)'");
    }
    return check_expression(flow, route, err);
}

bool route_read_statement(struct flow *flow, struct syntax *syntax, struct error *err)
{
    struct buffer sql = {0};
    size_t count = format_statement(flow, &sql);
    flow->text = arena_strdup(&flow->arena, buffer_string(&sql));
    buffer_free(&sql);
    return flow_read_sql(flow, flow->text, syntax, err) &&
           check_statement(flow, syntax->tree, count, err);
}
