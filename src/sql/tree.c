#include "sql/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#define NUMBER_START "{\"#\":\""
#define NUMBER_END "\"}"

static size_t string_size(const char *json)
{
    size_t size = 1;
    while (json[size] && json[size] != '"')
        size += json[size] == '\\' && json[size + 1] ? 2 : 1;
    return size + (json[size] != '\0');
}

/* Both directions take compact JSON. */

static void wrap_numbers(const char *json, struct buffer *out)
{
    while (*json) {
        bool is_number = strchr("-0123456789NI", *json);
        size_t size = is_number ? strcspn(json, ",]}") : *json == '"' ? string_size(json) : 1;
        buffer_text(out, is_number ? NUMBER_START : "");
        buffer_append(out, json, size);
        buffer_text(out, is_number ? NUMBER_END : "");
        json += size;
    }
}

static void unwrap_numbers(const char *json, struct buffer *out)
{
    while (*json) {
        bool is_number = strncmp(json, NUMBER_START, strlen(NUMBER_START)) == 0;
        json += is_number ? strlen(NUMBER_START) : 0;
        size_t size = is_number ? strcspn(json, "\"") : *json == '"' ? string_size(json) : 1;
        buffer_append(out, json, size);
        json += size + (is_number ? strlen(NUMBER_END) : 0);
    }
}

bool tree_serialize(struct duck_session *session, const char *call, const char *sql, json_t **out,
                    struct error *err)
{
    struct buffer text = {0};
    struct buffer wrapped = {0};
    bool ok = duck_evaluate(session, call, sql, &text, err);
    if (ok) {
        wrap_numbers(buffer_string(&text), &wrapped);
        json_error_t problem;
        *out = json_loads(buffer_string(&wrapped), JSON_ALLOW_NUL, &problem);
        ok = *out || error_set(err, ERROR_LIMIT, "the query is too complex: %s", problem.text);
    }
    buffer_free(&text);
    buffer_free(&wrapped);
    return ok;
}

static void keep_doubles(json_t *node)
{
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        keep_doubles(at.child);
    tree_keep_double(node);
}

bool tree_to_sql(struct duck_session *session, const json_t *tree, struct buffer *out,
                 struct error *err)
{
    json_t *copy = json_deep_copy(tree);
    keep_doubles(copy);
    char *wrapped = json_dumps(copy, JSON_COMPACT);
    json_decref(copy);
    struct buffer text = {0};
    unwrap_numbers(wrapped, &text);
    bool ok =
        duck_evaluate(session, "json_deserialize_sql(?::JSON)", buffer_string(&text), out, err);
    buffer_free(&text);
    free(wrapped);
    return ok;
}

void tree_keep_double(json_t *node)
{
    const json_t *value = json_object_get(node, "value");
    json_t *type = json_object_get(value, "type");
    const char *number = tree_number(json_object_get(value, "value"));
    if (!tree_is(node, "class", "CONSTANT") || !tree_is(type, "id", "DOUBLE") || !number)
        return;
    json_t *cast = json_pack("{ss ss ss s{ss ss s{s{ss} sb ss}} sO}", "class", "CAST", "type",
                             "OPERATOR_CAST", "alias", tree_text(node, "alias"), "child", "class",
                             "CONSTANT", "type", "VALUE_CONSTANT", "value", "type", "id", "VARCHAR",
                             "is_null", false, "value", number, "cast_type", type);
    json_object_clear(node);
    json_object_update_new(node, cast);
}

const char *tree_text(const json_t *object, const char *member)
{
    const char *text = json_string_value(json_object_get(object, member));
    return text ? text : "";
}

bool tree_is(const json_t *object, const char *member, const char *text)
{
    return strcmp(tree_text(object, member), text) == 0;
}

const char *tree_number(const json_t *value)
{
    return json_string_value(json_object_get(value, "#"));
}

bool tree_integer(const json_t *value, int64_t *out)
{
    const char *text = tree_number(value);
    if (!text)
        return false;
    char *end = NULL;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return errno == 0 && *end == '\0';
}

bool tree_parse(struct duck_session *session, const char *sql, json_t **out, struct error *err)
{
    TRY(tree_serialize(session, "json_serialize_sql(?::VARCHAR)", sql, out, err));
    if (json_is_true(json_object_get(*out, "error")))
        return error_set(err, ERROR_INVALID, "%s", tree_text(*out, "error_message"));
    return json_array_size(json_object_get(*out, "statements")) == 1 ||
           error_set(err, ERROR_INVALID, "it must be one query");
}

json_t *tree_query(const json_t *tree)
{
    return json_object_get(json_array_get(json_object_get(tree, "statements"), 0), "node");
}

bool tree_expression_to_sql(struct duck_session *session, json_t *expression, struct buffer *out,
                            struct error *err)
{
    json_t *tree =
        json_pack("{s[{s{ss s[] s{s[]} s[O] s{ss} ss}}]}", "statements", "node", "type",
                  "SELECT_NODE", "modifiers", "cte_map", "map", "select_list", expression,
                  "from_table", "type", "EMPTY", "aggregate_handling", "STANDARD_HANDLING");
    struct buffer sql = {0};
    bool ok = tree_to_sql(session, tree, &sql, err);
    if (ok)
        buffer_text(out, buffer_string(&sql) + strlen("SELECT "));
    buffer_free(&sql);
    json_decref(tree);
    return ok;
}

json_t *tree_string(const char *text)
{
    return json_pack("{ss ss s{s{ss} sb ss}}", "class", "CONSTANT", "type", "VALUE_CONSTANT",
                     "value", "type", "id", "VARCHAR", "is_null", false, "value", text);
}

bool tree_next(struct tree_cursor *cursor)
{
    json_t *parent = cursor->parent;
    do {
        if (json_is_object(parent)) {
            cursor->member = cursor->index++ ? json_object_iter_next(parent, cursor->member)
                                             : json_object_iter(parent);
            cursor->child = json_object_iter_value(cursor->member);
        } else {
            cursor->child = json_array_get(parent, cursor->index++);
        }
    } while (cursor->child && !json_is_object(cursor->child) && !json_is_array(cursor->child));
    return cursor->child != NULL;
}

bool tree_has_class(const json_t *node, const char *class)
{
    for (struct tree_cursor at = {.parent = (json_t *)node}; tree_next(&at);)
        if (tree_has_class(at.child, class))
            return true;
    return tree_is(node, "class", class);
}

bool tree_is_called_on(const json_t *node, const char *name)
{
    return strcasecmp(tree_text(node, "schema"), name) == 0 ||
           strcasecmp(tree_text(node, "catalog"), name) == 0;
}
