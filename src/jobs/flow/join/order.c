/* DuckDB's joins, and the subqueries that it turns into joins, give rows in any order. So such a
 * SELECT numbers the rows of its input, with a table of numbers beside it, and sorts by those. */
#include "iceberg/json.h"
#include "jobs/flow/join/dimension.h"
#include "sql/tree.h"

#define NUMBERS "tarn_numbers"
#define NUMBER "tarn_number"

static const char pattern[] = "FROM input POSITIONAL JOIN (SELECT row_number() OVER () AS " NUMBER
                              " FROM input) " NUMBERS " ORDER BY " NUMBERS "." NUMBER;

static bool is_bare_star(const json_t *node)
{
    return tree_is(node, "class", "STAR") && !*tree_text(node, "relation_name");
}

/* Nothing could hide the numbers from it. */
static bool takes_any_column(json_t *node, void *context)
{
    (void)context;
    return (is_bare_star(node) && json_is_object(json_object_get(node, "expr"))) ||
           tree_is(node, "class", "POSITIONAL_REFERENCE");
}

static void hide_numbers(json_t *node)
{
    for (struct tree_cursor part = {.parent = node}; tree_next(&part);)
        if (!json_object_get(part.child, "from_table"))
            hide_numbers(part.child);
    if (!is_bare_star(node))
        return;
    if (!json_object_get(node, "qualified_exclude_list"))
        json_object_set_new(node, "qualified_exclude_list", json_array());
    json_array_append_new(json_object_get(node, "qualified_exclude_list"),
                          json_pack("{ss ss}", "table", NUMBERS, "column", NUMBER));
}

/* Whatever keeps the input from being numbered; or NULL. */
static const char *find_obstacle(struct flow *flow, const struct mixing *mixing, json_t *input)
{
    if (join_tree_has(json_object_get(mixing->select, "select_list"), takes_any_column, NULL) ||
        join_tree_has(json_object_get(mixing->select, "where_clause"), takes_any_column, NULL))
        return "COLUMNS() with a pattern, or a column's number";
    if (tree_is(input, "type", "SUBQUERY") && !mixing->is_first)
        return "a subquery over the source that is not first in FROM";
    /* The numbers count the input's rows a second time. */
    return join_find_unsteady(flow, input, mixing->with);
}

static bool keep_order(struct flow *flow, const struct mixing *mixing, struct error *err)
{
    json_t *input = json_object_get(mixing->holder, mixing->member);
    const char *obstacle = find_obstacle(flow, mixing, input);
    if (obstacle && json_text_at(flow->definition, "key")) {
        error_set(err, ERROR_INVALID,
                  "--key keeps each key's last row, but a join or subquery loses the order of rows "
                  "if it has %s",
                  obstacle);
        return error_hint(err, "Move that to an outer SELECT, or to a pipeline of its own.");
    }
    if (obstacle)
        return true;
    json_t *tree = NULL;
    if (!tree_parse(&flow->session, pattern, &tree, err)) {
        json_decref(tree);
        return false;
    }
    const json_t *select = tree_query(tree);
    json_t *join = json_object_get(select, "from_table");
    json_t *numbers = json_object_get(json_object_get(join, "right"), "subquery");
    json_object_set_new(json_object_get(numbers, "node"), "from_table", json_deep_copy(input));
    json_object_set(join, "left", input);
    json_object_set(mixing->holder, mixing->member, join);
    json_object_set(mixing->select, "modifiers", json_object_get(select, "modifiers"));
    hide_numbers(json_object_get(mixing->select, "select_list"));
    hide_numbers(json_object_get(mixing->select, "where_clause"));
    json_decref(tree);
    return true;
}

bool joins_keep_order(struct joins *joins, struct flow *flow, struct error *err)
{
    /* A batch has each key of a keyed source once. An ORDER BY is the user's own choice. */
    for (const struct mixing *mixing = joins->mixings; mixing && !flow->is_keyed;
         mixing = mixing->next)
        if (json_array_size(json_object_get(mixing->select, "modifiers")) == 0)
            TRY(keep_order(flow, mixing, err));
    return true;
}
