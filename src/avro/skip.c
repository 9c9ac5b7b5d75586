#include "avro/skip.h"

/* Every fault fails the wire. */
struct skipper {
    struct wire *wire;
    size_t values_left;
    enum avro_skipped fault;
};

static void skip(struct skipper *skipper, const struct avro_schema *schema, unsigned depth);

static void skip_blocks(struct skipper *skipper, const struct avro_schema *schema, unsigned depth)
{
    for (uint64_t count; (count = avro_take_count(skipper->wire));) {
        for (; count > 0 && !skipper->wire->failed; count--) {
            if (schema->type == AVRO_MAP)
                avro_take_bytes(skipper->wire);
            skip(skipper, schema->items, depth);
        }
    }
}

static void skip(struct skipper *skipper, const struct avro_schema *schema, unsigned depth)
{
    static const size_t sizes[AVRO_UNION] = {
        [AVRO_BOOLEAN] = 1, [AVRO_FLOAT] = 4, [AVRO_DOUBLE] = 8};
    struct wire *wire = skipper->wire;
    if (wire->failed)
        return;
    if (skipper->values_left == 0 || depth > AVRO_SKIP_DEPTH_MAX) {
        skipper->fault = skipper->values_left ? AVRO_TOO_DEEP : AVRO_MALFORMED;
        return wire_fail(wire);
    }
    skipper->values_left--;
    uint64_t index;
    switch (schema->type) {
    case AVRO_INT:
    case AVRO_LONG:
        wire_varint(wire);
        break;
    case AVRO_BYTES:
    case AVRO_STRING:
        avro_take_bytes(wire);
        break;
    case AVRO_RECORD:
        for (size_t i = 0; i < schema->member_count && !wire->failed; i++)
            skip(skipper, schema->members[i].schema, depth + 1);
        break;
    case AVRO_ARRAY:
    case AVRO_MAP:
        skip_blocks(skipper, schema, depth + 1);
        break;
    case AVRO_ENUM:
    case AVRO_UNION:
        index = (uint64_t)wire_zigzag(wire);
        if (index >= schema->member_count)
            wire_fail(wire);
        else if (schema->type == AVRO_UNION)
            skip(skipper, schema->members[index].schema,
                 depth + (schema->members[index].schema->type == AVRO_UNION));
        break;
    default:
        wire_take(wire, schema->type == AVRO_FIXED ? schema->size : sizes[schema->type]);
    }
}

enum avro_skipped avro_skip(const struct avro_schema *schema, struct wire *wire,
                            size_t *values_left)
{
    struct skipper skipper = {wire, *values_left, AVRO_MALFORMED};
    skip(&skipper, schema, 0);
    *values_left = skipper.values_left;
    return wire->failed ? skipper.fault : AVRO_SKIPPED;
}
