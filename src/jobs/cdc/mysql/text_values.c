#include "jobs/cdc/mysql/text_values.h"

#include <ctype.h>

#include "formats/moment.h"
#include "formats/real.h"

/* The server pads with zeros where asked, and writes all of a decimal's scale. */
static bool read_digits(struct bytes text, int128 *out)
{
    enum { DIGITS_IN_64_BITS = 19 };
    bool is_negative = text.size > 0 && text.data[0] == '-';
    uint64_t small = 0;
    size_t at = is_negative;
    for (; at < text.size && at < DIGITS_IN_64_BITS && text.data[at] - (unsigned)'0' < 10; at++)
        small = small * 10 + (text.data[at] - '0');
    uint128 value = small;
    for (; at < text.size; at++) {
        if (isdigit(text.data[at]))
            value = value * 10 + (text.data[at] - '0');
        else if (text.data[at] != '.')
            return false;
    }
    *out = (int128)(is_negative ? -value : value);
    return text.size > 0;
}

static bool read_uuid(struct bytes text, uint8_t out[16])
{
    size_t digits = 0;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (byte == '-')
            continue;
        if (!isxdigit(byte) || digits == 32)
            return false;
        unsigned value = isdigit(byte) ? byte - '0' : tolower(byte) - 'a' + 10;
        out[digits / 2] = (uint8_t)(out[digits / 2] << 4 | value);
        digits++;
    }
    return digits == 32;
}

static bool read_value(const struct cdc_column *column, struct bytes text, struct text_room *room,
                       struct cdc_value *out)
{
    int128 number;
    switch (column->type.id) {
    case TYPE_BOOLEAN:
    case TYPE_INT:
    case TYPE_LONG:
        TRY(read_digits(text, &number));
        out->integer = (int64_t)number;
        return true;
    case TYPE_DECIMAL:
        return read_digits(text, &out->unscaled);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return real_parse_double((const char *)text.data, text.size, &out->real);
    case TYPE_DATE:
        return moment_parse_date(text, &out->integer);
    case TYPE_TIME:
        return moment_parse_time(text, &out->integer);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return moment_parse(text, &out->integer) == MOMENT_LOCAL;
    case TYPE_UUID:
        out->bytes = bytes_make(room->uuid, sizeof room->uuid);
        return read_uuid(text, room->uuid);
    default:
        /* A decimal of more than 38 digits, with ZEROFILL. */
        while (column->source_type[0] == 'd' && text.size > 1 && text.data[0] == '0' &&
               text.data[1] != '.')
            text = bytes_make(text.data + 1, text.size - 1);
        out->bytes = text;
        return true;
    }
}

void text_value_read(const struct cdc_column *column, struct bytes text, struct text_room *room,
                     struct cdc_value *out)
{
    out->state = text.data ? CDC_SET : CDC_NULL;
    if (text.data && !read_value(column, text, room, out))
        *out = (struct cdc_value){.state = CDC_UNFIT, .bytes = text};
}
