/* A decimal of any size, as text. */
#include "formats/number.h"

enum {
    DECIMAL_BYTES_MAX = 512,
    SCALE_MAX = 100000,
    SCALE_SPELLED_MAX = 40, /* past it, an exponent is shorter than the zeros */
    DIGITS_MAX = 3 * DECIMAL_BYTES_MAX + 16,
};

static void negate(uint8_t *bytes, size_t size)
{
    unsigned carry = 1;
    for (size_t i = size; i-- > 0; carry >>= 8) {
        carry += (uint8_t)~bytes[i];
        bytes[i] = (uint8_t)carry;
    }
}

/* Consumes a big-endian magnitude, and writes its digits so that they end at `end`. */
static struct bytes to_digits(uint8_t *bytes, size_t size, uint8_t *end)
{
    uint8_t *start = end;
    for (size_t first = 0; first < size;) {
        uint64_t rest = 0;
        for (size_t i = first; i < size; i++) {
            rest = rest << 8 | bytes[i];
            bytes[i] = (uint8_t)(rest / 1000000000);
            rest %= 1000000000;
        }
        for (int i = 0; i < 9; i++, rest /= 10)
            *--start = (uint8_t)('0' + rest % 10);
        while (first < size && bytes[first] == 0)
            first++;
    }
    while (end - start > 1 && *start == '0')
        start++;
    return bytes_make(start, (size_t)(end - start));
}

static void write_zeros(struct buffer *out, size_t count)
{
    memset(buffer_extend(out, count), '0', count);
}

static void write_scaled(struct bytes digits, int scale, struct buffer *out)
{
    size_t places = scale > 0 ? (size_t)scale : 0;
    if (scale < -SCALE_SPELLED_MAX || places > digits.size + SCALE_SPELLED_MAX) {
        buffer_printf(out, "%.*se%d", (int)digits.size, digits.data, -scale);
    } else if (scale <= 0) {
        buffer_append(out, digits.data, digits.size);
        write_zeros(out, digits.data[0] == '0' ? 0 : (size_t)-scale);
    } else if (places < digits.size) {
        buffer_append(out, digits.data, digits.size - places);
        buffer_byte(out, '.');
        buffer_append(out, digits.data + digits.size - places, places);
    } else {
        buffer_text(out, "0.");
        write_zeros(out, places - digits.size);
        buffer_append(out, digits.data, digits.size);
    }
}

bool number_format_big(struct bytes unscaled, int64_t scale, struct buffer *out)
{
    TRY(unscaled.size > 0 && unscaled.size <= DECIMAL_BYTES_MAX);
    TRY(scale >= -SCALE_MAX && scale <= SCALE_MAX);
    uint8_t magnitude[DECIMAL_BYTES_MAX];
    uint8_t digits[DIGITS_MAX];
    memcpy(magnitude, unscaled.data, unscaled.size);
    if (magnitude[0] & 0x80) {
        negate(magnitude, unscaled.size);
        buffer_byte(out, '-');
    }
    write_scaled(to_digits(magnitude, unscaled.size, digits + DIGITS_MAX), (int)scale, out);
    return true;
}
