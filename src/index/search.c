#include "index/search.h"

#include "index/residency.h"

/* Reading a slice in costs about as much as this many reads of one line's entries. */
enum { DISK_READS_BEFORE_LOAD = 32 };

struct probe {
    struct slice *slice;
    const uint8_t *line;
    uint16_t key; /* its number in the search */
    uint16_t line_number;
    uint16_t guess; /* an entry's number in the line */
};

struct probes {
    struct search *search;
    struct index_run *run;
    struct probe items[SEARCH_KEYS_MAX];
    size_t count;
    bool lacks_guides;
    uint8_t lines[SEARCH_KEYS_MAX][LINE_BYTES]; /* of guides that are not resident */
    struct buffer entries;
};

void search_start(struct search *search, const struct digest *keys, struct index_hit *hits,
                  size_t count)
{
    search->keys = keys;
    search->hits = hits;
    search->open_count = count;
    for (size_t i = 0; i < count; i++) {
        search->open[i] = (uint16_t)i;
        hits[i] = (struct index_hit){0};
    }
}

static void aim(struct probes *probes, uint64_t high_min)
{
    const struct search *search = probes->search;
    size_t count = 0;
    for (size_t i = 0; i < search->open_count; i++) {
        struct digest key = search->keys[search->open[i]];
        struct slice *slice = key.high < high_min ? NULL : run_slice_for(probes->run, key);
        if (!slice)
            continue;
        size_t number = spread_bin(slice->lines, key.high);
        const uint8_t *line = slice->resident[SECTION_GUIDE];
        if (LIKELY(line != NULL)) {
            line += number * LINE_BYTES;
            __builtin_prefetch(line);
        } else {
            probes->lacks_guides = true;
        }
        probes->items[count++] = (struct probe){slice, line, search->open[i], (uint16_t)number, 0};
    }
    probes->count = count;
}

static bool fetch_lines(struct probes *probes, struct error *err)
{
    struct index_run *run = probes->run;
    for (size_t i = 0; i < probes->count; i++) {
        struct probe *probe = &probes->items[i];
        uint64_t offset =
            run_offset(run, probe->slice, SECTION_GUIDE) + (size_t)probe->line_number * LINE_BYTES;
        if (!probe->line && part_try_read(run->keys, offset, probes->lines[i], LINE_BYTES)) {
            probe->line = probes->lines[i];
            TRY(run_check_lines(run, probe->slice, probe->line_number, 1, probe->line, err));
        }
    }
    for (size_t i = 0; i < probes->count; i++) {
        struct probe *probe = &probes->items[i];
        if (!probe->slice->resident[SECTION_GUIDE])
            TRY(residency_load(run, probe->slice, SECTION_GUIDE, err));
        if (!probe->line) {
            probe->line = probes->lines[i];
            TRY(run_read_lines(run, probe->slice, probe->line_number, 1, probes->lines[i], err));
        }
    }
    return true;
}

static const uint8_t *resident_entries(const struct probe *probe)
{
    const uint8_t *entries = probe->slice->resident[SECTION_ENTRIES];
    return entries ? entries + line_first(probe->line) * ENTRY_BYTES : NULL;
}

static void filter(struct probes *probes)
{
    const struct digest *keys = probes->search->keys;
    size_t kept = 0;
    for (size_t i = 0; i < probes->count; i++) {
        struct probe probe = probes->items[i];
        probes->items[kept] = probe;
        kept += line_may_hold(probe.line, keys[probe.key]);
    }
    probes->count = kept;
    for (size_t i = 0; i < kept; i++) {
        struct probe *probe = &probes->items[i];
        size_t count = line_count(probe->line);
        size_t guess = spread_step(probe->slice->lines, keys[probe->key].high, count);
        probe->guess = (uint16_t)guess;
        const uint8_t *entries = resident_entries(probe);
        if (entries) {
            __builtin_prefetch(entries + guess * ENTRY_BYTES);
            __builtin_prefetch(entries + (guess < 2 ? 0 : guess - 2) * ENTRY_BYTES);
            __builtin_prefetch(entries + (guess + 2 < count ? guess + 2 : guess) * ENTRY_BYTES);
        }
    }
}

static void match(struct probes *probes, const struct probe *probe, const uint8_t *entries)
{
    struct digest key = probes->search->keys[probe->key];
    const uint8_t *last = entries + (line_count(probe->line) - 1) * ENTRY_BYTES;
    const uint8_t *entry = entries + (size_t)probe->guess * ENTRY_BYTES;
    while (entry < last && digest_before(digest_load(entry), key))
        entry += ENTRY_BYTES;
    while (entry > entries && digest_before(key, digest_load(entry)))
        entry -= ENTRY_BYTES;
    if (digest_equal(digest_load(entry), key))
        probes->search->hits[probe->key] = entry_hit(entry, probes->run);
}

/* Leaves only the probes that must wait for the disk. */
static bool match_at_hand(struct probes *probes, struct error *err)
{
    struct index_run *run = probes->run;
    size_t waiting = 0;
    for (size_t i = 0; i < probes->count; i++) {
        const struct probe *probe = &probes->items[i];
        if (resident_entries(probe)) {
            match(probes, probe, resident_entries(probe));
            continue;
        }
        if (++probe->slice->disk_reads % DISK_READS_BEFORE_LOAD == 0)
            TRY(residency_load(run, probe->slice, SECTION_ENTRIES, err));
        size_t size = lines_entry_bytes(probe->line, 1);
        uint8_t *entries = buffer_reserve(&probes->entries, size);
        uint64_t offset =
            run_offset(run, probe->slice, SECTION_ENTRIES) + line_first(probe->line) * ENTRY_BYTES;
        if (part_try_read(run->keys, offset, entries, size)) {
            TRY(run_check_entries(run, probe->line, 1, entries, err));
            match(probes, probe, entries);
        } else {
            probes->items[waiting++] = *probe;
        }
    }
    probes->count = waiting;
    return true;
}

static bool match_from_disk(struct probes *probes, struct error *err)
{
    for (size_t i = 0; i < probes->count; i++) {
        const struct probe *probe = &probes->items[i];
        uint8_t *entries = buffer_reserve(&probes->entries, lines_entry_bytes(probe->line, 1));
        TRY(run_read_entries(probes->run, probe->slice, probe->line, 1, entries, err));
        match(probes, probe, entries);
    }
    return true;
}

bool search_run(struct search *search, struct index_run *run, uint64_t high_min, struct error *err)
{
    struct probes probes; /* Too large to clear for each run. */
    probes.search = search;
    probes.run = run;
    probes.lacks_guides = false;
    probes.entries = (struct buffer){0};
    aim(&probes, high_min);
    if (probes.lacks_guides)
        TRY(fetch_lines(&probes, err));
    filter(&probes);
    bool ok = match_at_hand(&probes, err) && match_from_disk(&probes, err);
    buffer_free(&probes.entries);

    size_t open_count = 0;
    for (size_t i = 0; i < search->open_count; i++) {
        search->open[open_count] = search->open[i];
        open_count += !search->hits[search->open[i]].found;
    }
    search->open_count = open_count;
    return ok;
}
