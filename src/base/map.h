/* map.h: a hash map from bytes to pointers. `{0}` is an empty map. One thread at a time.
 *
 * Keys are copied; values are the caller's and are never NULL. Iteration order depends only on the
 * calls made, never on the hash seed, so a simulation replays. */
#pragma once

#include "base/bytes.h"

struct map_entry {
    struct bytes key; /* has a NUL after it */
    void *value;
    uint64_t hash;
};

/* Iterate over `entries[0..count)`. A removal moves the last entry into the gap, so go backwards
 * to remove while iterating. */
struct map {
    struct map_entry *entries;
    size_t count;
    uint32_t *slots; /* an entry's index plus one, or 0 */
    size_t slot_count;
};

void *map_get(const struct map *map, struct bytes key);
/* Returns the value that it replaced, or NULL. */
void *map_put(struct map *map, struct bytes key, void *value);
/* Returns the value that it removed, or NULL. */
void *map_remove(struct map *map, struct bytes key);
/* Empties the map, passing each value to `free_value` unless that is NULL. */
void map_free(struct map *map, void (*free_value)(void *value));

/* The key for a variable that holds an id. */
#define MAP_KEY(variable) bytes_make(&(variable), sizeof(variable))
