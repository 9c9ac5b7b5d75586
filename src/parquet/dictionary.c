#include "parquet/dictionary.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    /* Values between two looks at the dictionary's size. */
    STEP_VALUES = 512,
    /* A sparse table makes the first probe nearly always the last, which branch prediction needs
     * more than the cache needs a small one. */
    SLOTS_PER_ENTRY = 4,
    SLOT_BITS_MIN = 6,
    SLOT_BITS_STEP = 3,
    SLOT_BITS_MAX = 18,
    /* Only values made to collide need more. They lose their dictionary, not the node's time. */
    PROBES_MAX = 64,
    ENTRY_ROOM = DICTIONARY_ENTRIES_MAX + STEP_VALUES,
    SHORT_BYTES = 16,
};

#define MIX_A UINT64_C(0x9e3779b97f4a7c15)
#define MIX_B UINT64_C(0xd1b54a32d192ed03)

bool dictionary_suits(struct physical physical)
{
    /* Iceberg's Java writer gives fixed-size values none, so readers see little of that. */
    return physical.id != PHYSICAL_BOOLEAN && physical.id != PHYSICAL_FIXED;
}

static inline uint64_t fold(uint64_t a, uint64_t b)
{
    uint128 product = (uint128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline size_t first_slot(uint64_t key, unsigned slot_bits)
{
    return (key ^ key >> 32) * MIX_A >> (64 - slot_bits);
}

/* Makes sure that the table stays sparse with `more` entries added. */
static void reserve_slots(struct dictionary *dictionary, size_t more)
{
    unsigned bits = MAX(dictionary->slot_bits, SLOT_BITS_MIN);
    while (bits < SLOT_BITS_MAX && (size_t)1 << bits < (dictionary->count + more) * SLOTS_PER_ENTRY)
        bits = MIN(bits + SLOT_BITS_STEP, SLOT_BITS_MAX);
    if (bits == dictionary->slot_bits)
        return;
    dictionary->slot_bits = bits;
    size_t mask = ((size_t)1 << bits) - 1;
    memset(dictionary->slots, 0, sizeof *dictionary->slots << bits);
    for (size_t entry = 0; entry < dictionary->count; entry++) {
        size_t slot = first_slot(dictionary->keys[entry], bits);
        while (dictionary->slots[slot])
            slot = (slot + 1) & mask;
        dictionary->slots[slot] = (uint16_t)(entry + 1);
    }
}

void dictionary_start(struct dictionary *dictionary, struct physical physical, size_t value_total,
                      size_t bytes_max)
{
    if (!dictionary->slots) {
        dictionary->slots = mem_alloc(sizeof *dictionary->slots << SLOT_BITS_MAX);
        dictionary->keys = mem_alloc(ENTRY_ROOM * sizeof *dictionary->keys);
        dictionary->offsets = mem_zalloc(ENTRY_ROOM + 1, sizeof *dictionary->offsets);
    }
    dictionary->physical = physical;
    dictionary->value_total = value_total;
    dictionary->value_count = 0;
    dictionary->bytes_max = bytes_max;
    dictionary->count = 0;
    dictionary->slot_bits = 0;
    dictionary->data.size = 0;
    buffer_reserve(&dictionary->data, 1);
}

void dictionary_free(struct dictionary *dictionary)
{
    free(dictionary->slots);
    free(dictionary->keys);
    free(dictionary->offsets);
    buffer_free(&dictionary->data);
    *dictionary = (struct dictionary){0};
}

struct values dictionary_entries(const struct dictionary *dictionary)
{
    return (struct values){dictionary->physical, dictionary->count, dictionary->data.data,
                           dictionary->physical.width ? NULL : dictionary->offsets};
}

/* The bytes at `data`, of which only `size` count. Reads 8 whatever the size. */
static inline uint64_t load_masked(const uint8_t *data, size_t size)
{
    static const uint64_t masks[] = {0,          0xff,         0xffff,         0xffffff,
                                     0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
                                     UINT64_MAX};
    return load_le64(data) & masks[MIN(size, 8)];
}

static inline uint64_t hash_block(const uint8_t *block, uint64_t hash)
{
    return fold(load_le64(block) ^ MIX_A, load_le64(block + 8) ^ hash);
}

/* Up to 7 bytes are their own key, with their size above them. Longer values get a hash whose top
 * bit is set, so the two never meet. */
static inline uint64_t key_of_bytes(struct bytes value)
{
    if (value.size < 8)
        return load_masked(value.data, value.size) | (uint64_t)value.size << 56;
    const uint8_t *end = value.data + value.size;
    uint64_t hash = MIX_B + value.size;
    if (value.size <= SHORT_BYTES)
        return fold(load_le64(value.data) ^ MIX_A, load_le64(end - 8) ^ hash) | UINT64_C(1) << 63;
    for (const uint8_t *at = value.data; at + SHORT_BYTES < end; at += SHORT_BYTES)
        hash = hash_block(at, hash);
    return hash_block(end - SHORT_BYTES, hash) | UINT64_C(1) << 63;
}

/* For an entry whose key is the value's. */
static inline bool entry_holds(const struct dictionary *dictionary, size_t entry,
                               struct bytes value)
{
    if (value.size < 8)
        return true;
    const uint8_t *held = dictionary->data.data + dictionary->offsets[entry];
    if (dictionary->offsets[entry + 1] - dictionary->offsets[entry] != value.size)
        return false;
    if (value.size > SHORT_BYTES)
        return memcmp(held, value.data, value.size) == 0;
    return load_le64(held) == load_le64(value.data) &&
           load_le64(held + value.size - 8) == load_le64(value.data + value.size - 8);
}

/* The whole search, for a value that is not in its first slot. Returns its entry plus one, or 0 to
 * give up. A number's `value` gives only its size. */
static __attribute__((noinline)) size_t find_or_add(struct dictionary *dictionary, uint64_t key,
                                                    struct bytes value)
{
    size_t mask = ((size_t)1 << dictionary->slot_bits) - 1;
    size_t slot = first_slot(key, dictionary->slot_bits);
    for (size_t probes = 0; dictionary->slots[slot]; slot = (slot + 1) & mask) {
        size_t entry = dictionary->slots[slot] - 1;
        if (dictionary->keys[entry] == key &&
            (dictionary->physical.width || entry_holds(dictionary, entry, value)))
            return entry + 1;
        if (++probes == PROBES_MAX)
            return 0;
    }
    if (dictionary->data.size + value.size > dictionary->bytes_max)
        return 0;
    uint8_t *copy = buffer_extend(&dictionary->data, value.size);
    if (dictionary->physical.width)
        store_le64(copy, key);
    else
        values_copy_bytes(copy, value);
    dictionary->keys[dictionary->count++] = key;
    dictionary->offsets[dictionary->count] = (uint32_t)dictionary->data.size;
    dictionary->slots[slot] = (uint16_t)dictionary->count;
    return dictionary->count;
}

/* Inlined, so that each `width` gets a loop of its own. 0 is for byte arrays. */
static inline __attribute__((always_inline)) bool encode_each(struct dictionary *dictionary,
                                                              const struct values *values,
                                                              size_t width, uint16_t *indexes)
{
    const uint16_t *slots = dictionary->slots;
    const uint64_t *keys = dictionary->keys;
    const unsigned slot_bits = dictionary->slot_bits;
    const uint8_t *data = values->data;
    const uint32_t *offsets = values->offsets;
    for (size_t i = 0, count = values->count; i < count; i++) {
        struct bytes value = width ? bytes_make(data + i * width, width)
                                   : bytes_make(data + offsets[i], offsets[i + 1] - offsets[i]);
        uint64_t key = width == 8   ? load_le64(value.data)
                       : width == 4 ? load_le32(value.data)
                                    : key_of_bytes(value);
        size_t found = slots[first_slot(key, slot_bits)];
        if (UNLIKELY(!found || keys[found - 1] != key ||
                     !(width || entry_holds(dictionary, found - 1, value)))) {
            found = find_or_add(dictionary, key, value);
            TRY(found);
        }
        indexes[i] = (uint16_t)(found - 1);
    }
    return true;
}

static bool encode_values(struct dictionary *dictionary, const struct values *values,
                          uint16_t *indexes)
{
    if (values->offsets)
        return encode_each(dictionary, values, 0, indexes);
    if (values->physical.width == 8)
        return encode_each(dictionary, values, 8, indexes);
    return encode_each(dictionary, values, 4, indexes);
}

/* Bytes that equal themselves one value further on repeat that value. */
static bool is_constant(const struct values *values)
{
    struct bytes first = values_bytes(values, 0);
    if (values->offsets) {
        if (values->offsets[values->count] - values->offsets[0] != first.size * values->count)
            return false;
        uint32_t difference = 0;
        for (size_t i = 0; i < values->count; i++)
            difference |= (values->offsets[i + 1] - values->offsets[i]) ^ (uint32_t)first.size;
        if (difference)
            return false;
    }
    return memcmp(first.data, first.data + first.size, first.size * (values->count - 1)) == 0;
}

static bool encode_step(struct dictionary *dictionary, struct values step, uint16_t *indexes)
{
    size_t count = step.count;
    if (is_constant(&step))
        step.count = 1;
    reserve_slots(dictionary, step.count);
    TRY(encode_values(dictionary, &step, indexes));
    for (size_t i = step.count; i < count; i++)
        indexes[i] = indexes[0];
    dictionary->value_count += count;
    return true;
}

/* A dictionary pays while it fits, and has at most one entry for two values. If the chunk drew
 * evenly from that many values, n draws would show limit * (1 - e^(-n / limit)) of them. Having
 * more than that gives a column away within a step or two, before much work is lost. */
static bool is_on_course(const struct dictionary *dictionary)
{
    size_t entry_bytes = dictionary->data.size / dictionary->count + 1;
    size_t limit = MIN(dictionary->bytes_max / entry_bytes, dictionary->value_total / 2);
    limit = MIN(limit, DICTIONARY_ENTRIES_MAX);
    if (dictionary->count > limit)
        return false;
    if (dictionary->value_count == dictionary->value_total || dictionary->value_count < STEP_VALUES)
        return true;
    double expected = -(double)limit * expm1(-(double)dictionary->value_count / (double)limit);
    return (double)dictionary->count <= expected + 1;
}

bool dictionary_encode(struct dictionary *dictionary, const struct values *values,
                       uint16_t *indexes)
{
    size_t count_before = dictionary->count;
    for (size_t at = 0; at < values->count; at += STEP_VALUES) {
        struct values step = *values;
        step.count = MIN(values->count - at, STEP_VALUES);
        if (step.offsets)
            step.offsets += at;
        else
            step.data += at * step.physical.width;
        if (!encode_step(dictionary, step, indexes + at) || !is_on_course(dictionary)) {
            dictionary->count = count_before;
            return false;
        }
    }
    return true;
}
