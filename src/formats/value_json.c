#include "formats/value_json.h"

#include <math.h>

#include "base/io.h"
#include "formats/moment.h"
#include "formats/number.h"

/* A separator and two digits. */
static inline void format_pair(uint8_t separator, unsigned value, uint8_t *out)
{
    out[0] = separator;
    out[1] = (uint8_t)('0' + value / 10);
    out[2] = (uint8_t)('0' + value % 10);
}

static void format_date(int64_t days, struct buffer *out)
{
    struct civil_date date = civil_date_of(days);
    if (date.year < 0)
        buffer_byte(out, '-');
    buffer_digits(out, (uint64_t)(date.year < 0 ? -date.year : date.year), 4);
    uint8_t *at = buffer_extend(out, 6);
    format_pair('-', (unsigned)date.month, at);
    format_pair('-', (unsigned)date.day, at + 3);
}

static void format_time(uint64_t micros, struct buffer *out)
{
    uint64_t seconds = micros / MICROS_PER_SECOND;
    uint64_t fraction = micros % MICROS_PER_SECOND;
    buffer_digits(out, seconds / 3600, 2);
    uint8_t *at = buffer_extend(out, 6);
    format_pair(':', (unsigned)(seconds / 60 % 60), at);
    format_pair(':', (unsigned)(seconds % 60), at + 3);
    if (fraction == 0)
        return;
    buffer_byte(out, '.');
    buffer_digits(out, fraction % 1000 ? fraction : fraction / 1000, fraction % 1000 ? 6 : 3);
}

static void format_timestamp(int64_t micros, struct buffer *out)
{
    int64_t in_day = micros % MICROS_PER_DAY;
    format_date(micros / MICROS_PER_DAY - (in_day < 0), out);
    buffer_byte(out, 'T');
    format_time((uint64_t)(in_day < 0 ? in_day + MICROS_PER_DAY : in_day), out);
}

static bool needs_quotes(struct type type, struct value value)
{
    if (type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE)
        return !isfinite(value.real);
    return type.id > TYPE_DECIMAL;
}

void value_format_bare(struct type type, struct value value, struct buffer *out)
{
    char uuid[UUID_TEXT_BYTES];
    switch (type.id) {
    case TYPE_BOOLEAN:
        buffer_text(out, value.integer ? "true" : "false");
        break;
    case TYPE_INT:
    case TYPE_LONG:
        buffer_integer(out, value.integer);
        break;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        if (isfinite(value.real))
            number_format_real(value.real, type.id == TYPE_FLOAT, out);
        else
            buffer_text(out, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
        break;
    case TYPE_DECIMAL:
        number_format_decimal(value.unscaled, type.scale, out);
        break;
    case TYPE_DATE:
        format_date(value.integer, out);
        break;
    case TYPE_TIME:
        format_time((uint64_t)value.integer, out);
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        format_timestamp(value.integer, out);
        buffer_text(out, type.id == TYPE_TIMESTAMPTZ ? "Z" : "");
        break;
    case TYPE_UUID:
        uuid_format(value.bytes.data, uuid);
        buffer_text(out, uuid);
        break;
    default:
        buffer_base64(out, value.bytes);
    }
}

void value_format_json(struct type type, struct value value, bool as_name, struct buffer *out)
{
    if (type.id == TYPE_STRING) {
        buffer_json_string(out, value.bytes);
        return;
    }
    bool quoted = as_name || needs_quotes(type, value);
    if (quoted)
        buffer_byte(out, '"');
    value_format_bare(type, value, out);
    if (quoted)
        buffer_byte(out, '"');
}
