#include "sql/postgres/numeric.h"

#include "base/wire.h"
#include "sql/postgres/message.h"

enum {
    GROUP_DIGITS = 4,
    GROUP_BASE = 10000,
    SIDE_DIGITS_MAX = 1000,
    SIGN_MINUS = 0x4000,
    SIGN_NAN = 0xc000,
    SIGN_INFINITY = 0xd000,
    SIGN_MINUS_INFINITY = 0xf000,
};

struct digits {
    struct bytes whole;
    struct bytes fraction;
};

/* The group that counts 10,000 to the power of `weight`. */
static int32_t read_group(const struct digits *digits, int64_t weight)
{
    int32_t group = 0;
    for (int64_t power = (weight + 1) * GROUP_DIGITS - 1; power >= weight * GROUP_DIGITS; power--) {
        struct bytes side = power >= 0 ? digits->whole : digits->fraction;
        int64_t at = (power >= 0 ? (int64_t)side.size : 0) - 1 - power;
        group = group * 10 + (at >= 0 && at < (int64_t)side.size ? side.data[at] - '0' : 0);
    }
    return group;
}

void numeric_encode(struct bytes text, struct buffer *out)
{
    bool is_negative = text.size > 0 && text.data[0] == '-';
    const uint8_t *start = text.data + is_negative;
    const uint8_t *end = text.data + text.size;
    const uint8_t *point = memchr(start, '.', (size_t)(end - start));
    struct digits digits = {bytes_make(start, (size_t)((point ? point : end) - start)),
                            point ? bytes_make(point + 1, (size_t)(end - point - 1))
                                  : bytes_of("")};
    int64_t first = (int64_t)digits.whole.size / GROUP_DIGITS;
    int64_t last = -(int64_t)digits.fraction.size / GROUP_DIGITS - 1;
    while (first >= last && read_group(&digits, first) == 0)
        first--;
    while (last <= first && read_group(&digits, last) == 0)
        last++;
    pg_put16(out, (int32_t)(first - last + 1));
    pg_put16(out, first < last ? 0 : (int32_t)first);
    pg_put16(out, is_negative ? SIGN_MINUS : 0);
    pg_put16(out, (int32_t)digits.fraction.size);
    for (int64_t weight = first; weight >= last; weight--)
        pg_put16(out, read_group(&digits, weight));
}

bool numeric_decode(struct bytes data, struct buffer *out)
{
    struct wire wire = wire_make(data);
    int32_t count = wire_be16(&wire);
    int32_t first = (int16_t)wire_be16(&wire);
    uint16_t sign = wire_be16(&wire);
    int32_t scale = wire_be16(&wire);
    TRY(!wire.failed && wire.left == (size_t)count * 2);
    if (sign == SIGN_NAN || sign == SIGN_INFINITY || sign == SIGN_MINUS_INFINITY) {
        buffer_text(out, sign == SIGN_NAN        ? "NaN"
                         : sign == SIGN_INFINITY ? "Infinity"
                                                 : "-Infinity");
        return true;
    }
    TRY((sign == 0 || sign == SIGN_MINUS) && scale <= SIDE_DIGITS_MAX &&
        first < SIDE_DIGITS_MAX / GROUP_DIGITS);
    buffer_text(out, sign ? "-" : "");
    int32_t top = first > 0 ? first : 0;
    for (int32_t weight = top; weight >= 0 || (-weight - 1) * GROUP_DIGITS < scale; weight--) {
        int32_t at = first - weight;
        uint16_t group = at >= 0 && at < count ? load_be16(wire.next + (size_t)at * 2) : 0;
        TRY(group < GROUP_BASE);
        buffer_text(out, weight == -1 ? "." : "");
        buffer_digits(out, group, weight == top ? 1 : GROUP_DIGITS);
    }
    out->size -= (size_t)(GROUP_DIGITS - scale % GROUP_DIGITS) % GROUP_DIGITS;
    return true;
}
