/* A ledger's data files by number, and the deletes that are pending. */
#include <assert.h>
#include <stdlib.h>

#include "table/ledger_private.h"

/* A random insert into a Roaring bitmap shifts up to 8 KiB, so deletes wait and go in together. */
enum {
    RECENT_MIN = 64,
    ROWS_PER_RECENT = 64,         /* so that they take about a bit for each row of their file */
    ROWS_PER_SORTED_MAX = 1 << 10 /* Fewer deletes do not repay a pass over all rows. */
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
        free(slot->recent);
        *slot = (struct slot){.number = slot->number, .file = slot->file};
    }
    ledger->recent_count = 0;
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
    free(ledger->equality);
    arena_free(&ledger->arena);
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
           ledger->recent_count * sizeof(uint32_t) + ledger->tail.allocated;
}

uint32_t ledger_next_file(const struct ledger *ledger)
{
    return ledger->next_file;
}

void ledger_find_files(const struct ledger *ledger, const char *const *uris, size_t count,
                       uint32_t *numbers)
{
    struct map wanted = {0};
    for (size_t i = 0; i < count; i++) {
        numbers[i] = 0;
        map_put(&wanted, bytes_of(ledger_name(ledger, uris[i])), &numbers[i]);
    }
    for (const struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count;
         slot++) {
        uint32_t *number = map_get(&wanted, bytes_of(slot->file->name));
        if (number)
            *number = slot->number;
    }
    map_free(&wanted, NULL);
}

int64_t ledger_row_id(const struct ledger *ledger, struct place place)
{
    return ledger_slot(ledger, place.file)->file->first_row_id + place.position;
}

/* Sorts by way of a bit for each row, drops repeats, and gives the number that is left. */
static size_t sort_positions(uint32_t *positions, size_t count, uint32_t row_count)
{
    uint32_t word_count = row_count / 64 + 1;
    uint64_t *words = mem_zalloc(word_count, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[positions[i] / 64] |= UINT64_C(1) << positions[i] % 64;
    size_t sorted = 0;
    for (uint32_t i = 0; i < word_count; i++)
        for (uint64_t word = words[i]; word; word &= word - 1)
            positions[sorted++] = i * 64 + (uint32_t)__builtin_ctzll(word);
    free(words);
    return sorted;
}

static void settle_slot(struct ledger *ledger, struct slot *slot)
{
    uint32_t row_count = slot->file->row_count;
    ledger->pending_bytes -= bitmap_allocated(slot->pending);
    if (!slot->pending)
        slot->pending = roaring_bitmap_create();
    if (slot->recent_count < RECENT_MIN || slot->recent_count < row_count / ROWS_PER_SORTED_MAX) {
        roaring_bitmap_add_many(slot->pending, slot->recent_count, slot->recent);
    } else {
        size_t count = sort_positions(slot->recent, slot->recent_count, row_count);
        roaring_bitmap_t *sorted = roaring_bitmap_of_ptr(count, slot->recent);
        roaring_bitmap_or_inplace(slot->pending, sorted);
        roaring_bitmap_free(sorted);
    }
    ledger->pending_bytes += bitmap_allocated(slot->pending);
    ledger->recent_count -= slot->recent_count;
    free(slot->recent);
    slot->recent = NULL;
    slot->recent_count = 0;
}

void ledger_settle(struct ledger *ledger)
{
    for (struct slot *slot = ledger->slots; ledger->recent_count > 0; slot++)
        if (slot->recent_count > 0)
            settle_slot(ledger, slot);
}

void ledger_delete(struct ledger *ledger, struct place place)
{
    struct slot *slot = ledger_slot(ledger, place.file);
    uint32_t row_count = slot->file->row_count;
    assert(place.position < row_count && !ledger->is_truncated);
    *ARRAY_PUSH(slot->recent, slot->recent_count) = place.position;
    ledger->recent_count++;
    if (slot->recent_count >= RECENT_MIN + row_count / ROWS_PER_RECENT)
        settle_slot(ledger, slot);
}

void ledger_delete_file(struct ledger *ledger, uint32_t file)
{
    struct slot *slot = ledger_slot(ledger, file);
    ledger->pending_bytes -= bitmap_allocated(slot->pending);
    if (!slot->pending)
        slot->pending = roaring_bitmap_create();
    roaring_bitmap_add_range(slot->pending, 0, slot->file->row_count);
    ledger->pending_bytes += bitmap_allocated(slot->pending);
}

void ledger_truncate(struct ledger *ledger)
{
    forget_pending(ledger);
    ledger->is_truncated = ledger->slot_count > 0;
}

bool ledger_has_pending(const struct ledger *ledger)
{
    return ledger->is_truncated || ledger->recent_count > 0 || ledger->pending_bytes > 0;
}

void ledger_rollback(struct ledger *ledger, struct object_list *retired)
{
    forget_pending(ledger);
    ledger->is_truncated = false;
    ledger_reset_tail(ledger, retired);
}
