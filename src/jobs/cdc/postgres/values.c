#include "jobs/cdc/postgres/values.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/io.h"
#include "formats/json_scan.h"
#include "formats/moment.h"
#include "formats/number.h"
#include "formats/real.h"

enum { OID_MONEY = 790, OID_NUMERIC = 1700, MONEY_DIGITS = 19 };

static struct type decimal_of(int precision, int scale)
{
    if (precision > DECIMAL_PRECISION_MAX)
        return (struct type){.id = TYPE_STRING};
    return (struct type){.id = TYPE_DECIMAL, .precision = precision, .scale = scale};
}

/* Less 4, the modifier is the precision above 16 bits, and a signed scale in the lowest 11. The
 * scale may be negative or past the precision, which Iceberg's may not. */
static struct type numeric_of(int32_t modifier)
{
    if (modifier < 4)
        return (struct type){.id = TYPE_STRING};
    int precision = (modifier - 4) >> 16;
    int scale = (modifier - 4) & 0x7ff;
    if (scale >= 0x400)
        return decimal_of(precision + 0x800 - scale, 0);
    return decimal_of(MAX(precision, scale), scale);
}

struct pg_form pg_form_of(uint32_t oid, int32_t modifier, uint8_t money_scale)
{
    static const struct {
        uint32_t oid;
        enum type_id id;
    } plain[] = {
        {16, TYPE_BOOLEAN}, {17, TYPE_BINARY}, {20, TYPE_LONG},        {21, TYPE_INT},
        {23, TYPE_INT},     {26, TYPE_LONG},   {700, TYPE_FLOAT},      {701, TYPE_DOUBLE},
        {1082, TYPE_DATE},  {1083, TYPE_TIME}, {1114, TYPE_TIMESTAMP}, {1184, TYPE_TIMESTAMPTZ},
        {2950, TYPE_UUID},
    };
    if (oid == OID_NUMERIC)
        return (struct pg_form){.type = numeric_of(modifier)};
    if (oid == OID_MONEY)
        return (struct pg_form){.type = decimal_of(MONEY_DIGITS, money_scale), .is_money = true};
    for (size_t i = 0; i < ARRAY_COUNT(plain); i++)
        if (plain[i].oid == oid)
            return (struct pg_form){.type.id = plain[i].id};
    return (struct pg_form){.type.id = TYPE_STRING};
}

static bool read_integer(struct bytes text, int64_t *out)
{
    bool negative = text.size > 0 && text.data[0] == '-';
    if (text.size == negative || text.size - negative > 19)
        return false;
    uint64_t size = 0;
    for (size_t i = negative; i < text.size; i++) {
        TRY(json_is_digit(text.data[i]));
        size = size * 10 + (text.data[i] - '0');
    }
    *out = (int64_t)(negative ? -size : size);
    return size <= (uint64_t)INT64_MAX + negative;
}

/* The library's parser also knows NaN and the infinities, as the server spells them. */
static bool read_real(struct bytes text, enum type_id id, double *out)
{
    if (id == TYPE_DOUBLE)
        return real_parse_double((const char *)text.data, text.size, out);
    float narrow;
    TRY(real_parse_float((const char *)text.data, text.size, &narrow));
    *out = narrow;
    return true;
}

/* Every locale prints all the digits, and a minus or brackets for a debt. */
static bool read_money(struct bytes text, struct type type, int128 *out)
{
    bool negative = false;
    *out = 0;
    for (size_t i = 0; i < text.size; i++) {
        negative |= text.data[i] == '-' || text.data[i] == '(';
        if (json_is_digit(text.data[i]))
            *out = *out * 10 + (text.data[i] - '0');
        TRY(decimal_fits(*out, type.precision));
    }
    *out = negative ? -*out : *out;
    return true;
}

static bool read_decimal(struct bytes text, struct type type, int128 *out)
{
    struct number number;
    return number_parse(text, &number) && number_to_decimal(&number, type, out);
}

/* Passes over the dashes of a UUID. */
static bool read_hex(struct bytes text, struct buffer *decoded, struct bytes *out)
{
    decoded->size = 0;
    uint8_t *to = buffer_reserve(decoded, text.size / 2);
    for (size_t i = 0; i < text.size; i += 2) {
        i += text.data[i] == '-';
        TRY(i + 1 < text.size);
        int high = json_hex_digit(text.data[i]);
        int low = json_hex_digit(text.data[i + 1]);
        TRY(high >= 0 && low >= 0);
        to[decoded->size++] = (uint8_t)(high << 4 | low);
    }
    *out = buffer_bytes(decoded);
    return true;
}

static bool read_scalar(const struct pg_form *form, struct bytes text, struct buffer *decoded,
                        struct cdc_value *out)
{
    switch (form->type.id) {
    case TYPE_BOOLEAN:
        out->integer = text.size == 1 && text.data[0] == 't';
        return text.size == 1 && (out->integer || text.data[0] == 'f');
    case TYPE_INT:
        return read_integer(text, &out->integer) && out->integer == (int32_t)out->integer;
    case TYPE_LONG:
        return read_integer(text, &out->integer);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return read_real(text, form->type.id, &out->real);
    case TYPE_DECIMAL:
        return (form->is_money ? read_money : read_decimal)(text, form->type, &out->unscaled);
    case TYPE_DATE:
        return moment_parse_date(text, &out->integer);
    case TYPE_TIME:
        return moment_parse_time(text, &out->integer);
    case TYPE_TIMESTAMP:
        return moment_parse(text, &out->integer) == MOMENT_LOCAL;
    case TYPE_TIMESTAMPTZ:
        return moment_parse(text, &out->integer) == MOMENT_ZONED;
    case TYPE_UUID:
        return read_hex(text, decoded, &out->bytes) && out->bytes.size == UUID_BYTES;
    case TYPE_BINARY:
        return text.size >= 2 && memcmp(text.data, "\\x", 2) == 0 &&
               read_hex(bytes_make(text.data + 2, text.size - 2), decoded, &out->bytes);
    default:
        out->bytes = text;
        return true;
    }
}

/* Reads from the opening quote to just past the closing one. */
static bool unquote(const uint8_t **at, const uint8_t *end, struct buffer *out)
{
    out->size = 0;
    uint8_t *to = buffer_reserve(out, (size_t)(end - *at));
    for (const uint8_t *next = *at + 1; next < end; next++) {
        if (*next == '"') {
            *at = next + 1;
            return true;
        }
        if (*next == '\\' && ++next == end)
            break;
        to[out->size++] = *next;
    }
    return false;
}

/* A list has one dimension and starts at 1: any other array has bounds or more braces in front. */
static bool read_array(struct pg_row *row, const struct pg_form *form, struct bytes text,
                       struct buffer *list)
{
    list->size = 0;
    TRY(text.size >= 2 && text.data[0] == '{' && text.data[1] != '{');
    const uint8_t *end = text.data + text.size - 1;
    for (const uint8_t *at = text.data + 1; at < end; at++) {
        struct cdc_value element = {.state = CDC_SET};
        struct bytes spelled;
        if (*at == '"') {
            TRY(unquote(&at, end, &row->element_text));
            spelled = buffer_bytes(&row->element_text);
        } else {
            const uint8_t *stop = memchr(at, form->delimiter, (size_t)(end - at));
            spelled = bytes_make(at, (size_t)((stop ? stop : end) - at));
            at += spelled.size;
            if (bytes_equal(spelled, bytes_of("NULL")))
                element.state = CDC_NULL;
        }
        TRY(at == end || *at == form->delimiter);
        TRY(element.state == CDC_NULL ||
            read_scalar(form, spelled, &row->element_decoded, &element));
        cdc_list_add(list, form->type, &element);
    }
    return *end == '}';
}

void pg_row_read(struct pg_row *row, size_t index, const struct pg_form *form, struct bytes text)
{
    struct cdc_value *value = &row->values[index];
    struct buffer *decoded = &row->decoded[index];
    bool fits;
    if (form->delimiter) {
        fits = read_array(row, form, text, decoded);
        value->bytes = buffer_bytes(decoded);
    } else {
        fits = read_scalar(form, text, decoded, value);
    }
    value->state = fits ? CDC_SET : CDC_UNFIT;
    if (!fits)
        value->bytes = text;
}

void pg_row_reserve(struct pg_row *row, size_t count)
{
    if (count <= row->capacity)
        return;
    row->values = mem_resize(row->values, count, sizeof *row->values);
    row->decoded = mem_resize(row->decoded, count, sizeof *row->decoded);
    for (; row->capacity < count; row->capacity++)
        row->decoded[row->capacity] = (struct buffer){0};
}

void pg_row_free(struct pg_row *row)
{
    for (size_t i = 0; i < row->capacity; i++)
        buffer_free(&row->decoded[i]);
    free(row->decoded);
    free(row->values);
    buffer_free(&row->element_text);
    buffer_free(&row->element_decoded);
    *row = (struct pg_row){0};
}

static uint8_t unescape(uint8_t letter)
{
    static const char letters[] = "btnvfr"; /* of the codes from 8 on */
    const char *found = memchr(letters, letter, sizeof letters - 1);
    return found ? (uint8_t)('\b' + (found - letters)) : letter;
}

struct bytes pg_copy_field(uint8_t **at, const uint8_t *end)
{
    uint8_t *start = *at;
    const uint8_t *tab = memchr(start, '\t', (size_t)(end - start));
    size_t size = (size_t)((tab ? tab : end - 1) - start);
    *at += size + 1;
    uint8_t *to = memchr(start, '\\', size);
    if (!to)
        return bytes_make(start, size);
    if (size == 2 && memcmp(start, "\\N", 2) == 0)
        return (struct bytes){0};
    for (const uint8_t *from = to; from < start + size; from++)
        *to++ = *from == '\\' && from + 1 < start + size ? unescape(*++from) : *from;
    return bytes_make(start, (size_t)(to - start));
}
