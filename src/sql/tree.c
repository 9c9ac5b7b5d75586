#include "sql/tree.h"

#include <errno.h>
#include <stdlib.h>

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

bool tree_to_sql(struct duck_session *session, const json_t *tree, struct buffer *out,
                 struct error *err)
{
    char *wrapped = json_dumps(tree, JSON_COMPACT);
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
