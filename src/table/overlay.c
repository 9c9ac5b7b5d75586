#include "table/overlay.h"

#include <stdlib.h>

#include "base/memory.h"

enum { SLOTS_MIN = 64, KEPT_HEADER_BYTES = 8 };

void overlay_reserve(struct overlay *overlay, size_t more)
{
    struct overlay old = *overlay;
    size_t count = old.slot_count ? old.slot_count : SLOTS_MIN;
    while (count / 8 * 5 < old.key_count + more)
        count *= 2;
    if (count == old.slot_count)
        return;
    overlay->slots = mem_zalloc(count, sizeof *overlay->slots);
    overlay->slot_count = count;
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].row)
            *overlay_find(overlay, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void overlay_clear(struct overlay *overlay)
{
    if (overlay->key_count)
        memset(overlay->slots, 0, overlay->slot_count * sizeof *overlay->slots);
    overlay->key_count = 0;
    overlay->packed.size = 0;
}

void overlay_free(struct overlay *overlay)
{
    free(overlay->slots);
    buffer_free(&overlay->packed);
    *overlay = (struct overlay){0};
}

size_t overlay_allocated(const struct overlay *overlay)
{
    return overlay->slot_count * sizeof *overlay->slots + overlay->packed.capacity;
}

void overlay_keep(struct overlay *overlay, struct overlay_slot *slot, struct bytes packed,
                  uint32_t until_s)
{
    if (packed.size == 0)
        return;
    slot->packed_at = (uint32_t)overlay->packed.size + 1;
    uint8_t *header = buffer_extend(&overlay->packed, KEPT_HEADER_BYTES);
    store_le32(header, until_s);
    store_le32(header + 4, (uint32_t)packed.size);
    buffer_append(&overlay->packed, packed.data, packed.size);
}

struct bytes overlay_kept(const struct overlay *overlay, const struct overlay_slot *slot,
                          uint32_t *until_s)
{
    *until_s = 0;
    if (slot->packed_at == 0)
        return bytes_make(NULL, 0);
    const uint8_t *header = overlay->packed.data + slot->packed_at - 1;
    *until_s = load_le32(header);
    return bytes_make(header + KEPT_HEADER_BYTES, load_le32(header + 4));
}
