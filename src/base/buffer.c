#include "base/buffer.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/utf8.h"

void buffer_grow(struct buffer *buffer, size_t more)
{
    assert(more < SIZE_MAX / 2 - buffer->size);
    size_t needed = buffer->size + more + 1;
    size_t grown = buffer->capacity + buffer->capacity / 2 + 64;
    buffer->capacity = needed > grown ? needed : grown;
    buffer->data = mem_resize(buffer->data, buffer->capacity + BUFFER_SLACK_BYTES, 1);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *at = buffer_reserve(buffer, 10);
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->size = (size_t)(at - buffer->data);
}

void buffer_zigzag(struct buffer *buffer, int64_t value)
{
    buffer_varint(buffer, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    enum { GUESS_BYTES = 128 };
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf((char *)buffer_reserve(buffer, GUESS_BYTES), GUESS_BYTES, format, again);
    va_end(again);
    assert(size >= 0);
    size_t needed = (size_t)size + 1;
    if (needed > GUESS_BYTES)
        vsnprintf((char *)buffer_reserve(buffer, needed), needed, format, arguments);
    buffer->size += (size_t)size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

static void append_escape(struct buffer *buffer, uint8_t byte)
{
    static const char escaped[] = "\"\\\n\r\t";
    static const char letters[] = "\"\\nrt";
    const char *found = memchr(escaped, byte, sizeof escaped - 1);
    if (found) {
        buffer_byte(buffer, '\\');
        buffer_byte(buffer, (uint8_t)letters[found - escaped]);
    } else if (byte < 0x20) {
        buffer_printf(buffer, "\\u%04x", byte);
    } else {
        buffer_text(buffer, "\xef\xbf\xbd");
    }
}

/* Whether any of eight bytes is a quote, a backslash, a control or not ASCII. */
static inline bool has_special(uint64_t bytes)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t below =
        (bytes - ones * ' ') | ((bytes ^ ones * '"') - ones) | ((bytes ^ ones * '\\') - ones);
    return ((below | bytes) & ones * 0x80) != 0;
}

/* Copies text that needs no escape, as most does, a word at a time. */
static bool append_plain_string(struct buffer *buffer, struct bytes text)
{
    uint8_t *out = buffer_reserve(buffer, text.size + 2);
    *out++ = '"';
    if (text.size < 8) {
        for (size_t i = 0; i < text.size; i++) {
            out[i] = text.data[i];
            if (out[i] < ' ' || out[i] >= 0x80 || out[i] == '"' || out[i] == '\\')
                return false;
        }
    }
    for (size_t next = 0; text.size >= 8 && next < text.size; next += 8) {
        size_t at = next < text.size - 8 ? next : text.size - 8;
        uint64_t bytes = load_le64(text.data + at);
        if (has_special(bytes))
            return false;
        store_le64(out + at, bytes);
    }
    out[text.size] = '"';
    buffer->size += text.size + 2;
    return true;
}

void buffer_json_string(struct buffer *buffer, struct bytes text)
{
    if (append_plain_string(buffer, text))
        return;
    buffer_byte(buffer, '"');
    size_t plain = 0; /* where the bytes that need no escape began */
    for (size_t at = 0; at < text.size;) {
        uint8_t byte = text.data[at];
        size_t size = utf8_sequence_size(text.data + at, text.size - at);
        if (size && byte >= 0x20 && byte != '"' && byte != '\\') {
            at += size;
            continue;
        }
        buffer_append(buffer, text.data + plain, at - plain);
        append_escape(buffer, byte);
        plain = ++at;
    }
    if (plain < text.size)
        buffer_append(buffer, text.data + plain, text.size - plain);
    buffer_byte(buffer, '"');
}

/* The eight digits of a number below 100,000,000, the first in the lowest byte. Each step halves
 * all the groups of digits at once. */
static uint64_t spread_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x0000007f0000007fU; /* each over 100 */
    uint64_t twos = high | (fours - high * 100) << 16;
    high = (twos * 103 >> 10) & 0x000f000f000f000fU; /* each over 10 */
    return high | (twos - high * 10) << 8;
}

void buffer_digits(struct buffer *buffer, uint64_t value, size_t width)
{
    if (value >= 100000000 || width > 8) {
        buffer_digits(buffer, value / 100000000, width > 8 ? width - 8 : 1);
        value %= 100000000;
        width = 8;
    }
    uint64_t digits = spread_digits(value);
    size_t count = 8 - (size_t)__builtin_ctzll(digits | (uint64_t)1 << 56) / 8;
    count = count > width ? count : width;
    store_le64(buffer_extend(buffer, count), (digits | 0x3030303030303030U) >> (8 - count) * 8);
}

void buffer_integer(struct buffer *buffer, int64_t value)
{
    if (value < 0)
        buffer_byte(buffer, '-');
    buffer_digits(buffer, value < 0 ? -(uint64_t)value : (uint64_t)value, 1);
}

void buffer_base64(struct buffer *buffer, struct bytes data)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < data.size; at += 3) {
        size_t size = data.size - at < 3 ? data.size - at : 3;
        uint8_t group[4] = {0};
        memcpy(group, data.data + at, size);
        uint32_t bits = load_be32(group);
        for (size_t i = 0; i < 4; i++, bits <<= 6)
            buffer_byte(buffer, (uint8_t)(i <= size ? digits[bits >> 26] : '='));
    }
}

char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (char *)buffer->data;
}

static int base64_digit(uint8_t byte)
{
    if (byte >= 'A' && byte <= 'Z')
        return byte - 'A';
    if (byte >= 'a' && byte <= 'z')
        return byte - 'a' + 26;
    if (byte >= '0' && byte <= '9')
        return byte - '0' + 52;
    return byte == '+' ? 62 : byte == '/' ? 63 : -1;
}

bool buffer_from_base64(struct buffer *out, struct bytes text)
{
    if (text.size % 4 != 0)
        return false;
    for (int padding = 0; padding < 2 && text.size && text.data[text.size - 1] == '='; padding++)
        text.size--;
    out->size = 0;
    uint8_t *next = buffer_reserve(out, text.size);
    unsigned bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < text.size; i++) {
        int digit = base64_digit(text.data[i]);
        if (digit < 0)
            return false;
        bits = bits << 6 | (unsigned)digit;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            next[out->size++] = (uint8_t)(bits >> bit_count);
            bits &= (1U << bit_count) - 1;
        }
    }
    return bits == 0;
}
