#include "jobs/slice/filter.h"

#include "columns/schema.h"
#include "sql/functions.h"
#include "sql/tree.h"

static bool has(const json_t *node, const char *member)
{
    const json_t *value = json_object_get(node, member);
    return json_array_size(value) > 0 || json_object_size(value) > 0;
}

static bool is_whole_row(const json_t *list)
{
    const json_t *star = json_array_get(list, 0);
    return json_array_size(list) == 1 && tree_is(star, "class", "STAR") &&
           !json_is_true(json_object_get(star, "columns")) && !has(star, "exclude_list") &&
           !has(star, "qualified_exclude_list") && !has(star, "replace_list") &&
           !has(star, "rename_list");
}

static bool check_condition(struct duck_session *session, json_t *node, struct error *err)
{
    if (tree_is(node, "class", "SUBQUERY"))
        return error_set(err, ERROR_INVALID,
                         "its condition has a subquery, so a record's fate could change");
    const json_t *words = json_object_get(node, "column_names");
    const char *name =
        json_array_size(words) == 1 ? json_string_value(json_array_get(words, 0)) : NULL;
    enum function_kind kind =
        name && functions_is_bare_call(name) ? FUNCTION_VOLATILE : FUNCTION_PLAIN;
    if (tree_is(node, "class", "FUNCTION")) {
        name = tree_text(node, "function_name");
        TRY(functions_classify(session, name, json_array_size(json_object_get(node, "children")),
                               &kind, err));
    }
    if (kind != FUNCTION_PLAIN)
        return error_set(err, ERROR_INVALID,
                         "its condition calls %s(), so a record's fate could change", name);
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        TRY(check_condition(session, at.child, err));
    return true;
}

static bool check_form(struct duck_session *session, json_t *select, struct error *err)
{
    const json_t *from = json_object_get(select, "from_table");
    if (!tree_is(select, "type", "SELECT_NODE") || !tree_is(from, "type", "BASE_TABLE") ||
        has(json_object_get(select, "cte_map"), "map"))
        return error_set(err, ERROR_INVALID, "it does not read just one table");
    if (has(select, "group_expressions") || has(select, "having") || has(select, "qualify") ||
        !tree_is(select, "aggregate_handling", "STANDARD_HANDLING"))
        return error_set(err, ERROR_INVALID, "it compares or groups rows");
    if (!is_whole_row(json_object_get(select, "select_list")) || has(from, "column_name_alias"))
        return error_set(err, ERROR_INVALID,
                         "it chooses or computes columns, and records are served whole");
    if (has(select, "modifiers") || has(select, "sample") || has(from, "sample") ||
        has(from, "at_clause"))
        return error_set(err, ERROR_INVALID, "it sorts, limits, samples or merges rows");
    return check_condition(session, json_object_get(select, "where_clause"), err);
}

bool slice_check_filter(struct duck_session *session, const char *sql, struct error *err)
{
    json_t *tree = NULL;
    bool ok = tree_parse(session, sql, &tree, err) && check_form(session, tree_query(tree), err);
    json_decref(tree);
    return ok;
}

bool slice_format_places(struct duck_session *session, const char *sql, struct buffer *out,
                         struct error *err)
{
    json_t *tree = NULL, *places = NULL;
    bool ok = tree_parse(session, sql, &tree, err) && check_form(session, tree_query(tree), err) &&
              tree_parse(session,
                         "SELECT " COLUMN_KAFKA ".partition AS " FILTER_PARTITION ", " COLUMN_KAFKA
                         ".offset AS " FILTER_OFFSET,
                         &places, err);
    if (ok)
        json_object_set(tree_query(tree), "select_list",
                        json_object_get(tree_query(places), "select_list"));
    ok = ok && tree_to_sql(session, tree, out, err);
    json_decref(places);
    json_decref(tree);
    return ok;
}
