#include "sql/macro.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "sql/syntax.h"
#include "sql/text.h"
#include "sql/tree.h"

enum { NAME_BYTES_MAX = 128 };

/* In the names that no user's column may share. */
#define MARK " in macro "

static const char *first_name(const json_t *node)
{
    const char *name = json_string_value(json_array_get(json_object_get(node, "column_names"), 0));
    return name ? name : "";
}

static const char *parameter_name(const json_t *parameter)
{
    const char *alias = tree_text(parameter, "alias");
    return *alias ? alias : first_name(parameter);
}

/* The index of the first with that name, or their number. */
static size_t find_parameter(const struct macro *macro, const char *name)
{
    size_t index = 0;
    while (index < json_array_size(macro->parameters) &&
           strcasecmp(parameter_name(json_array_get(macro->parameters, index)), name) != 0)
        index++;
    return index;
}

static json_t *only_column(const json_t *tree)
{
    return json_array_get(json_object_get(tree_query(tree), "select_list"), 0);
}

/* ---- Reading the statement ---- */

static bool refuse_form(const char *what, struct error *err)
{
    error_set(err, ERROR_INVALID, "%s", what);
    return error_hint(err, "Write CREATE MACRO name(a, b := 5) AS expression, or AS TABLE query. "
                           "Parameters have no types, and a name has one body.");
}

static bool read_parameters(struct duck_session *session, const char *list, struct macro *out,
                            struct error *err)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "SELECT f%s", list);
    json_t *tree = NULL;
    bool ok = tree_parse(session, buffer_string(&sql), &tree, err);
    out->parameters = json_incref(json_object_get(only_column(tree), "children"));
    json_decref(tree);
    buffer_free(&sql);
    TRY(ok || refuse_form("its parameters cannot be read", err));
    for (size_t i = 0; i < json_array_size(out->parameters); i++) {
        const json_t *parameter = json_array_get(out->parameters, i);
        bool has_default = *tree_text(parameter, "alias");
        if (has_default
                ? tree_has_class(parameter, "COLUMN_REF") || tree_has_class(parameter, "SUBQUERY")
                : json_array_size(json_object_get(parameter, "column_names")) != 1)
            return refuse_form("a parameter is a name, with perhaps a constant as default", err);
        if (find_parameter(out, parameter_name(parameter)) != i)
            return error_set(err, ERROR_INVALID, "two parameters are named \"%.100s\"",
                             parameter_name(parameter));
    }
    return true;
}

static void rename_variable(json_t *node, const char *from, const char *to)
{
    if (tree_is(node, "class", "COLUMN_REF") && strcasecmp(first_name(node), from) == 0)
        json_array_set_new(json_object_get(node, "column_names"), 0, json_string(to));
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        rename_variable(at.child, from, to);
}

/* Elsewhere the same arrow picks a member of JSON. */
static bool takes_lambda(const json_t *node)
{
    static const char *const names[] = {"*transform", "*apply", "*filter", "*reduce"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (fnmatch(names[i], tree_text(node, "function_name"), FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* A lambda's variables get names of their own, so that they capture nothing in an argument. */
static void set_variables_apart(const struct macro *macro, json_t *node, struct arena *arena)
{
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        set_variables_apart(macro, at.child, arena);
    const json_t *arguments = takes_lambda(node) ? json_object_get(node, "children") : NULL;
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        json_t *lambda = json_array_get(arguments, i);
        const json_t *left = json_object_get(lambda, "lhs");
        const json_t *several = json_object_get(left, "children");
        if (!left || tree_is(json_object_get(lambda, "expr"), "class", "CONSTANT"))
            continue;
        for (size_t j = 0; j < (several ? json_array_size(several) : 1); j++) {
            const char *name =
                arena_strdup(arena, first_name(several ? json_array_get(several, j) : left));
            rename_variable(lambda, name, arena_printf(arena, "%s" MARK "%s", name, macro->name));
        }
    }
}

static bool read_body(struct duck_session *session, const char *body, struct arena *arena,
                      struct macro *out, struct error *err)
{
    out->is_table = text_take_words(&body, "table");
    if (!out->is_table) {
        /* Alone it could close the bracket below, and go on as a query. */
        if (text_group_end(arena_printf(arena, "(%s\n", body)))
            return refuse_form("its brackets do not match", err);
        body = arena_printf(arena, "SELECT CASE WHEN true THEN (%s\n) END", body);
    }
    TRY(tree_parse(session, body, &out->tree, err));
    json_t *value = json_object_get(
        json_array_get(json_object_get(only_column(out->tree), "case_checks"), 0), "then_expr");
    if (!out->is_table)
        json_array_set(json_object_get(tree_query(out->tree), "select_list"), 0, value);
    if (tree_has_class(out->tree, "PARAMETER"))
        return refuse_form("it has a parameter such as ? or $1", err);
    set_variables_apart(out, out->tree, arena);
    /* So that no WITH of a caller's stands in for one of its tables. */
    struct syntax syntax = {.tree = json_incref(out->tree)};
    syntax_anchor(&syntax, NAMESPACE_DEFAULT, false, arena);
    syntax_free(&syntax);
    return true;
}

bool macro_parse(struct duck_session *session, const char *sql, struct arena *arena,
                 struct macro *out, struct error *err)
{
    out->sql = sql = text_skip_blank(sql);
    size_t size = 0;
    while (isalpha((unsigned char)sql[size]) || sql[size] == '_' ||
           (size > 0 && isdigit((unsigned char)sql[size])))
        size++;
    char *name = arena_copy(arena, sql, size);
    for (size_t i = 0; i < size; i++)
        name[i] = (char)tolower((unsigned char)name[i]);
    out->name = name;
    const char *list = text_skip_blank(sql + size);
    const char *body = *list == '(' ? text_group_end(list) : NULL;
    if (size == 0 || size > NAME_BYTES_MAX || !body)
        return refuse_form("a macro's name is up to 128 letters, digits and underscores, and its "
                           "parameters follow in brackets",
                           err);
    list = arena_copy(arena, list, (size_t)(body - list));
    bool ok = (text_take_words(&body, "as") || refuse_form("AS must follow its parameters", err)) &&
              read_parameters(session, list, out, err) && read_body(session, body, arena, out, err);
    return ok || error_wrap(err, "macro \"%s\"", name);
}

void macro_free(struct macro *macro)
{
    json_decref(macro->parameters);
    json_decref(macro->tree);
}

static bool check_names(const struct macro *macro, json_t *node, struct error *err)
{
    const char *name = first_name(node);
    if (tree_is(node, "class", "STAR") || tree_is(node, "class", "POSITIONAL_REFERENCE"))
        return error_set(err, ERROR_INVALID, "it names columns, and can name only its parameters");
    if (*name && !strstr(name, MARK) && fnmatch("current_*", name, FNM_CASEFOLD) != 0 &&
        find_parameter(macro, name) == json_array_size(macro->parameters)) {
        error_set(err, ERROR_INVALID, "\"%.100s\" is not one of its parameters", name);
        return error_hint(err, "Add it to them, and pass the column in each call.");
    }
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        TRY(at.child == json_object_get(node, "subquery") || check_names(macro, at.child, err));
    return true;
}

bool macro_check_names(const struct macro *macro, struct error *err)
{
    return macro->is_table || check_names(macro, only_column(macro->tree), err);
}

/* ---- Calling it ---- */

struct application {
    const struct macro *macro;
    struct duck_session *session;
    json_t *arguments; /* an expression for each parameter */
    size_t budget;
    struct arena arena;
};

static bool spend(size_t *budget, json_t *node)
{
    TRY(*budget > 0);
    --*budget;
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        TRY(spend(budget, at.child));
    return true;
}

static bool copy(struct application *call, json_t *node, json_t **out, struct error *err)
{
    if (!spend(&call->budget, node)) {
        error_set(err, ERROR_LIMIT, "the query grows too large as its macros are expanded");
        return error_hint(err, "Each use of a parameter copies its argument: nest fewer calls.");
    }
    *out = json_deep_copy(node);
    return true;
}

static bool take_argument(struct application *call, json_t *argument, size_t position,
                          struct error *err)
{
    const char *name = tree_text(argument, "alias");
    size_t index = *name ? find_parameter(call->macro, name) : position;
    if (index >= json_array_size(call->arguments))
        return *name ? error_set(err, ERROR_INVALID, "it has no parameter \"%.100s\"", name)
                     : error_set(err, ERROR_INVALID, "the call has too many arguments");
    if (!json_is_null(json_array_get(call->arguments, index)))
        return error_set(err, ERROR_INVALID, "the call gives \"%.100s\" twice",
                         parameter_name(json_array_get(call->macro->parameters, index)));
    json_array_set(call->arguments, index, argument);
    return true;
}

/* In `price.net()`, DuckDB's parser takes the first argument for a schema. */
static void move_receiver(json_t *function)
{
    const char *catalog = tree_text(function, "catalog");
    const char *schema = tree_text(function, "schema");
    if (*schema && (*catalog || strcmp(schema, "main") != 0))
        json_array_insert_new(json_object_get(function, "children"), 0,
                              json_pack("{ss ss s[s*s]}", "class", "COLUMN_REF", "type",
                                        "COLUMN_REF", "column_names", *catalog ? catalog : NULL,
                                        schema));
}

static bool take_arguments(struct application *call, json_t *function, struct error *err)
{
    const json_t *parameters = call->macro->parameters;
    if (json_is_object(json_object_get(function, "filter")) ||
        json_is_true(json_object_get(function, "distinct")) ||
        json_array_size(json_object_get(json_object_get(function, "order_bys"), "orders")) > 0)
        return error_set(err, ERROR_INVALID, "a call takes no DISTINCT, FILTER or ORDER BY");
    for (size_t i = 0; i < json_array_size(parameters); i++)
        json_array_append_new(call->arguments, json_null());
    move_receiver(function);
    const json_t *given = json_object_get(function, "children");
    for (size_t i = 0; i < json_array_size(given); i++)
        TRY(take_argument(call, json_array_get(given, i), i, err));
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        json_t *parameter = json_array_get(parameters, i);
        if (!json_is_null(json_array_get(call->arguments, i)))
            continue;
        if (!*tree_text(parameter, "alias"))
            return error_set(err, ERROR_INVALID, "the call gives no \"%.100s\"",
                             parameter_name(parameter));
        json_array_set(call->arguments, i, parameter);
    }
    return true;
}

/* Takes `value`. The node keeps its alias. */
static void replace(json_t *node, json_t *value)
{
    json_object_set_new(value, "alias", json_string(tree_text(node, "alias")));
    json_object_clear(node);
    json_object_update_new(node, value);
}

static bool put_argument(struct application *call, json_t *reference, json_t *argument,
                         struct error *err)
{
    json_t *value = NULL;
    TRY(copy(call, argument, &value, err));
    json_object_del(value, "alias");
    const json_t *names = json_object_get(reference, "column_names");
    for (size_t i = 1; i < json_array_size(names); i++)
        value =
            json_pack("{ss ss s[oo]}", "class", "OPERATOR", "type", "STRUCT_EXTRACT", "children",
                      value, tree_string(json_string_value(json_array_get(names, i))));
    replace(reference, value);
    return true;
}

static bool substitute(struct application *call, json_t *node, json_t *passed, struct error *err);

/* In a subquery, an argument's column could be taken for one of the subquery's own tables. So such
 * arguments are computed outside it, and `statement` is joined to them. */
static bool substitute_in_query(struct application *call, json_t *statement, struct error *err)
{
    json_t *passed = json_object();
    json_t *outer = NULL;
    bool ok =
        substitute(call, statement, passed, err) &&
        (json_object_size(passed) == 0 ||
         tree_parse(call->session, "SELECT b.* FROM (SELECT 1) a, (SELECT 1) b", &outer, err));
    if (ok && outer) {
        json_t *query = tree_query(outer);
        const json_t *join = json_object_get(query, "from_table");
        json_t *left = json_object_get(join, "left");
        json_t *columns = json_array();
        for (struct tree_cursor at = {.parent = passed}; tree_next(&at);)
            json_array_append(columns, at.child);
        json_object_set_new(left, "alias", json_sprintf("arguments" MARK "%s", call->macro->name));
        json_object_set_new(json_object_get(json_object_get(left, "subquery"), "node"),
                            "select_list", columns);
        json_object_set(json_object_get(json_object_get(join, "right"), "subquery"), "node",
                        json_object_get(statement, "node"));
        json_object_set(statement, "node", query);
    }
    json_decref(outer);
    json_decref(passed);
    return ok;
}

/* `passed` is NULL outside subqueries. In one it collects the arguments to compute outside. */
static bool substitute(struct application *call, json_t *node, json_t *passed, struct error *err)
{
    json_t *argument =
        json_array_get(call->arguments, find_parameter(call->macro, first_name(node)));
    if (argument && (!passed || !tree_has_class(argument, "COLUMN_REF")))
        return put_argument(call, node, argument, err);
    if (argument) {
        const char *name =
            arena_printf(&call->arena, "%zu" MARK "%s",
                         find_parameter(call->macro, first_name(node)) + 1, call->macro->name);
        json_t *column = NULL;
        TRY(copy(call, argument, &column, err));
        json_object_set_new(column, "alias", json_string(name));
        json_object_set_new(passed, name, column);
        json_array_set_new(json_object_get(node, "column_names"), 0, json_string(name));
        return true;
    }
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        TRY(!passed && at.child == json_object_get(node, "subquery")
                ? substitute_in_query(call, at.child, err)
                : substitute(call, at.child, passed, err));
    return true;
}

static bool apply(struct application *call, json_t *node, struct error *err)
{
    const struct macro *macro = call->macro;
    if (macro->is_table != tree_is(node, "type", "TABLE_FUNCTION"))
        return error_set(err, ERROR_INVALID,
                         macro->is_table ? "it gives a table, so it goes after FROM"
                                         : "it gives a value, so it cannot follow FROM");
    TRY(take_arguments(call, macro->is_table ? json_object_get(node, "function") : node, err));
    json_t *body = NULL;
    if (!macro->is_table) {
        TRY(copy(call, only_column(macro->tree), &body, err));
        replace(node, body);
        return substitute(call, node, NULL, err);
    }
    if (tree_is(node, "with_ordinality", "WITH_ORDINALITY"))
        return error_set(err, ERROR_INVALID, "a call takes no WITH ORDINALITY");
    TRY(copy(call, json_array_get(json_object_get(macro->tree, "statements"), 0), &body, err));
    json_object_del(node, "function");
    json_object_del(node, "with_ordinality");
    json_object_set_new(node, "type", json_string("SUBQUERY"));
    json_object_set_new(node, "subquery", body);
    if (!*tree_text(node, "alias"))
        json_object_set_new(node, "alias", json_string(macro->name));
    return substitute_in_query(call, body, err);
}

bool macro_apply(const struct macro *macro, struct duck_session *session, json_t *call,
                 size_t *budget, struct error *err)
{
    struct application application = {
        .macro = macro, .session = session, .arguments = json_array(), .budget = *budget};
    bool ok = apply(&application, call, err) || error_wrap(err, "macro \"%s\"", macro->name);
    *budget = application.budget;
    json_decref(application.arguments);
    arena_free(&application.arena);
    return ok;
}
