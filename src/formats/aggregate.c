#include "formats/aggregate.h"

#include <math.h>

#include "formats/number.h"

enum { EXACT_PLACES = 18, EXACT_DIGITS = 38 };

bool aggregate_is_fraction(struct bytes value)
{
    struct number number;
    return number_parse_json(value, &number) && !number.is_integer;
}

static bool fold_exactly(enum aggregate_op op, const struct number *a, const struct number *b,
                         struct buffer *out)
{
    struct type type = {.id = TYPE_DECIMAL, .precision = EXACT_DIGITS - 1, .scale = EXACT_PLACES};
    int128 left;
    int128 right;
    TRY(number_to_decimal(a, type, &left) && number_to_decimal(b, type, &right));
    bool takes_right = op == AGGREGATE_LAST || (op == AGGREGATE_MIN && right < left) ||
                       (op == AGGREGATE_MAX && right > left);
    int128 result = takes_right ? right : left + (op == AGGREGATE_SUM ? right : 0);
    size_t places = EXACT_PLACES;
    for (; places > 1 && result % 10 == 0; places--)
        result /= 10;
    number_format_decimal(result, places, out);
    return true;
}

bool aggregate_fold(enum aggregate_op op, struct bytes earlier, struct bytes later,
                    struct buffer *out)
{
    struct number a;
    struct number b;
    TRY(number_parse_json(earlier, &a) && number_parse_json(later, &b));
    if (fold_exactly(op, &a, &b, out))
        return true;
    double left;
    double right;
    TRY(number_to_real(&a, TYPE_DOUBLE, &left) && number_to_real(&b, TYPE_DOUBLE, &right));
    const double results[] = {[AGGREGATE_SUM] = left + right,
                              [AGGREGATE_MIN] = right < left ? right : left,
                              [AGGREGATE_MAX] = right > left ? right : left,
                              [AGGREGATE_FIRST] = left,
                              [AGGREGATE_LAST] = right};
    TRY(isfinite(results[op]));
    number_format_real(results[op], false, out);
    return true;
}
