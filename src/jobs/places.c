#include "jobs/places.h"

#include "base/memory.h"
#include "iceberg/bitmap.h"

struct place_key {
    int32_t partition;
    uint32_t high;
};

void places_add(struct places *places, int32_t partition, int64_t offset)
{
    struct place_key key = {partition, (uint32_t)((uint64_t)offset >> 32)};
    roaring_bitmap_t *bitmap = map_get(&places->bitmaps, MAP_KEY(key));
    if (!bitmap)
        map_put(&places->bitmaps, MAP_KEY(key), bitmap = roaring_bitmap_create());
    places->count += roaring_bitmap_add_checked(bitmap, (uint32_t)offset);
}

void places_remove(struct places *places, int32_t partition, int64_t offset)
{
    struct place_key key = {partition, (uint32_t)((uint64_t)offset >> 32)};
    roaring_bitmap_t *bitmap = map_get(&places->bitmaps, MAP_KEY(key));
    if (!bitmap)
        return;
    places->count -= roaring_bitmap_remove_checked(bitmap, (uint32_t)offset);
    if (roaring_bitmap_is_empty(bitmap))
        roaring_bitmap_free(map_remove(&places->bitmaps, MAP_KEY(key)));
}

bool places_has(const struct places *places, int32_t partition, int64_t offset)
{
    struct place_key key = {partition, (uint32_t)((uint64_t)offset >> 32)};
    const roaring_bitmap_t *bitmap = map_get(&places->bitmaps, MAP_KEY(key));
    return bitmap && roaring_bitmap_contains(bitmap, (uint32_t)offset);
}

static struct place_key key_at(const struct places *places, size_t index)
{
    struct place_key key;
    memcpy(&key, places->bitmaps.entries[index].key.data, sizeof key);
    return key;
}

void places_each(const struct places *places,
                 void (*visit)(void *context, int32_t partition, int64_t offset), void *context)
{
    for (size_t i = 0; i < places->bitmaps.count; i++) {
        struct place_key key = key_at(places, i);
        roaring_uint32_iterator_t at;
        for (roaring_init_iterator(places->bitmaps.entries[i].value, &at); at.has_value;
             roaring_advance_uint32_iterator(&at))
            visit(context, key.partition, (int64_t)((uint64_t)key.high << 32 | at.current_value));
    }
}

static void free_bitmap(void *bitmap)
{
    roaring_bitmap_free(bitmap);
}

void places_free(struct places *places)
{
    map_free(&places->bitmaps, free_bitmap);
    places->count = 0;
}

json_t *places_format(const struct places *places)
{
    json_t *array = json_array();
    struct buffer bytes = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < places->bitmaps.count; i++) {
        roaring_bitmap_t *bitmap = places->bitmaps.entries[i].value;
        struct place_key key = key_at(places, i);
        bytes.size = text.size = 0;
        roaring_bitmap_run_optimize(bitmap);
        roaring_bitmap_portable_serialize(
            bitmap, (char *)buffer_extend(&bytes, roaring_bitmap_portable_size_in_bytes(bitmap)));
        buffer_base64(&text, buffer_bytes(&bytes));
        json_array_append_new(array, json_pack("[i, I, s]", key.partition, (json_int_t)key.high,
                                               buffer_string(&text)));
    }
    buffer_free(&bytes);
    buffer_free(&text);
    return array;
}

bool places_parse(struct places *places, const json_t *array, struct error *err)
{
    struct buffer bytes = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(array); i++) {
        struct place_key key = {0};
        json_int_t high = 0;
        const char *text = NULL;
        roaring_bitmap_t *bitmap = NULL;
        if (json_unpack(json_array_get(array, i), "[iIs]", &key.partition, &high, &text) == 0 &&
            buffer_from_base64(&bytes, bytes_of(text))) {
            struct wire wire = wire_make(buffer_bytes(&bytes));
            bitmap = bitmap_take(&wire);
        }
        key.high = (uint32_t)high;
        ok = bitmap || error_set(err, ERROR_CORRUPT, "a stored set of offsets is damaged");
        if (ok) {
            map_put(&places->bitmaps, MAP_KEY(key), bitmap);
            places->count += (int64_t)roaring_bitmap_get_cardinality(bitmap);
        }
    }
    buffer_free(&bytes);
    return ok;
}
