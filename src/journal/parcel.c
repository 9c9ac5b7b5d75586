#include "journal/parcel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "journal/format.h"
#include "storage/store.h"

#define PARCEL_MAGIC "TRNO"
#define PARCEL_SUFFIX ".log"
#define RESTORE_HINT                                                                               \
    "Restore the object from a copy. Or delete its records, or lower retention.ms, to read on "    \
    "after them."
enum { PARCEL_VERSION = 1, ITEM_BYTES = 24 + KEY_BYTES, INDEX_FIXED_BYTES = 20, ID_DIGITS = 16 };

char *parcel_uri(const struct store *store, const struct parcel *parcel)
{
    return mem_printf("%s/" OFFLOAD_AREA "/%" PRIu64 "/%016" PRIx64 "-%016" PRIx64 PARCEL_SUFFIX,
                      store_root(store), parcel->topic_id, parcel->start.opaque, parcel->tag);
}

bool parcel_parse_uri(const char *uri, struct parcel *out)
{
    static const char digits[] = "0123456789abcdef";
    const char *slash = strrchr(uri, '/');
    const char *folder = slash ? memrchr(uri, '/', (size_t)(slash - uri)) : NULL;
    TRY(folder && strspn(slash + 1, digits) == ID_DIGITS && slash[1 + ID_DIGITS] == '-');
    const char *tag = slash + 2 + ID_DIGITS;
    TRY(strspn(tag, digits) == ID_DIGITS && strcmp(tag + ID_DIGITS, PARCEL_SUFFIX) == 0);
    *out = (struct parcel){.topic_id = strtoull(folder + 1, NULL, 10),
                           .start = {strtoull(slash + 1, NULL, 16)},
                           .tag = strtoull(tag, NULL, 16)};
    return true;
}

bool parcel_damaged(const struct store *store, const struct parcel *parcel, uint64_t offset,
                    struct error *err)
{
    error_format(err, ERROR_CORRUPT, "it is damaged at offset %" PRIu64, offset);
    return parcel_unreadable(store, parcel, err);
}

bool parcel_unreadable(const struct store *store, const struct parcel *parcel, struct error *err)
{
    if (err->code == ERROR_NOT_FOUND)
        error_format(err, ERROR_CORRUPT, "it is missing");
    if (err->code == ERROR_UNSUPPORTED)
        error_format_hint(err, "Run the newer tarn that wrote it.");
    else if (err->code == ERROR_CORRUPT)
        error_format_hint(err, RESTORE_HINT);
    else
        return error_wrap(err, "cannot read offloaded records");
    char *uri = parcel_uri(store, parcel);
    error_format_context(err, "offloaded object \"%s\"", uri);
    free(uri);
    return false;
}

bool parcel_may_hold(const struct parcel *parcel, int32_t partition)
{
    uint8_t bit = (uint8_t)partition;
    return partition == JOURNAL_ANY_PARTITION || parcel->partitions[bit / 8] >> bit % 8 & 1;
}

void parcel_note(struct parcel *parcel, const struct parcel_item *item)
{
    if (parcel->item_count++ == 0) {
        parcel->start.opaque = item->position;
        parcel->first_ms = parcel->last_ms = item->append_ms;
        parcel->time_max_ms = INT64_MIN;
    }
    uint8_t bit = (uint8_t)item->key.partition;
    parcel->partitions[bit / 8] |= (uint8_t)(1U << bit % 8);
    parcel->end = parcel_item_end(item);
    parcel->size += item->size;
    parcel->first_ms = MIN(parcel->first_ms, item->append_ms);
    parcel->last_ms = MAX(parcel->last_ms, item->append_ms);
    parcel->time_max_ms = MAX(parcel->time_max_ms, item->key.time_ms);
}

void parcel_encode_index(const struct parcel *parcel, const struct parcel_item *items,
                         struct buffer *out)
{
    envelope_begin(out, PARCEL_MAGIC, PARCEL_VERSION);
    store_le64(buffer_extend(out, 8), parcel->topic_id);
    for (const struct parcel_item *item = items; item < items + parcel->item_count; item++) {
        uint8_t *at = buffer_extend(out, ITEM_BYTES);
        store_le64(at, item->position);
        store_le32(at + 8, item->offset);
        store_le32(at + 12, item->size);
        store_le64(at + 16, (uint64_t)item->append_ms);
        key_store(at + 24, &item->key);
    }
    envelope_finish(out);
    uint32_t size = (uint32_t)out->size;
    store_le32(buffer_extend(out, 4), size);
}

/* False unless they are this very parcel's. */
static bool decode_items(const struct parcel *parcel, struct bytes contents,
                         struct parcel_item *items)
{
    TRY(load_le64(contents.data) == parcel->topic_id);
    const uint8_t *at = contents.data + 8;
    for (size_t i = 0; i < parcel->item_count; i++, at += ITEM_BYTES) {
        items[i] = (struct parcel_item){load_le64(at), load_le32(at + 8), load_le32(at + 12),
                                        (int64_t)load_le64(at + 16), key_load(at + 24)};
        TRY((uint64_t)items[i].offset + items[i].size <= parcel->size);
    }
    return items[0].position == parcel->start.opaque &&
           parcel_item_end(&items[parcel->item_count - 1]).opaque == parcel->end.opaque;
}

bool parcel_load_index(struct store *store, const struct parcel *parcel, struct parcel_item **out,
                       struct error *err)
{
    char *uri = parcel_uri(store, parcel);
    size_t size = INDEX_FIXED_BYTES + (size_t)parcel->item_count * ITEM_BYTES;
    struct store_range range = {uri, parcel->size, size, mem_alloc(size)};
    struct parcel_item *items = mem_resize(NULL, parcel->item_count, sizeof *items);
    struct bytes contents;
    bool ok =
        store_read(store, &range, 1, err) &&
        envelope_open(bytes_make(range.out, size), PARCEL_MAGIC, PARCEL_VERSION, &contents, err) &&
        (decode_items(parcel, contents, items) ||
         error_set(err, ERROR_CORRUPT, "its index is another object's"));
    free(range.out);
    free(uri);
    if (!ok) {
        free(items);
        return parcel_unreadable(store, parcel, err);
    }
    *out = items;
    return true;
}

void parcel_encode_summary(const struct parcel *parcel, struct buffer *out)
{
    store_le64(buffer_extend(out, 8), parcel->tag);
    store_le64(buffer_extend(out, 8), parcel->start.opaque);
    store_le64(buffer_extend(out, 8), parcel->end.opaque);
    store_le32(buffer_extend(out, 4), parcel->size);
    store_le32(buffer_extend(out, 4), parcel->item_count);
    store_le64(buffer_extend(out, 8), (uint64_t)parcel->first_ms);
    store_le64(buffer_extend(out, 8), (uint64_t)parcel->last_ms);
    store_le64(buffer_extend(out, 8), (uint64_t)parcel->time_max_ms);
    buffer_append(out, parcel->partitions, PARCEL_MASK_BYTES);
}

struct parcel *parcel_decode_summary(uint64_t topic_id, struct wire *wire)
{
    struct parcel *parcel = mem_zalloc(1, sizeof *parcel);
    parcel->topic_id = topic_id;
    parcel->tag = wire_le64(wire);
    parcel->start.opaque = wire_le64(wire);
    parcel->end.opaque = wire_le64(wire);
    parcel->size = wire_le32(wire);
    parcel->item_count = wire_le32(wire);
    parcel->first_ms = (int64_t)wire_le64(wire);
    parcel->last_ms = (int64_t)wire_le64(wire);
    parcel->time_max_ms = (int64_t)wire_le64(wire);
    const uint8_t *mask = wire_take(wire, PARCEL_MASK_BYTES);
    if (mask)
        memcpy(parcel->partitions, mask, PARCEL_MASK_BYTES);
    if (parcel->item_count == 0 || parcel->item_count > PARCEL_ITEMS_MAX)
        wire_fail(wire);
    return parcel;
}
