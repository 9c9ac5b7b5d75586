#include "table/ledger_follow.h"

#include <stdlib.h>

#include "iceberg/bitmap.h"
#include "table/ledger_private.h"

const struct removal *ledger_equality_deletes(const struct ledger *ledger, size_t *count)
{
    *count = ledger->equality_count;
    return ledger->equality;
}

bool ledger_is_plain(const struct ledger *ledger)
{
    return ledger->equality_count == 0 && !ledger_has_pending(ledger);
}

/* Only a worker and its node see this: the state, then each file's pending deletes, all sized. */
void ledger_serialize_pending(struct ledger *ledger, struct buffer *out)
{
    struct buffer state = {0};
    ledger_serialize(ledger, &state);
    buffer_varint(out, state.size);
    buffer_append(out, state.data, state.size);
    buffer_free(&state);
    ledger_settle(ledger);
    for (size_t i = 0; i < ledger->slot_count; i++) {
        const roaring_bitmap_t *pending = ledger->slots[i].pending;
        size_t size = pending ? roaring_bitmap_portable_size_in_bytes(pending) : 0;
        buffer_varint(out, size);
        if (pending)
            roaring_bitmap_portable_serialize(pending, (char *)buffer_extend(out, size));
    }
}

bool ledger_load_pending(struct bytes state, const struct metadata *metadata, struct store *store,
                         struct ledger **out, struct error *err)
{
    struct wire wire = wire_make(state);
    TRY(ledger_load(wire_bytes(&wire, wire_varint(&wire)), metadata, store, out, err));
    struct ledger *ledger = *out;
    for (struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count; slot++) {
        struct wire bitmap = wire_make(wire_bytes(&wire, wire_varint(&wire)));
        if (bitmap.left > 0)
            slot->pending = bitmap_take(&bitmap);
        ledger->pending_bytes += bitmap_allocated(slot->pending);
    }
    return true;
}

uint32_t *ledger_renumber(struct ledger *ledger, const struct ledger *earlier)
{
    struct arena arena = {0};
    struct map by_uri = {0};
    for (struct slot *slot = earlier->slots; slot < earlier->slots + earlier->slot_count; slot++)
        map_put(&by_uri, bytes_of(ledger_uri(earlier, slot->file->name, &arena)), slot);
    uint32_t *numbers = mem_zalloc(ledger->next_file, sizeof *numbers);
    ledger->next_file = earlier->next_file;
    for (struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count; slot++) {
        const struct slot *known =
            map_get(&by_uri, bytes_of(ledger_uri(ledger, slot->file->name, &arena)));
        uint32_t number = known ? known->number : ledger->next_file++;
        numbers[slot->number] = number;
        slot->number = number;
    }
    ledger_sort_slots(ledger);
    map_free(&by_uri, NULL);
    arena_free(&arena);
    return numbers;
}

static int compare_number(const void *number, const void *slot)
{
    uint32_t left = *(const uint32_t *)number;
    uint32_t right = ((const struct slot *)slot)->number;
    return (left > right) - (left < right);
}

bool ledger_has_row(const struct ledger *ledger, struct place place)
{
    if (ledger->slot_count == 0)
        return false;
    const struct slot *slot = bsearch(&place.file, ledger->slots, ledger->slot_count,
                                      sizeof *ledger->slots, compare_number);
    for (size_t i = 0; slot && i < slot->file->part_count; i++)
        if (roaring_bitmap_contains(slot->file->parts[i]->positions, place.position))
            return false;
    return slot && !(slot->pending && roaring_bitmap_contains(slot->pending, place.position));
}

bool ledger_keep_later(struct ledger *ledger, struct place a, struct place b)
{
    int64_t first = ledger_slot(ledger, a.file)->file->sequence_number;
    int64_t second = ledger_slot(ledger, b.file)->file->sequence_number;
    bool b_stays = first != second    ? first < second
                   : a.file != b.file ? a.file < b.file
                                      : a.position < b.position;
    ledger_delete(ledger, b_stays ? a : b);
    return b_stays;
}

int64_t ledger_count_rows(struct ledger *ledger)
{
    int64_t count = 0;
    ledger_settle(ledger);
    for (const struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count;
         slot++) {
        roaring_bitmap_t *deleted = tracked_deleted(slot->file);
        if (slot->pending)
            roaring_bitmap_or_inplace(deleted, slot->pending);
        count += slot->file->row_count - (int64_t)roaring_bitmap_get_cardinality(deleted);
        roaring_bitmap_free(deleted);
    }
    return count;
}
