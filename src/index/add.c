/* Sorts a batch of entries and writes it as a run. */
#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "index/run_writer.h"

enum {
    BIN_ENTRIES_MAX = 64, /* which uniform digests never reach */
    ENTRIES_AHEAD = 24,
    ROWS_AHEAD = 12,
    CACHE_LINE_BYTES = 64,
};

/* A ticket is the top half of an entry's `high`, above the entry's number. */
static uint64_t ticket_for(const struct index_entry *entries, size_t number)
{
    return entries[number].key.high >> 32 << 32 | number;
}

static bool ticket_before(const struct index_entry *entries, uint64_t a, uint64_t b)
{
    if (UNLIKELY((a ^ b) >> 32 == 0))
        return digest_before(entries[(uint32_t)a].key, entries[(uint32_t)b].key);
    return a < b;
}

static int compare_entries(const void *left, const void *right)
{
    struct digest a = ((const struct index_entry *)left)->key;
    struct digest b = ((const struct index_entry *)right)->key;
    return digest_before(b, a) - digest_before(a, b);
}

/* Deals tickets into as many bins as entries, so nearly in order. False if a bin is crowded. */
static bool deal_tickets(const struct index_entry *entries, size_t count, uint64_t *tickets)
{
    struct spread bins = spread_make(0, UINT64_MAX, count);
    uint32_t *starts = mem_zalloc(count, sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[spread_bin(bins, entries[i].key.high)]++;
    bool even = true;
    for (uint32_t bin = 0, total = 0; bin < count; bin++) {
        uint32_t size = starts[bin];
        even &= size <= BIN_ENTRIES_MAX;
        starts[bin] = total;
        total += size;
    }
    for (size_t i = 0; i < count; i++)
        tickets[starts[spread_bin(bins, entries[i].key.high)]++] = ticket_for(entries, i);
    free(starts);
    return even;
}

static void sort_tickets(struct index_entry *entries, size_t count, uint64_t *tickets)
{
    if (!deal_tickets(entries, count, tickets)) {
        qsort(entries, count, sizeof *entries, compare_entries);
        for (size_t i = 0; i < count; i++)
            tickets[i] = ticket_for(entries, i);
    }
    for (size_t i = 1; i < count; i++) {
        uint64_t ticket = tickets[i];
        size_t at = i;
        for (; at > 0 && ticket_before(entries, ticket, tickets[at - 1]); at--)
            tickets[at] = tickets[at - 1];
        tickets[at] = ticket;
    }
}

static bool write_entry(struct run_writer *writer, const struct index_entry *from,
                        struct error *err)
{
    uint8_t *entry = NULL;
    TRY(run_writer_entry(writer, &entry, err));
    digest_store(entry, from->key);
    entry_set_place(entry, from->place);
    store_le64(entry + ENTRY_LOCATOR_AT, 0);
    return from->row.size == 0 || run_writer_row(writer, entry, from->row, err);
}

static bool write_entries(struct run_writer *writer, const struct index_entry *entries,
                          const uint64_t *tickets, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (i + ENTRIES_AHEAD < count) {
            const struct index_entry *later = &entries[(uint32_t)tickets[i + ENTRIES_AHEAD]];
            __builtin_prefetch(later);
            __builtin_prefetch(&later->row.size);
            uintptr_t row = (uintptr_t)entries[(uint32_t)tickets[i + ROWS_AHEAD]].row.data;
#pragma GCC unroll 4
            for (size_t line = 0; line < 4; line++) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
                __builtin_prefetch((const void *)(row + line * CACHE_LINE_BYTES));
        }
        TRY(write_entry(writer, &entries[(uint32_t)tickets[i]], err));
    }
    return true;
}

bool run_from_entries(struct home *home, struct index_entry *entries, size_t count,
                      struct index_run **out, struct error *err)
{
    assert(count > 0 && count < UINT32_MAX);
    uint64_t row_bytes = 0;
    for (size_t i = 0; i < count; i++)
        row_bytes += record_span(entries[i].row.size);
    uint64_t *tickets = mem_resize(NULL, count, sizeof *tickets);
    sort_tickets(entries, count, tickets);
    struct run_writer writer;
    run_writer_start(&writer, home, count, row_bytes);
    bool ok = write_entries(&writer, entries, tickets, count, err) &&
              run_writer_finish(&writer, out, err);
    run_writer_free(&writer);
    free(tickets);
    return ok;
}
