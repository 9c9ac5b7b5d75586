#include "sql/macros.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/macro.h"
#include "sql/syntax.h"
#include "sql/text.h"
#include "sql/tree.h"

struct entry {
    const char *name;
    const char *sql;
    enum { ENTRY_UNREAD, ENTRY_EXPANDING, ENTRY_READY } state;
    struct macro macro; /* once it is ready, its body calls no other */
};

struct expansion {
    struct duck_session *session;
    struct arena *arena;
    json_t *listing;
    struct entry *entries;
    size_t entry_count;
    size_t budget;
    unsigned depth;
};

static bool begin(struct expansion *expansion, const struct sql_library *library, struct error *err)
{
    expansion->budget = MACRO_NODES_MAX;
    TRY(library->list_macros(library->context, &expansion->listing, err));
    const json_t *macros = json_object_get(expansion->listing, "macros");
    for (size_t i = 0; i < json_array_size(macros); i++)
        *ARRAY_PUSH(expansion->entries, expansion->entry_count) =
            (struct entry){.name = tree_text(json_array_get(macros, i), "name"),
                           .sql = tree_text(json_array_get(macros, i), "sql")};
    return true;
}

static void end(struct expansion *expansion)
{
    for (size_t i = 0; i < expansion->entry_count; i++)
        macro_free(&expansion->entries[i].macro);
    free(expansion->entries);
    json_decref(expansion->listing);
}

static struct entry *find(const struct expansion *expansion, const char *name)
{
    for (size_t i = 0; *name && i < expansion->entry_count; i++)
        if (strcasecmp(expansion->entries[i].name, name) == 0)
            return &expansion->entries[i];
    return NULL;
}

static struct entry *find_called(const struct expansion *expansion, const json_t *node)
{
    if (tree_is(node, "type", "TABLE_FUNCTION"))
        node = json_object_get(node, "function");
    return tree_is(node, "class", "FUNCTION") ? find(expansion, tree_text(node, "function_name"))
                                              : NULL;
}

static bool calls_any(const struct expansion *expansion, json_t *node)
{
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        if (calls_any(expansion, at.child))
            return true;
    return find_called(expansion, node) != NULL;
}

static bool expand(struct expansion *expansion, json_t *node, struct error *err);

static bool make_ready(struct expansion *expansion, struct entry *entry, struct error *err)
{
    if (entry->state == ENTRY_READY)
        return true;
    if (entry->state == ENTRY_EXPANDING)
        return error_set(err, ERROR_INVALID, "macro \"%s\" would call itself", entry->name);
    if (expansion->depth == MACRO_DEPTH_MAX)
        return error_set(err, ERROR_LIMIT, "macros call each other over %d deep", MACRO_DEPTH_MAX);
    entry->state = ENTRY_EXPANDING;
    expansion->depth++;
    TRY(entry->macro.tree ||
        macro_parse(expansion->session, entry->sql, expansion->arena, &entry->macro, err));
    TRY(expand(expansion, entry->macro.parameters, err) &&
        expand(expansion, entry->macro.tree, err));
    expansion->depth--;
    entry->state = ENTRY_READY;
    return true;
}

/* DuckDB names a column after its expression, which is about to change. */
static bool keep_names(struct expansion *expansion, const json_t *columns, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(columns); i++) {
        json_t *column = json_array_get(columns, i);
        if (*tree_text(column, "alias") || !calls_any(expansion, column) ||
            tree_has_class(column, "STAR"))
            continue;
        struct buffer name = {0};
        ok = tree_expression_to_sql(expansion->session, column, &name, err);
        json_object_set_new(column, "alias", json_string(buffer_string(&name)));
        buffer_free(&name);
    }
    return ok;
}

static bool expand(struct expansion *expansion, json_t *node, struct error *err)
{
    TRY(keep_names(expansion, json_object_get(node, "select_list"), err));
    json_t *function =
        tree_is(node, "type", "TABLE_FUNCTION") ? json_object_get(node, "function") : node;
    for (struct tree_cursor at = {.parent = function}; tree_next(&at);)
        TRY(expand(expansion, at.child, err));
    struct entry *entry = find_called(expansion, node);
    return !entry ||
           (make_ready(expansion, entry, err) &&
            macro_apply(&entry->macro, expansion->session, node, &expansion->budget, err));
}

static bool mentions_any(const struct expansion *expansion, const char *sql)
{
    for (size_t i = 0; i < expansion->entry_count; i++)
        if (text_find_word(sql, expansion->entries[i].name))
            return true;
    return false;
}

static bool expand_text(struct expansion *expansion, const char **sql, struct error *err)
{
    json_t *tree = NULL;
    struct buffer text = {0};
    struct error ignored; /* whoever reads the text next says it better */
    bool ok = true;
    if (tree_parse(expansion->session, *sql, &tree, &ignored) && calls_any(expansion, tree)) {
        ok = expand(expansion, tree, err) && tree_to_sql(expansion->session, tree, &text, err);
        *sql = arena_strdup(expansion->arena, buffer_string(&text));
    }
    buffer_free(&text);
    json_decref(tree);
    return ok;
}

bool macros_expand(const struct sql_library *library, struct duck_session *session, const char *sql,
                   struct arena *arena, const char **out, struct error *err)
{
    *out = sql;
    if (!strchr(sql, '('))
        return true;
    struct expansion expansion = {.session = session, .arena = arena};
    bool ok = begin(&expansion, library, err) &&
              (!mentions_any(&expansion, sql) || expand_text(&expansion, out, err));
    end(&expansion);
    return ok;
}

/* ---- A new one ---- */

/* `builtins` has each name between commas. Notes the macros among the functions in `calls`. */
static bool check_functions(const struct expansion *expansion, json_t *node, const char *builtins,
                            json_t *calls, struct error *err)
{
    const char *name = tree_text(node, "function_name");
    const struct entry *entry = find_called(expansion, node);
    if (entry)
        json_object_set_new(calls, entry->name, json_true());
    else if (tree_is(node, "class", "FUNCTION") &&
             !strcasestr(builtins, arena_printf(expansion->arena, ",%s,", name))) {
        error_set(err, ERROR_INVALID, "there is no function or macro \"%.100s\"", name);
        return error_hint(err, "A macro must be there before those that call it.");
    }
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        TRY(check_functions(expansion, at.child, builtins, calls, err));
    return true;
}

static bool check_new(struct expansion *expansion, struct entry *entry, json_t *calls,
                      struct error *err)
{
    /* The parser itself takes these. */
    struct buffer builtins = {0};
    buffer_text(&builtins, ",coalesce,if,ifnull,cast,try_cast,try,columns,grouping,extract,date,");
    bool ok =
        duck_evaluate(expansion->session,
                      "(SELECT string_agg(DISTINCT function_name, ',') FROM duckdb_functions())",
                      NULL, &builtins, err);
    buffer_byte(&builtins, ',');
    const char *names = buffer_string(&builtins);
    if (ok && strstr(names, arena_printf(expansion->arena, ",%s,", entry->name))) {
        error_format(err, ERROR_EXISTS, "DuckDB has a function of that name");
        ok = error_hint(err, "Choose another name.");
    }
    ok = ok && macro_check_names(&entry->macro, err) &&
         check_functions(expansion, entry->macro.parameters, names, calls, err) &&
         check_functions(expansion, entry->macro.tree, names, calls, err) &&
         make_ready(expansion, entry, err);
    buffer_free(&builtins);

    struct buffer sql = {0};
    struct syntax syntax = {0};
    ok = ok && tree_to_sql(expansion->session, entry->macro.tree, &sql, err) &&
         syntax_read(expansion->session, buffer_string(&sql), expansion->arena, &syntax, err);
    syntax_free(&syntax);
    buffer_free(&sql);
    return ok || error_wrap(err, "macro \"%s\"", entry->name);
}

/* Those that call it must still be able to. */
static bool check_callers(struct expansion *expansion, const struct entry *changed,
                          struct error *err)
{
    for (size_t i = 0; i < expansion->entry_count; i++) {
        struct entry *entry = &expansion->entries[i];
        if (text_find_word(entry->sql, changed->name) && !make_ready(expansion, entry, err))
            return error_wrap(err, "macro \"%s\" would no longer work", entry->name);
    }
    return true;
}

/* Gives what follows the words CREATE MACRO. */
static bool take_statement(const char **statement, struct arena *arena, bool *replaces,
                           struct error *err)
{
    const char *at = *statement;
    bool creates = text_take_words(&at, "create");
    *replaces = text_take_words(&at, "or replace");
    if (!creates || (!text_take_words(&at, "macro") && !text_take_words(&at, "function"))) {
        error_set(err, ERROR_INVALID, "the statement is not CREATE MACRO");
        return error_hint(err, "For example: CREATE MACRO net(price) AS price / 1.2");
    }
    const char *end = text_statement_end(at);
    if (*end && *text_skip_blank(end + 1))
        return error_set(err, ERROR_INVALID, "a request takes one statement, and this has more");
    while (end > at && strchr(" \t\r\n", end[-1]))
        end--;
    struct buffer text = {0};
    text_quote_default(arena_copy(arena, at, (size_t)(end - at)), &text);
    *statement = arena_strdup(arena, buffer_string(&text));
    buffer_free(&text);
    return true;
}

bool macros_check(const struct sql_library *library, struct duck_session *session,
                  const char *statement, struct arena *arena, json_t **out, struct error *err)
{
    bool replaces = false;
    TRY(take_statement(&statement, arena, &replaces, err));
    struct expansion expansion = {.session = session, .arena = arena};
    struct macro macro = {0};
    json_t *called = json_object();
    bool ok =
        macro_parse(session, statement, arena, &macro, err) && begin(&expansion, library, err);
    struct entry *entry = ok ? find(&expansion, macro.name) : NULL;
    entry = entry ? entry : ARRAY_PUSH(expansion.entries, expansion.entry_count);
    *entry = (struct entry){.name = macro.name, .sql = macro.sql, .macro = macro};
    ok = ok && check_new(&expansion, entry, called, err) && check_callers(&expansion, entry, err);
    if (ok) {
        json_t *calls = json_array();
        for (void *at = json_object_iter(called); at; at = json_object_iter_next(called, at))
            json_array_append_new(calls, json_string(json_object_iter_key(at)));
        *out = json_pack("{ss ss so sb}", "name", macro.name, "sql", macro.sql, "calls", calls,
                         "replace", replaces);
    }
    json_decref(called);
    end(&expansion);
    return ok;
}
