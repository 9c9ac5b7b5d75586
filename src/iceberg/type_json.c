#include "iceberg/type_json.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "iceberg/transform.h"

#define DIGITS "0123456789"
#define CRS_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ:_-./'"

enum { FIXED_DIGITS_MAX = 9, FRACTION_DIGITS_MAX = 9 };

static bool is_one_of(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text, words[i]) == 0)
            return true;
    return false;
}

/* What follows `prefix`, or NULL. Takes NULL. */
static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_spatial(const char *name)
{
    static const char *const algorithms[] = {"spherical)", "vincenty)", "thomas)", "andoyer)",
                                             "karney)"};
    const char *geography = after(name, "geography");
    const char *at = geography ? geography : after(name, "geometry");
    if (!at || !*at)
        return at != NULL;
    at = after(at, "(");
    TRY(at && strspn(at, CRS_CHARACTERS) > 0);
    at += strspn(at, CRS_CHARACTERS);
    if (geography && *at == ',')
        return is_one_of(at + 1 + strspn(at + 1, " "), algorithms, ARRAY_COUNT(algorithms));
    return strcmp(at, ")") == 0;
}

static bool is_nanoseconds(const char *name)
{
    return strcmp(name, "timestamp_ns") == 0 || strcmp(name, "timestamptz_ns") == 0;
}

static bool is_of_format_3(const char *name)
{
    return is_nanoseconds(name) || strcmp(name, "unknown") == 0 || strcmp(name, "variant") == 0 ||
           is_spatial(name);
}

/* The N of "fixed[N]", or 0. */
static size_t fixed_length(const char *name)
{
    const char *at = after(name, "fixed[");
    size_t digits = at ? strspn(at, DIGITS) : 0;
    return digits && digits <= FIXED_DIGITS_MAX && strcmp(at + digits, "]") == 0
               ? strtoul(at, NULL, 10)
               : 0;
}

bool type_json_is_foreign(const char *name)
{
    return name && (is_of_format_3(name) || fixed_length(name) > FIXED_BYTES_MAX);
}

static bool differ_only_in_spaces(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (tolower((uint8_t)*a) != tolower((uint8_t)*b) || !*a)
            return !*a && !*b;
    }
}

bool type_json_spell(const char *name, int format_version, struct buffer *out, struct error *err)
{
    if (format_version < 3 && is_of_format_3(name))
        return error_set(err, ERROR_INVALID, "%.100s is not supported until v3 of the format",
                         name);
    if (type_json_is_foreign(name)) {
        buffer_text(out, name);
        return true;
    }
    struct type type;
    TRY(type_parse(name, &type, err));
    type_format(type, out);
    return differ_only_in_spaces(name, buffer_string(out)) ||
           error_set(err, ERROR_INVALID, "Iceberg calls the type \"%.100s\" \"%s\"", name,
                     buffer_string(out));
}

/* Of tarn's types, the one with the same transforms and the same form of value. */
static bool find_likeness(const char *name, struct type *out)
{
    struct error ignored;
    if (is_nanoseconds(name))
        *out = (struct type){.id = after(name, "timestamptz") ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP};
    else if (fixed_length(name))
        *out = (struct type){.id = TYPE_FIXED, .length = (uint32_t)fixed_length(name)};
    else
        return type_parse(name, out, &ignored);
    return true;
}

bool type_json_promotes(const char *from, const char *to, int format_version)
{
    struct type was;
    struct type is;
    if (strcmp(from, to) == 0 || strcmp(from, "unknown") == 0)
        return true;
    TRY(find_likeness(from, &was) && find_likeness(to, &is));
    return (was.id == TYPE_INT && is.id == TYPE_LONG) ||
           (was.id == TYPE_FLOAT && is.id == TYPE_DOUBLE) ||
           (was.id == TYPE_DATE && is.id == TYPE_TIMESTAMP && format_version >= 3) ||
           (was.id == TYPE_DECIMAL && is.id == TYPE_DECIMAL && was.scale == is.scale &&
            was.precision <= is.precision);
}

bool type_json_transforms(const char *name, const char *transform)
{
    struct transform known;
    struct type type;
    struct error ignored;
    if (!transform_parse(transform, &known, &ignored) || known.id == TRANSFORM_VOID)
        return true;
    if (strcmp(name, "unknown") == 0)
        return known.id == TRANSFORM_IDENTITY;
    return find_likeness(name, &type) && transform_accepts(known, type);
}

/* What follows the start of `text`, if that has a digit for each "9" in `form`, a hexadecimal one
 * for each "f", and otherwise the same characters. Takes NULL. */
static const char *after_form(const char *text, const char *form)
{
    for (; text && *form; text++, form++)
        if (*form == '9'   ? !isdigit((uint8_t)*text)
            : *form == 'f' ? !isxdigit((uint8_t)*text)
                           : *text != *form)
            return NULL;
    return text;
}

static int two_digits(const char *at)
{
    return (at[0] - '0') * 10 + at[1] - '0';
}

static const char *after_date(const char *text)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    const char *end = after_form(text, "9999-99-99");
    if (!end)
        return NULL;
    int year = two_digits(text) * 100 + two_digits(text + 2);
    int month = two_digits(text + 5);
    int day = two_digits(text + 8);
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return month >= 1 && month <= 12 && day >= 1 && day <= days[month - 1] + (is_leap && month == 2)
               ? end
               : NULL;
}

static const char *after_time(const char *text)
{
    const char *end = after_form(text, "99:99:99");
    if (!end || two_digits(text) > 23 || two_digits(text + 3) > 59 || two_digits(text + 6) > 59)
        return NULL;
    size_t digits = *end == '.' ? strspn(end + 1, DIGITS) : 0;
    return digits && digits <= FRACTION_DIGITS_MAX ? end + 1 + digits : end;
}

static const char *after_decimal(const char *text, struct type type)
{
    text += *text == '-';
    size_t digits = strspn(text, DIGITS);
    const char *fraction = type.scale ? after(text + digits, ".") : text + digits;
    return digits && fraction && strspn(fraction, DIGITS) == type.scale ? fraction + type.scale
                                                                        : NULL;
}

static const char *after_value(const char *text, struct type type)
{
    size_t hex = strspn(text, DIGITS "abcdefABCDEF");
    switch (type.id) {
    case TYPE_STRING:
        return "";
    case TYPE_DECIMAL:
        return after_decimal(text, type);
    case TYPE_DATE:
        return after_date(text);
    case TYPE_TIME:
        return after_time(text);
    case TYPE_TIMESTAMP:
        return after_time(after(after_date(text), "T"));
    case TYPE_TIMESTAMPTZ:
        return after(after_time(after(after_date(text), "T")), "+00:00");
    case TYPE_UUID:
        return after_form(text, "ffffffff-ffff-ffff-ffff-ffffffffffff");
    case TYPE_FIXED:
        return hex == 2 * (size_t)type.length ? text + hex : NULL;
    case TYPE_BINARY:
        return hex % 2 == 0 ? text + hex : NULL;
    default:
        return NULL;
    }
}

bool type_json_has_value(const char *name, const json_t *value)
{
    struct type type;
    TRY(find_likeness(name, &type));
    const char *text = json_string_value(value);
    int64_t number = json_integer_value(value);
    if (text) {
        const char *end = after_value(text, type);
        /* Nanoseconds in 64 bits reach no further. */
        return end && !*end &&
               (!is_nanoseconds(name) || (strcmp(text, "1678") > 0 && strcmp(text, "2262") < 0));
    }
    if (json_is_integer(value))
        return type.id == TYPE_LONG || (type.id == TYPE_INT && number == (int32_t)number);
    if (json_is_real(value))
        return type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE;
    return json_is_boolean(value) && type.id == TYPE_BOOLEAN;
}
