/* A query must name its source once. The SELECTs and joins between that place and the top are its
 * *path*, and each of those may only filter rows, or make rows from one row. Whatever lies beside
 * the path never sees more than one row of the source, and may do anything. */
#include "jobs/flow/pipeline/rowwise.h"

#include <strings.h>

#include "jobs/into/result.h"
#include "sql/functions.h"
#include "sql/tree.h"

#define USE_VIEW "Keep it up to date with `tarn view NAME --materialized --sql ...`"
#define OR_BATCH ", or run it once with `tarn pipeline --batch`."

/* A name that WITH defines. */
struct scope {
    const json_t *definition;
    const struct scope *outer;
    size_t reads; /* of the source, but no more than 2 */
};

struct path {
    struct flow *flow;
    const char *foreign; /* the first other table that the query names; or NULL */
    bool fans_out;
    json_t *suspects; /* or NULL */
    struct error *err;
};

static bool refuse(const struct path *path, const char *what, const char *remedy)
{
    error_set(path->err, ERROR_INVALID, "%s would be wrong batch by batch", what);
    return error_hint(path->err, "%s", remedy);
}

static bool has(const json_t *node, const char *member)
{
    const json_t *value = json_object_get(node, member);
    return json_is_object(value) || json_array_size(value) > 0;
}

/* ---- Where the source is read ---- */

static const struct scope *find_definition(const json_t *table, const struct scope *scope)
{
    for (; scope && !*tree_text(table, "schema_name"); scope = scope->outer)
        if (strcasecmp(tree_text(scope->definition, "key"), tree_text(table, "table_name")) == 0)
            return scope;
    return NULL;
}

static size_t count_reads(struct path *path, const json_t *node, const struct scope *scope);

static const struct scope *enter(struct path *path, const json_t *node, const struct scope *scope)
{
    const json_t *definitions = json_object_get(json_object_get(node, "cte_map"), "map");
    for (size_t i = 0; i < json_array_size(definitions); i++) {
        const json_t *definition = json_array_get(definitions, i);
        struct scope *inner = arena_alloc(&path->flow->arena, 1, sizeof *inner);
        *inner = (struct scope){definition, scope, 0};
        bool is_recursive = tree_is(
            json_object_get(json_object_get(json_object_get(definition, "value"), "query"), "node"),
            "type", "RECURSIVE_CTE_NODE");
        inner->reads = count_reads(path, definition, is_recursive ? inner : scope);
        scope = inner;
    }
    return scope;
}

static size_t count_table(struct path *path, const json_t *table, const struct scope *scope)
{
    struct arena *arena = &path->flow->arena;
    const struct scope *defined = find_definition(table, scope);
    if (defined)
        return defined->reads;
    struct table_name name = syntax_table_name(table, arena);
    if (table_name_equal(name, path->flow->source.name))
        return 1;
    if (!path->foreign && !tree_is(table, "catalog_name", "temp"))
        path->foreign = table_name_format(name, arena);
    return 0;
}

static size_t count_reads(struct path *path, const json_t *node, const struct scope *scope)
{
    if (tree_is(node, "type", "BASE_TABLE"))
        return count_table(path, node, scope);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(node); i++)
        count += count_reads(path, json_array_get(node, i), scope);
    scope = enter(path, node, scope);
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)node, key, member)
        count += strcmp(key, "cte_map") == 0 ? 0 : count_reads(path, member, scope);
    return count < 2 ? count : 2;
}

/* The query that a FROM item on the path stands for, and its scope; NULL for the source itself. */
static const json_t *find_inner(const json_t *from, const struct scope **scope)
{
    if (tree_is(from, "type", "SUBQUERY"))
        return json_object_get(json_object_get(from, "subquery"), "node");
    const struct scope *defined = find_definition(from, *scope);
    if (!defined)
        return NULL;
    *scope = defined->outer;
    return json_object_get(json_object_get(json_object_get(defined->definition, "value"), "query"),
                           "node");
}

/* ---- What the path does ---- */

static bool check_call(struct path *path, const json_t *call)
{
    struct flow *flow = path->flow;
    const char *name = tree_text(call, "function_name");
    enum function_kind kind;
    TRY(functions_classify(&flow->session, name, json_array_size(json_object_get(call, "children")),
                           &kind, path->err));
    path->fans_out |= kind == FUNCTION_EXPANDING;
    name = strcmp(name, "count_star") == 0 ? "count" : name;
    return kind != FUNCTION_AGGREGATE ||
           refuse(path, arena_printf(&flow->arena, "the aggregate %s()", name), USE_VIEW OR_BATCH);
}

static bool check_expressions(struct path *path, const json_t *node)
{
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(check_expressions(path, json_array_get(node, i)));
    if (tree_is(node, "class", "WINDOW"))
        return refuse(path, "a window function",
                      "To keep each key's last row, give the pipeline a --key. For anything else, "
                      "use `tarn view NAME --materialized`.");
    TRY(!tree_is(node, "class", "FUNCTION") || check_call(path, node));
    /* In a subquery with no FROM, an aggregate of the outer query's columns belongs to that. */
    if (has(node, "from_table") && !tree_is(json_object_get(node, "from_table"), "type", "EMPTY"))
        return true;
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)node, key, member)
        TRY(check_expressions(path, member));
    return true;
}

static bool check_select(struct path *path, const json_t *select, const struct scope *scope);
static bool check_from(struct path *path, const json_t *from, const struct scope *scope);

static bool check_join(struct path *path, const json_t *join, const struct scope *scope)
{
    const json_t *left = json_object_get(join, "left");
    const json_t *right = json_object_get(join, "right");
    bool is_left = count_reads(path, left, scope) > 0;
    if (!is_left && count_reads(path, right, scope) == 0)
        return refuse(path, "a subquery over the source", USE_VIEW OR_BATCH);
    bool keeps_left = tree_is(join, "join_type", "LEFT") || tree_is(join, "join_type", "SEMI") ||
                      tree_is(join, "join_type", "ANTI");
    bool keeps_source = is_left ? keeps_left : tree_is(join, "join_type", "RIGHT");
    if ((!keeps_source && !tree_is(join, "join_type", "INNER")) ||
        tree_is(join, "ref_type", "POSITIONAL") || (!is_left && tree_is(join, "ref_type", "ASOF")))
        return refuse(path, "a join that depends on which rows the source lacks",
                      "Put the source first, and use JOIN or LEFT JOIN. Otherwise use "
                      "`tarn view NAME --materialized`.");
    path->fans_out |= tree_is(is_left ? right : left, "type", "TABLE_FUNCTION");
    return check_from(path, is_left ? left : right, scope);
}

static bool check_from(struct path *path, const json_t *from, const struct scope *scope)
{
    if (has(from, "sample"))
        return refuse(path, "a sample", "Filter by a hash instead: WHERE hash(id) % 100 < 10");
    if (tree_is(from, "type", "JOIN"))
        return check_join(path, from, scope);
    if (tree_is(from, "type", "PIVOT")) {
        path->fans_out = true;
        return has(from, "aggregates") ? refuse(path, "PIVOT", USE_VIEW OR_BATCH)
                                       : check_from(path, json_object_get(from, "source"), scope);
    }
    if ((!tree_is(from, "type", "BASE_TABLE") && !tree_is(from, "type", "SUBQUERY")) ||
        count_reads(path, from, scope) == 0)
        return refuse(path, "a subquery over the source", USE_VIEW OR_BATCH);
    const json_t *inner = find_inner(from, &scope);
    return !inner || check_select(path, inner, scope);
}

static bool check_modifiers(struct path *path, const json_t *modifiers)
{
    for (size_t i = 0; i < json_array_size(modifiers); i++) {
        const json_t *modifier = json_array_get(modifiers, i);
        if (tree_is(modifier, "type", "DISTINCT_MODIFIER"))
            return refuse(path, "DISTINCT",
                          "Give the pipeline a --key, and its target keeps one row for each. Or "
                          "use `tarn view NAME --materialized`.");
        if (!tree_is(modifier, "type", "ORDER_MODIFIER"))
            return refuse(path, "LIMIT or OFFSET", USE_VIEW OR_BATCH);
    }
    return check_expressions(path, modifiers);
}

static bool refuse_set_operation(const struct path *path)
{
    return refuse(
        path, "UNION, INTERSECT, EXCEPT or a recursive query",
        path->flow->is_keyed
            ? "Make it one SELECT, with OR and CASE, or use `tarn view NAME --materialized`."
            : "For UNION ALL, make a pipeline for each part, all with the same --into. "
              "Otherwise use `tarn view NAME --materialized`.");
}

static bool check_select(struct path *path, const json_t *select, const struct scope *scope)
{
    if (!tree_is(select, "type", "SELECT_NODE"))
        return refuse_set_operation(path);
    if (has(select, "group_expressions") || has(select, "group_sets") || has(select, "having") ||
        !tree_is(select, "aggregate_handling", "STANDARD_HANDLING"))
        return refuse(path, "GROUP BY", USE_VIEW OR_BATCH);
    TRY(check_modifiers(path, json_object_get(select, "modifiers")));
    TRY(check_expressions(path, json_object_get(select, "select_list")));
    TRY(check_expressions(path, json_object_get(select, "qualify")));
    if (path->suspects && tree_has_class(select, "SUBQUERY"))
        json_array_append(path->suspects, (json_t *)select);
    /* A sample is the same member of a SELECT as of a FROM item. */
    return check_from(path, has(select, "sample") ? select : json_object_get(select, "from_table"),
                      enter(path, select, scope));
}

static const json_t *top_of(const struct syntax *syntax)
{
    return json_object_get(json_array_get(json_object_get(syntax->tree, "statements"), 0), "node");
}

static bool check_path(struct path *path, const struct syntax *syntax)
{
    const char *topic = path->flow->topic;
    const json_t *top = top_of(syntax);
    if (!top)
        return refuse(path, "PIVOT", USE_VIEW OR_BATCH);
    size_t reads = count_reads(path, top, NULL);
    if (reads == 0) {
        error_set(path->err, ERROR_INVALID, "the query does not read its source, \"%s\"", topic);
        return error_hint(path->err, "Name that table after FROM, or give another --from.");
    }
    if (reads > 1 && tree_is(top, "type", "SELECT_NODE"))
        return refuse(path, "reading the source twice, in a self-join or a subquery,",
                      USE_VIEW OR_BATCH);
    TRY(check_select(path, top, NULL));
    if (!path->foreign && !syntax->names_vaguely && !syntax->lists_tables)
        return true;
    error_set(path->err, ERROR_INVALID, "the query reads \"%s\" besides its source, \"%s\"",
              path->foreign ? path->foreign : "a table function's table", topic);
    return error_hint(path->err, "A pipeline can JOIN a keyed table on its key. For any other "
                                 "query, use `tarn view NAME --materialized`.");
}

bool rowwise_check(struct flow *flow, const struct syntax *syntax, json_t *suspects,
                   struct error *err)
{
    return check_path(&(struct path){.flow = flow, .suspects = suspects, .err = err}, syntax);
}

/* An aggregate belongs to the query whose columns it takes, and only the binder knows which that
 * is. A SELECT that has one cannot also give a column of its input, so it is asked for one. */
static bool is_aggregating(struct flow *flow, const struct syntax *syntax, json_t *select,
                           json_t *column)
{
    json_t *items = json_object_get(select, "select_list");
    struct buffer sql = {0};
    struct result result = {0};
    struct error failure;
    json_array_append(items, column);
    bool binds = tree_to_sql(&flow->session, syntax->tree, &sql, &failure) &&
                 result_describe(&result, &flow->session, buffer_string(&sql), &failure);
    json_array_remove(items, json_array_size(items) - 1);
    result_free(&result);
    buffer_free(&sql);
    return !binds && strstr(failure.message, "must appear in the GROUP BY clause");
}

bool rowwise_check_suspects(struct flow *flow, const struct syntax *syntax, const json_t *suspects,
                            struct error *err)
{
    json_t *probe = NULL;
    bool ok = json_array_size(suspects) == 0 ||
              tree_parse(&flow->session, "SELECT #1 IS NULL AS tarn_probe", &probe, err);
    for (size_t i = 0; ok && i < json_array_size(suspects); i++) {
        json_t *column = json_array_get(json_object_get(tree_query(probe), "select_list"), 0);
        if (is_aggregating(flow, syntax, json_array_get(suspects, i), column))
            ok = refuse(&(struct path){.err = err},
                        "a subquery's aggregate of the outer query's columns", USE_VIEW OR_BATCH);
    }
    json_decref(probe);
    return ok;
}

/* ---- The key ---- */

/* One of the key's columns, as a FROM clause has it. `name` is NULL if that is lost. */
struct carried {
    const char *relation;
    const char *name;
};

static bool is_named(struct carried key, const char *relation, const char *name)
{
    return strcasecmp(name, key.name) == 0 &&
           (!*relation || strcasecmp(relation, key.relation) == 0);
}

/* The item of a star's EXCLUDE, REPLACE or RENAME that concerns the key; or NULL. */
static const json_t *find_in_star(const json_t *star, const char *list, struct carried key)
{
    const json_t *items = json_object_get(star, list);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const json_t *named = json_object_get(item, "key") ? json_object_get(item, "key") : item;
        const char *name =
            json_is_string(named) ? json_string_value(named) : tree_text(named, "column");
        if (is_named(key, tree_text(named, "table"), name))
            return item;
    }
    return NULL;
}

/* The name under which an item of a select list gives the key's column; or NULL. */
static const char *name_in_item(const json_t *item, struct carried key)
{
    const json_t *names = json_object_get(item, "column_names");
    size_t count = json_array_size(names);
    if (tree_is(item, "class", "COLUMN_REF")) {
        const char *relation = count > 1 ? json_string_value(json_array_get(names, count - 2)) : "";
        if (!is_named(key, relation, json_string_value(json_array_get(names, count - 1))))
            return NULL;
        return *tree_text(item, "alias") ? tree_text(item, "alias") : key.name;
    }
    if (!tree_is(item, "class", "STAR") || has(item, "expr") || *tree_text(item, "alias") ||
        !is_named(key, tree_text(item, "relation_name"), key.name) ||
        strcmp(key.name, COLUMN_VIEW_KEY) == 0 || find_in_star(item, "exclude_list", key) ||
        find_in_star(item, "qualified_exclude_list", key) ||
        find_in_star(item, "replace_list", key))
        return NULL;
    const json_t *renamed = find_in_star(item, "rename_list", key);
    return renamed ? tree_text(renamed, "value") : key.name;
}

static const char *trace_select(struct path *path, const json_t *select, const struct scope *scope,
                                const char *column);

static struct carried trace_from(struct path *path, const json_t *from, const struct scope *scope,
                                 const char *column)
{
    while (tree_is(from, "type", "JOIN")) {
        bool is_left = count_reads(path, json_object_get(from, "left"), scope) > 0;
        from = json_object_get(from, is_left ? "left" : "right");
    }
    const struct scope *defined = find_definition(from, scope);
    if (has(from, "column_name_alias") ||
        (defined && has(json_object_get(defined->definition, "value"), "aliases")))
        return (struct carried){0};
    const json_t *inner = find_inner(from, &scope);
    return (struct carried){tree_text(from, *tree_text(from, "alias") ? "alias" : "table_name"),
                            inner ? trace_select(path, inner, scope, column) : column};
}

static const char *trace_select(struct path *path, const json_t *select, const struct scope *scope,
                                const char *column)
{
    struct carried key =
        trace_from(path, json_object_get(select, "from_table"), enter(path, select, scope), column);
    const json_t *items = json_object_get(select, "select_list");
    const char *name = NULL;
    for (size_t i = 0; key.name && !name && i < json_array_size(items); i++)
        name = name_in_item(json_array_get(items, i), key);
    return name;
}

bool rowwise_find_key(struct flow *flow, const struct syntax *syntax, const char **out,
                      size_t *count, struct error *err)
{
    struct path path = {.flow = flow, .err = err};
    const struct field *root = &metadata_schema(flow->source.metadata)->root;
    const char *remedy = "To keep every change as a row, follow its changelog: --from";
    TRY(check_path(&path, syntax));
    if (path.fans_out) {
        error_set(err, ERROR_INVALID,
                  "\"%s\" has a key, and the query may make several rows of one", flow->topic);
        return error_hint(err, USE_VIEW ". %s %s__changelog", remedy, flow->topic);
    }
    *count = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        const char *column = root->children[i]->name;
        if (!root->children[i]->is_key)
            continue;
        const char *name = trace_select(&path, top_of(syntax), NULL, column);
        if (!name) {
            error_set(err, ERROR_INVALID,
                      "the query does not carry \"%s\" of the key of \"%s\", so updates and "
                      "deletes could not find their rows",
                      column, flow->topic);
            if (strcmp(column, COLUMN_VIEW_KEY) == 0)
                return error_hint(err, "* leaves it out, so name it: SELECT *, " COLUMN_VIEW_KEY);
            return error_hint(err, "Select it unchanged, under any name. %s %s__changelog", remedy,
                              flow->topic);
        }
        out[(*count)++] = arena_strdup(&flow->arena, name);
    }
    return true;
}
