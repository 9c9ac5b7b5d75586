/* A filter starts with room for values that are all distinct, and is then halved for as long as it
 * keeps its rate. A hash picks its block by multiplication, so neighbouring blocks merge. Sizes are
 * powers of two, since Arrow reads no others. */
#include "parquet/bloom.h"

#include <math.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "parquet/thrift.h"

enum { BLOCK_WORDS = 8, BLOCK_BYTES = 32, FILTER_BYTES_MAX = 128 << 20 };

void bloom_start(struct bloom *bloom, size_t value_count, double false_positive_rate,
                 size_t bytes_max)
{
    /* The formula is for blocks that are evenly full, so it falls short. */
    double wanted_bytes =
        2 * (double)value_count / -log1p(-pow(false_positive_rate, 1.0 / BLOCK_WORDS));
    size_t size = BLOCK_BYTES;
    while ((double)size < wanted_bytes && 2 * size <= bytes_max && size < FILTER_BYTES_MAX)
        size *= 2;
    bloom->false_positive_rate = false_positive_rate;
    bloom->bits.size = 0;
    memset(buffer_extend(&bloom->bits, size), 0, size);
}

static inline void insert(struct bloom *bloom, const void *data, size_t size)
{
    static const uint32_t salts[BLOCK_WORDS] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                                0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
    uint64_t hash = XXH64(data ? data : "", size, 0); /* Empty values may have no memory. */
    size_t number = (hash >> 32) * (bloom->bits.size / BLOCK_BYTES) >> 32;
    uint32_t *block = (uint32_t *)bloom->bits.data + number * BLOCK_WORDS;
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        block[i] |= UINT32_C(1) << ((uint32_t)hash * salts[i] >> 27);
}

/* Engines hash the bits of the value that they look for, but take both zeros for equal, and all
 * NaNs. */
static void add_equal_reals(struct bloom *bloom, const struct values *values)
{
    bool is_float = values->physical.id == PHYSICAL_FLOAT;
    for (size_t i = 0; i < values->count; i++) {
        double real =
            is_float ? ((const float *)values->data)[i] : ((const double *)values->data)[i];
        if (LIKELY(real != 0 && !isnan(real)))
            continue;
        for (int sign = -1; sign <= 1; sign += 2) {
            double wide = copysign(real == 0 ? 0 : NAN, sign);
            float narrow = (float)wide;
            insert(bloom, is_float ? (const void *)&narrow : &wide, values->physical.width);
        }
    }
}

void bloom_add(struct bloom *bloom, const struct values *values)
{
    if (values->physical.width == 8) { /* A constant size makes the hash a few instructions. */
        for (size_t i = 0; i < values->count; i++)
            insert(bloom, values->data + 8 * i, 8);
    } else {
        for (size_t i = 0; i < values->count; i++)
            insert(bloom, values_bytes(values, i).data, values_bytes(values, i).size);
    }
    if (values->physical.id == PHYSICAL_FLOAT || values->physical.id == PHYSICAL_DOUBLE)
        add_equal_reals(bloom, values);
}

static double rate_if_halved(const uint32_t *words, size_t block_count)
{
    double sum = 0;
    for (size_t block = 0; block < block_count; block += 2, words += 2 * (size_t)BLOCK_WORDS) {
        uint64_t ways = 1;
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            ways *= (uint64_t)__builtin_popcount(words[i] | words[BLOCK_WORDS + i]);
        sum += (double)ways;
    }
    return sum / pow(32, BLOCK_WORDS) / ((double)block_count / 2);
}

static void shrink(struct bloom *bloom)
{
    uint32_t *words = (uint32_t *)bloom->bits.data;
    size_t count = bloom->bits.size / BLOCK_BYTES;
    for (; count > 1 && rate_if_halved(words, count) <= bloom->false_positive_rate; count /= 2)
        for (size_t block = 0; block < count / 2; block++)
            for (size_t i = 0; i < BLOCK_WORDS; i++)
                words[block * BLOCK_WORDS + i] =
                    words[2 * block * BLOCK_WORDS + i] | words[(2 * block + 1) * BLOCK_WORDS + i];
    bloom->bits.size = count * BLOCK_BYTES;
}

void bloom_finish(struct bloom *bloom, struct buffer *out)
{
    shrink(bloom);
    struct thrift header = thrift_begin(out);
    thrift_i32(&header, 1, (int64_t)bloom->bits.size);
    for (int id = 2; id <= 4; id++) { /* The first choice of algorithm, hash and compression. */
        struct thrift choice = thrift_struct(&header, id);
        thrift_empty(&choice, 1);
        thrift_end(&choice);
    }
    thrift_end(&header);
    buffer_append(out, bloom->bits.data, bloom->bits.size);
}
