#include "sql/rollup.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/functions.h"
#include "sql/tree.h"

/* A member that is neither missing nor null. */
static json_t *member_of(const json_t *node, const char *name)
{
    json_t *member = json_object_get(node, name);
    return json_is_null(member) ? NULL : member;
}

static size_t size_of(const json_t *node, const char *array)
{
    return json_array_size(json_object_get(node, array));
}

static const json_t *select_of(const struct syntax *syntax)
{
    return json_object_get(json_array_get(json_object_get(syntax->tree, "statements"), 0), "node");
}

const char *rollup_find_obstacle(const struct syntax *syntax)
{
    const json_t *select = select_of(syntax);
    const json_t *from = json_object_get(select, "from_table");
    if (!syntax->tree || tree_is(from, "type", "PIVOT"))
        return "it has a PIVOT";
    if (size_of(json_object_get(select, "cte_map"), "map") || tree_is(select, "type", "CTE_NODE"))
        return "it has a WITH";
    if (!tree_is(select, "type", "SELECT_NODE"))
        return "it has a UNION, an INTERSECT or an EXCEPT";
    if (tree_is(from, "type", "JOIN"))
        return "it has a join";
    if (tree_is(from, "type", "SUBQUERY") || syntax->reference_count > 1)
        return "it has a subquery";
    if (!tree_is(from, "type", "BASE_TABLE"))
        return "its FROM names no table";
    if (member_of(select, "sample") || member_of(from, "sample"))
        return "it takes a sample";
    if (member_of(from, "at_clause") || size_of(from, "column_name_alias"))
        return "its FROM has more than a table's name and alias";
    if (member_of(select, "qualify"))
        return "it has a window function";
    return size_of(select, "group_sets") > 1 ? "it has grouping sets" : NULL;
}

/* ---- Expressions ---- */

json_t *rollup_column(const char *name)
{
    return json_pack("{ss ss ss s[s]}", "class", "COLUMN_REF", "type", "COLUMN_REF", "alias", "",
                     "column_names", name);
}

/* A copy that shares its children. An alias inside an expression names an argument. */
static json_t *with_alias(const json_t *expression, const char *alias)
{
    json_t *copy = json_copy((json_t *)expression);
    json_object_set_new(copy, "alias", json_string(alias));
    return copy;
}

size_t rollup_find(const json_t *array, const json_t *expression)
{
    json_t *bare = with_alias(expression, "");
    size_t index = 0;
    while (index < json_array_size(array) && !json_equal(json_array_get(array, index), bare))
        index++;
    json_decref(bare);
    return index;
}

/* Copies a node, with what `change` makes of each expression directly below it. NULL if that is. */
static json_t *map_children(const json_t *node, json_t *(*change)(void *, const json_t *),
                            void *context)
{
    json_t *copy = json_copy((json_t *)node);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(copy); i++) {
        const json_t *item = json_array_get(copy, i);
        ok =
            json_array_set_new(copy, i,
                               member_of(item, "class") ? change(context, item)
                                                        : map_children(item, change, context)) == 0;
    }
    json_object_del(copy, "query_location");
    for (void *at = json_object_iter(copy); ok && at; at = json_object_iter_next(copy, at)) {
        const json_t *item = json_object_iter_value(at);
        ok = json_object_iter_set_new(copy, at,
                                      member_of(item, "class")
                                          ? change(context, item)
                                          : map_children(item, change, context)) == 0;
    }
    if (ok)
        return copy;
    json_decref(copy);
    return NULL;
}

struct substitution {
    const json_t *from;
    const json_t *to;
};

static json_t *substitute(void *context, const json_t *node)
{
    const struct substitution *pairs = context;
    const json_t *found = json_array_get(pairs->to, rollup_find(pairs->from, node));
    if (found && !tree_is(node, "class", "CONSTANT"))
        return with_alias(found, tree_text(node, "alias"));
    if (tree_is(node, "class", "COLUMN_REF") || tree_is(node, "class", "LAMBDA"))
        return NULL;
    return map_children(node, substitute, context);
}

json_t *rollup_substitute(const json_t *expression, const json_t *from, const json_t *to)
{
    return substitute(&(struct substitution){from, to}, expression);
}

bool rollup_format(struct duck_session *session, const json_t *expression, struct buffer *sql,
                   struct error *err)
{
    buffer_byte(sql, '(');
    bool ok = tree_expression_to_sql(session, (json_t *)expression, sql, err);
    buffer_byte(sql, ')');
    return ok;
}

/* ---- Names and calls ---- */

struct reader {
    struct duck_session *session;
    const struct source_column *columns;
    size_t column_count;
    const json_t *select;
    const char *table; /* as the query calls it */
    struct arena *arena;
    struct rollup *out;
    struct error *err;
    bool failed;

    json_t *items;   /* the select list so far: normal, and with its aggregates still in it */
    json_t *aliases; /* of each item, or "" */
    json_t *calls;   /* of each aggregate */
    size_t node_count;
    unsigned lambda_depth;
    bool prefers_aliases; /* to columns that are not groups */
};

static json_t *give_up(struct reader *reader, const char *obstacle)
{
    if (!reader->out->obstacle)
        reader->out->obstacle = obstacle;
    return NULL;
}

static const struct known {
    const char *name;
    enum rollup_function function;
} knowns[] = {
    {"count", ROLLUP_COUNT}, {"count_star", ROLLUP_COUNT}, {"sum", ROLLUP_SUM},
    {"avg", ROLLUP_AVG},     {"mean", ROLLUP_AVG},         {"min", ROLLUP_MIN},
    {"max", ROLLUP_MAX},     {"bool_and", ROLLUP_MIN},     {"bool_or", ROLLUP_MAX},
};

static const struct known *find_known(const json_t *call)
{
    for (size_t i = 0; i < ARRAY_COUNT(knowns); i++)
        if (strcasecmp(tree_text(call, "function_name"), knowns[i].name) == 0)
            return &knowns[i];
    return NULL;
}

/* All expressions in it, or only the aggregates. */
static size_t count_nodes(const json_t *node, bool only_aggregates)
{
    size_t count = member_of(node, "class") && (!only_aggregates || find_known(node));
    for (size_t i = 0; i < json_array_size(node); i++)
        count += count_nodes(json_array_get(node, i), only_aggregates);
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)node, key, member)
        count += count_nodes(member, only_aggregates);
    return count;
}

static const char *find_column(const struct reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->column_count; i++)
        if (strcasecmp(reader->columns[i].field->name, name) == 0)
            return reader->columns[i].field->name;
    return NULL;
}

/* The item that a bare name is the alias of; or NULL. */
static json_t *find_alias(const struct reader *reader, const json_t *node)
{
    const json_t *names = json_object_get(node, "column_names");
    for (size_t i = json_array_size(reader->items); json_array_size(names) == 1 && i-- > 0;)
        if (strcasecmp(json_string_value(json_array_get(reader->aliases, i)),
                       json_string_value(json_array_get(names, 0))) == 0)
            return json_array_get(reader->items, i);
    return NULL;
}

/* The names from the column's on, or NULL if there is none. Those after it are fields. */
static json_t *read_column(const struct reader *reader, const json_t *names)
{
    size_t first = 0;
    for (size_t i = 1; !first && i < json_array_size(names) && i <= 3; i++)
        if (strcasecmp(json_string_value(json_array_get(names, i - 1)), reader->table) == 0 &&
            find_column(reader, json_string_value(json_array_get(names, i))) &&
            (i == 1 || !find_column(reader, json_string_value(json_array_get(names, 0)))))
            first = i;
    const char *name = find_column(reader, json_string_value(json_array_get(names, first)));
    json_t *column = name ? rollup_column(name) : NULL;
    for (size_t i = first + 1; column && i < json_array_size(names); i++)
        json_array_append(json_object_get(column, "column_names"), json_array_get(names, i));
    return column;
}

/* Any name here may be a parameter, so each stays as it is, and must mean the same elsewhere. */
static json_t *read_name_in_lambda(struct reader *reader, const json_t *node, const char *first)
{
    bool is_column = find_column(reader, first);
    if (strcasecmp(first, reader->table) == 0 || (!is_column && find_alias(reader, node)))
        return give_up(reader, "a lambda in it names an alias or a table");
    return map_children(node, NULL, NULL);
}

static json_t *read_name(struct reader *reader, const json_t *node)
{
    const json_t *names = json_object_get(node, "column_names");
    const char *first = json_string_value(json_array_get(names, 0));
    if (!find_column(reader, first) && functions_is_bare_call(first))
        return give_up(reader, arena_printf(reader->arena, "it uses %s, which changes", first));
    if (reader->lambda_depth)
        return read_name_in_lambda(reader, node, first);
    json_t *column = read_column(reader, names);
    const json_t *item = find_alias(reader, node);
    const json_t *groups = reader->out->groups;
    if (column &&
        (!item || !reader->prefers_aliases || json_array_get(groups, rollup_find(groups, column))))
        item = column;
    json_t *read = item ? with_alias(item, tree_text(node, "alias")) : NULL;
    reader->node_count += count_nodes(read, false);
    json_decref(column);
    return read ? read
                : give_up(reader, arena_printf(reader->arena, "\"%.200s\" is not a column", first));
}

static bool same_or_none(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

bool rollup_aggregate_equal(const struct rollup_aggregate *a, const struct rollup_aggregate *b)
{
    return a->function == b->function && a->is_distinct == b->is_distinct &&
           same_or_none(a->argument, b->argument) && same_or_none(a->filter, b->filter);
}

/* Notes a normal call, which it takes, and gives the first spelling of the same aggregate. */
static json_t *note_aggregate(struct reader *reader, json_t *call, enum rollup_function function)
{
    struct rollup *out = reader->out;
    struct rollup_aggregate wanted = {
        .function = function,
        .is_distinct = json_is_true(json_object_get(call, "distinct")) && function < ROLLUP_MIN,
        .argument = json_array_get(json_object_get(call, "children"), 0),
        .filter = member_of(call, "filter")};
    if (function == ROLLUP_COUNT && !wanted.is_distinct &&
        tree_is(wanted.argument, "class", "CONSTANT") &&
        json_is_false(json_object_get(json_object_get(wanted.argument, "value"), "is_null")))
        wanted.argument = NULL;
    size_t index = 0;
    while (index < out->aggregate_count &&
           !rollup_aggregate_equal(&out->aggregates[index], &wanted))
        index++;
    if (index == out->aggregate_count) {
        json_incref(wanted.argument);
        json_incref(wanted.filter);
        *ARRAY_PUSH(out->aggregates, out->aggregate_count) = wanted;
        json_array_append_new(reader->calls, with_alias(call, ""));
    }
    json_t *first = with_alias(json_array_get(reader->calls, index), tree_text(call, "alias"));
    json_decref(call);
    return first;
}

static json_t *read_expression(void *context, const json_t *node);

static json_t *read_aggregate(struct reader *reader, const json_t *node, const struct known *known)
{
    if (size_of(node, "children") > 1 || size_of(json_object_get(node, "order_bys"), "orders") ||
        json_is_true(json_object_get(node, "export_state")))
        return give_up(
            reader, arena_printf(reader->arena, "its %s() has more than an argument", known->name));
    bool preferred = reader->prefers_aliases;
    reader->prefers_aliases = false;
    json_t *call = map_children(node, read_expression, reader);
    reader->prefers_aliases = preferred;
    return call ? note_aggregate(reader, call, known->function) : NULL;
}

static json_t *read_call(struct reader *reader, const json_t *node)
{
    const char *name = tree_text(node, "function_name");
    /* x.lower() has "x" for its schema. */
    if (*tree_text(node, "schema") && !tree_is(node, "schema", "main"))
        return give_up(reader, arena_printf(reader->arena, "it calls %.200s() after a dot", name));
    const struct known *known = find_known(node);
    if (known)
        return read_aggregate(reader, node, known);
    static const char *const obstacles[] = {[FUNCTION_VOLATILE] = "which changes",
                                            [FUNCTION_EXPANDING] = "which makes rows",
                                            [FUNCTION_AGGREGATE] = "which needs a whole group"};
    enum function_kind kind = FUNCTION_PLAIN;
    if (!functions_classify(reader->session, name, size_of(node, "children"), &kind, reader->err)) {
        reader->failed = true;
        return NULL;
    }
    if (kind != FUNCTION_PLAIN)
        return give_up(reader,
                       arena_printf(reader->arena, "it uses %.200s(), %s", name, obstacles[kind]));
    return map_children(node, read_expression, reader);
}

/* NULL after an obstacle or a failure. */
static json_t *read_expression(void *context, const json_t *node)
{
    static const char *const refused[][2] = {
        {"SUBQUERY", "it has a subquery"},
        {"WINDOW", "it has a window function"},
        {"STAR", "it has COLUMNS(), or a * that is not a plain list of columns"},
        {"COLLATE", "it has a COLLATE"},
        {"POSITIONAL_REFERENCE", "it names a column by its position"},
        {"PARAMETER", "it has a parameter"},
    };
    struct reader *reader = context;
    if (++reader->node_count > ROLLUP_NODES_MAX || reader->out->aggregate_count > ROLLUP_TERMS_MAX)
        return give_up(reader, "it is too large");
    for (size_t i = 0; i < ARRAY_COUNT(refused); i++)
        if (tree_is(node, "class", refused[i][0]))
            return give_up(reader, refused[i][1]);
    if (tree_is(node, "type", "GROUPING_FUNCTION"))
        return give_up(reader, "it has grouping sets");
    if (tree_is(node, "class", "COLUMN_REF"))
        return read_name(reader, node);
    if (tree_is(node, "class", "FUNCTION"))
        return read_call(reader, node);
    bool is_lambda = tree_is(node, "class", "LAMBDA");
    reader->lambda_depth += is_lambda;
    json_t *copy = map_children(node, read_expression, reader);
    reader->lambda_depth -= is_lambda;
    tree_keep_double(copy);
    return copy;
}

/* ---- Clauses. These are false after an obstacle or a failure. ---- */

static json_t *read_bare(struct reader *reader, const json_t *node)
{
    json_t *bare = with_alias(node, "");
    json_t *read = read_expression(reader, bare);
    json_decref(bare);
    return read;
}

/* Takes `item`. */
static bool add_item(struct reader *reader, json_t *item, const char *alias)
{
    return item && json_array_append_new(reader->items, item) == 0 &&
           json_array_append_new(reader->aliases, json_string(alias)) == 0;
}

/* The entry of an EXCLUDE or a REPLACE for the column; or NULL. */
static const json_t *find_in_star(const json_t *star, const char *list, const char *column)
{
    for (size_t i = 0; i < size_of(star, list); i++) {
        const json_t *entry = json_array_get(json_object_get(star, list), i);
        const char *name =
            json_is_string(entry) ? json_string_value(entry) : tree_text(entry, "key");
        if (strcasecmp(name, column) == 0)
            return entry;
    }
    return NULL;
}

static bool is_plain_star(const struct reader *reader, const json_t *node)
{
    const char *relation = tree_text(node, "relation_name");
    return tree_is(node, "class", "STAR") && !json_is_true(json_object_get(node, "columns")) &&
           !member_of(node, "expr") && !size_of(node, "rename_list") &&
           !size_of(node, "qualified_exclude_list") &&
           (!*relation || strcasecmp(relation, reader->table) == 0);
}

static bool read_star(struct reader *reader, const json_t *star)
{
    for (size_t i = 0; i < reader->column_count; i++) {
        const char *name = reader->columns[i].field->name;
        const json_t *replaced = json_object_get(find_in_star(star, "replace_list", name), "value");
        if (replaced)
            TRY(add_item(reader, read_bare(reader, replaced), name));
        else if (!reader->columns[i].hidden && !find_in_star(star, "exclude_list", name))
            TRY(add_item(reader, rollup_column(name), ""));
    }
    return true;
}

static bool read_items(struct reader *reader)
{
    for (size_t i = 0; i < size_of(reader->select, "select_list"); i++) {
        const json_t *node = json_array_get(json_object_get(reader->select, "select_list"), i);
        TRY(is_plain_star(reader, node)
                ? read_star(reader, node)
                : add_item(reader, read_bare(reader, node), tree_text(node, "alias")));
    }
    return true;
}

/* What GROUP BY or ORDER BY lists, where a number is an item's position. */
static json_t *read_listed(struct reader *reader, const json_t *node)
{
    int64_t position = 0;
    if (!tree_is(node, "class", "CONSTANT") ||
        !tree_integer(json_object_get(json_object_get(node, "value"), "value"), &position))
        return read_bare(reader, node);
    const char *type = tree_text(json_object_get(json_object_get(node, "value"), "type"), "id");
    json_t *item = json_array_get(reader->items, (size_t)position - 1);
    return item && strcmp(type, "INTEGER") == 0
               ? json_incref(item)
               : give_up(reader, "it groups or orders by a constant");
}

/* Takes `group`. */
static bool add_group(struct reader *reader, json_t *group)
{
    json_t *groups = reader->out->groups;
    if (group && rollup_find(groups, group) == json_array_size(groups))
        json_array_append(groups, group);
    json_decref(group);
    return group && (json_array_size(groups) <= ROLLUP_TERMS_MAX ||
                     give_up(reader, "it is too large") != NULL);
}

static bool is_constant(const json_t *expression)
{
    json_t *copy = rollup_substitute(expression, NULL, NULL);
    bool has_no_column = copy != NULL;
    json_decref(copy);
    return has_no_column;
}

static bool read_groups(struct reader *reader)
{
    const json_t *select = reader->select;
    for (size_t i = 0; i < size_of(select, "group_expressions"); i++)
        TRY(add_group(
            reader,
            read_listed(reader, json_array_get(json_object_get(select, "group_expressions"), i))));
    if (!tree_is(select, "aggregate_handling", "FORCE_AGGREGATES"))
        return true;
    for (size_t i = 0; i < json_array_size(reader->items); i++) {
        json_t *item = json_array_get(reader->items, i);
        if (!is_constant(item) && count_nodes(item, true) == 0)
            TRY(add_group(reader, json_incref(item)));
    }
    return json_array_size(reader->out->groups) || reader->out->aggregate_count ||
           give_up(reader, "it groups by nothing but constants");
}

static json_t *read_order(void *context, const json_t *node)
{
    json_t *item = find_alias(context, node);
    item = item ? json_incref(item) : read_listed(context, node);
    if (!tree_is(item, "class", "CONSTANT"))
        return item;
    json_decref(item); /* it would be read as a position */
    return give_up(context, "it groups or orders by a constant");
}

/* ORDER BY ALL is each item in turn. False if it is another modifier. */
static bool take_order_by_all(struct reader *reader, const json_t *node)
{
    json_t *order = json_array_get(json_object_get(node, "orders"), 0);
    const json_t *star = json_object_get(order, "expression");
    TRY(size_of(node, "orders") == 1 && json_is_true(json_object_get(star, "columns")) &&
        !member_of(star, "expr") && !*tree_text(star, "relation_name") &&
        !size_of(star, "exclude_list") && !size_of(star, "qualified_exclude_list") &&
        !size_of(star, "replace_list") && !size_of(star, "rename_list"));
    json_t *orders = json_array();
    for (size_t i = 0; i < json_array_size(reader->items); i++) {
        json_t *item = json_array_get(reader->items, i);
        if (is_constant(item) && count_nodes(item, true) == 0)
            continue;
        json_t *copy = json_copy(order);
        json_object_set(copy, "expression", item);
        json_array_append_new(orders, copy);
    }
    if (json_array_size(orders) > 0)
        json_array_append_new(reader->out->modifiers,
                              json_pack("{ss sO}", "type", "ORDER_MODIFIER", "orders", orders));
    json_decref(orders);
    return true;
}

static bool read_modifiers(struct reader *reader, bool *is_distinct)
{
    for (size_t i = 0; i < size_of(reader->select, "modifiers"); i++) {
        const json_t *node = json_array_get(json_object_get(reader->select, "modifiers"), i);
        if (tree_is(node, "type", "DISTINCT_MODIFIER")) {
            *is_distinct = true;
            TRY(!size_of(node, "distinct_on_targets") || give_up(reader, "it has a DISTINCT ON"));
            continue;
        }
        if (take_order_by_all(reader, node))
            continue;
        bool is_order = tree_is(node, "type", "ORDER_MODIFIER");
        reader->out->has_limit |= !is_order;
        TRY(json_array_append_new(
                reader->out->modifiers,
                map_children(node, is_order ? read_order : read_expression, reader)) == 0);
    }
    return true;
}

/* Puts the names of groups and aggregates into the results. */
static bool name_terms(struct reader *reader)
{
    struct rollup *out = reader->out;
    json_t *from = json_copy(out->groups);
    json_t *to = json_array();
    json_array_extend(from, reader->calls);
    size_t group_count = json_array_size(out->groups);
    for (size_t i = 0; i < json_array_size(from); i++)
        json_array_append_new(
            to, rollup_column(i < group_count ? arena_printf(reader->arena, ROLLUP_GROUP_NAME, i)
                                              : arena_printf(reader->arena, ROLLUP_AGGREGATE_NAME,
                                                             i - group_count)));
    json_t **results[] = {&out->outputs, &out->modifiers, &out->having};
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_COUNT(results) && *results[i]; i++) {
        json_t *named = rollup_substitute(*results[i], from, to);
        json_decref(*results[i]);
        *results[i] = named;
        ok = named || give_up(reader, "it has a lambda, a field or a column outside its groups");
    }
    json_decref(from);
    json_decref(to);
    return ok;
}

static bool read_clause(struct reader *reader, const char *name, json_t **out)
{
    const json_t *node = member_of(reader->select, name);
    return !node || (*out = read_bare(reader, node)) != NULL;
}

static bool read_select(struct reader *reader)
{
    struct rollup *out = reader->out;
    bool is_distinct = false;
    TRY(read_items(reader) && read_clause(reader, "where_clause", &out->filter) &&
        read_groups(reader) && read_modifiers(reader, &is_distinct));
    reader->prefers_aliases = true;
    TRY(read_clause(reader, "having", &out->having));
    out->outputs = json_incref(reader->items);
    out->is_grouped = json_array_size(out->groups) || out->aggregate_count || out->having ||
                      size_of(reader->select, "group_sets");
    if (is_distinct) {
        TRY(!out->is_grouped || give_up(reader, "it has both DISTINCT and groups"));
        for (size_t i = 0; i < json_array_size(reader->items); i++)
            TRY(add_group(reader, json_incref(json_array_get(reader->items, i))));
        out->is_grouped = true;
    }
    return !out->is_grouped || name_terms(reader);
}

bool rollup_read(struct duck_session *session, const struct syntax *syntax,
                 const struct source_column *columns, size_t column_count, struct arena *arena,
                 struct rollup *out, struct error *err)
{
    *out = (struct rollup){.obstacle = rollup_find_obstacle(syntax)};
    if (out->obstacle)
        return true;
    out->groups = json_array();
    out->modifiers = json_array();
    const json_t *from = json_object_get(select_of(syntax), "from_table");
    struct reader reader = {.session = session,
                            .columns = columns,
                            .column_count = column_count,
                            .select = select_of(syntax),
                            .table =
                                tree_text(from, *tree_text(from, "alias") ? "alias" : "table_name"),
                            .arena = arena,
                            .out = out,
                            .err = err,
                            .items = json_array(),
                            .aliases = json_array(),
                            .calls = json_array()};
    read_select(&reader);
    json_decref(reader.items);
    json_decref(reader.aliases);
    json_decref(reader.calls);
    return !reader.failed;
}

void rollup_free(struct rollup *rollup)
{
    for (size_t i = 0; i < rollup->aggregate_count; i++) {
        json_decref(rollup->aggregates[i].argument);
        json_decref(rollup->aggregates[i].filter);
    }
    free(rollup->aggregates);
    json_decref(rollup->filter);
    json_decref(rollup->groups);
    json_decref(rollup->outputs);
    json_decref(rollup->having);
    json_decref(rollup->modifiers);
    *rollup = (struct rollup){0};
}
