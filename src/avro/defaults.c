#include "avro/defaults.h"

#include <jansson.h>

struct filler {
    struct buffer *out;
    size_t steps_left;
};

static bool put(struct filler *filler, const struct avro_schema *schema, const json_t *json,
                unsigned depth);

/* A default has one character for each byte. */
static bool put_bytes(struct filler *filler, const struct avro_schema *schema, const json_t *json)
{
    const uint8_t *text = (const uint8_t *)json_string_value(json);
    struct buffer bytes = {0};
    for (size_t i = 0; i < json_string_length(json); i++)
        if (text[i] < 0x80 || text[i] >= 0xc0)
            buffer_byte(&bytes,
                        text[i] < 0x80 ? text[i] : (uint8_t)(text[i] << 6 | (text[i + 1] & 0x3f)));
    size_t size = schema->type == AVRO_FIXED ? schema->size : bytes.size;
    bool fits = size <= filler->steps_left;
    if (fits && schema->type == AVRO_BYTES)
        avro_put_bytes(filler->out, buffer_bytes(&bytes));
    else if (fits && size == bytes.size)
        buffer_append(filler->out, bytes.data, size);
    else if (fits)
        memset(buffer_extend(filler->out, size), 0, size);
    filler->steps_left -= fits ? size : 0;
    buffer_free(&bytes);
    return fits;
}

static bool put_record(struct filler *filler, const struct avro_schema *schema, const json_t *json,
                       unsigned depth)
{
    for (size_t i = 0; i < schema->member_count; i++)
        TRY(put(filler, schema->members[i].schema, json_object_get(json, schema->members[i].name),
                depth));
    return true;
}

static bool put_blocks(struct filler *filler, const struct avro_schema *schema, const json_t *json,
                       unsigned depth)
{
    size_t count = schema->type == AVRO_MAP ? json_object_size(json) : json_array_size(json);
    void *member = json_object_iter((json_t *)json);
    if (count)
        buffer_zigzag(filler->out, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = member ? json_object_iter_value(member) : json_array_get(json, i);
        if (member) {
            avro_put_bytes(filler->out, bytes_of(json_object_iter_key(member)));
            member = json_object_iter_next((json_t *)json, member);
        }
        TRY(put(filler, schema->items, item, depth));
    }
    buffer_byte(filler->out, 0);
    return true;
}

/* An enum's symbol of that name; a union's null, or for any other default its first other type. */
static size_t choose_member(const struct avro_schema *schema, const json_t *json)
{
    const char *name = json_is_string(json) ? json_string_value(json) : "";
    for (size_t i = 0; i < schema->member_count; i++) {
        const struct avro_member *member = &schema->members[i];
        if (member->schema ? (member->schema->type == AVRO_NULL) == (!json || json_is_null(json))
                           : strcmp(member->name, name) == 0)
            return i;
    }
    return 0;
}

static bool put(struct filler *filler, const struct avro_schema *schema, const json_t *json,
                unsigned depth)
{
    struct buffer *out = filler->out;
    TRY(++depth <= AVRO_DEPTH_MAX && filler->steps_left-- > 0);
    size_t index;
    switch (schema->type) {
    case AVRO_NULL:
        break;
    case AVRO_BOOLEAN:
        buffer_byte(out, json_is_true(json));
        break;
    case AVRO_INT:
    case AVRO_LONG:
        buffer_zigzag(out, json_integer_value(json));
        break;
    case AVRO_FLOAT:
        avro_put_float(out, (float)json_number_value(json));
        break;
    case AVRO_DOUBLE:
        avro_put_double(out, json_number_value(json));
        break;
    case AVRO_STRING:
        avro_put_bytes(out, bytes_make(json_string_value(json), json_string_length(json)));
        break;
    case AVRO_BYTES:
    case AVRO_FIXED:
        return put_bytes(filler, schema, json);
    case AVRO_RECORD:
        return put_record(filler, schema, json, depth);
    case AVRO_ARRAY:
    case AVRO_MAP:
        return put_blocks(filler, schema, json, depth);
    case AVRO_ENUM:
    case AVRO_UNION:
        TRY(schema->member_count > 0);
        index = choose_member(schema, json);
        buffer_zigzag(out, (int64_t)index);
        return schema->type == AVRO_ENUM || put(filler, schema->members[index].schema, json, depth);
    }
    return true;
}

bool avro_put_default(struct buffer *out, const struct avro_schema *schema, const char *json)
{
    json_t *value = json ? json_loads(json, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
    bool ok = put(&(struct filler){out, AVRO_DEFAULT_BYTES_MAX}, schema, value, 0);
    json_decref(value);
    return ok;
}
