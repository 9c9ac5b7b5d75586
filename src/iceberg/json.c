#include "iceberg/json.h"

#include <assert.h>
#include <stdlib.h>

json_t *json_find(const json_t *array, const char *name, int64_t id)
{
    for (size_t i = json_array_size(array); i > 0; i--) {
        json_t *item = json_array_get(array, i - 1);
        const json_t *value = json_object_get(item, name);
        if (json_is_integer(value) && json_integer_value(value) == id)
            return item;
    }
    return NULL;
}

int32_t json_next_id(const json_t *array, const char *name)
{
    int32_t next = 0;
    for (size_t i = 0; i < json_array_size(array); i++) {
        int32_t id = json_id_at(json_array_get(array, i), name);
        if (id >= next)
            next = id + 1;
    }
    return next;
}

bool json_lists_equal(const json_t *a, const json_t *b, const char *name)
{
    const json_t *x = json_object_get(a, name);
    const json_t *y = json_object_get(b, name);
    return json_array_size(x) + json_array_size(y) == 0 || json_equal(x, y);
}

json_t *json_unshare(json_t *object, const char *name)
{
    json_t *copy = json_copy(json_object_get(object, name));
    assert(copy);
    json_object_set_new(object, name, copy);
    return copy;
}

static int append_chunk(const char *chunk, size_t size, void *out)
{
    buffer_append(out, chunk, size);
    return 0;
}

void json_format(const json_t *json, struct buffer *out)
{
    int status = json_dump_callback(json, append_chunk, out, JSON_COMPACT);
    assert(status == 0);
}

int64_t count_parse(const char *text, int64_t otherwise)
{
    char *end = NULL;
    long long count = text ? strtoll(text, &end, 10) : -1;
    /* The upper bound leaves room to add to a count. */
    return count >= 0 && count < INT64_MAX / 2 && end != text && *end == '\0' ? count : otherwise;
}
