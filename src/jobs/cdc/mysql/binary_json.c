/* A document is a type byte and a value. An object is a count and its size in bytes, an offset and
 * a 2-byte size for each key, a type and an offset for each value, and then what those point to.
 * An array has no keys. Counts, sizes and offsets take 2 bytes, or 4 in a large container, and a
 * scalar that fits takes the place of its offset. All is little-endian. */
#include "jobs/cdc/mysql/binary_json.h"

#include <math.h>
#include <stdlib.h>

#include "formats/real.h"
#include "jobs/cdc/mysql/scalars.h"

enum kind {
    SMALL_OBJECT,
    LARGE_OBJECT,
    SMALL_ARRAY,
    LARGE_ARRAY,
    LITERAL,
    INT16,
    UINT16,
    INT32,
    UINT32,
    INT64,
    UINT64,
    DOUBLE,
    STRING,
    OPAQUE = 15, /* a column's type, a size and the bytes */
};

/* Offsets that point at one place could make any amount of text. An honest byte makes at most 6. */
enum { TEXT_PER_BYTE_MAX = 8 };

struct printer {
    struct buffer *out;
    size_t size_max;
};

static void print_string(struct bytes text, struct buffer *out)
{
    static const char escaped[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    buffer_byte(out, '"');
    size_t plain = 0;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buffer_append(out, text.data + plain, at - plain);
        plain = at + 1;
        const char *found = memchr(escaped, byte, sizeof escaped - 1);
        if (found)
            buffer_printf(out, "\\%c", letters[found - escaped]);
        else
            buffer_printf(out, "\\u%04x", byte);
    }
    if (plain < text.size)
        buffer_append(out, text.data + plain, text.size - plain);
    buffer_byte(out, '"');
}

static void print_zeros(int count, struct buffer *out)
{
    if (count > 0)
        memset(buffer_extend(out, (size_t)count), '0', (size_t)count);
}

static bool print_double(uint64_t bits, struct buffer *out)
{
    enum { PLAIN_DIGITS_MAX = 15 };
    double value;
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value))
        return false;
    if (signbit(value))
        buffer_byte(out, '-');
    char text[REAL_TEXT_BYTES];
    text[real_format_scientific(fabs(value), text)] = '\0';
    int mantissa_size = (int)strcspn(text, "e");
    int exponent = (int)strtol(text + mantissa_size + 1, NULL, 10);
    int decimals = mantissa_size > 1 ? mantissa_size - 2 : 0; /* They start at text + 2. */
    if (exponent < -PLAIN_DIGITS_MAX || (exponent >= PLAIN_DIGITS_MAX && decimals <= exponent)) {
        buffer_printf(out, "%.*se%d", mantissa_size, text, exponent);
    } else if (exponent < 0) {
        buffer_text(out, "0.");
        print_zeros(-exponent - 1, out);
        buffer_printf(out, "%c%.*s", text[0], decimals, text + 2);
    } else if (decimals > exponent) {
        buffer_printf(out, "%c%.*s.%.*s", text[0], exponent, text + 2, decimals - exponent,
                      text + 2 + exponent);
    } else {
        buffer_printf(out, "%c%.*s", text[0], decimals, text + 2);
        print_zeros(exponent - decimals, out);
        buffer_text(out, ".0");
    }
    return true;
}

static void print_base64(uint8_t type, struct bytes data, struct buffer *out)
{
    enum { LINE_BYTES = 57 };
    buffer_printf(out, "base64:type%u:", type);
    for (size_t at = 0; at < data.size; at += LINE_BYTES) {
        size_t left = data.size - at;
        if (at > 0)
            buffer_text(out, "\\n");
        buffer_base64(out, bytes_make(data.data + at, left < LINE_BYTES ? left : LINE_BYTES));
    }
}

static bool print_opaque(uint8_t type, struct bytes data, struct buffer *out)
{
    enum { TIMESTAMP = 7, DATE = 10, TIME = 11, DATETIME = 12, DECIMAL = 246, TEXT = 253 };
    struct wire wire = wire_make(data);
    if (type == DECIMAL) {
        unsigned precision = wire_u8(&wire);
        unsigned scale = wire_u8(&wire);
        TRY(binlog_decimal_is_valid(precision, scale));
        binlog_decimal_text(&wire, precision, scale, out);
        return !wire.failed;
    }
    if (type == TEXT) {
        print_string(data, out);
        return true;
    }
    buffer_byte(out, '"');
    if (type == DATE)
        binlog_date_text(binlog_unpack_datetime((int64_t)wire_le64(&wire)), out);
    else if (type == TIME)
        binlog_time_text(binlog_unpack_time((int64_t)wire_le64(&wire)), BINLOG_TIME_SCALE_MAX, out);
    else if (type == DATETIME || type == TIMESTAMP)
        binlog_datetime_text(binlog_unpack_datetime((int64_t)wire_le64(&wire)),
                             BINLOG_TIME_SCALE_MAX, out);
    else
        print_base64(type, data, out);
    buffer_byte(out, '"');
    return !wire.failed;
}

static bool print_scalar(enum kind kind, struct wire *wire, struct buffer *out)
{
    static const char *const literals[] = {"null", "true", "false"};
    uint8_t first;
    switch (kind) {
    case LITERAL:
        TRY((first = wire_u8(wire)) < ARRAY_COUNT(literals));
        buffer_text(out, literals[first]);
        return true;
    case INT16:
        buffer_integer(out, (int16_t)wire_le16(wire));
        return true;
    case INT32:
        buffer_integer(out, (int32_t)wire_le32(wire));
        return true;
    case INT64:
        buffer_integer(out, (int64_t)wire_le64(wire));
        return true;
    case UINT16:
    case UINT32:
    case UINT64:
        buffer_digits(out, binlog_le(wire, kind == UINT16 ? 2 : kind == UINT32 ? 4 : 8), 1);
        return true;
    case DOUBLE:
        return print_double(wire_le64(wire), out);
    case STRING:
        print_string(wire_bytes(wire, wire_varint(wire)), out);
        return true;
    case OPAQUE:
        first = wire_u8(wire);
        return print_opaque(first, wire_bytes(wire, wire_varint(wire)), out);
    default:
        return false;
    }
}

static struct wire wire_at(struct bytes container, uint64_t offset)
{
    struct wire wire = wire_make(container);
    wire_take(&wire, offset);
    return wire;
}

static bool print_value(struct printer *printer, enum kind kind, struct wire wire, int depth);

static bool print_container(struct printer *printer, enum kind kind, struct wire wire, int depth)
{
    bool is_object = kind <= LARGE_OBJECT;
    size_t width = kind == LARGE_OBJECT || kind == LARGE_ARRAY ? 4 : 2;
    struct wire head = wire;
    uint64_t count = binlog_le(&head, width);
    struct bytes whole = wire_bytes(&wire, binlog_le(&head, width));
    struct wire keys = wire_at(whole, 2 * width);
    struct wire values = wire_at(whole, 2 * width + (is_object ? count * (width + 2) : 0));
    TRY(!values.failed && count * (1 + width) <= values.left && depth < BINARY_JSON_DEPTH_MAX);
    buffer_byte(printer->out, is_object ? '{' : '[');
    for (uint64_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_text(printer->out, ", ");
        if (is_object) {
            struct wire key = wire_at(whole, binlog_le(&keys, width));
            print_string(wire_bytes(&key, wire_le16(&keys)), printer->out);
            buffer_text(printer->out, ": ");
            TRY(!key.failed);
        }
        enum kind inner = wire_u8(&values);
        struct wire value = wire_make(wire_bytes(&values, width));
        if (inner < LITERAL || inner > (width == 4 ? UINT32 : UINT16))
            value = wire_at(whole, binlog_le(&value, width));
        TRY(print_value(printer, inner, value, depth + 1));
    }
    buffer_byte(printer->out, is_object ? '}' : ']');
    return true;
}

static bool print_value(struct printer *printer, enum kind kind, struct wire wire, int depth)
{
    TRY(printer->out->size <= printer->size_max);
    if (kind <= LARGE_ARRAY)
        return print_container(printer, kind, wire, depth);
    return print_scalar(kind, &wire, printer->out) && !wire.failed;
}

bool binary_json_text(struct bytes document, struct buffer *out)
{
    out->size = 0;
    if (document.size == 0) { /* what a NOT NULL column gets in place of a value */
        buffer_text(out, "null");
        return true;
    }
    struct printer printer = {out, document.size * TEXT_PER_BYTE_MAX};
    return print_value(&printer, document.data[0], wire_at(document, 1), 0);
}
