/* overlay.h: the keys that have changed since the buffer was last emptied, over those of the index.
 * One thread at a time. */
#pragma once

#include "index/index.h"

enum { OVERLAY_DELETED = INT32_MAX };

struct overlay_slot {
    struct digest key;
    uint32_t row;       /* in the buffer, plus one; OVERLAY_DELETED; or 0 in an unused slot */
    uint32_t packed_at; /* where the key's packed row is in `packed`, plus one; or 0 */
};

/* `{0}` is empty. */
struct overlay {
    struct overlay_slot *slots;
    size_t slot_count;
    size_t key_count;
    struct buffer packed;
};

/* Makes room for `more` keys, and keeps the slots in place until the next call. */
void overlay_reserve(struct overlay *overlay, size_t more);
void overlay_clear(struct overlay *overlay); /* keeps the memory */
void overlay_free(struct overlay *overlay);  /* leaves it empty */
size_t overlay_allocated(const struct overlay *overlay);

static inline void overlay_prefetch(const struct overlay *overlay, struct digest key)
{
    __builtin_prefetch(&overlay->slots[key.low & (overlay->slot_count - 1)]);
}

/* The key's slot, or the unused one where it would go. */
static inline struct overlay_slot *overlay_find(const struct overlay *overlay, struct digest key)
{
    size_t mask = overlay->slot_count - 1;
    size_t at = key.low & mask;
    while (overlay->slots[at].row && !digest_equal(overlay->slots[at].key, key))
        at = (at + 1) & mask;
    return &overlay->slots[at];
}

/* Gives the key `row` of the buffer. `slot` is what overlay_find has just given for it. */
static inline void overlay_put(struct overlay *overlay, struct overlay_slot *slot,
                               struct digest key, uint32_t row)
{
    overlay->key_count += slot->row == 0;
    *slot = (struct overlay_slot){.key = key, .row = row + 1};
}

static inline void overlay_delete(struct overlay *overlay, struct overlay_slot *slot,
                                  struct digest key)
{
    overlay_put(overlay, slot, key, OVERLAY_DELETED - 1);
}

/* Keeps a packed row with a slot until it next changes: a copy of the buffer's, which is quicker to
 * read than the columns; or what remains of a deleted row, until `until_s`. */
void overlay_keep(struct overlay *overlay, struct overlay_slot *slot, struct bytes packed,
                  uint32_t until_s);
/* What overlay_keep was given, valid until it is next called; or nothing. */
struct bytes overlay_kept(const struct overlay *overlay, const struct overlay_slot *slot,
                          uint32_t *until_s);
