/* Which of the source's columns a query may need. In doubt, all of them. */
#include <strings.h>

#include "jobs/flow/operator.h"
#include "sql/tree.h"

static bool lists(const json_t *names, size_t first, const char *name)
{
    for (size_t i = first; i < json_array_size(names); i++)
        if (strcasecmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

typedef bool node_test(const json_t *node, const void *context);

static bool has_node(const json_t *node, node_test *test, const void *context)
{
    for (size_t i = 0; i < json_array_size(node); i++)
        if (has_node(json_array_get(node, i), test, context))
            return true;
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)node, key, member)
        if (has_node(member, test, context))
            return true;
    return json_is_object(node) && test(node, context);
}

static bool names_column(const json_t *node, const void *name)
{
    return tree_is_called_on(node, name) || lists(json_object_get(node, "column_names"), 0, name) ||
           lists(json_object_get(node, "using_columns"), 0, name);
}

/* A table's name, as a value, is its whole row. */
static bool names_row(const json_t *node, const void *table)
{
    const json_t *names = json_object_get(node, "column_names");
    return tree_is_called_on(node, table) ||
           (json_array_size(names) > 0 && lists(names, json_array_size(names) - 1, table));
}

static bool takes_unnamed_columns(const json_t *node, const void *tree)
{
    if (!tree_is(node, "type", "BASE_TABLE"))
        return tree_is(node, "class", "STAR") || tree_is(node, "class", "POSITIONAL_REFERENCE") ||
               tree_is(node, "ref_type", "NATURAL") || tree_is(node, "type", "PIVOT");
    const char *name = tree_text(node, *tree_text(node, "alias") ? "alias" : "table_name");
    return json_array_size(json_object_get(node, "column_name_alias")) > 0 ||
           has_node(tree, names_row, name);
}

void flow_narrow(struct flow *flow, const struct syntax *syntax)
{
    struct source *source = &flow->source;
    if (!syntax->tree || has_node(syntax->tree, takes_unnamed_columns, syntax->tree))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < source->column_count; i++)
        if (has_node(syntax->tree, names_column, source->columns[i].field->name))
            source->columns[kept++] = source->columns[i];
    source->column_count = kept;
}
