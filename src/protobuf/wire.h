/* wire.h: Protobuf's encoding. A message is fields in any order, each a varint tag and a value. */
#pragma once

#include "base/buffer.h"
#include "base/wire.h"

enum {
    PROTOBUF_DEPTH_MAX = 100, /* as in Google's readers */
    PROTOBUF_NUMBER_MAX = (1 << 29) - 1,
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_GROUP = 3, /* fields follow, up to a WIRE_GROUP_END of the same number */
    WIRE_GROUP_END = 4,
    WIRE_FIXED32 = 5,
};

/* A value as the wire has it. */
struct protobuf_value {
    uint64_t bits;
    struct bytes bytes; /* for WIRE_SIZED and WIRE_GROUP */
};

struct protobuf_item {
    uint32_t number;
    enum wire_type type;
    struct protobuf_value value;
};

/* False at the end of `wire`, and at a malformed field, which fails it. */
bool protobuf_next(struct wire *wire, struct protobuf_item *out);
/* The last field of that number and type; zero and NULL if there is none. */
struct protobuf_value protobuf_find(struct bytes message, uint32_t number, enum wire_type type);

static inline void protobuf_put_tag(struct buffer *out, uint32_t number, enum wire_type type)
{
    buffer_varint(out, (uint64_t)number << 3 | type);
}

/* Without its tag. For a group, only what lies between its tags. */
void protobuf_put_value(struct buffer *out, enum wire_type type, struct protobuf_value value);
void protobuf_put(struct buffer *out, uint32_t number, enum wire_type type,
                  struct protobuf_value value);

/* Starts a WIRE_SIZED field whose size is not yet known. Give the result to protobuf_close. */
size_t protobuf_open(struct buffer *out, uint32_t number);
void protobuf_close(struct buffer *out, size_t start);
