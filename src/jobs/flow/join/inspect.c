#include "jobs/flow/join/inspect.h"

#include "sql/functions.h"
#include "sql/tree.h"

bool join_tree_has(json_t *node, bool (*test)(json_t *node, void *context), void *context)
{
    for (struct tree_cursor part = {.parent = node}; tree_next(&part);)
        if (join_tree_has(part.child, test, context))
            return true;
    return json_is_object(node) && test(node, context);
}

const char *join_binding_name(const json_t *item)
{
    return tree_text(item, *tree_text(item, "alias") ? "alias" : "table_name");
}

const char *join_name_part(const json_t *node, size_t index)
{
    const char *part =
        json_string_value(json_array_get(json_object_get(node, "column_names"), index));
    return part ? part : "";
}

struct doubt {
    struct duck_session *session;
    const char *name;
};

static bool is_unsteady(json_t *node, void *context)
{
    struct doubt *doubt = context;
    doubt->name = join_name_part(node, 0);
    if (functions_is_bare_call(doubt->name) && !*join_name_part(node, 1))
        return true;
    doubt->name = "COLLATE";
    if (!tree_is(node, "class", "FUNCTION"))
        return tree_is(node, "class", "COLLATE");
    doubt->name = tree_text(node, "function_name");
    enum function_kind kind = FUNCTION_PLAIN;
    struct error ignored;
    return !functions_classify(doubt->session, doubt->name,
                               json_array_size(json_object_get(node, "children")), &kind,
                               &ignored) ||
           kind == FUNCTION_VOLATILE;
}

const char *join_find_unsteady(struct flow *flow, json_t *node, const struct with *with)
{
    struct doubt doubt = {.session = &flow->session};
    bool is_found = join_tree_has(node, is_unsteady, &doubt);
    for (; with; with = with->outer)
        for (size_t i = 0; !is_found && i < with->count; i++)
            is_found = join_tree_has(json_array_get(with->definitions, i), is_unsteady, &doubt);
    return is_found ? doubt.name : NULL;
}
