#include "avro/binary.h"

void avro_put_float(struct buffer *out, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    store_le32(buffer_extend(out, sizeof bits), bits);
}

void avro_put_double(struct buffer *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    store_le64(buffer_extend(out, sizeof bits), bits);
}

static float take_float(struct wire *wire)
{
    uint32_t bits = wire_le32(wire);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double take_double(struct wire *wire)
{
    uint64_t bits = wire_le64(wire);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint64_t avro_take_count(struct wire *wire)
{
    int64_t count = wire_zigzag(wire);
    if (count >= 0)
        return (uint64_t)count;
    wire_zigzag(wire); /* A negative count is followed by the block's size, for skipping. */
    return -(uint64_t)count;
}

/* Every fault, a passed limit too, fails the wire. */
struct decoder {
    struct wire *wire;
    struct arena *arena;
    size_t values_left;
    bool keeps_pairs;
};

static void decode(struct decoder *decoder, const struct avro_schema *schema, unsigned depth,
                   struct avro_value *out);

static int64_t take_between(struct wire *wire, int64_t lowest, int64_t highest)
{
    int64_t value = wire_zigzag(wire);
    if (value < lowest || value > highest)
        wire_fail(wire);
    return value;
}

static bool spend(struct decoder *decoder, uint64_t count, size_t values_each)
{
    if (count > decoder->values_left / values_each)
        wire_fail(decoder->wire);
    else
        decoder->values_left -= count * values_each;
    return !decoder->wire->failed;
}

static void decode_record(struct decoder *decoder, unsigned depth, struct avro_value *out)
{
    const struct avro_schema *schema = out->schema;
    if (!spend(decoder, schema->member_count, 1))
        return;
    out->count = schema->member_count;
    out->items = arena_alloc(decoder->arena, out->count, sizeof *out->items);
    for (size_t i = 0; i < out->count; i++)
        decode(decoder, schema->members[i].schema, depth, &out->items[i]);
}

static void decode_blocks(struct decoder *decoder, unsigned depth, struct avro_value *out)
{
    static const struct avro_schema key_schema = {.type = AVRO_STRING};
    size_t values_each = out->schema->type == AVRO_MAP ? 2 : 1;
    size_t capacity = 0;
    uint64_t count;
    while ((count = avro_take_count(decoder->wire)) && spend(decoder, count, values_each)) {
        size_t end = out->count + count * values_each;
        if (end > capacity) {
            capacity += end;
            struct avro_value *items = arena_alloc(decoder->arena, capacity, sizeof *items);
            if (out->count)
                memcpy(items, out->items, out->count * sizeof *items);
            out->items = items;
        }
        while (out->count < end) {
            if (values_each == 2)
                decode(decoder, &key_schema, depth, &out->items[out->count++]);
            decode(decoder, out->schema->items, depth, &out->items[out->count++]);
        }
    }
}

bool avro_is_pairs(const struct avro_schema *schema)
{
    const struct avro_schema *pair = schema->items;
    if (schema->type != AVRO_ARRAY || pair->type != AVRO_RECORD || pair->member_count != 2)
        return false;
    enum avro_type value = pair->members[1].schema->type;
    return pair->members[0].schema->type == AVRO_INT && (value == AVRO_LONG || value == AVRO_BYTES);
}

static void skip_varints(struct wire *wire, uint64_t count)
{
    size_t size = 0;
    /* Each ends with the only one of its bytes that lacks the top bit. */
    for (; count >= 8 && size + 8 <= wire->left; size += 8) {
        uint64_t ends = ~load_le64(wire->next + size) >> 7 & UINT64_C(0x0101010101010101);
        count -= ends * UINT64_C(0x0101010101010101) >> 56;
    }
    for (; count > 0 && size < wire->left; size++)
        count -= wire->next[size] < 0x80;
    wire_take(wire, count ? SIZE_MAX : size);
}

static void measure_pairs(struct decoder *decoder, struct avro_value *out)
{
    struct wire wire = *decoder->wire;
    bool holds_bytes = out->schema->items->members[1].schema->type == AVRO_BYTES;
    uint64_t count;
    while ((count = avro_take_count(&wire)) && spend(decoder, count, 3)) {
        if (!holds_bytes)
            skip_varints(&wire, 2 * count);
        for (; holds_bytes && count > 0; count--) {
            wire_varint(&wire);
            avro_take_bytes(&wire);
        }
    }
    out->bytes =
        wire_bytes(decoder->wire, wire.failed ? SIZE_MAX : decoder->wire->left - wire.left);
}

static void decode(struct decoder *decoder, const struct avro_schema *schema, unsigned depth,
                   struct avro_value *out)
{
    struct wire *wire = decoder->wire;
    *out = (struct avro_value){.schema = schema, .items = NULL, .count = 0};
    if (++depth > AVRO_DEPTH_MAX)
        wire_fail(wire);
    if (wire->failed)
        return;
    switch (schema->type) {
    case AVRO_NULL:
        break;
    case AVRO_BOOLEAN:
        out->integer = wire_u8(wire) != 0;
        break;
    case AVRO_INT:
        out->integer = take_between(wire, INT32_MIN, INT32_MAX);
        break;
    case AVRO_LONG:
        out->integer = wire_zigzag(wire);
        break;
    case AVRO_FLOAT:
        out->real = take_float(wire);
        break;
    case AVRO_DOUBLE:
        out->real = take_double(wire);
        break;
    case AVRO_BYTES:
    case AVRO_STRING:
        out->bytes = avro_take_bytes(wire);
        break;
    case AVRO_FIXED:
        out->bytes = wire_bytes(wire, schema->size);
        break;
    case AVRO_ENUM:
        out->integer = take_between(wire, 0, (int64_t)schema->member_count - 1);
        break;
    case AVRO_RECORD:
        decode_record(decoder, depth, out);
        break;
    case AVRO_ARRAY:
    case AVRO_MAP:
        if (decoder->keeps_pairs && avro_is_pairs(schema))
            measure_pairs(decoder, out);
        else
            decode_blocks(decoder, depth, out);
        break;
    case AVRO_UNION: {
        int64_t branch = take_between(wire, 0, (int64_t)schema->member_count - 1);
        if (!wire->failed)
            decode(decoder, schema->members[branch].schema, depth, out);
        break;
    }
    }
}

static bool decode_whole(struct decoder decoder, const struct avro_schema *schema,
                         struct avro_value *out, struct error *err)
{
    decode(&decoder, schema, 0, out);
    if (decoder.wire->failed)
        return error_set(err, ERROR_CORRUPT,
                         "Avro data does not match its schema, or has more than %d values or %d "
                         "levels",
                         AVRO_VALUES_MAX, AVRO_DEPTH_MAX);
    return true;
}

bool avro_decode(const struct avro_schema *schema, struct wire *wire, struct arena *arena,
                 struct avro_value *out, struct error *err)
{
    return decode_whole((struct decoder){wire, arena, AVRO_VALUES_MAX, false}, schema, out, err);
}

bool avro_decode_but_pairs(const struct avro_schema *schema, struct wire *wire, struct arena *arena,
                           struct avro_value *out, struct error *err)
{
    return decode_whole((struct decoder){wire, arena, AVRO_VALUES_MAX, true}, schema, out, err);
}

const struct avro_value *avro_field(const struct avro_value *record, int32_t id)
{
    if (!record || record->schema->type != AVRO_RECORD)
        return NULL;
    for (size_t i = 0; i < record->count; i++)
        if (record->schema->members[i].id == id)
            return record->items[i].schema->type == AVRO_NULL ? NULL : &record->items[i];
    return NULL;
}

static void encode_items(const struct avro_value *value, struct buffer *out)
{
    bool is_map = value->schema->type == AVRO_MAP;
    if (value->count > 0)
        buffer_zigzag(out, (int64_t)(is_map ? value->count / 2 : value->count));
    for (size_t i = 0; i < value->count; i++)
        avro_encode(is_map && i % 2 == 0 ? value->items[i].schema : value->schema->items,
                    &value->items[i], out);
    buffer_zigzag(out, 0);
}

void avro_encode(const struct avro_schema *schema, const struct avro_value *value,
                 struct buffer *out)
{
    switch (schema->type) {
    case AVRO_NULL:
        break;
    case AVRO_BOOLEAN:
        buffer_byte(out, value->integer != 0);
        break;
    case AVRO_INT:
    case AVRO_LONG:
    case AVRO_ENUM:
        buffer_zigzag(out, value->integer);
        break;
    case AVRO_FLOAT:
        avro_put_float(out, (float)value->real);
        break;
    case AVRO_DOUBLE:
        avro_put_double(out, value->real);
        break;
    case AVRO_BYTES:
    case AVRO_STRING:
        avro_put_bytes(out, value->bytes);
        break;
    case AVRO_FIXED:
        buffer_append(out, value->bytes.data, value->bytes.size);
        break;
    case AVRO_RECORD:
        for (size_t i = 0; i < value->count; i++)
            avro_encode(schema->members[i].schema, &value->items[i], out);
        break;
    case AVRO_ARRAY:
    case AVRO_MAP:
        encode_items(value, out);
        break;
    case AVRO_UNION: {
        size_t branch = 0;
        while (branch + 1 < schema->member_count && schema->members[branch].schema != value->schema)
            branch++;
        buffer_zigzag(out, (int64_t)branch);
        avro_encode(value->schema, value, out);
        break;
    }
    }
}
