#include "sql/dialect.h"

#include <fnmatch.h>

#include "sql/text.h"
#include "sql/tree.h"

/* Spark's strings have either quote, and backslashes. Gives where the text goes on. */
static const char *respell_string(const char *sql, struct buffer *out)
{
    char mark = *sql++;
    buffer_text(out, " E'");
    for (; *sql && *sql != mark; sql++) {
        bool is_escape = *sql == '\\' && sql[1];
        if (is_escape)
            buffer_text(out, strchr("%_", sql[1]) ? "\\\\" : "\\");
        else if (*sql == '\'')
            buffer_byte(out, '\\');
        sql += is_escape;
        buffer_byte(out, (uint8_t)*sql);
    }
    buffer_text(out, *sql ? "' " : "");
    return sql + (*sql != '\0');
}

static const char *respell_name(const char *sql, struct buffer *out)
{
    buffer_byte(out, '"');
    for (sql++; *sql && (*sql != '`' || sql[1] == '`'); sql += *sql == '`' ? 2 : 1)
        buffer_append(out, *sql == '"' ? "\"\"" : sql, *sql == '"' ? 2 : 1);
    buffer_text(out, *sql ? "\"" : "");
    return sql + (*sql != '\0');
}

const char *dialect_respell(const char *dialect, const char *sql, struct arena *arena)
{
    struct buffer quoted = {0};
    while (*sql && strcmp(dialect, DIALECT_SPARK) == 0) {
        const char *next = text_skip_blank(sql);
        if (next > sql) {
            buffer_byte(&quoted, ' ');
            sql = next;
        } else if (*sql == '\'' || *sql == '"') {
            sql = respell_string(sql, &quoted);
        } else if (*sql == '`') {
            sql = respell_name(sql, &quoted);
        } else {
            buffer_byte(&quoted, (uint8_t)*sql++);
        }
    }
    buffer_text(&quoted, sql);
    struct buffer text = {0};
    text_quote_default(buffer_string(&quoted), &text);
    const char *respelt = arena_strdup(arena, buffer_string(&text));
    buffer_free(&quoted);
    buffer_free(&text);
    return respelt;
}

/* NULL unless the node is known to mean something else to its engine. */
static const char *find_false_friend(const json_t *node, bool is_spark)
{
    static const char *const functions[] = {"concat",   "log",       "dayofweek", "weekday",
                                            "regexp_*", "date*diff", "date_sub",  "hash",
                                            "^",        "split",     "md5",       "array_*"};
    const char *name = tree_text(node, "function_name");
    for (size_t i = 0; i < ARRAY_COUNT(functions); i++)
        if (fnmatch(functions[i], name, FNM_CASEFOLD) == 0 && strcmp(name, "array_agg") != 0)
            return name;
    if (!is_spark)
        return strcmp(name, "/") == 0 ? name : NULL; /* Trino's divides whole numbers */
    const json_t *pattern = json_array_get(json_object_get(node, "children"), 1);
    if (strstr(name, "~~") && strchr(tree_text(json_object_get(pattern, "value"), "value"), '\\'))
        return "LIKE with a backslash";
    if (fnmatch("*INT*", tree_text(json_object_get(node, "cast_type"), "id"), 0) == 0 &&
        !tree_is(json_object_get(node, "cast_type"), "id", "INTERVAL") &&
        !tree_is(json_object_get(node, "child"), "function_name", "trunc"))
        return "a cast to an integer";
    return tree_is(node, "type", "ARRAY_EXTRACT") ? "an index in brackets" : NULL;
}

bool dialect_adapt(const char *dialect, json_t *tree, struct error *err)
{
    if (strcmp(dialect, DIALECT_OWN) == 0)
        return true;
    bool is_spark = strcmp(dialect, DIALECT_SPARK) == 0;
    const char *friend = find_false_friend(tree, is_spark);
    if (friend)
        return error_set(err, ERROR_UNSUPPORTED, "%s means something else to DuckDB", friend);
    if (is_spark && tree_is(tree, "null_order", "ORDER_DEFAULT") &&
        !tree_is(tree, "type", "DESCENDING"))
        json_object_set_new(tree, "null_order", json_string("NULLS_FIRST"));
    for (struct tree_cursor at = {.parent = tree}; tree_next(&at);)
        TRY(dialect_adapt(dialect, at.child, err));
    return true;
}
