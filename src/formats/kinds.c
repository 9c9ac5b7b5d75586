#include "formats/kinds.h"

#include <sys/param.h>

#include "formats/moment.h"
#include "formats/number.h"

static const struct type huge_type = {.id = TYPE_DECIMAL, .precision = DECIMAL_PRECISION_MAX};

static unsigned kind_of_number(struct bytes text)
{
    struct number number;
    int64_t integer;
    int128 huge;
    double real;
    if (!number_parse(text, &number))
        return KIND_TEXT;
    if (!number.is_integer)
        return number_to_real(&number, TYPE_DOUBLE, &real) ? KIND_FRACTION : KIND_TEXT;
    if (number_to_long(&number, &integer))
        return (int128)(double)integer == integer ? KIND_INTEGER : KIND_BIG_INTEGER;
    return number_to_decimal(&number, huge_type, &huge) ? KIND_HUGE_INTEGER : KIND_TEXT;
}

unsigned kind_of(const struct json_token *token)
{
    static const unsigned of_moment[] = {[MOMENT_NONE] = KIND_TEXT,
                                         [MOMENT_DATE] = KIND_DATE,
                                         [MOMENT_LOCAL] = KIND_LOCAL_TIME,
                                         [MOMENT_ZONED] = KIND_ZONED_TIME};
    int64_t micros;
    switch (token->kind) {
    case JSON_KIND_BOOLEAN:
        return KIND_BOOLEAN;
    case JSON_KIND_NUMBER:
        return kind_of_number(token->text);
    case JSON_KIND_STRING:
        return of_moment[moment_parse(token->text, &micros)];
    default:
        return 0;
    }
}

struct type kinds_type(unsigned kinds, enum time_use use)
{
    /* The first row that covers every kind gives the type. */
    static const struct {
        unsigned kinds;
        enum type_id type;
    } covers[] = {
        {KIND_DATE, TYPE_DATE},
        {KIND_DATE | KIND_LOCAL_TIME, TYPE_TIMESTAMP},
        {KIND_ZONED_TIME, TYPE_TIMESTAMPTZ},
        {KIND_BOOLEAN, TYPE_BOOLEAN},
        {KIND_INTEGER | KIND_BIG_INTEGER, TYPE_LONG},
        {KIND_INTEGER | KIND_FRACTION, TYPE_DOUBLE},
        {KIND_INTEGER | KIND_BIG_INTEGER | KIND_HUGE_INTEGER, TYPE_DECIMAL},
    };
    if (use != TIME_USE_NONE) {
        kinds &= ~(unsigned)(KIND_TEXT | KIND_BOOLEAN); /* These will be rescued. */
        if (kinds == 0 || kinds & ~(unsigned)(KIND_DATE | KIND_LOCAL_TIME))
            kinds = KIND_ZONED_TIME;
        else if (use == TIME_USE_HOURS)
            kinds |= KIND_LOCAL_TIME;
    }
    for (size_t i = 0; i < ARRAY_COUNT(covers); i++)
        if ((kinds & ~covers[i].kinds) == 0)
            return covers[i].type == TYPE_DECIMAL ? huge_type : (struct type){.id = covers[i].type};
    return (struct type){.id = TYPE_STRING};
}

/* An exact number's type as a decimal. */
static bool as_decimal(struct type *type)
{
    if (type->id == TYPE_INT || type->id == TYPE_LONG)
        *type = (struct type){TYPE_DECIMAL, .precision = type->id == TYPE_INT ? 10 : 19};
    return type->id == TYPE_DECIMAL;
}

struct type kinds_join(struct type a, struct type b)
{
    static const enum type_id widenings[][2] = {
        {TYPE_INT, TYPE_LONG},         {TYPE_INT, TYPE_DOUBLE},
        {TYPE_FLOAT, TYPE_DOUBLE},     {TYPE_DATE, TYPE_TIMESTAMP},
        {TYPE_DATE, TYPE_TIMESTAMPTZ}, {TYPE_TIMESTAMP, TYPE_TIMESTAMPTZ},
    };
    if (type_equal(a, b))
        return a;
    for (size_t i = 0; i < ARRAY_COUNT(widenings); i++) {
        const enum type_id *pair = widenings[i];
        if ((a.id == pair[0] && b.id == pair[1]) || (b.id == pair[0] && a.id == pair[1]))
            return (struct type){.id = pair[1]};
    }
    if (!as_decimal(&a) || !as_decimal(&b))
        return (struct type){.id = TYPE_STRING};
    int scale = MAX(a.scale, b.scale);
    int precision = scale + MAX(a.precision - a.scale, b.precision - b.scale);
    return (struct type){TYPE_DECIMAL, .precision = (uint8_t)MIN(precision, DECIMAL_PRECISION_MAX),
                         .scale = (uint8_t)scale};
}
