#include "iceberg/members.h"

static const char *const kind_names[] = {
    [MEMBER_TEXT] = "a string",
    [MEMBER_NAME] = "a string that is not empty",
    [MEMBER_BOOLEAN] = "true or false",
    [MEMBER_ID] = "an id from 0 to 2147483646",
    [MEMBER_ID_OR_LAST] = "an id, or -1 for the one last added",
    [MEMBER_COUNT] = "a whole number from 0 to 2^60",
    [MEMBER_POSITIVE] = "a whole number above 0",
    [MEMBER_LONG] = "a whole number",
    [MEMBER_OBJECT] = "an object",
    [MEMBER_ARRAY] = "a list",
    [MEMBER_ANY] = "given",
    [MEMBER_TEXT_MAP] = "an object of strings",
    [MEMBER_TEXT_LIST] = "a list of strings",
    [MEMBER_ID_LIST] = "a list of ids",
    [MEMBER_LONG_LIST] = "a list of whole numbers",
};

static bool is_kind(const json_t *value, enum member_kind kind);

static bool is_between(const json_t *value, int64_t min, int64_t max)
{
    return json_is_integer(value) && json_integer_value(value) >= min &&
           json_integer_value(value) <= max;
}

static bool is_list_of(const json_t *list, enum member_kind kind)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(is_kind(json_array_get(list, i), kind));
    return json_is_array(list);
}

static bool is_text_map(const json_t *map)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)map, name, value)
        TRY(json_is_string(value));
    return json_is_object(map);
}

static bool is_kind(const json_t *value, enum member_kind kind)
{
    switch (kind) {
    case MEMBER_TEXT:
        return json_is_string(value);
    case MEMBER_NAME:
        return json_string_length(value) > 0;
    case MEMBER_BOOLEAN:
        return json_is_boolean(value);
    case MEMBER_ID:
        return is_between(value, 0, INT32_MAX - 1);
    case MEMBER_ID_OR_LAST:
        return is_between(value, -1, INT32_MAX - 1);
    case MEMBER_COUNT:
        return is_between(value, 0, MEMBER_COUNT_MAX);
    case MEMBER_POSITIVE:
        return is_between(value, 1, INT64_MAX);
    case MEMBER_LONG:
        return json_is_integer(value);
    case MEMBER_OBJECT:
        return json_is_object(value);
    case MEMBER_ARRAY:
        return json_is_array(value);
    case MEMBER_ANY:
        return true;
    case MEMBER_TEXT_MAP:
        return is_text_map(value);
    case MEMBER_TEXT_LIST:
        return is_list_of(value, MEMBER_TEXT);
    case MEMBER_ID_LIST:
        return is_list_of(value, MEMBER_ID);
    case MEMBER_LONG_LIST:
        return is_list_of(value, MEMBER_LONG);
    }
    return false;
}

static json_t *value_of(const json_t *object, const struct member *member)
{
    json_t *value = json_object_get(object, member->name);
    return json_is_null(value) ? NULL : value;
}

bool members_check(const json_t *object, const struct member *members, struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, ERROR_INVALID, "expected an object with \"%s\"", members->name);
    for (const struct member *member = members; member->name; member++) {
        const json_t *value = value_of(object, member);
        if (value ? !is_kind(value, member->kind) : !member->is_optional)
            return error_set(err, ERROR_INVALID, "\"%s\" must be %s", member->name,
                             kind_names[member->kind]);
    }
    return true;
}

json_t *members_take(const json_t *object, const struct member *members, json_t *into,
                     struct error *err)
{
    if (!members_check(object, members, err))
        return NULL;
    json_t *copy = json_object();
    for (const struct member *member = members; member->name; member++)
        if (value_of(object, member))
            json_object_set(copy, member->name, value_of(object, member));
    json_array_append_new(into, copy);
    return copy;
}
