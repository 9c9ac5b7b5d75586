#include "jobs/publish/digest.h"

#include <xxhash.h>

#include "iceberg/json.h"

static uint64_t mix(uint64_t digest, uint64_t more)
{
    uint8_t bytes[sizeof more];
    store_le64(bytes, more);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, digest);
}

static uint64_t digest_text(const char *text)
{
    return text ? XXH3_64bits(text, strlen(text)) : 0;
}

/* "decimal(9, 2)" is "decimal(9,2)". */
static uint64_t digest_type_name(const char *name)
{
    uint64_t digest = 0;
    for (; *name; name++)
        if (*name != ' ')
            digest = mix(digest, (uint8_t)*name);
    return digest;
}

/* The order of an object's members does not count, nor one that is null or an empty list. */
static uint64_t digest_json(const json_t *json)
{
    if (json_is_string(json))
        return digest_text(json_string_value(json));
    if (json_is_integer(json))
        return mix(1, (uint64_t)json_integer_value(json));
    uint64_t digest = json_is_true(json);
    for (size_t i = 0; i < json_array_size(json); i++)
        digest = mix(digest, digest_json(json_array_get(json, i)));
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach((json_t *)json, name, value) {
        if (json_is_string(value) && strcmp(name, "type") == 0)
            digest += mix(digest_text(name), digest_type_name(json_string_value(value)));
        else if (!json_is_null(value) && !(json_is_array(value) && json_array_size(value) == 0))
            digest += mix(digest_text(name), digest_json(value));
    }
    return digest;
}

/* Of one member of each item, or for NULL of the items, in any order. */
static uint64_t digest_set(const json_t *object, const char *list, const char *member)
{
    const json_t *items = json_object_get(object, list);
    uint64_t digest = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        digest += digest_json(member ? json_object_get(item, member) : item);
    }
    return digest;
}

uint64_t digest_layout(const json_t *layout)
{
    return digest_json(json_object_get(layout, "fields"));
}

uint64_t digest_schema(const json_t *schema)
{
    return mix(digest_layout(schema), digest_set(schema, "identifier-field-ids", NULL));
}

uint64_t digest_table(const json_t *metadata, const char *left_out)
{
    static const char *const members[] = {"table-uuid", "format-version",  "location",
                                          "refs",       "default-spec-id", "default-sort-order-id"};
    static const char *const sets[][2] = {{"snapshots", "snapshot-id"},
                                          {"snapshots", "manifest-list"},
                                          {"statistics", "statistics-path"},
                                          {"partition-statistics", "statistics-path"}};
    uint64_t digest = digest_schema(json_find(json_object_get(metadata, "schemas"), "schema-id",
                                              json_id_at(metadata, "current-schema-id")));
    for (size_t i = 0; i < ARRAY_COUNT(members); i++)
        digest = mix(digest, digest_json(json_object_get(metadata, members[i])));
    for (size_t i = 0; i < ARRAY_COUNT(sets); i++)
        digest = mix(digest, digest_set(metadata, sets[i][0], sets[i][1]));
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach(json_object_get(metadata, "properties"), name, value)
        if (strcmp(name, left_out) != 0)
            digest += mix(digest_text(name), digest_json(value));
    return digest;
}
