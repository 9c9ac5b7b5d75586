#include "parquet/format.h"

#include <assert.h>

#include "columns/value.h"

enum { DECIMAL_INT32_DIGITS_MAX = 9, DECIMAL_INT64_DIGITS_MAX = 18 };

static struct physical physical_of_decimal(unsigned precision)
{
    if (precision <= DECIMAL_INT32_DIGITS_MAX)
        return (struct physical){PHYSICAL_INT32, 4};
    if (precision <= DECIMAL_INT64_DIGITS_MAX)
        return (struct physical){PHYSICAL_INT64, 8};
    uint128 limit = 1;
    while (precision--)
        limit *= 10;
    uint32_t width = 9;
    while ((limit - 1) >> (8 * width - 1))
        width++;
    return (struct physical){PHYSICAL_FIXED, width};
}

struct physical physical_of(struct type type)
{
    assert(!type_is_nested(type));
    switch (type.id) {
    case TYPE_BOOLEAN:
        return (struct physical){PHYSICAL_BOOLEAN, 1};
    case TYPE_INT:
    case TYPE_DATE:
        return (struct physical){PHYSICAL_INT32, 4};
    case TYPE_FLOAT:
        return (struct physical){PHYSICAL_FLOAT, 4};
    case TYPE_DOUBLE:
        return (struct physical){PHYSICAL_DOUBLE, 8};
    case TYPE_DECIMAL:
        return physical_of_decimal(type.precision);
    case TYPE_STRING:
    case TYPE_BINARY:
        return (struct physical){PHYSICAL_BYTE_ARRAY, 0};
    case TYPE_UUID:
        return (struct physical){PHYSICAL_FIXED, 16};
    case TYPE_FIXED:
        return (struct physical){PHYSICAL_FIXED, type.length};
    default:
        return (struct physical){PHYSICAL_INT64, 8};
    }
}
