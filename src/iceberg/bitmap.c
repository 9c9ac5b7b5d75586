#include "iceberg/bitmap.h"

#include "base/error.h"

enum {
    COOKIE_PLAIN = 12346,
    COOKIE_WITH_RUNS = 12347,
    CONTAINERS_MAX = 1 << 16,
    OFFSETS_FROM_CONTAINERS = 4, /* with runs, fewer have no table of offsets */
    ARRAY_VALUES_MAX = 4096,
    BITSET_WORDS = 1024,
};

static bool take_array(struct wire *wire, uint32_t count)
{
    for (int32_t last = -1; count > 0; count--) {
        int32_t value = wire_le16(wire);
        TRY(value > last);
        last = value;
    }
    return true;
}

static bool take_bitset(struct wire *wire, uint32_t count)
{
    for (size_t i = 0; i < BITSET_WORDS; i++)
        count -= (uint32_t)__builtin_popcountll(wire_le64(wire));
    return count == 0;
}

static bool take_runs(struct wire *wire, uint32_t count)
{
    int32_t last = -1;
    for (uint32_t runs = wire_le16(wire); runs > 0; runs--) {
        int32_t first = wire_le16(wire);
        int32_t more = wire_le16(wire);
        TRY(first > last && first + more <= UINT16_MAX);
        last = first + more;
        count -= (uint32_t)more + 1;
    }
    return count == 0;
}

static bool take_containers(struct wire *wire)
{
    uint32_t cookie = wire_le32(wire);
    bool has_runs = (cookie & UINT16_MAX) == COOKIE_WITH_RUNS;
    size_t count = has_runs ? (cookie >> 16) + 1 : wire_le32(wire);
    TRY((has_runs || cookie == COOKIE_PLAIN) && count <= CONTAINERS_MAX);
    const uint8_t *run_bits = has_runs ? wire_take(wire, (count + 7) / 8) : NULL;
    struct wire heads = wire_make(wire_bytes(wire, 4 * count));
    if (!has_runs || count >= OFFSETS_FROM_CONTAINERS)
        wire_take(wire, 4 * count);
    int32_t last_key = -1;
    for (size_t i = 0; i < count && !wire->failed; i++) {
        int32_t key = wire_le16(&heads);
        uint32_t values = wire_le16(&heads) + 1U;
        TRY(key > last_key);
        last_key = key;
        if (run_bits && run_bits[i / 8] >> i % 8 & 1)
            TRY(take_runs(wire, values));
        else
            TRY(values > ARRAY_VALUES_MAX ? take_bitset(wire, values) : take_array(wire, values));
    }
    return !wire->failed;
}

roaring_bitmap_t *bitmap_take(struct wire *wire)
{
    const uint8_t *start = wire->next;
    if (!take_containers(wire))
        return NULL;
    return roaring_bitmap_portable_deserialize_safe((const char *)start,
                                                    (size_t)(wire->next - start));
}
