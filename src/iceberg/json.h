/* json.h: short ways to use jansson on metadata. Private to this folder. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* NULL unless `object` has a string of that name. */
static inline const char *json_text_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static inline int64_t json_integer_at(const json_t *object, const char *name, int64_t otherwise)
{
    const json_t *value = json_object_get(object, name);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

/* An id that fits 32 bits, or -1. */
static inline int32_t json_id_at(const json_t *object, const char *name)
{
    int64_t id = json_integer_at(object, name, -1);
    return id >= 0 && id < INT32_MAX ? (int32_t)id : -1;
}

static inline void json_set_integer(json_t *object, const char *name, int64_t value)
{
    json_object_set_new(object, name, json_integer(value));
}

/* The last object in `array` whose `name` is `id`, or NULL. */
json_t *json_find(const json_t *array, const char *name, int64_t id);
/* One more than the highest `name` among the objects in `array`; 0 if there are none. */
int32_t json_next_id(const json_t *array, const char *name);

/* Whether two objects have equal lists of that name. A missing one counts as empty. */
bool json_lists_equal(const json_t *a, const json_t *b, const char *name);

/* Replaces a child, which others may share, with a shallow copy that can be changed. */
json_t *json_unshare(json_t *object, const char *name);

/* Appends compact text. */
void json_format(const json_t *json, struct buffer *out);

/* A count written as text, as in properties and summaries; `otherwise` for NULL or other text. */
int64_t count_parse(const char *text, int64_t otherwise);
