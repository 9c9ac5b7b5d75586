/* wire.h: a checked cursor over untrusted bytes.
 *
 * After one overrun every read yields NULL or zero and `failed` stays set. Decode first, check
 * `failed` before acting, and hold counts against `left` before allocating or looping. */
#pragma once

#include "base/bytes.h"

struct wire {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct wire wire_make(struct bytes bytes)
{
    return (struct wire){bytes.data ? bytes.data : (const uint8_t *)"", bytes.size, false};
}

static inline void wire_fail(struct wire *wire)
{
    wire->failed = true;
    wire->left = 0;
}

static inline const uint8_t *wire_take(struct wire *wire, size_t size)
{
    if (UNLIKELY(wire->failed || size > wire->left)) {
        wire_fail(wire);
        return NULL;
    }
    const uint8_t *start = wire->next;
    wire->next += size;
    wire->left -= size;
    return start;
}

static inline struct bytes wire_bytes(struct wire *wire, size_t size)
{
    const uint8_t *start = wire_take(wire, size);
    return bytes_make(start, start ? size : 0);
}

static inline uint8_t wire_u8(struct wire *wire)
{
    const uint8_t *at = wire_take(wire, 1);
    return at ? *at : 0;
}

/* wire_le16, wire_be16, and the same for 32 and 64 bits. */
#define WIRE_DEFINE_READ(order, bits)                                                              \
    static inline uint##bits##_t wire_##order##bits(struct wire *wire)                             \
    {                                                                                              \
        const uint8_t *at = wire_take(wire, (bits) / 8);                                           \
        return at ? load_##order##bits(at) : 0;                                                    \
    }
WIRE_DEFINE_READ(le, 16)
WIRE_DEFINE_READ(le, 32)
WIRE_DEFINE_READ(le, 64)
WIRE_DEFINE_READ(be, 16)
WIRE_DEFINE_READ(be, 32)
WIRE_DEFINE_READ(be, 64)

static inline uint64_t wire_varint(struct wire *wire)
{
    if (LIKELY(wire->left > 0 && *wire->next < 0x80)) {
        wire->left--;
        return *wire->next++;
    }
    uint64_t value = 0;
    for (size_t i = 0; i < wire->left && i < 10; i++) {
        uint8_t byte = wire->next[i];
        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            wire->next += i + 1;
            wire->left -= i + 1;
            return value;
        }
    }
    wire_fail(wire);
    return 0;
}

static inline int64_t wire_zigzag(struct wire *wire)
{
    uint64_t value = wire_varint(wire);
    return (int64_t)(value >> 1 ^ -(value & 1));
}
