#include "formats/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "formats/json_scan.h"
#include "formats/real.h"

/* Beyond any text's length, so an exponent held to this still overflows or vanishes. */
enum { EXPONENT_MAX = 200 * 1000 * 1000 };

static struct bytes take_digits(const uint8_t **at, const uint8_t *end)
{
    const uint8_t *start = *at;
    while (*at < end && json_is_digit(**at))
        (*at)++;
    return bytes_make(start, (size_t)(*at - start));
}

static bool take_byte(const uint8_t **at, const uint8_t *end, uint8_t byte)
{
    bool found = *at < end && **at == byte;
    *at += found;
    return found;
}

static bool take_exponent(const uint8_t **at, const uint8_t *end, int32_t *out)
{
    bool negative = !take_byte(at, end, '+') && take_byte(at, end, '-');
    struct bytes digits = take_digits(at, end);
    int32_t value = 0;
    for (size_t i = 0; i < digits.size && value < EXPONENT_MAX; i++)
        value = value * 10 + (digits.data[i] - '0');
    *out = negative ? -value : value;
    return digits.size > 0;
}

bool number_parse(struct bytes text, struct number *out)
{
    if (text.size == 0)
        return false;
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.size;
    *out = (struct number){.text = text, .negative = take_byte(&at, end, '-')};
    out->whole = take_digits(&at, end);
    if (out->whole.size == 0 || (out->whole.size > 1 && out->whole.data[0] == '0'))
        return false;
    out->is_integer = at == end;
    if (take_byte(&at, end, '.')) {
        out->fraction = take_digits(&at, end);
        if (out->fraction.size == 0)
            return false;
    }
    if (take_byte(&at, end, 'e') || take_byte(&at, end, 'E'))
        TRY(take_exponent(&at, end, &out->exponent));
    return at == end;
}

static bool push_digit(uint128 *value, unsigned digit)
{
    const uint128 ten_to_37 = (uint128)10000000000000000000U * 1000000000000000000U;
    if (*value >= ten_to_37)
        return false;
    *value = *value * 10 + digit;
    return true;
}

bool number_scale(const struct number *number, int scale, int128 *out, bool *exact)
{
    int64_t kept = (int64_t)number->whole.size + number->exponent + scale;
    int64_t count = (int64_t)(number->whole.size + number->fraction.size);
    uint128 value = 0;
    *exact = true;
    for (int64_t i = 0; i < count; i++) {
        int64_t past_point = i - (int64_t)number->whole.size;
        uint8_t digit = past_point < 0 ? number->whole.data[i] : number->fraction.data[past_point];
        if (i < kept)
            TRY(push_digit(&value, digit - '0'));
        else
            *exact &= digit == '0';
    }
    for (int64_t i = count; i < kept && value != 0; i++)
        TRY(push_digit(&value, 0));
    *out = number->negative ? -(int128)value - !*exact : (int128)value;
    return true;
}

bool number_to_long(const struct number *number, int64_t *out)
{
    int128 value;
    bool exact;
    if (!number_scale(number, 0, &value, &exact) || !exact || value != (int64_t)value)
        return false;
    *out = (int64_t)value;
    return true;
}

bool decimal_fits(int128 unscaled, unsigned precision)
{
    static const uint32_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    int128 limit = powers[precision % 8];
    for (; precision >= 8; precision -= 8)
        limit *= 100000000;
    return -limit < unscaled && unscaled < limit;
}

bool number_to_decimal(const struct number *number, struct type type, int128 *out)
{
    bool exact;
    return number_scale(number, type.scale, out, &exact) && exact &&
           decimal_fits(*out, type.precision);
}

bool number_to_real(const struct number *number, enum type_id type, double *out)
{
    const char *text = (const char *)number->text.data;
    if (type == TYPE_FLOAT) {
        float narrow;
        TRY(real_parse_float(text, number->text.size, &narrow));
        *out = narrow;
    } else {
        TRY(real_parse_double(text, number->text.size, out));
    }
    if (!number->is_integer || number->whole.size <= (type == TYPE_FLOAT ? FLT_DIG : DBL_DIG))
        return true;
    char digits[DBL_MAX_10_EXP + 2];
    snprintf(digits, sizeof digits, "%.0f", fabs(*out));
    return bytes_equal(bytes_of(digits), number->whole);
}

bool number_parse_json(struct bytes value, struct number *out)
{
    bool is_quoted = value.size >= 2 && value.data[0] == '"';
    return number_parse(is_quoted ? bytes_make(value.data + 1, value.size - 2) : value, out);
}

void number_format_decimal(int128 unscaled, size_t scale, struct buffer *out)
{
    uint8_t digits[48];
    size_t count = 0;
    if (unscaled < 0)
        buffer_byte(out, '-');
    uint128 wide = unscaled < 0 ? -(uint128)unscaled : (uint128)unscaled;
    for (; wide > UINT64_MAX; wide /= 10)
        digits[sizeof digits - ++count] = (uint8_t)('0' + wide % 10);
    for (uint64_t left = (uint64_t)wide; left || count <= scale; left /= 10)
        digits[sizeof digits - ++count] = (uint8_t)('0' + left % 10);
    buffer_append(out, digits + sizeof digits - count, count - scale);
    if (scale)
        buffer_byte(out, '.');
    buffer_append(out, digits + sizeof digits - scale, scale);
}

void number_format_real(double value, bool as_float, struct buffer *out)
{
    char *text = (char *)buffer_reserve(out, REAL_TEXT_BYTES);
    size_t size = real_format(value, as_float, text);
    out->size += size;
    /* Without a point it would be an integer, which a reader must hold exactly or refuse. */
    if (!memchr(text, '.', size) && !memchr(text, 'e', size))
        buffer_text(out, ".0");
}
