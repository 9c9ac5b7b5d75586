#include "jobs/cdc/mysql/scalars.h"

#include "iceberg/calendar.h"

enum {
    GROUP_DIGITS = 9,
    GROUPS_MAX = BINLOG_DECIMAL_DIGITS_MAX / GROUP_DIGITS + 2,
    MICROS_BITS = 24
};

static const uint32_t powers_of_ten[] = {1,      10,      100,      1000,      10000,
                                         100000, 1000000, 10000000, 100000000, 1000000000};

/* DECIMAL. Big-endian groups of nine digits, counted outwards from the point, so the first and
 * the last may be shorter. The top bit is inverted, and a negative number has all bits inverted. */
struct groups {
    bool is_negative;
    size_t count;
    uint32_t values[GROUPS_MAX];
    uint8_t digits[GROUPS_MAX];
};

static void read_group(struct wire *wire, unsigned digits, struct groups *groups)
{
    static const uint8_t sizes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
    if (digits == 0)
        return;
    unsigned bits = 8 * sizes[digits];
    uint64_t value = binlog_be(wire, sizes[digits]);
    if (groups->count == 0) {
        groups->is_negative = !(value >> (bits - 1));
        value ^= UINT64_C(1) << (bits - 1);
    }
    if (groups->is_negative)
        value ^= (UINT64_C(1) << bits) - 1;
    if (value >= powers_of_ten[digits]) {
        wire_fail(wire);
        value = 0;
    }
    groups->values[groups->count] = (uint32_t)value;
    groups->digits[groups->count++] = (uint8_t)digits;
}

static void read_groups(struct wire *wire, unsigned precision, unsigned scale, struct groups *out)
{
    out->count = 0;
    out->is_negative = false;
    unsigned whole = precision - scale;
    read_group(wire, whole % GROUP_DIGITS, out);
    for (unsigned i = 0; i < whole / GROUP_DIGITS + scale / GROUP_DIGITS; i++)
        read_group(wire, GROUP_DIGITS, out);
    read_group(wire, scale % GROUP_DIGITS, out);
}

int128 binlog_decimal(struct wire *wire, unsigned precision, unsigned scale)
{
    struct groups groups;
    read_groups(wire, precision, scale, &groups);
    int128 value = 0;
    for (size_t i = 0; i < groups.count; i++)
        value = value * powers_of_ten[groups.digits[i]] + groups.values[i];
    return groups.is_negative ? -value : value;
}

void binlog_decimal_text(struct wire *wire, unsigned precision, unsigned scale, struct buffer *out)
{
    struct groups groups;
    read_groups(wire, precision, scale, &groups);
    if (groups.is_negative)
        buffer_byte(out, '-');
    size_t start = out->size;
    size_t i = 0;
    for (unsigned left = precision - scale; i < groups.count && left > 0;
         left -= groups.digits[i++])
        if (out->size > start || groups.values[i])
            buffer_digits(out, groups.values[i], out->size > start ? groups.digits[i] : 1);
    if (out->size == start)
        buffer_byte(out, '0');
    if (scale)
        buffer_byte(out, '.');
    for (; i < groups.count; i++)
        buffer_digits(out, groups.values[i], groups.digits[i]);
}

/* ---- Dates and times ---- */

struct binlog_moment binlog_date(struct wire *wire)
{
    unsigned bits = (unsigned)binlog_le(wire, 3);
    return (struct binlog_moment){.year = bits >> 9, .month = bits >> 5 & 15, .day = bits & 31};
}

/* From the top: the hour, 6 bits each of minute and second, and 24 of microseconds. */
struct binlog_moment binlog_unpack_time(int64_t packed)
{
    uint64_t size = packed < 0 ? -(uint64_t)packed : (uint64_t)packed;
    uint64_t whole = size >> MICROS_BITS;
    return (struct binlog_moment){.is_negative = packed < 0,
                                  .hour = (unsigned)(whole >> 12),
                                  .minute = whole >> 6 & 63,
                                  .second = whole & 63,
                                  .micros = size & ((1U << MICROS_BITS) - 1)};
}

/* The same, with 5 bits for the hour. Above them are 5 of the day, and 13 times year plus month. */
struct binlog_moment binlog_unpack_datetime(int64_t packed)
{
    struct binlog_moment moment = binlog_unpack_time(packed);
    unsigned date = moment.hour >> 5;
    moment.hour &= 31;
    moment.day = date & 31;
    moment.month = (date >> 5) % 13;
    moment.year = (date >> 5) / 13;
    return moment;
}

/* A fraction takes a byte for each two digits. */
static uint32_t micros_per_unit(unsigned fraction_size)
{
    return powers_of_ten[BINLOG_TIME_SCALE_MAX - 2 * fraction_size];
}

/* The whole seconds and the fraction are one big-endian number, offset by half its range. */
static int64_t read_packed(struct wire *wire, unsigned whole_size, unsigned scale)
{
    unsigned fraction_size = (scale + 1) / 2;
    unsigned size = whole_size + fraction_size;
    uint64_t stored = binlog_be(wire, size);
    uint64_t zero = UINT64_C(1) << (8 * size - 1);
    uint64_t distance = stored < zero ? zero - stored : stored - zero;
    uint64_t fraction = distance & ((UINT64_C(1) << 8 * fraction_size) - 1);
    uint64_t micros = fraction * micros_per_unit(fraction_size);
    if (micros >= MICROS_PER_SECOND)
        wire_fail(wire);
    int64_t packed = (int64_t)((distance >> 8 * fraction_size << MICROS_BITS | micros) & INT64_MAX);
    return stored < zero ? -packed : packed;
}

struct binlog_moment binlog_time(struct wire *wire, unsigned scale)
{
    return binlog_unpack_time(read_packed(wire, 3, scale));
}

struct binlog_moment binlog_datetime(struct wire *wire, unsigned scale)
{
    return binlog_unpack_datetime(read_packed(wire, 5, scale));
}

int64_t binlog_timestamp(struct wire *wire, unsigned scale)
{
    unsigned fraction_size = (scale + 1) / 2;
    int64_t seconds = wire_be32(wire);
    int64_t fraction = (int64_t)binlog_be(wire, fraction_size);
    return seconds * MICROS_PER_SECOND + fraction * micros_per_unit(fraction_size);
}

void binlog_date_text(struct binlog_moment moment, struct buffer *out)
{
    buffer_printf(out, "%04u-%02u-%02u", moment.year, moment.month, moment.day);
}

void binlog_time_text(struct binlog_moment moment, unsigned scale, struct buffer *out)
{
    buffer_printf(out, "%s%02u:%02u:%02u", moment.is_negative ? "-" : "", moment.hour,
                  moment.minute, moment.second);
    if (scale > 0) {
        buffer_byte(out, '.');
        buffer_digits(out, moment.micros / powers_of_ten[BINLOG_TIME_SCALE_MAX - scale], scale);
    }
}

void binlog_datetime_text(struct binlog_moment moment, unsigned scale, struct buffer *out)
{
    binlog_date_text(moment, out);
    buffer_byte(out, ' ');
    binlog_time_text(moment, scale, out);
}
