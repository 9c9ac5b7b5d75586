#include "outside/thrift.h"

enum { DEPTH_MAX = 32, CALL = 1, REPLY = 2, EXCEPTION = 3 };

static const uint32_t VERSION_1 = 0x80010000;

/* Every value takes a byte at least, so no count can make this run long. */
static void skip(struct wire *wire, unsigned type, int depth)
{
    static const uint8_t sizes[THRIFT_I64 + 1] = {
        [THRIFT_BOOL] = 1, [THRIFT_BYTE] = 1, [THRIFT_DOUBLE] = 8,
        [THRIFT_I16] = 2,  [THRIFT_I32] = 4,  [THRIFT_I64] = 8,
    };
    if (type <= THRIFT_I64 && sizes[type]) {
        wire_take(wire, sizes[type]);
    } else if (type < THRIFT_STRING || type > THRIFT_LIST || depth == DEPTH_MAX) {
        wire_fail(wire);
    } else if (type == THRIFT_STRING) {
        wire_take(wire, wire_be32(wire));
    } else if (type == THRIFT_STRUCT) {
        for (uint8_t member; (member = wire_u8(wire)) != THRIFT_STOP;) {
            wire_be16(wire);
            skip(wire, member, depth + 1);
        }
    } else {
        uint8_t key = type == THRIFT_MAP ? wire_u8(wire) : THRIFT_STOP;
        uint8_t element = wire_u8(wire);
        for (uint32_t count = wire_be32(wire); count > 0 && !wire->failed; count--) {
            if (type == THRIFT_MAP)
                skip(wire, key, depth + 1);
            skip(wire, element, depth + 1);
        }
    }
}

struct thrift thrift_take(struct wire *wire, enum thrift_type type)
{
    const uint8_t *start = wire->next;
    skip(wire, type, 0);
    if (wire->failed)
        return (struct thrift){0};
    return (struct thrift){type, bytes_make(start, (size_t)(wire->next - start))};
}

bool thrift_next_field(struct wire *wire, int *id, struct thrift *out)
{
    uint8_t type = wire_u8(wire);
    if (type == THRIFT_STOP)
        return false;
    *id = (int16_t)wire_be16(wire);
    *out = thrift_take(wire, type);
    return !wire->failed;
}

static struct wire open_as(struct thrift value, enum thrift_type type)
{
    return wire_make(value.type == type ? value.bytes : (struct bytes){0});
}

struct thrift thrift_field(struct thrift structure, int id)
{
    struct wire wire = open_as(structure, THRIFT_STRUCT);
    struct thrift value;
    for (int at = 0; thrift_next_field(&wire, &at, &value);)
        if (at == id)
            return value;
    return (struct thrift){0};
}

struct bytes thrift_text(struct thrift value)
{
    struct wire wire = open_as(value, THRIFT_STRING);
    struct bytes text = wire_bytes(&wire, wire_be32(&wire));
    return text.data ? text : bytes_of("");
}

int64_t thrift_integer(struct thrift value)
{
    if (value.type == THRIFT_I32)
        return (int32_t)load_be32(value.bytes.data);
    return value.type == THRIFT_I64 ? (int64_t)load_be64(value.bytes.data) : 0;
}

struct wire thrift_structs(struct thrift list)
{
    struct wire wire = open_as(list, THRIFT_LIST);
    if (wire_u8(&wire) != THRIFT_STRUCT)
        wire_fail(&wire);
    wire_be32(&wire);
    return wire;
}

json_t *thrift_texts(struct thrift map)
{
    json_t *object = json_object();
    struct wire wire = open_as(map, THRIFT_MAP);
    if (wire_be16(&wire) != (THRIFT_STRING << 8 | THRIFT_STRING))
        return object;
    for (uint32_t count = wire_be32(&wire); count > 0 && !wire.failed; count--) {
        struct bytes key = thrift_text(thrift_take(&wire, THRIFT_STRING));
        struct bytes value = thrift_text(thrift_take(&wire, THRIFT_STRING));
        json_object_setn_new(object, (const char *)key.data, key.size,
                             json_stringn((const char *)value.data, value.size));
    }
    return object;
}

static void put_count(struct buffer *out, size_t count)
{
    store_be32(buffer_extend(out, 4), (uint32_t)count);
}

static void put_string(struct buffer *out, const char *text)
{
    put_count(out, strlen(text));
    buffer_text(out, text);
}

static void put_header(struct buffer *out, int id, enum thrift_type type)
{
    buffer_byte(out, (uint8_t)type);
    store_be16(buffer_extend(out, 2), (uint16_t)id);
}

void thrift_put(struct buffer *out, int id, struct thrift value)
{
    put_header(out, id, value.type);
    buffer_append(out, value.bytes.data, value.bytes.size);
}

void thrift_put_bool(struct buffer *out, int id, bool value)
{
    put_header(out, id, THRIFT_BOOL);
    buffer_byte(out, value);
}

void thrift_put_i32(struct buffer *out, int id, int32_t value)
{
    put_header(out, id, THRIFT_I32);
    store_be32(buffer_extend(out, 4), (uint32_t)value);
}

void thrift_put_i64(struct buffer *out, int id, int64_t value)
{
    put_header(out, id, THRIFT_I64);
    store_be64(buffer_extend(out, 8), (uint64_t)value);
}

void thrift_put_text(struct buffer *out, int id, const char *text)
{
    put_header(out, id, THRIFT_STRING);
    put_string(out, text);
}

void thrift_put_texts(struct buffer *out, int id, const json_t *object)
{
    put_header(out, id, THRIFT_MAP);
    buffer_byte(out, THRIFT_STRING);
    buffer_byte(out, THRIFT_STRING);
    put_count(out, json_object_size(object));
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach((json_t *)object, key, value) {
        put_string(out, key);
        put_string(out, json_string_value(value));
    }
}

void thrift_put_struct(struct buffer *out, int id)
{
    put_header(out, id, THRIFT_STRUCT);
}

void thrift_put_list(struct buffer *out, int id, enum thrift_type type, size_t count)
{
    put_header(out, id, THRIFT_LIST);
    buffer_byte(out, (uint8_t)type);
    put_count(out, count);
}

void thrift_put_stop(struct buffer *out)
{
    buffer_byte(out, THRIFT_STOP);
}

void thrift_put_call(struct buffer *out, const char *method)
{
    put_count(out, VERSION_1 | CALL);
    put_string(out, method);
    put_count(out, 0); /* One call is under way at a time, so its number does not matter. */
}

enum thrift_message thrift_read_answer(struct bytes bytes, struct thrift *out)
{
    struct wire wire = wire_make(bytes);
    uint32_t start = wire_be32(&wire);
    if (!wire.failed && start != (VERSION_1 | REPLY) && start != (VERSION_1 | EXCEPTION))
        return THRIFT_NO_ANSWER;
    thrift_take(&wire, THRIFT_STRING);
    wire_be32(&wire);
    *out = thrift_take(&wire, THRIFT_STRUCT);
    if (wire.failed)
        return THRIFT_PARTIAL;
    return start == (VERSION_1 | REPLY) ? THRIFT_REPLY : THRIFT_EXCEPTION;
}
