#include "stream/aborted.h"

#include <stdlib.h>

#include "base/memory.h"

void aborted_add(struct aborted *aborted, struct aborted_item item)
{
    *ARRAY_PUSH(aborted->items, aborted->count) = item;
}

static size_t first_ending_from(const struct aborted *aborted, int64_t offset)
{
    size_t low = 0;
    for (size_t high = aborted->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (aborted->items[middle].range.last_offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void aborted_list(const struct aborted *aborted, int64_t from, int64_t to,
                  struct stream_aborted **out, size_t *count)
{
    for (size_t i = first_ending_from(aborted, from); i < aborted->count; i++) {
        const struct aborted_item *item = &aborted->items[i];
        if (item->range.first_offset < to)
            *ARRAY_PUSH(*out, *count) = item->range;
        if (item->stable_offset >= to)
            break;
    }
}

void aborted_trim(struct aborted *aborted, int64_t offset)
{
    size_t gone = first_ending_from(aborted, offset);
    if (gone == 0)
        return;
    aborted->count -= gone;
    memmove(aborted->items, aborted->items + gone, aborted->count * sizeof *aborted->items);
    if (aborted->count == 0)
        aborted_free(aborted);
}

/* A count (4), then for each: producer id, first offset, last offset, stable offset (8 each). */
void aborted_encode(const struct aborted *aborted, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)aborted->count);
    for (size_t i = 0; i < aborted->count; i++) {
        const struct aborted_item *item = &aborted->items[i];
        store_le64(buffer_extend(out, 8), (uint64_t)item->range.producer_id);
        store_le64(buffer_extend(out, 8), (uint64_t)item->range.first_offset);
        store_le64(buffer_extend(out, 8), (uint64_t)item->range.last_offset);
        store_le64(buffer_extend(out, 8), (uint64_t)item->stable_offset);
    }
}

void aborted_decode(struct aborted *aborted, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct aborted_item item = {.range.producer_id = (int64_t)wire_le64(wire)};
        item.range.first_offset = (int64_t)wire_le64(wire);
        item.range.last_offset = (int64_t)wire_le64(wire);
        item.stable_offset = (int64_t)wire_le64(wire);
        aborted_add(aborted, item);
    }
}

void aborted_free(struct aborted *aborted)
{
    free(aborted->items);
    *aborted = (struct aborted){0};
}
