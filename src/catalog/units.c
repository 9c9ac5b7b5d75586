#include "catalog/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/nearest.h"

struct unit {
    const char *name;
    int64_t factor;
};

/* In each list, the units for printing come first, largest to smallest. */
static const struct unit size_units[] = {
    {"TiB", 1LL << 40},
    {"GiB", 1 << 30},
    {"MiB", 1 << 20},
    {"KiB", 1 << 10},
    {"", 1},
    {"B", 1},
    {"K", 1 << 10},
    {"M", 1 << 20},
    {"G", 1 << 30},
    {"T", 1LL << 40},
    {"KB", 1000},
    {"MB", 1000000},
    {"GB", 1000000000},
    {"TB", 1000000000000},
    {0},
};

static const struct unit duration_units[] = {
    {"d", 86400000}, {"h", 3600000}, {"m", 60000},     {"s", 1000}, {"ms", 1},
    {"min", 60000},  {"sec", 1000},  {"w", 604800000}, {0},
};

enum { DIGITS_MAX = 19 };

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t");
}

static const struct unit *find_unit(const struct unit *units, const char *name, size_t size)
{
    for (; units->name; units++)
        if (strlen(units->name) == size && strncasecmp(units->name, name, size) == 0)
            return units;
    return NULL;
}

/* Reads one number and its unit, such as "1.5 GiB", adds it to `*total` and moves `*text` on. */
static bool add_amount(const char **text, const struct unit *units, int64_t *total)
{
    const char *at = skip_spaces(*text);
    __int128 digits = 0;
    __int128 divisor = 1;
    int count = 0;
    for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        if (++count > DIGITS_MAX)
            return false;
        digits = digits * 10 + (*at - '0');
        divisor *= fraction ? 10 : 1;
    }
    const char *name = at = skip_spaces(at);
    while (isalpha((unsigned char)*at))
        at++;
    const struct unit *unit = find_unit(units, name, (size_t)(at - name));
    if (count == 0 || !unit)
        return false;
    *text = skip_spaces(at);
    return !__builtin_add_overflow(*total, digits * unit->factor / divisor, total);
}

bool units_parse_integer(const char *text, int64_t *out, struct error *err)
{
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || *skip_spaces(end) || errno) {
        error_set(err, ERROR_INVALID, "\"%.80s\" is not a whole number", text);
        return error_hint(err, "Write digits only, such as 1000.");
    }
    *out = value;
    return true;
}

bool units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
    const char *at = text;
    int64_t total = 0;
    if (!add_amount(&at, size_units, &total) || *at) {
        error_set(err, ERROR_INVALID, "\"%.80s\" is not a size", text);
        return error_hint(err, "Write a number of bytes, or a size such as 64KiB, 512MiB or 1GiB.");
    }
    *bytes = total;
    return true;
}

bool units_parse_duration(const char *text, int64_t *ms, struct error *err)
{
    const char *at = strcmp(text, "0") == 0 ? "0s" : text;
    int64_t total = 0;
    do {
        if (!add_amount(&at, duration_units, &total)) {
            error_set(err, ERROR_INVALID, "\"%.80s\" is not a duration", text);
            return error_hint(err,
                              "Write a number and its unit, such as 500ms, 30s, 5m, 1h or 7d.");
        }
    } while (*at);
    *ms = total;
    return true;
}

bool units_parse_boolean(const char *text, bool *out, struct error *err)
{
    bool is_true = strcasecmp(text, "true") == 0;
    if (!is_true && strcasecmp(text, "false") != 0) {
        error_set(err, ERROR_INVALID, "\"%.80s\" is neither true nor false", text);
        return error_hint(err, "Write true or false.");
    }
    *out = is_true;
    return true;
}

static void format_amount(int64_t amount, const struct unit *unit, struct buffer *out)
{
    while (unit->factor > 1 && (amount <= 0 || amount % unit->factor != 0))
        unit++;
    buffer_printf(out, "%" PRId64 "%s", amount / unit->factor, unit->name);
}

void units_format_size(int64_t bytes, struct buffer *out)
{
    format_amount(bytes, size_units, out);
}

void units_format_duration(int64_t ms, struct buffer *out)
{
    format_amount(ms, duration_units, out);
}

bool units_parse_quantity(const char *text, const struct quantity *quantity, int64_t *out,
                          struct error *err)
{
    enum quantity_kind kind = quantity->kind;
    int64_t value = 0;
    bool is_plain = kind != QUANTITY_DURATION && units_parse_integer(text, &value, err);
    if (!is_plain && kind == QUANTITY_COUNT)
        return false;
    if (!is_plain)
        TRY((kind == QUANTITY_SIZE ? units_parse_size : units_parse_duration)(text, &value, err));
    if (value >= quantity->min && value <= quantity->max) {
        *out = value;
        return true;
    }
    bool is_low = value < quantity->min;
    int64_t bound = is_low ? quantity->min : quantity->max;
    struct buffer nearest = {0};
    if (kind == QUANTITY_SIZE)
        units_format_size(bound, &nearest);
    else if (kind == QUANTITY_DURATION)
        units_format_duration(bound, &nearest);
    else
        buffer_printf(&nearest, "%" PRId64, bound);
    error_set(err, ERROR_INVALID, "%.80s is too %s", text, is_low ? "low" : "high");
    error_hint(err, "The %s value is %s.", is_low ? "lowest" : "highest", buffer_string(&nearest));
    buffer_free(&nearest);
    return false;
}

bool units_parse_choice(const char *text, const char *const *choices, int *out, struct error *err)
{
    struct nearest nearest = {.typed = text};
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0) {
            *out = i;
            return true;
        }
        nearest_offer(&nearest, choices[i]);
    }
    struct buffer all = {0};
    for (int i = 0; choices[i]; i++)
        buffer_printf(&all, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    error_set(err, ERROR_INVALID, "\"%.80s\" is not a valid value", text);
    if (nearest_is_close(&nearest))
        error_hint(err, "Did you mean \"%s\"? Use %s.", nearest.best, buffer_string(&all));
    else
        error_hint(err, "Use %s.", buffer_string(&all));
    buffer_free(&all);
    return false;
}
