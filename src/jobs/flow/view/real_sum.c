#include "jobs/flow/view/real_sum.h"

#include <math.h>

#include "columns/value.h"

enum { FRACTION_BITS = 52, EXPONENT_MASK = 0x7ff, UNIT_EXPONENT = -1074 };
enum { ODD_NAN, ODD_ABOVE, ODD_BELOW };

void real_sum_add(struct real_sum *sum, double term, int sign)
{
    if (!isfinite(term)) {
        sum->odd_counts[isnan(term) ? ODD_NAN : term > 0 ? ODD_ABOVE : ODD_BELOW] += sign;
        return;
    }
    uint64_t bits;
    memcpy(&bits, &term, sizeof bits);
    unsigned exponent = bits >> FRACTION_BITS & EXPONENT_MASK;
    uint64_t digits = bits & ((UINT64_C(1) << FRACTION_BITS) - 1);
    digits |= (uint64_t)(exponent > 0) << FRACTION_BITS;
    unsigned shift = exponent - (exponent > 0);

    int128 carry = (int128)digits << (shift % 64);
    carry = (term < 0) == (sign < 0) ? carry : -carry;
    for (size_t i = shift / 64; carry && i < REAL_SUM_LIMBS; i++) {
        carry += sum->limbs[i];
        sum->limbs[i] = (uint64_t)carry;
        carry >>= 64;
    }
}

/* What the limbs above this one are, if they only repeat its sign. */
static uint64_t extension_of(uint64_t limb)
{
    return limb >> 63 ? UINT64_MAX : 0;
}

static double round_magnitude(const uint64_t *limbs)
{
    size_t top = REAL_SUM_LIMBS - 1;
    while (top > 1 && !limbs[top])
        top--;
    uint128 head = (uint128)limbs[top] << 64 | limbs[top - 1];
    /* If there are limbs below, the head has over 64 bits, and its last only breaks a tie. */
    for (size_t i = 0; i + 1 < top; i++)
        head |= limbs[i] != 0;
    return ldexp((double)head, (int)(top - 1) * 64 + UNIT_EXPONENT);
}

double real_sum_value(const struct real_sum *sum)
{
    const int64_t *odd = sum->odd_counts;
    if (odd[ODD_NAN] || (odd[ODD_ABOVE] && odd[ODD_BELOW]))
        return NAN;
    if (odd[ODD_ABOVE] || odd[ODD_BELOW])
        return odd[ODD_ABOVE] ? INFINITY : -INFINITY;
    if (!extension_of(sum->limbs[REAL_SUM_LIMBS - 1]))
        return round_magnitude(sum->limbs);
    uint64_t negated[REAL_SUM_LIMBS];
    bool carries = true;
    for (size_t i = 0; i < REAL_SUM_LIMBS; i++) {
        negated[i] = ~sum->limbs[i] + carries;
        carries = carries && !negated[i];
    }
    return -round_magnitude(negated);
}

void real_sum_write(const struct real_sum *sum, struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_COUNT(sum->odd_counts); i++)
        buffer_zigzag(out, sum->odd_counts[i]);
    size_t first = 0;
    size_t end = REAL_SUM_LIMBS;
    while (first < end && !sum->limbs[first])
        first++;
    while (end > first + 1 && sum->limbs[end - 1] == extension_of(sum->limbs[end - 2]))
        end--;
    buffer_varint(out, first);
    buffer_varint(out, end - first);
    for (size_t i = first; i < end; i++)
        store_le64(buffer_extend(out, sizeof(uint64_t)), sum->limbs[i]);
}

void real_sum_read(struct real_sum *sum, struct wire *wire)
{
    for (size_t i = 0; i < ARRAY_COUNT(sum->odd_counts); i++)
        sum->odd_counts[i] = wire_zigzag(wire);
    uint64_t first = wire_varint(wire);
    uint64_t count = wire_varint(wire);
    for (uint64_t i = first; count > 0 && i < REAL_SUM_LIMBS; i++)
        sum->limbs[i] = i - first < count ? wire_le64(wire) : extension_of(sum->limbs[i - 1]);
}
