#include "sql/functions.h"

#include <ctype.h>
#include <strings.h>

#include "sql/text.h"
#include "sql/tree.h"

enum { MACRO_DEPTH_MAX = 16 };

static bool is_among(const char *name, const char *words)
{
    return !strchr(name, ' ') && text_find_word(words, name);
}

bool functions_is_bare_call(const char *name)
{
    return is_among(name, "current_catalog current_date current_role current_schema current_time "
                          "current_timestamp current_user localtime localtimestamp session_user");
}

/* The common ones, and those of which the catalog says something else than is meant here. */
static bool classify_known(const char *name, size_t argument_count, enum function_kind *out)
{
    if (is_among(name, "avg count count_star max min sum"))
        *out = FUNCTION_AGGREGATE;
    else if (is_among(name, "unnest unlist"))
        *out = FUNCTION_EXPANDING;
    else if (is_among(name, "current_localtime current_localtimestamp current_setting") ||
             (strcasecmp(name, "age") == 0 && argument_count == 1))
        *out = FUNCTION_VOLATILE;
    else if (!isalpha((unsigned char)*name) ||
             is_among(name, "abs ceil concat date_part date_trunc day error floor hour length "
                            "lower month nullif round strftime substring time_bucket upper year"))
        *out = FUNCTION_PLAIN;
    else
        return false;
    return true;
}

/* A search of a tree for calls. */
struct search {
    struct duck_session *session;
    unsigned depth; /* of macros */
    unsigned kinds; /* a bit for each that was found */
};

static bool classify(struct duck_session *session, const char *name, size_t argument_count,
                     unsigned depth, enum function_kind *out, struct error *err);

static bool search_tree(struct search *search, json_t *node, struct error *err)
{
    enum function_kind kind = FUNCTION_PLAIN;
    const char *column =
        json_string_value(json_array_get(json_object_get(node, "column_names"), 0));
    if (column && functions_is_bare_call(column))
        kind = FUNCTION_VOLATILE;
    if (tree_is(node, "class", "FUNCTION"))
        TRY(classify(search->session, tree_text(node, "function_name"),
                     json_array_size(json_object_get(node, "children")), search->depth, &kind,
                     err));
    search->kinds |= 1U << kind;
    /* What a macro's subquery aggregates is its arguments, as in array_to_string(). */
    if (search->depth > 0 && tree_is(node, "class", "SUBQUERY"))
        return true;
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(search_tree(search, json_array_get(node, i), err));
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(node, key, member)
        TRY(search_tree(search, member, err));
    return true;
}

static bool classify(struct duck_session *session, const char *name, size_t argument_count,
                     unsigned depth, enum function_kind *out, struct error *err)
{
    if (classify_known(name, argument_count, out))
        return true;
    struct buffer answer = {0};
    json_t *body = NULL;
    bool ok = duck_evaluate(
        session,
        "(SELECT CASE WHEN bool_or(function_type = 'aggregate') THEN 'aggregate' "
        "WHEN bool_or(stability <> 'CONSISTENT') THEN 'volatile' "
        "ELSE 'SELECT ' || coalesce(string_agg(macro_definition, ', '), '1') END "
        "FROM system.main.duckdb_functions() WHERE lower(function_name) = lower(?::VARCHAR) "
        "AND function_type IN ('aggregate', 'scalar', 'macro'))",
        name, &answer, err);
    const char *text = buffer_string(&answer);
    *out = strcmp(text, "aggregate") == 0  ? FUNCTION_AGGREGATE
           : strcmp(text, "volatile") == 0 ? FUNCTION_VOLATILE
                                           : FUNCTION_PLAIN;
    struct search search = {.session = session, .depth = depth + 1};
    if (ok && *out == FUNCTION_PLAIN && depth < MACRO_DEPTH_MAX)
        ok = tree_serialize(session, "json_serialize_sql(?::VARCHAR)", text, &body, err) &&
             search_tree(&search, body, err);
    while (search.kinds >> *out > 1)
        (*out)++;
    json_decref(body);
    buffer_free(&answer);
    return ok;
}

bool functions_classify(struct duck_session *session, const char *name, size_t argument_count,
                        enum function_kind *out, struct error *err)
{
    return classify(session, name, argument_count, 0, out, err);
}

bool functions_find_volatile(struct duck_session *session, json_t *tree, bool *found,
                             struct error *err)
{
    struct search search = {.session = session};
    TRY(search_tree(&search, tree, err));
    *found = search.kinds >> FUNCTION_VOLATILE & 1;
    return true;
}
