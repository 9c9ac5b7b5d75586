#include "index/residency.h"

#include <stdlib.h>

#include "base/memory.h"

/* How full the budget may get, in sixteenths, by what asks. Entries are read back in only well
 * below the mark at which they are evicted, so that the two do not take turns. */
enum mark { MARK_RELOAD = 12, MARK_ENTRIES = 13, MARK_GUIDES = 15, MARK_ALL = 16 };

enum {
    MODEST_SHARE = 64, /* an index with less than this part of the budget may fill it */
    OUTRANK_RATIO = 4, /* a run takes memory from runs that are this many times larger */
};

static size_t mark_bytes(const struct home *home, enum mark mark, size_t more)
{
    size_t limit = home->budget->limit_bytes;
    return home->held_bytes + more <= limit / MODEST_SHARE ? limit : limit / MARK_ALL * mark;
}

static bool claim(struct home *home, enum mark mark, size_t size)
{
    size_t limit = mark_bytes(home, mark, size);
    size_t used = atomic_load(&home->budget->used_bytes);
    do {
        if (used + size > limit)
            return false;
    } while (!atomic_compare_exchange_weak(&home->budget->used_bytes, &used, used + size));
    home->held_bytes += size;
    return true;
}

static void give_back(struct home *home, uint8_t *memory, size_t size)
{
    free(memory);
    home->held_bytes -= size;
    atomic_fetch_sub(&home->budget->used_bytes, size);
}

static void drop(struct index_run *run, struct slice *slice, enum section section)
{
    if (!slice->resident[section])
        return;
    give_back(run->home, slice->resident[section], slice_bytes(slice, section));
    slice->resident[section] = NULL;
    slice->disk_reads = 0;
    run->resident_count[section]--;
}

static struct index_run *largest_holder(const struct home *home, enum section section)
{
    struct index_run *largest = NULL;
    for (struct index_run *run = home->runs; run; run = run->next)
        if (run->resident_count[section] &&
            (!largest || run->planned_count > largest->planned_count))
            largest = run;
    return largest;
}

/* Evicts one section of the largest run, if that has more than `count_min` entries. */
static bool evict(struct home *home, enum section section, uint64_t count_min)
{
    struct index_run *run = largest_holder(home, section);
    if (!run || run->planned_count <= count_min)
        return false;
    struct slice *slice = run->slices;
    while (!slice->resident[section])
        slice++;
    /* It may have bypassed the page cache. One read now spares a wait for each of its pages. */
    (void)part_try_read(run->keys, run_offset(run, slice, section), slice->resident[section],
                        slice_bytes(slice, section));
    drop(run, slice, section);
    return true;
}

/* Evicts from runs with more than `count_min` entries, and for a guide any entries at all. */
static bool make_room(struct home *home, enum section section, size_t size, uint64_t count_min)
{
    while (!claim(home, section == SECTION_GUIDE ? MARK_GUIDES : MARK_ENTRIES, size))
        if (!(section == SECTION_GUIDE && evict(home, SECTION_ENTRIES, 0)) &&
            !evict(home, section, count_min))
            return false;
    return true;
}

static void settle(struct index_run *run, struct slice *slice, enum section section,
                   uint8_t *memory)
{
    slice->resident[section] = memory;
    run->resident_count[section]++;
}

bool residency_keep(struct index_run *run, struct slice *slice, enum section section,
                    const uint8_t *data)
{
    size_t size = slice_bytes(slice, section);
    if (!make_room(run->home, section, size, run->planned_count * OUTRANK_RATIO))
        return false;
    settle(run, slice, section, memcpy(mem_aligned(LINE_BYTES, size), data, size));
    return true;
}

bool residency_load(struct index_run *run, struct slice *slice, enum section section,
                    struct error *err)
{
    size_t size = slice_bytes(slice, section);
    size_t lines = slice_lines(slice);
    const uint8_t *guide = slice->resident[SECTION_GUIDE];
    if (section == SECTION_GUIDE ? !make_room(run->home, section, size, UINT64_MAX)
                                 : !guide || !claim(run->home, MARK_RELOAD, size))
        return true;
    uint8_t *memory = mem_aligned(LINE_BYTES, size);
    bool ok = section == SECTION_GUIDE ? run_read_lines(run, slice, 0, lines, memory, err)
                                       : run_read_entries(run, slice, guide, lines, memory, err);
    if (ok)
        settle(run, slice, section, memory);
    else
        give_back(run->home, memory, size);
    return ok;
}

void residency_drop_slice(struct index_run *run, struct slice *slice)
{
    drop(run, slice, SECTION_ENTRIES);
    drop(run, slice, SECTION_GUIDE);
}

void residency_drop_run(struct index_run *run)
{
    for (size_t i = 0; i < run->slice_count; i++)
        residency_drop_slice(run, &run->slices[i]);
}

bool residency_should_yield(const struct home *home)
{
    return atomic_load(&home->budget->used_bytes) > mark_bytes(home, MARK_ENTRIES, 0) &&
           largest_holder(home, SECTION_ENTRIES);
}

void residency_yield(struct home *home)
{
    while (residency_should_yield(home))
        evict(home, SECTION_ENTRIES, 0);
}
