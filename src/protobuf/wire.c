#include "protobuf/wire.h"

static void take_item(struct wire *wire, unsigned depth, struct protobuf_item *out);

static struct bytes take_group(struct wire *wire, uint32_t number, unsigned depth)
{
    const uint8_t *start = wire->next;
    while (!wire->failed && depth < PROTOBUF_DEPTH_MAX) {
        const uint8_t *end = wire->next;
        struct protobuf_item item;
        take_item(wire, depth + 1, &item);
        if (item.type != WIRE_GROUP_END)
            continue;
        if (item.number == number)
            return bytes_make(start, (size_t)(end - start));
        break;
    }
    wire_fail(wire);
    return (struct bytes){0};
}

static void take_item(struct wire *wire, unsigned depth, struct protobuf_item *out)
{
    uint64_t tag = wire_varint(wire);
    *out = (struct protobuf_item){.number = (uint32_t)(tag >> 3), .type = tag & 7};
    if (tag >> 3 == 0 || tag >> 3 > PROTOBUF_NUMBER_MAX)
        wire_fail(wire);
    switch (tag & 7) {
    case WIRE_VARINT:
        out->value.bits = wire_varint(wire);
        break;
    case WIRE_FIXED64:
        out->value.bits = wire_le64(wire);
        break;
    case WIRE_FIXED32:
        out->value.bits = wire_le32(wire);
        break;
    case WIRE_SIZED:
        out->value.bytes = wire_bytes(wire, wire_varint(wire));
        break;
    case WIRE_GROUP:
        out->value.bytes = take_group(wire, out->number, depth);
        break;
    default:
        if ((tag & 7) != WIRE_GROUP_END || depth == 0)
            wire_fail(wire);
    }
}

bool protobuf_next(struct wire *wire, struct protobuf_item *out)
{
    if (wire->left == 0)
        return false;
    take_item(wire, 0, out);
    return !wire->failed;
}

struct protobuf_value protobuf_find(struct bytes message, uint32_t number, enum wire_type type)
{
    struct protobuf_value found = {0};
    struct wire wire = wire_make(message);
    for (struct protobuf_item item; protobuf_next(&wire, &item);)
        if (item.number == number && item.type == type)
            found = item.value;
    return found;
}

void protobuf_put_value(struct buffer *out, enum wire_type type, struct protobuf_value value)
{
    if (type == WIRE_VARINT) {
        buffer_varint(out, value.bits);
    } else if (type == WIRE_FIXED64) {
        store_le64(buffer_extend(out, sizeof(uint64_t)), value.bits);
    } else if (type == WIRE_FIXED32) {
        store_le32(buffer_extend(out, sizeof(uint32_t)), (uint32_t)value.bits);
    } else {
        if (type == WIRE_SIZED)
            buffer_varint(out, value.bytes.size);
        buffer_append(out, value.bytes.data, value.bytes.size);
    }
}

void protobuf_put(struct buffer *out, uint32_t number, enum wire_type type,
                  struct protobuf_value value)
{
    protobuf_put_tag(out, number, type);
    protobuf_put_value(out, type, value);
    if (type == WIRE_GROUP)
        protobuf_put_tag(out, number, WIRE_GROUP_END);
}

size_t protobuf_open(struct buffer *out, uint32_t number)
{
    protobuf_put_tag(out, number, WIRE_SIZED);
    buffer_byte(out, 0);
    return out->size;
}

void protobuf_close(struct buffer *out, size_t start)
{
    size_t size = out->size - start;
    size_t more = 0;
    for (size_t rest = size >> 7; rest; rest >>= 7)
        more++;
    if (more) {
        buffer_extend(out, more);
        memmove(out->data + start + more, out->data + start, size);
    }
    for (size_t i = 0; i <= more; i++)
        out->data[start - 1 + i] = (uint8_t)((size >> (7 * i) & 0x7f) | (i < more ? 0x80 : 0));
}
