/* The encoding is a series of runs, each after a varint:
 *
 *   count << 1        then one number, little-endian, in whole bytes
 *   groups << 1 | 1   then that many groups of 8 numbers, packed from the lowest bit up */
#include "parquet/rle.h"

enum {
    GROUP = 8,
    /* A one-byte varint can be filled in afterwards. Readers unpack 32 numbers at a time, and any
     * rest one by one. */
    GROUPS_MAX = 60,
    /* A run takes about this much, counting the varint of the packed groups that it cuts. */
    RUN_COST_BITS = 32,
};

#define EACH_LANE UINT64_C(0x0001000100010001)

void rle_encode_run(uint16_t number, size_t count, unsigned width, struct buffer *out)
{
    buffer_varint(out, count << 1);
    store_le16(buffer_reserve(out, 2), number);
    out->size += (width + 7) / 8;
}

/* Closes the gaps between four 16-bit lanes. */
static inline uint64_t pack_lanes(uint64_t lanes, unsigned width)
{
    const uint64_t even = UINT64_C(0x0000ffff0000ffff);
    uint64_t pairs = (lanes & even) | (lanes & ~even) >> (16 - width);
    return (pairs & UINT32_MAX) | (pairs >> 32) << 2 * width;
}

/* Fills `width` bytes, and may write over 16. */
static inline void pack_group(const uint16_t *numbers, unsigned width, uint8_t *out)
{
    uint64_t low = pack_lanes(load_le64(numbers), width);
    uint64_t high = pack_lanes(load_le64(numbers + 4), width);
    store_le64(out, low | high << (4 * width - 1) << 1);
    store_le64(out + 8, high >> (64 - 4 * width));
}

/* Whether the first `size` numbers, a multiple of GROUP, are the same. */
static inline bool starts_run(const uint16_t *numbers, size_t size)
{
    uint64_t lanes = numbers[0] * EACH_LANE;
    uint64_t difference = 0;
    for (size_t i = 0; i < size; i += GROUP)
        difference |= (load_le64(numbers + i) ^ lanes) | (load_le64(numbers + i + 4) ^ lanes);
    return difference == 0;
}

static size_t measure_run(const uint16_t *numbers, size_t count)
{
    uint64_t lanes = numbers[0] * EACH_LANE;
    size_t size = 0;
    while (size + 4 <= count && load_le64(numbers + size) == lanes)
        size += 4;
    while (size < count && numbers[size] == numbers[0])
        size++;
    return size;
}

/* Packs groups until a run of `run_min` starts. Returns the numbers that it took. */
static size_t pack_groups(const uint16_t *numbers, size_t count, unsigned width, size_t run_min,
                          struct buffer *out)
{
    uint8_t *header = buffer_reserve(out, 1 + GROUPS_MAX * width);
    uint8_t *at = header + 1;
    size_t taken = 0;
    do {
        if (LIKELY(count - taken >= GROUP)) {
            pack_group(numbers + taken, width, at);
        } else {
            uint16_t padded[GROUP] = {0};
            memcpy(padded, numbers + taken, (count - taken) * sizeof *numbers);
            pack_group(padded, width, at);
        }
        at += width;
        taken += GROUP;
    } while (taken < count && taken < GROUPS_MAX * GROUP &&
             !(count - taken >= run_min && starts_run(numbers + taken, run_min)));
    *header = (uint8_t)(taken / GROUP << 1 | 1);
    out->size += (size_t)(at - header);
    return taken;
}

void rle_encode(const uint16_t *numbers, size_t count, unsigned width, struct buffer *out)
{
    size_t run_min = (RUN_COST_BITS / width + GROUP - 1) / GROUP * GROUP;
    for (size_t at = 0; at < count;) {
        size_t run = measure_run(numbers + at, count - at);
        if (run >= run_min || run == count - at) {
            rle_encode_run(numbers[at], run, width, out);
            at += run;
        } else {
            at += pack_groups(numbers + at, count - at, width, run_min, out);
        }
    }
}
