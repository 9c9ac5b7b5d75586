#include "jobs/flow/view/multiset.h"

#include "base/wire.h"

/* A change writes its whole page, so pages are small. */
enum { PAGE_BYTES = 512, HEADER_BYTES = 1, SPLIT_ENTRIES_MIN = 4 };

struct entry {
    struct bytes value;
    uint64_t number;
    size_t start; /* in its page */
    size_t end;
};

/* Where a search goes: to a value, or else to one end. */
struct aim {
    const struct bytes *value;
    bool is_greatest;
};

static uint8_t height_of(const struct buffer *page)
{
    return page->size ? page->data[0] : 0;
}

/* The entry that starts there. False at the page's end. */
static inline bool read_entry(const struct buffer *page, size_t start, struct entry *out)
{
    if (start >= page->size)
        return false;
    struct wire wire = wire_make(bytes_make(page->data + start, page->size - start));
    struct bytes value = wire_bytes(&wire, wire_varint(&wire));
    uint64_t number = wire_varint(&wire);
    if (wire.failed)
        return false;
    *out = (struct entry){value, number, start, page->size - wire.left};
    return true;
}

/* The last entry that is not above the aim, or else the first. */
static struct entry find_entry(const struct buffer *page, struct aim aim)
{
    struct entry found = {.start = HEADER_BYTES, .end = HEADER_BYTES};
    read_entry(page, HEADER_BYTES, &found);
    for (struct entry next; read_entry(page, found.end, &next); found = next)
        if (aim.value ? bytes_compare(next.value, *aim.value) > 0 : !aim.is_greatest)
            break;
    return found;
}

/* Puts an entry in place of the bytes from `start` to `end`; or nothing, if its number is 0. */
static void put_entry(struct pages *pages, struct buffer *page, struct entry entry)
{
    struct buffer *rest = &pages->scratch;
    rest->size = 0;
    if (entry.number) {
        buffer_varint(rest, entry.value.size);
        buffer_append(rest, entry.value.data, entry.value.size);
        buffer_varint(rest, entry.number);
    }
    buffer_append(rest, page->data + entry.end, page->size - entry.end);
    page->size = entry.start;
    buffer_append(page, rest->data, rest->size);
    if (page->size == HEADER_BYTES)
        page->size = 0;
}

static struct bytes spell_id(struct pages *pages, uint64_t number)
{
    pages->scratch.size = 0;
    buffer_byte(&pages->scratch, 'p');
    buffer_varint(&pages->scratch, number);
    return buffer_bytes(&pages->scratch);
}

static bool load_child(struct pages *pages, const struct buffer *page, struct entry entry,
                       struct stash_item **out, struct error *err)
{
    *out = stash_want(pages->stash, spell_id(pages, entry.number));
    TRY(stash_fetch(pages->stash, err));
    const struct buffer *child = &(*out)->value;
    return (child->size > 0 && height_of(child) + 1 == height_of(page)) || stash_fail(err);
}

/* ---- Changing ---- */

/* Moves the entries from `start` on to a new page, and gives the entry for it, yet to be placed. */
static struct entry move_entries(struct pages *pages, struct buffer *page, size_t start)
{
    struct stash_item *item = stash_create(pages->stash, spell_id(pages, ++pages->made_count));
    buffer_byte(&item->value, height_of(page));
    buffer_append(&item->value, page->data + start, page->size - start);
    stash_change(pages->stash, item);
    page->size = start;
    struct entry first = find_entry(&item->value, (struct aim){0});
    return (struct entry){.value = first.value, .number = pages->made_count};
}

/* Where a page that is too large parts, with two entries on each side; or 0. */
static size_t find_middle(const struct buffer *page)
{
    if (page->size <= PAGE_BYTES)
        return 0;
    size_t count = 0;
    struct entry entry = {.end = HEADER_BYTES};
    while (read_entry(page, entry.end, &entry))
        count++;
    entry.end = HEADER_BYTES;
    for (size_t i = 0; i < count / 2; i++)
        read_entry(page, entry.end, &entry);
    return count < SPLIT_ENTRIES_MIN ? 0 : entry.end;
}

struct change {
    struct pages *pages;
    struct bytes value;
    enum multiset_step step;
    bool is_edge;
};

static bool change_leaf(struct change *change, struct buffer *page, bool *is_changed,
                        struct error *err)
{
    struct entry entry = find_entry(page, (struct aim){.value = &change->value});
    int order = page->size ? bytes_compare(entry.value, change->value) : 1;
    if (order != 0) {
        TRY(change->step != MULTISET_REMOVE || stash_fail(err));
        size_t at = order < 0 ? entry.end : entry.start;
        entry = (struct entry){change->value, 0, at, at};
    } else if (change->step == MULTISET_MARK) {
        return true;
    }
    if (page->size == 0)
        buffer_byte(page, 0);
    entry.number = change->step == MULTISET_REMOVE ? entry.number - 1 : entry.number + 1;
    change->is_edge = order != 0 || entry.number == 0;
    put_entry(change->pages, page, entry);
    *is_changed = true;
    return true;
}

/* May leave the page empty, or too large. */
static bool change_page(struct change *change, struct buffer *page, bool *is_changed,
                        struct error *err)
{
    if (height_of(page) == 0)
        return change_leaf(change, page, is_changed, err);
    struct pages *pages = change->pages;
    struct entry entry = find_entry(page, (struct aim){.value = &change->value});
    struct stash_item *child = NULL;
    bool child_is_changed = false;
    TRY(load_child(pages, page, entry, &child, err) &&
        change_page(change, &child->value, &child_is_changed, err));
    if (!child_is_changed)
        return true;
    stash_change(pages->stash, child);
    size_t middle = find_middle(&child->value);
    if (middle) {
        struct entry added = move_entries(pages, &child->value, middle);
        added.start = added.end = entry.end;
        put_entry(pages, page, added);
    } else if (child->value.size == 0) {
        put_entry(pages, page, (struct entry){.start = entry.start, .end = entry.end});
    }
    *is_changed = middle || child->value.size == 0;
    return true;
}

bool multiset_change(struct pages *pages, struct buffer *root, struct bytes value,
                     enum multiset_step step, bool *is_edge, struct error *err)
{
    struct change change = {pages, value, step, false};
    bool is_changed = false;
    TRY(change_page(&change, root, &is_changed, err));
    *is_edge = change.is_edge;
    size_t middle = is_changed ? find_middle(root) : 0;
    if (!middle)
        return true;
    struct entry upper = move_entries(pages, root, middle);
    struct entry lower = move_entries(pages, root, HEADER_BYTES);
    upper.start = upper.end = lower.start = lower.end = HEADER_BYTES;
    root->data[0]++;
    put_entry(pages, root, upper);
    put_entry(pages, root, lower);
    return true;
}

/* ---- Reading ---- */

bool multiset_end(struct pages *pages, const struct buffer *root, bool is_greatest,
                  struct bytes *out, struct error *err)
{
    struct entry entry = find_entry(root, (struct aim){.is_greatest = is_greatest});
    if (height_of(root) == 0) {
        *out = entry.value;
        return entry.number > 0 || stash_fail(err);
    }
    struct stash_item *child = NULL;
    return load_child(pages, root, entry, &child, err) &&
           multiset_end(pages, &child->value, is_greatest, out, err);
}

static void want(struct pages *pages, const struct buffer *page, struct aim aim)
{
    for (unsigned height = height_of(page); height > 0 && page->size > 0; height--)
        page = &stash_want(pages->stash, spell_id(pages, find_entry(page, aim).number))->value;
}

void multiset_want(struct pages *pages, const struct buffer *root, struct bytes value)
{
    want(pages, root, (struct aim){.value = &value});
}

void multiset_want_end(struct pages *pages, const struct buffer *root, bool is_greatest)
{
    want(pages, root, (struct aim){.is_greatest = is_greatest});
}
