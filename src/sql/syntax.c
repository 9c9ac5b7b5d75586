#include "sql/syntax.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "sql/text.h"
#include "sql/tree.h"
#include "sql/view.h"

/* ---- Walking the tree ---- */

/* A name that WITH defines. */
struct scope {
    const char *name;
    const struct scope *outer;
};

/* Where in the statement a node is. */
struct place {
    const struct scope *scope;
    const json_t *from; /* in a select list: its FROM clause */
};

struct walker {
    bool (*visit)(struct walker *walker, json_t *node, struct place place, struct error *err);
    struct syntax *syntax;
    struct arena *arena;
    const struct source *sources;
    size_t source_count;
    bool changed;
    syntax_table_visit *visit_table; /* these two as syntax_revisit takes them */
    void *context;
};

static const struct scope *scope_add(struct arena *arena, const struct scope *outer,
                                     const char *name)
{
    struct scope *scope = arena_alloc(arena, 1, sizeof *scope);
    *scope = (struct scope){name, outer};
    return scope;
}

static bool walk(struct walker *walker, json_t *node, struct place place, struct error *err)
{
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(walk(walker, json_array_get(node, i), place, err));
    if (!json_is_object(node))
        return true;

    const json_t *definitions = json_object_get(json_object_get(node, "cte_map"), "map");
    for (size_t i = 0; i < json_array_size(definitions); i++) {
        json_t *definition = json_array_get(definitions, i);
        TRY(walk(walker, definition, (struct place){.scope = place.scope}, err));
        place.scope = scope_add(walker->arena, place.scope, tree_text(definition, "key"));
    }
    if (tree_is(node, "type", "RECURSIVE_CTE_NODE"))
        place.scope = scope_add(walker->arena, place.scope, tree_text(node, "cte_name"));

    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(node, key, member) {
        if (json_object_get(node, "cte_map"))
            place.from =
                strcmp(key, "select_list") == 0 ? json_object_get(node, "from_table") : NULL;
        if (strcmp(key, "cte_map") != 0)
            TRY(walk(walker, member, place, err));
    }
    return walker->visit(walker, node, place, err);
}

static bool is_table_reference(const json_t *node, const struct scope *scope)
{
    if (!tree_is(node, "type", "BASE_TABLE"))
        return false;
    for (; scope && !*tree_text(node, "schema_name"); scope = scope->outer)
        if (strcasecmp(scope->name, tree_text(node, "table_name")) == 0)
            return false;
    return true;
}

/* `a.b.c` and `"a.b.c"` both name the topic a.b.c, which is table b_c in namespace a. */
struct table_name syntax_table_name(const json_t *node, struct arena *arena)
{
    const char *database = tree_text(node, "catalog_name");
    const char *schema = tree_text(node, "schema_name");
    database = strcasecmp(database, VIEW_DATABASE) == 0 ? "" : database;
    char *topic = arena_printf(arena, "%s%s%s%s%s", database, *database ? "." : "", schema,
                               *schema ? "." : "", tree_text(node, "table_name"));
    char *dot = strchr(topic, '.');
    if (!dot)
        return (struct table_name){NAMESPACE_DEFAULT, topic};
    *dot = '\0';
    for (char *at = strchr(dot + 1, '.'); at; at = strchr(at, '.'))
        *at = '_';
    return (struct table_name){topic, dot + 1};
}

static bool matches_any(const char *name, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* ---- Reading ---- */

bool syntax_is_catalog_view(struct table_name name)
{
    static const char *const views[] = {"*information_schema*", "*pg_*", "*duckdb_*", "*sqlite_*",
                                        NULL};
    return matches_any(name.namespace, views) || matches_any(name.table, views);
}

bool syntax_refuse_write(struct error *err)
{
    error_set(err, ERROR_FORBIDDEN, "SQL only reads tables, and this statement is not a query");
    return error_hint(err, "Use SELECT, DESCRIBE, SHOW, SUMMARIZE, PIVOT, EXPLAIN or SET TimeZone. "
                           "To write rows, give a query --into TABLE; to change columns, "
                           "see `tarn alter --help`; to keep SQL, `tarn view` and `tarn macro`.");
}

static bool refuse_function(const char *name, struct error *err)
{
    error_set(err, ERROR_FORBIDDEN,
              "%s() is not available: SQL reads tables, and no files, settings or network", name);
    return error_hint(err, "To query a file, load it first: tarn load TOPIC FILE");
}

/* DuckDB's own sandbox cannot tell reading a table's folder from writing into it, and some table
 * functions write logs or run other statements. So only known ones may be called. */
static bool read_table_function(struct syntax *syntax, const char *name, struct error *err)
{
    static const char *const plain[] = {"generate_series",
                                        "icu_calendar_names",
                                        "json_each",
                                        "json_tree",
                                        "pg_timezone_names",
                                        "range",
                                        "repeat",
                                        "repeat_row",
                                        "summary",
                                        "test_all_types",
                                        "unnest",
                                        NULL};
    static const char *const naming[] = {"histogram", "histogram_values", "pragma_*", "query_table",
                                         NULL};
    static const char *const listing[] = {"duckdb_*", NULL};
    if (matches_any(name, naming))
        syntax->names_vaguely = true;
    else if (matches_any(name, listing))
        syntax->lists_tables = true;
    else if (!matches_any(name, plain))
        return refuse_function(name, err);
    return true;
}

static bool read_node(struct walker *walker, json_t *node, struct place place, struct error *err)
{
    struct syntax *syntax = walker->syntax;
    if (is_table_reference(node, place.scope))
        *ARRAY_PUSH(syntax->references, syntax->reference_count) =
            syntax_table_name(node, walker->arena);
    syntax->has_star |= place.from && tree_is(node, "class", "STAR");
    syntax->lists_tables |=
        tree_is(node, "type", "SHOW_REF") && !json_is_object(json_object_get(node, "query"));
    /* It binds any statement, and binding some makes folders. */
    if (strcasecmp(tree_text(node, "function_name"), "json_serialize_plan") == 0)
        return refuse_function("json_serialize_plan", err);
    if (!tree_is(node, "type", "TABLE_FUNCTION"))
        return true;
    return read_table_function(syntax,
                               tree_text(json_object_get(node, "function"), "function_name"), err);
}

/* Errs towards yes, so that no way of spacing or commenting hides a call. */
static bool may_call(const char *statement, const char *name)
{
    for (const char *at = text_find_word(statement, name); at; at = text_find_word(at, name)) {
        const char *next = text_skip_blank(at + (*at == '"'));
        if (*next == '(' || (unsigned char)*next >= 0x80)
            return true;
    }
    return false;
}

static bool starts_as_query(const char *statement)
{
    static const char *const words[] = {"select",      "from",    "with",     "pivot",
                                        "pivot_wider", "unpivot", "describe", "summarize"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if (text_take_words(&statement, words[i]))
            return true;
    return *text_skip_blank(statement) == '(';
}

/* What has no tree is refused, unless it may be a PIVOT. Preparing it later shows its type. */
static bool read_without_tree(const char *statement, struct syntax *out, struct error *err)
{
    static const char *const unsafe[] = {"enable_logging", "enable_profiling", "query",
                                         "json_execute_serialized_sql", "json_serialize_plan"};
    if (!starts_as_query(statement) ||
        (!text_find_word(statement, "pivot") && !text_find_word(statement, "pivot_wider")))
        return syntax_refuse_write(err);
    /* With no tree, nothing else proves that DuckDB too sees just one statement here. */
    if (strchr(statement, ';')) {
        error_set(err, ERROR_INVALID,
                  "a PIVOT without IN cannot have a semicolon in a string or comment");
        return error_hint(err, "List its columns with IN (...), or write chr(59).");
    }
    for (size_t i = 0; i < ARRAY_COUNT(unsafe); i++)
        if (may_call(statement, unsafe[i]))
            return refuse_function(unsafe[i], err);
    *out = (struct syntax){.has_star = true, .names_vaguely = true};
    return true;
}

/* Preparing fails at the same place, with a message that also shows the line. */
static bool fail_to_parse(struct duck_session *session, const char *statement, struct error *err)
{
    duckdb_prepared_statement prepared = NULL;
    duck.prepare(session->connection, statement, &prepared);
    duck_fail(duck.prepare_error(prepared), err);
    duck.destroy_prepare(&prepared);
    return false;
}

bool syntax_read(struct duck_session *session, const char *statement, struct arena *arena,
                 struct syntax *out, struct error *err)
{
    TRY(tree_serialize(session, "json_serialize_sql(?::VARCHAR)", statement, &out->tree, err));
    if (tree_is(out->tree, "error_type", "parser"))
        return fail_to_parse(session, statement, err);
    if (json_is_false(json_object_get(out->tree, "error"))) {
        struct walker walker = {.visit = read_node, .syntax = out, .arena = arena};
        return walk(&walker, out->tree, (struct place){0}, err);
    }
    if (!strstr(tree_text(out->tree, "error_message"), "Only SELECT"))
        return duck_fail(tree_text(out->tree, "error_message"), err);
    json_decref(out->tree);
    out->tree = NULL;
    return read_without_tree(statement, out, err);
}

void syntax_free(struct syntax *syntax)
{
    json_decref(syntax->tree);
    free(syntax->references);
}

/* ---- Stored queries ---- */

bool syntax_check_storable(const struct syntax *syntax, struct error *err)
{
    if (json_array_size(json_object_get(syntax->tree, "statements")) == 1 &&
        !syntax->names_vaguely && !syntax->lists_tables)
        return true;
    error_set(err, ERROR_INVALID, "a view is one query, with fixed tables and columns");
    return error_hint(err, "Name each table after FROM, and list a PIVOT's columns with IN (...).");
}

static bool revisit_node(struct walker *walker, json_t *node, struct place place, struct error *err)
{
    bool is_reference = is_table_reference(node, place.scope);
    TRY(!is_reference || walker->visit_table(walker->context, node, &is_reference, err));
    if (is_reference)
        *ARRAY_PUSH(walker->syntax->references, walker->syntax->reference_count) =
            syntax_table_name(node, walker->arena);
    return true;
}

bool syntax_revisit(struct syntax *syntax, syntax_table_visit *visit, void *context,
                    struct arena *arena, struct error *err)
{
    free(syntax->references);
    syntax->references = NULL;
    syntax->reference_count = 0;
    struct walker walker = {.visit = revisit_node,
                            .syntax = syntax,
                            .arena = arena,
                            .visit_table = visit,
                            .context = context};
    return walk(&walker, syntax->tree, (struct place){0}, err);
}

struct anchor {
    const char *namespace;
    bool has_catalogs;
};

static bool anchor_table(void *context, json_t *node, bool *is_reference, struct error *err)
{
    (void)err;
    const struct anchor *anchor = context;
    if (anchor->has_catalogs)
        json_object_set_new(node, "catalog_name", json_string(""));
    if (!*tree_text(node, "schema_name") && !strchr(tree_text(node, "table_name"), '.'))
        json_object_set_new(node, "schema_name", json_string(anchor->namespace));
    *is_reference = true;
    return true;
}

void syntax_anchor(struct syntax *syntax, const char *namespace, bool has_catalogs,
                   struct arena *arena)
{
    struct error never;
    syntax_revisit(syntax, anchor_table, &(struct anchor){namespace, has_catalogs}, arena, &never);
}

bool syntax_selects_star(const json_t *tree)
{
    const json_t *query = tree_query(tree);
    while (json_object_get(query, "left"))
        query = json_object_get(query, "left");
    const json_t *columns = json_object_get(query, "select_list");
    for (size_t i = 0; i < json_array_size(columns); i++)
        if (tree_is(json_array_get(columns, i), "class", "STAR"))
            return true;
    return false;
}

/* ---- Adapting ---- */

static const struct source *find_source(const struct walker *walker, const json_t *node,
                                        const struct scope *scope)
{
    if (!is_table_reference(node, scope))
        return NULL;
    struct table_name name = syntax_table_name(node, walker->arena);
    for (size_t i = 0; i < walker->source_count; i++)
        if (table_name_equal(walker->sources[i].name, name))
            return &walker->sources[i];
    return NULL;
}

/* The name by which the query's columns refer to a table. */
static const char *binding_name(const json_t *table)
{
    return tree_text(table, *tree_text(table, "alias") ? "alias" : "table_name");
}

/* Whether the star has an EXCLUDE, REPLACE or RENAME for the column already. */
static bool star_names(const json_t *star, const char *table, const char *column)
{
    static const char *const lists[] = {"exclude_list", "qualified_exclude_list", "replace_list",
                                        "rename_list"};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        const json_t *list = json_object_get(star, lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++) {
            const json_t *item = json_array_get(list, j);
            item = json_object_get(item, "key") ? json_object_get(item, "key") : item;
            const char *name =
                json_is_string(item) ? json_string_value(item) : tree_text(item, "column");
            const char *owner = tree_text(item, "table");
            if (strcasecmp(name, column) == 0 && (!*owner || strcasecmp(owner, table) == 0))
                return true;
        }
    }
    return false;
}

static void exclude_hidden(struct walker *walker, json_t *star, const json_t *from,
                           const struct scope *scope)
{
    if (tree_is(from, "type", "JOIN")) {
        exclude_hidden(walker, star, json_object_get(from, "left"), scope);
        exclude_hidden(walker, star, json_object_get(from, "right"), scope);
    }
    const struct source *source = find_source(walker, from, scope);
    const char *table = binding_name(from);
    const char *relation = tree_text(star, "relation_name");
    if (!source || (*relation && strcasecmp(relation, table) != 0))
        return;
    if (!json_object_get(star, "qualified_exclude_list"))
        json_object_set_new(star, "qualified_exclude_list", json_array());
    for (size_t i = 0; i < source->column_count; i++) {
        const char *column = source->columns[i].field->name;
        if (!source->columns[i].hidden || star_names(star, table, column))
            continue;
        json_array_append_new(json_object_get(star, "qualified_exclude_list"),
                              json_pack("{ss ss}", "table", table, "column", column));
        walker->changed = true;
    }
}

/* DuckDB reads `temp.readings` as a table of its database "temp", and knows no topic names. A name
 * that is no source's may be a view's. */
static void qualify(struct walker *walker, json_t *node, const struct source *source)
{
    static const char *const databases[] = {VIEW_DATABASE, "system", "temp", NULL};
    struct table_name name = source ? source->name : syntax_table_name(node, walker->arena);
    bool is_duckdbs = syntax_is_catalog_view(name) || tree_is(node, "catalog_name", "temp");
    if ((!source && is_duckdbs) || (strcasecmp(tree_text(node, "table_name"), name.table) == 0 &&
                                    !matches_any(name.namespace, databases)))
        return;
    json_object_set_new(node, "alias", json_string(binding_name(node)));
    json_object_set_new(node, "catalog_name", json_string(VIEW_DATABASE));
    json_object_set_new(node, "schema_name", json_string(name.namespace));
    json_object_set_new(node, "table_name", json_string(name.table));
    walker->changed = true;
}

static bool adapt_node(struct walker *walker, json_t *node, struct place place, struct error *err)
{
    (void)err;
    const struct source *source = find_source(walker, node, place.scope);
    if (is_table_reference(node, place.scope))
        qualify(walker, node, source);
    bool is_pattern = json_is_object(json_object_get(node, "expr")); /* COLUMNS('a.*') */
    if (place.from && tree_is(node, "class", "STAR") && !is_pattern)
        exclude_hidden(walker, node, place.from, place.scope);
    return true;
}

bool syntax_adapt(struct duck_session *session, struct syntax *syntax, const char *statement,
                  const struct source *sources, size_t source_count, struct arena *arena,
                  struct buffer *out, struct error *err)
{
    struct walker walker = {
        .visit = adapt_node, .arena = arena, .sources = sources, .source_count = source_count};
    TRY(walk(&walker, syntax->tree, (struct place){0}, err));
    if (walker.changed || !statement)
        return tree_to_sql(session, syntax->tree, out, err);
    buffer_text(out, statement);
    return true;
}
