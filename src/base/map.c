#include "base/map.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <xxhash.h>

#include "base/memory.h"

/* Clients choose the keys, so they must not be able to predict the hash. */
static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
    const void *random = (const void *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
    seed = XXH3_64bits(random, 16);
}

static uint64_t hash_of(struct bytes key)
{
    return XXH3_64bits_withSeed(key.data, key.size, seed);
}

/* The slot that holds the key, or the empty one where it would go. */
static size_t find_slot(const struct map *map, struct bytes key, uint64_t hash)
{
    size_t mask = map->slot_count - 1;
    size_t slot = hash & mask;
    for (; map->slots[slot]; slot = (slot + 1) & mask) {
        const struct map_entry *entry = &map->entries[map->slots[slot] - 1];
        if (entry->hash == hash && bytes_equal(entry->key, key))
            break;
    }
    return slot;
}

static void grow(struct map *map)
{
    assert(map->slot_count < UINT32_MAX);
    map->slot_count = map->slot_count ? map->slot_count * 2 : 8;
    free(map->slots);
    map->slots = mem_zalloc(map->slot_count, sizeof *map->slots);
    map->entries = mem_resize(map->entries, map->slot_count / 2, sizeof *map->entries);
    for (size_t i = 0; i < map->count; i++)
        map->slots[find_slot(map, map->entries[i].key, map->entries[i].hash)] = (uint32_t)i + 1;
}

void *map_get(const struct map *map, struct bytes key)
{
    if (map->count == 0)
        return NULL;
    uint32_t index = map->slots[find_slot(map, key, hash_of(key))];
    return index ? map->entries[index - 1].value : NULL;
}

void *map_put(struct map *map, struct bytes key, void *value)
{
    assert(value);
    if (map->count == map->slot_count / 2)
        grow(map);
    uint64_t hash = hash_of(key);
    uint32_t *slot = &map->slots[find_slot(map, key, hash)];
    if (*slot) {
        void *old = map->entries[*slot - 1].value;
        map->entries[*slot - 1].value = value;
        return old;
    }
    struct bytes copy = bytes_make(mem_copy(key.data, key.size), key.size);
    map->entries[map->count++] = (struct map_entry){copy, value, hash};
    *slot = (uint32_t)map->count;
    return NULL;
}

/* Empties a slot, and pulls back the later entries that probed past it. */
static void close_gap(struct map *map, size_t gap)
{
    size_t mask = map->slot_count - 1;
    for (size_t slot = (gap + 1) & mask; map->slots[slot]; slot = (slot + 1) & mask) {
        size_t home = map->entries[map->slots[slot] - 1].hash & mask;
        if (((slot - home) & mask) >= ((slot - gap) & mask)) {
            map->slots[gap] = map->slots[slot];
            gap = slot;
        }
    }
    map->slots[gap] = 0;
}

void *map_remove(struct map *map, struct bytes key)
{
    if (map->count == 0)
        return NULL;
    size_t slot = find_slot(map, key, hash_of(key));
    uint32_t index = map->slots[slot];
    if (!index)
        return NULL;
    struct map_entry removed = map->entries[index - 1];
    close_gap(map, slot);
    if (index != map->count) {
        struct map_entry last = map->entries[map->count - 1];
        map->slots[find_slot(map, last.key, last.hash)] = index;
        map->entries[index - 1] = last;
    }
    map->count--;
    free((void *)removed.key.data);
    return removed.value;
}

void map_free(struct map *map, void (*free_value)(void *value))
{
    for (size_t i = 0; i < map->count; i++) {
        free((void *)map->entries[i].key.data);
        if (free_value)
            free_value(map->entries[i].value);
    }
    free(map->entries);
    free(map->slots);
    *map = (struct map){0};
}
