#include "formats/tally.h"

#include <stdlib.h>

#include "base/memory.h"

void tally_add(struct tally *tally, struct bytes name, uint64_t count)
{
    uint64_t *total = map_get(&tally->counts, name);
    if (!total) {
        total = mem_zalloc(1, sizeof *total);
        map_put(&tally->counts, name, total);
    }
    *total += count;
}

void tally_add_all(struct tally *tally, const struct tally *more)
{
    for (size_t i = 0; i < more->counts.count; i++) {
        const struct map_entry *entry = &more->counts.entries[i];
        tally_add(tally, entry->key, *(const uint64_t *)entry->value);
    }
}

void tally_free(struct tally *tally)
{
    map_free(&tally->counts, free);
}

json_t *tally_to_json(const struct tally *tally)
{
    json_t *object = json_object();
    for (size_t i = 0; i < tally->counts.count; i++) {
        const struct map_entry *entry = &tally->counts.entries[i];
        json_object_set_new(object, (const char *)entry->key.data,
                            json_integer((json_int_t) * (const uint64_t *)entry->value));
    }
    return object;
}

void tally_add_json(struct tally *tally, const json_t *object)
{
    const char *name;
    json_t *count;
    json_object_foreach((json_t *)object, name, count)
        tally_add(tally, bytes_of(name), (uint64_t)json_integer_value(count));
}

void mishaps_add(struct mishaps *mishaps, const struct mishaps *more)
{
    mishaps->raw_rows += more->raw_rows;
    tally_add_all(&mishaps->rescued, &more->rescued);
    tally_add_all(&mishaps->fractions, &more->fractions);
    tally_add_all(&mishaps->dead_letters, &more->dead_letters);
}

void mishaps_free(struct mishaps *mishaps)
{
    mishaps->raw_rows = 0;
    tally_free(&mishaps->rescued);
    tally_free(&mishaps->fractions);
    tally_free(&mishaps->dead_letters);
}

void mishaps_to_json(const struct mishaps *mishaps, json_t *object)
{
    json_object_set_new(object, "raw_rows", json_integer((json_int_t)mishaps->raw_rows));
    json_object_set_new(object, "rescued", tally_to_json(&mishaps->rescued));
    json_object_set_new(object, "dead_letters", tally_to_json(&mishaps->dead_letters));
    if (mishaps->fractions.counts.count > 0)
        json_object_set_new(object, "fractions", tally_to_json(&mishaps->fractions));
}

void mishaps_add_json(struct mishaps *mishaps, const json_t *object)
{
    mishaps->raw_rows += (uint64_t)json_integer_value(json_object_get(object, "raw_rows"));
    tally_add_json(&mishaps->rescued, json_object_get(object, "rescued"));
    tally_add_json(&mishaps->dead_letters, json_object_get(object, "dead_letters"));
    tally_add_json(&mishaps->fractions, json_object_get(object, "fractions"));
}
