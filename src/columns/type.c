/* The names of types. */
#include <stdlib.h>

#include "base/nearest.h"
#include "columns/schema.h"

/* Iceberg's own come first, in the order of enum type_id. Then SQL's. */
static const struct type_name {
    const char *name;
    enum type_id id;
} type_names[] = {
    {"boolean", TYPE_BOOLEAN},
    {"int", TYPE_INT},
    {"long", TYPE_LONG},
    {"float", TYPE_FLOAT},
    {"double", TYPE_DOUBLE},
    {"decimal", TYPE_DECIMAL},
    {"date", TYPE_DATE},
    {"time", TYPE_TIME},
    {"timestamp", TYPE_TIMESTAMP},
    {"timestamptz", TYPE_TIMESTAMPTZ},
    {"string", TYPE_STRING},
    {"uuid", TYPE_UUID},
    {"fixed", TYPE_FIXED},
    {"binary", TYPE_BINARY},
    {"struct", TYPE_STRUCT},
    {"list", TYPE_LIST},
    {"map", TYPE_MAP},

    {"bool", TYPE_BOOLEAN},
    {"integer", TYPE_INT},
    {"int32", TYPE_INT},
    {"int4", TYPE_INT},
    {"smallint", TYPE_INT},
    {"tinyint", TYPE_INT},
    {"bigint", TYPE_LONG},
    {"int64", TYPE_LONG},
    {"int8", TYPE_LONG},
    {"real", TYPE_FLOAT},
    {"float32", TYPE_FLOAT},
    {"float4", TYPE_FLOAT},
    {"double precision", TYPE_DOUBLE},
    {"float64", TYPE_DOUBLE},
    {"float8", TYPE_DOUBLE},
    {"numeric", TYPE_DECIMAL},
    {"datetime", TYPE_TIMESTAMP},
    {"timestamp without time zone", TYPE_TIMESTAMP},
    {"timestamp_ntz", TYPE_TIMESTAMP},
    {"timestamp with time zone", TYPE_TIMESTAMPTZ},
    {"timestamp_ltz", TYPE_TIMESTAMPTZ},
    {"varchar", TYPE_STRING},
    {"character varying", TYPE_STRING},
    {"char", TYPE_STRING},
    {"text", TYPE_STRING},
    {"varbinary", TYPE_BINARY},
    {"blob", TYPE_BINARY},
    {"bytea", TYPE_BINARY},
    {"bytes", TYPE_BINARY},
};

enum { SPELLING_BYTES_MAX = 64, MICROSECOND_DIGITS = 6 };

/* A type's text taken apart: "TIMESTAMP(6)  with time zone" has four words and one number. */
struct spelling {
    char words[SPELLING_BYTES_MAX]; /* in lower case, with one space between */
    unsigned long numbers[2];
    size_t number_count;
};

bool type_promotes(struct type from, struct type to)
{
    if (from.id == TYPE_DECIMAL && to.id == TYPE_DECIMAL)
        return from.scale == to.scale && from.precision < to.precision;
    return (from.id == TYPE_INT && to.id == TYPE_LONG) ||
           (from.id == TYPE_FLOAT && to.id == TYPE_DOUBLE);
}

bool type_equal(struct type a, struct type b)
{
    if (a.id != b.id)
        return false;
    if (a.id == TYPE_DECIMAL)
        return a.precision == b.precision && a.scale == b.scale;
    return a.id != TYPE_FIXED || a.length == b.length;
}

void type_format(struct type type, struct buffer *out)
{
    buffer_text(out, type_names[type.id].name);
    if (type.id == TYPE_DECIMAL)
        buffer_printf(out, "(%u, %u)", type.precision, type.scale);
    else if (type.id == TYPE_FIXED)
        buffer_printf(out, "[%u]", type.length);
}

/* Reads "(1, 2)" or "[1]". Returns the text after it, or NULL. */
static const char *read_numbers(const char *at, struct spelling *spelling)
{
    char closer = *at == '(' ? ')' : ']';
    do {
        at += 1 + strspn(at + 1, TYPE_SPACES);
        if (*at < '0' || *at > '9' || spelling->number_count == ARRAY_COUNT(spelling->numbers))
            return NULL;
        char *end = NULL;
        spelling->numbers[spelling->number_count++] = strtoul(at, &end, 10);
        at = end + strspn(end, TYPE_SPACES);
    } while (*at == ',');
    return *at == closer ? at + 1 : NULL;
}

/* On failure `words` holds those that came before the fault. */
static bool read_spelling(const char *at, struct spelling *spelling)
{
    size_t size = 0;
    while (*(at += strspn(at, TYPE_SPACES))) {
        if (*at == '(' || *at == '[') {
            at = spelling->number_count ? NULL : read_numbers(at, spelling);
            TRY(at);
            continue;
        }
        size_t word_size = strcspn(at, TYPE_SPACES "([");
        TRY(size + 1 + word_size < sizeof spelling->words);
        if (size)
            spelling->words[size++] = ' ';
        for (; word_size; word_size--, at++)
            spelling->words[size++] = (char)(*at >= 'A' && *at <= 'Z' ? *at + ('a' - 'A') : *at);
    }
    return true;
}

static const struct type_name *find_type_name(struct bytes name)
{
    for (size_t i = 0; i < ARRAY_COUNT(type_names); i++)
        if (bytes_equal(bytes_of(type_names[i].name), name))
            return &type_names[i];
    return NULL;
}

/* NULL unless one is near enough to be what a typo meant. */
static const char *find_nearest_name(const char *words)
{
    struct nearest nearest = {.typed = words};
    for (size_t i = 0; i < ARRAY_COUNT(type_names); i++)
        nearest_offer(&nearest, type_names[i].name);
    return nearest_is_close(&nearest) ? nearest.best : NULL;
}

static bool fail_unknown(const char *text, const char *words, struct error *err)
{
    error_format(err, ERROR_INVALID, "unknown type \"%.100s\"", text);
    if (strstr(words, " not null") || strstr(words, " required"))
        return error_hint(err, "Give the type alone: every column is optional.");
    if (strstr(words, " primary key"))
        return error_hint(err, "Give the type alone, without constraints.");
    const char *nearest = find_nearest_name(words);
    if (nearest)
        return error_hint(err, "Did you mean \"%s\"?", nearest);
    if (find_type_name(bytes_make(words, strcspn(words, " "))))
        return error_hint(err, "Put a comma between columns.");
    return error_hint(err, "Use boolean, int, long, float, double, decimal(P, S), date, time, "
                           "timestamp, timestamptz, string, uuid, fixed[N], binary, list<T>, "
                           "map<K, V> or struct<NAME: T>.");
}

static bool fail_numbers(const char *text, enum type_id id, struct error *err)
{
    error_format(err, ERROR_INVALID, "\"%.100s\" is not a valid %s type", text,
                 type_names[id].name);
    switch (id) {
    case TYPE_DECIMAL:
        return error_hint(err,
                          "Write decimal(P, S), with P digits in all (1 to %d) and S of them "
                          "after the point.",
                          DECIMAL_PRECISION_MAX);
    case TYPE_FIXED:
        return error_hint(err, "Write fixed[N], for N bytes (1 to %d).", FIXED_BYTES_MAX);
    case TYPE_STRUCT:
    case TYPE_LIST:
    case TYPE_MAP:
        return error_hint(err, "Write struct<NAME: TYPE, ...>, list<TYPE> or map<TYPE, TYPE>.");
    default:
        return error_hint(err, "Write %s, or list<%s> for a list.", type_names[id].name,
                          type_names[id].name);
    }
}

static bool apply_numbers(const struct spelling *spelling, struct type *type)
{
    unsigned long first = spelling->numbers[0];
    switch (type->id) {
    case TYPE_DECIMAL:
        type->precision = (uint8_t)first;
        type->scale = (uint8_t)spelling->numbers[1];
        return first >= 1 && first <= DECIMAL_PRECISION_MAX && spelling->numbers[1] <= first;
    case TYPE_FIXED:
        type->length = (uint32_t)first;
        return spelling->number_count == 1 && first >= 1 && first <= FIXED_BYTES_MAX;
    case TYPE_STRING:
    case TYPE_BINARY: /* SQL's lengths, which Iceberg does not have. */
        return spelling->number_count <= 1;
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return spelling->number_count <= 1 && first <= MICROSECOND_DIGITS;
    default:
        return spelling->number_count == 0 && !type_is_nested(*type);
    }
}

bool type_parse(const char *text, struct type *out, struct error *err)
{
    struct spelling spelling = {0};
    bool well_formed = read_spelling(text, &spelling);
    const struct type_name *found = find_type_name(bytes_of(spelling.words));
    if (!found)
        return fail_unknown(text, spelling.words, err);
    struct type type = {.id = found->id};
    if (!well_formed || !apply_numbers(&spelling, &type))
        return fail_numbers(text, type.id, err);
    *out = type;
    return true;
}
