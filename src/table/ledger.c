/* A ledger's data files by number, and the deletes that are pending. */
#include <assert.h>
#include <stdlib.h>

#include "table/ledger_private.h"

enum {
    PENDING_FILE_BYTES = 256,
    /* Roaring takes 2 bytes for a position, in arrays with room to grow, until one row in 16 is
     * there. From then on it takes a bit for each row. */
    PENDING_POSITION_BYTES = 3,
    DENSE_ROWS_PER_POSITION = 16,
};

struct ledger *ledger_new(void)
{
    struct ledger *ledger = mem_zalloc(1, sizeof *ledger);
    ledger->snapshot_id = -1;
    ledger->next_file = PLACE_DELETED + 1;
    return ledger;
}

static void forget_pending(struct ledger *ledger)
{
    for (struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count; slot++) {
        if (slot->pending)
            roaring_bitmap_free(slot->pending);
        slot->pending = NULL;
        slot->pending_count = 0;
    }
    ledger->pending_bytes = 0;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    ledger_rollback(ledger, NULL);
    for (size_t i = 0; i < ledger->slot_count; i++)
        tracked_release(ledger->slots[i].file);
    free(ledger->slots);
    free(ledger->location);
    free(ledger);
}

void ledger_add_slot(struct ledger *ledger, uint32_t number, struct tracked *file)
{
    *ARRAY_PUSH(ledger->slots, ledger->slot_count) = (struct slot){.number = number, .file = file};
}

struct slot *ledger_slot(const struct ledger *ledger, uint32_t number)
{
    /* No branch on the comparison, which random places would mispredict. */
    struct slot *slot = ledger->slots;
    for (size_t left = ledger->slot_count; left > 1; left -= left / 2)
        slot += slot[left / 2].number <= number ? left / 2 : 0;
    assert(slot && slot->number == number);
    return slot;
}

void ledger_measure(struct ledger *ledger)
{
    ledger->committed_bytes = ledger->slot_count * sizeof *ledger->slots;
    for (size_t i = 0; i < ledger->slot_count; i++)
        ledger->committed_bytes += tracked_allocated(ledger->slots[i].file);
}

size_t ledger_allocated(const struct ledger *ledger)
{
    return sizeof *ledger + ledger->committed_bytes + ledger->pending_bytes +
           ledger->tail.allocated;
}

uint32_t ledger_next_file(const struct ledger *ledger)
{
    return ledger->next_file;
}

int64_t ledger_row_id(const struct ledger *ledger, struct place place)
{
    return ledger_slot(ledger, place.file)->file->first_row_id + place.position;
}

void ledger_delete(struct ledger *ledger, struct place place)
{
    struct slot *slot = ledger_slot(ledger, place.file);
    uint32_t row_count = slot->file->row_count;
    assert(place.position < row_count && !ledger->is_truncated);
    if (UNLIKELY(!slot->pending)) {
        slot->pending = roaring_bitmap_create();
        ledger->pending_bytes += PENDING_FILE_BYTES;
    }
    roaring_bitmap_add(slot->pending, place.position);
    if (slot->pending_count++ < row_count / DENSE_ROWS_PER_POSITION)
        ledger->pending_bytes += PENDING_POSITION_BYTES;
}

void ledger_truncate(struct ledger *ledger)
{
    forget_pending(ledger);
    ledger->is_truncated = ledger->slot_count > 0;
}

bool ledger_has_pending(const struct ledger *ledger)
{
    return ledger->is_truncated || ledger->pending_bytes > 0;
}

void ledger_rollback(struct ledger *ledger, struct object_list *retired)
{
    forget_pending(ledger);
    ledger->is_truncated = false;
    ledger_reset_tail(ledger, retired);
}
