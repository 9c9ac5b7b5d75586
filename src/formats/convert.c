#include "formats/convert.h"

#include <math.h>
#include <strings.h>

#include "base/io.h"
#include "formats/moment.h"
#include "formats/number.h"
#include "formats/zone.h"

void converter_init(struct converter *converter, const struct settings *settings)
{
    *converter = (struct converter){.epoch_unit = settings->epoch_unit,
                                    .decimal_encoding = settings->decimal_encoding,
                                    .zone = zone_open(settings->time_zone)};
}

void converter_free(struct converter *converter)
{
    zone_close(converter->zone);
    buffer_free(&converter->bytes);
}

static bool is_word(struct bytes text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static bool decode_uuid(struct bytes text, struct buffer *out)
{
    bool dashed = text.size == UUID_TEXT_BYTES - 1;
    if (!dashed && text.size != (size_t)2 * UUID_BYTES)
        return false;
    out->size = 0;
    const uint8_t *at = text.data;
    for (size_t i = 0; i < UUID_BYTES; i++, at += 2) {
        if (dashed && (i == 4 || i == 6 || i == 8 || i == 10) && *at++ != '-')
            return false;
        int high = json_hex_digit(at[0]);
        int low = json_hex_digit(at[1]);
        if (high < 0 || low < 0)
            return false;
        buffer_byte(out, (uint8_t)(high << 4 | low));
    }
    return true;
}

static bool to_boolean(struct bytes text, int64_t *out)
{
    *out = is_word(text, "true") || is_word(text, "1");
    return *out || is_word(text, "false") || is_word(text, "0");
}

static bool to_long(struct bytes text, int64_t *out)
{
    struct number number;
    return number_parse(text, &number) && number_to_long(&number, out);
}

static bool to_real(struct bytes text, enum type_id type, double *out)
{
    struct number number;
    if (number_parse(text, &number))
        return number_to_real(&number, type, out);
    bool negative = is_word(text, "-Infinity");
    *out = is_word(text, "NaN") ? NAN : negative ? -INFINITY : INFINITY;
    return isnan(*out) || negative || is_word(text, "Infinity");
}

static bool to_decimal(struct converter *converter, struct type type,
                       const struct json_token *token, int128 *out)
{
    if (token->kind == JSON_KIND_STRING && converter->decimal_encoding == DECIMAL_BASE64) {
        struct value value;
        TRY(buffer_from_base64(&converter->bytes, token->text));
        TRY(value_deserialize(type, buffer_bytes(&converter->bytes), &value));
        *out = value.unscaled;
        return decimal_fits(*out, type.precision);
    }
    TRY(token->kind != JSON_KIND_STRING || converter->decimal_encoding == DECIMAL_TEXT);
    struct number number;
    return number_parse(token->text, &number) && number_to_decimal(&number, type, out);
}

static bool to_date(struct bytes text, int64_t *days)
{
    int64_t micros;
    enum moment_kind kind = moment_parse(text, &micros);
    if (kind == MOMENT_NONE)
        return to_long(text, days) && moment_in_range((int128)*days * MICROS_PER_DAY);
    *days = micros / MICROS_PER_DAY;
    return kind != MOMENT_ZONED && micros % MICROS_PER_DAY == 0;
}

static const struct {
    int64_t per_second;
    int scale; /* the power of ten that makes microseconds */
} units[] = {
    [EPOCH_S] = {1, 6},
    [EPOCH_MS] = {1000, 3},
    [EPOCH_US] = {1000000, 0},
    [EPOCH_NS] = {1000000000, -3},
};

/* The unit under which `count` lies in the years 1990 to 2200; at most one does. */
static bool choose_unit(int128 count, enum epoch_unit *unit)
{
    if (*unit != EPOCH_AUTO)
        return true;
    for (*unit = EPOCH_S; *unit <= EPOCH_NS; (*unit)++)
        if (count < INT64_C(7289654400) * units[*unit].per_second)
            return count >= INT64_C(631152000) * units[*unit].per_second;
    return false;
}

bool convert_epoch(enum epoch_unit unit, int64_t count, int64_t *micros)
{
    TRY(choose_unit(count, &unit));
    static const int64_t factors[] = {[EPOCH_S] = 1000000, [EPOCH_MS] = 1000, [EPOCH_US] = 1};
    int128 wide =
        unit == EPOCH_NS ? count / 1000 - (count % 1000 < 0) : (int128)count * factors[unit];
    *micros = (int64_t)wide;
    return moment_in_range(wide);
}

static bool number_to_micros(struct bytes text, enum epoch_unit unit, int64_t *micros)
{
    struct number number;
    int128 wide;
    bool exact;
    TRY(number_parse(text, &number) && number_scale(&number, 0, &wide, &exact));
    TRY(choose_unit(wide, &unit) && number_scale(&number, units[unit].scale, &wide, &exact));
    *micros = (int64_t)wide;
    return moment_in_range(wide);
}

static bool to_time(const struct converter *converter, struct bytes text, int64_t *micros)
{
    if (moment_parse_time(text, micros))
        return true;
    return converter->epoch_unit != EPOCH_AUTO &&
           number_to_micros(text, converter->epoch_unit, micros) && *micros >= 0 &&
           *micros < MICROS_PER_DAY;
}

static bool to_timestamp(const struct converter *converter, enum type_id type, struct bytes text,
                         int64_t *micros)
{
    enum moment_kind kind = moment_parse(text, micros);
    if (kind == MOMENT_NONE)
        return number_to_micros(text, converter->epoch_unit, micros);
    if (type == TYPE_TIMESTAMP)
        return kind != MOMENT_ZONED;
    return kind == MOMENT_ZONED ||
           (converter->zone && zone_instant(converter->zone, *micros, micros) &&
            moment_in_range(*micros));
}

static bool to_bytes(struct converter *converter, struct type type, const struct json_token *token,
                     struct bytes *out)
{
    TRY(token->kind == JSON_KIND_STRING);
    TRY(type.id == TYPE_UUID ? decode_uuid(token->text, &converter->bytes)
                             : buffer_from_base64(&converter->bytes, token->text));
    *out = buffer_bytes(&converter->bytes);
    return type.id != TYPE_FIXED || out->size == type.length;
}

bool convert(struct converter *converter, struct type type, const struct json_token *token,
             struct value *out)
{
    if (token->kind != JSON_KIND_STRING && token->kind != JSON_KIND_NUMBER &&
        token->kind != JSON_KIND_BOOLEAN)
        return false;
    struct bytes text = token->text;
    out->is_null = false;
    switch (type.id) {
    case TYPE_BOOLEAN:
        return to_boolean(text, &out->integer);
    case TYPE_INT:
        return to_long(text, &out->integer) && out->integer == (int32_t)out->integer;
    case TYPE_LONG:
        return to_long(text, &out->integer);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return to_real(text, type.id, &out->real);
    case TYPE_DECIMAL:
        return to_decimal(converter, type, token, &out->unscaled);
    case TYPE_DATE:
        return to_date(text, &out->integer);
    case TYPE_TIME:
        return to_time(converter, text, &out->integer);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return to_timestamp(converter, type.id, text, &out->integer);
    case TYPE_STRING:
        out->bytes = text;
        return true;
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        return to_bytes(converter, type, token, &out->bytes);
    case TYPE_STRUCT:
    case TYPE_LIST:
    case TYPE_MAP:
        break;
    }
    return false;
}
