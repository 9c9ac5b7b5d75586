/* bytes.h: a view of bytes that someone else owns, and integers in either byte order. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Where null and empty differ, null has `data == NULL`. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

static inline struct bytes bytes_make(const void *data, size_t size)
{
    return (struct bytes){(const uint8_t *)data, size};
}

static inline struct bytes bytes_of(const char *text)
{
    return bytes_make(text, strlen(text));
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Orders as unsigned bytes, the shorter first on a tie. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* load_le16, store_le16, load_be16, store_be16, and the same for 32 and 64 bits. Unaligned. */
#define BYTES_DEFINE_ORDER(order, bits)                                                            \
    static inline uint##bits##_t load_##order##bits(const void *at)                                \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof value);                                                          \
        return order##bits##toh(value);                                                            \
    }                                                                                              \
    static inline void store_##order##bits(void *at, uint##bits##_t value)                         \
    {                                                                                              \
        value = hto##order##bits(value);                                                           \
        memcpy(at, &value, sizeof value);                                                          \
    }
BYTES_DEFINE_ORDER(le, 16)
BYTES_DEFINE_ORDER(le, 32)
BYTES_DEFINE_ORDER(le, 64)
BYTES_DEFINE_ORDER(be, 16)
BYTES_DEFINE_ORDER(be, 32)
BYTES_DEFINE_ORDER(be, 64)
