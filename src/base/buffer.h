/* buffer.h: bytes that grow. `{0}` is an empty buffer; set `size` to shorten one. */
#pragma once

#include <stdarg.h>

#include "base/bytes.h"
#include "base/error.h"

/* Bytes past `capacity` that may be read and written, so that vector code needs no tail loop. */
enum { BUFFER_SLACK_BYTES = 64 };

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_free(struct buffer *buffer);

/* Makes room for `more` bytes and returns where they go. The caller then adds to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (UNLIKELY(more >= buffer->capacity - buffer->size))
        buffer_grow(buffer, more);
    return buffer->data + buffer->size;
}

/* Adds `size` bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    uint8_t *at = buffer_reserve(buffer, size);
    buffer->size += size;
    return at;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

static inline void buffer_byte(struct buffer *buffer, uint8_t byte)
{
    *buffer_extend(buffer, 1) = byte;
}

static inline void buffer_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_make(buffer->data, buffer->size);
}

/* Seven bits a byte, lowest first, as in Kafka, Avro and Thrift. */
void buffer_varint(struct buffer *buffer, uint64_t value);
void buffer_zigzag(struct buffer *buffer, int64_t value);

PRINTF(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

/* Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void buffer_json_string(struct buffer *buffer, struct bytes text);

/* In decimal. */
void buffer_integer(struct buffer *buffer, int64_t value);
/* With zeros in front, to make at least `width` digits. */
void buffer_digits(struct buffer *buffer, uint64_t value, size_t width);
void buffer_base64(struct buffer *buffer, struct bytes data);
/* Replaces `out`. Takes only the one spelling that an encoder writes, so that plain words are
 * seldom taken for it. */
bool buffer_from_base64(struct buffer *out, struct bytes text);

/* The contents with a NUL after them, valid until the buffer next changes. */
char *buffer_string(struct buffer *buffer);
