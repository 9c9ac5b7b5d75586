#include "jobs/flow/view/cell.h"

#include <math.h>

enum { ZERO_MARK = 128 };

static void write_integer(int128 integer, struct buffer *out)
{
    int size = 0;
    for (int128 rest = integer < 0 ? ~integer : integer; rest; rest >>= 8)
        size++;
    uint8_t *at = buffer_extend(out, 1 + (size_t)size);
    *at++ = (uint8_t)(integer < 0 ? ZERO_MARK - 1 - size : ZERO_MARK + size);
    while (size--)
        *at++ = (uint8_t)((uint128)integer >> (8 * size));
}

static int128 read_integer(struct bytes cell)
{
    uint128 bits = cell.size && cell.data[0] < ZERO_MARK ? ~(uint128)0 : 0;
    for (size_t i = 1; i < cell.size; i++)
        bits = bits << 8 | cell.data[i];
    return (int128)bits;
}

/* Its own inverse. */
static int64_t order_bits(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

void cell_write(struct type type, struct value value, struct buffer *out)
{
    switch (type.id) {
    case TYPE_STRING:
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        buffer_append(out, value.bytes.data, value.bytes.size);
        break;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        value.real = isnan(value.real) ? NAN : value.real == 0 ? 0 : value.real;
        write_integer(order_bits(value.integer), out);
        break;
    case TYPE_DECIMAL:
        write_integer(value.unscaled, out);
        break;
    default:
        write_integer(value.integer, out);
    }
}

struct value cell_read(struct type type, struct bytes cell)
{
    switch (type.id) {
    case TYPE_STRING:
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        return (struct value){.bytes = cell.size ? cell : bytes_of("")};
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return (struct value){.integer = order_bits((int64_t)read_integer(cell))};
    case TYPE_DECIMAL:
        return (struct value){.unscaled = read_integer(cell)};
    default:
        return (struct value){.integer = (int64_t)read_integer(cell)};
    }
}
