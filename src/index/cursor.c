#include "index/cursor.h"

#include <stdlib.h>

#include "base/memory.h"

/* Leaves `next` at `end` only at the end of the run. */
static bool refill(struct feed *feed, size_t lines_per_read, struct error *err)
{
    while (feed->next == feed->end && feed->slice < feed->run->slice_count) {
        const struct slice *slice = &feed->run->slices[feed->slice];
        size_t left = slice_lines(slice) - feed->line;
        size_t count = left < lines_per_read ? left : lines_per_read;
        uint8_t lines[SLICE_LINES * LINE_BYTES];
        TRY(run_read_lines(feed->run, slice, feed->line, count, lines, err));
        size_t size = lines_entry_bytes(lines, count);
        uint8_t *entries = buffer_reserve(&feed->entries, size);
        TRY(run_read_entries(feed->run, slice, lines, count, entries, err));
        feed->next = entries;
        feed->end = entries + size;
        feed->slice += count == left;
        feed->line = count == left ? 0 : feed->line + count;
    }
    return true;
}

static bool seek(struct feed *feed, struct digest after, size_t lines_per_read, struct error *err)
{
    const struct slice *slice = run_slice_for(feed->run, after);
    if (!slice)
        return true;
    feed->slice = slice - feed->run->slices;
    feed->line = spread_bin(slice->lines, after.high);
    for (;; feed->next += ENTRY_BYTES) {
        TRY(refill(feed, lines_per_read, err));
        if (feed->next == feed->end || digest_before(after, digest_load(feed->next)))
            return true;
    }
}

/* Notes a feed's next key after a refill, or removes the feed if it has none. */
static void review(struct cursor *cursor, size_t at)
{
    struct feed *feed = &cursor->feeds[at];
    if (feed->next != feed->end) {
        cursor->highs[at] = load_le64(feed->next);
        return;
    }
    buffer_free(&feed->entries);
    size_t later = --cursor->count - at;
    memmove(feed, feed + 1, later * sizeof *feed);
    memmove(&cursor->highs[at], &cursor->highs[at + 1], later * sizeof *cursor->highs);
}

bool cursor_start(struct cursor *cursor, struct index_run *const *runs, size_t count,
                  const struct digest *after, size_t entries_per_read, struct error *err)
{
    *cursor = (struct cursor){.feeds = mem_zalloc(count + 1, sizeof *cursor->feeds),
                              .highs = mem_zalloc(count + 1, sizeof *cursor->highs),
                              .lines_per_read = entries_per_read / LINE_ENTRIES + 1};
    for (size_t number = count; number-- > 0;) {
        struct feed *feed = &cursor->feeds[cursor->count++];
        *feed = (struct feed){.run = runs[number], .number = number};
        TRY(after ? seek(feed, *after, cursor->lines_per_read, err)
                  : refill(feed, cursor->lines_per_read, err));
        review(cursor, cursor->count - 1);
    }
    return true;
}

void cursor_free(struct cursor *cursor)
{
    for (size_t i = 0; i < cursor->count; i++)
        buffer_free(&cursor->feeds[i].entries);
    free(cursor->feeds);
    free(cursor->highs);
}

static inline bool advance(struct cursor *cursor, size_t at, struct error *err)
{
    struct feed *feed = &cursor->feeds[at];
    cursor->passed_count++;
    feed->next += ENTRY_BYTES;
    if (LIKELY(feed->next != feed->end)) {
        cursor->highs[at] = load_le64(feed->next);
        return true;
    }
    TRY(refill(feed, cursor->lines_per_read, err));
    review(cursor, at);
    return true;
}

/* The newest feed with the lowest key, given the newest with the lowest `high`. */
static size_t break_tie(const struct cursor *cursor, size_t best)
{
    for (size_t i = best + 1; i < cursor->count; i++)
        if (digest_before(digest_load(cursor->feeds[i].next),
                          digest_load(cursor->feeds[best].next)))
            best = i;
    return best;
}

bool cursor_next(struct cursor *cursor, uint8_t entry[ENTRY_BYTES], size_t *run_number,
                 struct error *err)
{
    size_t best = 0;
    uint64_t lowest = cursor->highs[0];
    bool tied = false;
    for (size_t i = 1; i < cursor->count; i++) { /* No branch: the order is random. */
        uint64_t high = cursor->highs[i];
        tied |= high == lowest;
        best = high < lowest ? i : best;
        lowest = high < lowest ? high : lowest;
    }
    if (tied)
        best = break_tie(cursor, best);
    memcpy(entry, cursor->feeds[best].next, ENTRY_BYTES);
    *run_number = cursor->feeds[best].number;
    for (size_t i = cursor->count - 1; tied && i > best; i--)
        if (memcmp(cursor->feeds[i].next, entry, DIGEST_BYTES) == 0)
            TRY(advance(cursor, i, err));
    return advance(cursor, best, err);
}
