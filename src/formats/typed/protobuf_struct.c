/* google.protobuf.Struct, ListValue and Value, as JSON text and back. */
#include <jansson.h>
#include <math.h>

#include "base/utf8.h"
#include "formats/typed/protobuf.h"
#include "formats/value_json.h"

/* The fields of a Value. */
enum { KIND_NULL = 1, KIND_NUMBER, KIND_STRING, KIND_BOOL, KIND_STRUCT, KIND_LIST };

static void format(struct reading *reading, uint8_t op, struct bytes message, unsigned depth);

/* Gives the last field that `types` has, and with `all` each of them, by its number less one. */
static struct protobuf_item pick(struct reading *reading, struct bytes message,
                                 const enum wire_type *types, size_t count,
                                 struct protobuf_value *all)
{
    struct protobuf_item last = {0};
    struct wire wire = wire_make(message);
    for (struct protobuf_item item; protobuf_next(&wire, &item);) {
        if (item.number > count || item.type != types[item.number - 1]) {
            reading->report.has_unknown = true;
            continue;
        }
        reading->report.is_inexact |= item.number == last.number;
        last = item;
        if (all)
            all[item.number - 1] = item.value;
    }
    if (wire.failed)
        reading_fail(reading, READING_MALFORMED);
    return last;
}

static void format_text(struct reading *reading, struct bytes text)
{
    if (!utf8_valid(text))
        reading_fail(reading, READING_NOT_UTF8);
    buffer_json_string(&reading->text, text);
}

static void format_value(struct reading *reading, struct bytes message, unsigned depth)
{
    static const enum wire_type types[] = {WIRE_VARINT, WIRE_FIXED64, WIRE_SIZED,
                                           WIRE_VARINT, WIRE_SIZED,   WIRE_SIZED};
    struct protobuf_item kind = pick(reading, message, types, ARRAY_COUNT(types), NULL);
    struct value number = {0};
    switch (kind.number) {
    case KIND_NUMBER:
        memcpy(&number.real, &kind.value.bits, sizeof number.real);
        reading->report.is_inexact |= !isfinite(number.real);
        return value_format_json((struct type){.id = TYPE_DOUBLE}, number, false, &reading->text);
    case KIND_STRING:
        return format_text(reading, kind.value.bytes);
    case KIND_BOOL:
        return buffer_text(&reading->text, kind.value.bits ? "true" : "false");
    case KIND_STRUCT:
    case KIND_LIST:
        return format(reading,
                      kind.number == KIND_STRUCT ? PROTOBUF_OP_STRUCT : PROTOBUF_OP_LIST_VALUE,
                      kind.value.bytes, depth);
    default:
        reading->report.is_inexact |= kind.number != KIND_NULL || kind.value.bits != 0;
        buffer_text(&reading->text, "null");
    }
}

static void format_entry(struct reading *reading, struct bytes entry, unsigned depth)
{
    static const enum wire_type types[] = {WIRE_SIZED, WIRE_SIZED};
    struct protobuf_value parts[2] = {0};
    pick(reading, entry, types, ARRAY_COUNT(types), parts);
    struct bytes key = parts[0].bytes;
    reading->report.is_inexact |= key.size && memchr(key.data, 0, key.size); /* for jansson */
    format_text(reading, key);
    buffer_byte(&reading->text, ':');
    format_value(reading, parts[1].bytes, depth);
}

static void format(struct reading *reading, uint8_t op, struct bytes message, unsigned depth)
{
    if (op == PROTOBUF_OP_VALUE)
        return format_value(reading, message, depth);
    if (++depth > PROTOBUF_DEPTH_MAX)
        reading_fail(reading, READING_TOO_DEEP);
    bool is_struct = op == PROTOBUF_OP_STRUCT;
    struct wire wire = wire_make(message);
    buffer_byte(&reading->text, is_struct ? '{' : '[');
    size_t start = reading->text.size;
    for (struct protobuf_item item; !reading->report.fault && protobuf_next(&wire, &item);) {
        if (item.number != 1 || item.type != WIRE_SIZED) {
            reading->report.has_unknown = true;
            continue;
        }
        if (reading->text.size > start)
            buffer_byte(&reading->text, ',');
        (is_struct ? format_entry : format_value)(reading, item.value.bytes, depth);
    }
    buffer_byte(&reading->text, is_struct ? '}' : ']');
    if (wire.failed)
        reading_fail(reading, READING_MALFORMED);
}

void struct_to_json(struct reading *reading, uint8_t op, struct bytes message)
{
    format(reading, op, message, 0);
}

static void put_value(json_t *json, struct buffer *out);

static void put_members(json_t *container, struct buffer *out)
{
    const char *key;
    json_t *member;
    json_object_foreach(container, key, member) {
        size_t entry = protobuf_open(out, 1);
        protobuf_put(out, 1, WIRE_SIZED, (struct protobuf_value){.bytes = bytes_of(key)});
        size_t value = protobuf_open(out, 2);
        put_value(member, out);
        protobuf_close(out, value);
        protobuf_close(out, entry);
    }
    for (size_t i = 0; i < json_array_size(container); i++) {
        size_t value = protobuf_open(out, 1);
        put_value(json_array_get(container, i), out);
        protobuf_close(out, value);
    }
}

static void put_value(json_t *json, struct buffer *out)
{
    double number = json_number_value(json);
    struct protobuf_value value = {json_is_true(json),
                                   bytes_make(json_string_value(json), json_string_length(json))};
    if (json_is_object(json) || json_is_array(json)) {
        size_t start = protobuf_open(out, json_is_object(json) ? KIND_STRUCT : KIND_LIST);
        put_members(json, out);
        protobuf_close(out, start);
    } else if (json_is_number(json)) {
        protobuf_put(out, KIND_NUMBER, WIRE_FIXED64,
                     (struct protobuf_value){.bits = load_le64(&number)});
    } else if (json_is_string(json)) {
        protobuf_put(out, KIND_STRING, WIRE_SIZED, value);
    } else {
        protobuf_put(out, json_is_null(json) ? KIND_NULL : KIND_BOOL, WIRE_VARINT, value);
    }
}

bool struct_from_json(uint8_t op, struct bytes json, struct buffer *out)
{
    json_t *root = json_loadb((const char *)json.data, json.size,
                              JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    bool fits =
        root && (op == PROTOBUF_OP_VALUE ||
                 json_typeof(root) == (op == PROTOBUF_OP_STRUCT ? JSON_OBJECT : JSON_ARRAY));
    if (fits)
        (op == PROTOBUF_OP_VALUE ? put_value : put_members)(root, out);
    json_decref(root);
    return fits;
}
