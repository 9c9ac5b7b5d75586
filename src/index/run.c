#include "index/run.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "index/residency.h"

struct index_run *run_new(struct part *keys, uint64_t planned_count)
{
    struct index_run *run = mem_alloc(sizeof *run);
    *run = (struct index_run){.home = keys->home,
                              .next = keys->home->runs,
                              .holders = 1,
                              .planned_count = planned_count,
                              .keys = keys};
    run->home->runs = run;
    return run;
}

struct index_run *run_hold(struct index_run *run)
{
    run->holders++;
    return run;
}

void run_release(struct index_run *run)
{
    if (!run || --run->holders > 0)
        return;
    residency_drop_run(run);
    struct index_run **link = &run->home->runs;
    while (*link != run)
        link = &(*link)->next;
    *link = run->next;
    for (size_t i = 0; i <= run->row_part_count; i++)
        part_release(run_part(run, i));
    free(run->rows);
    free(run->slices);
    free(run);
}

struct run_list run_list_copy(const struct run_list *list)
{
    struct run_list copy = {0};
    for (size_t i = 0; i < list->count; i++)
        *ARRAY_PUSH(copy.runs, copy.count) = run_hold(list->runs[i]);
    return copy;
}

void run_list_free(struct run_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        run_release(list->runs[i]);
    free(list->runs);
    *list = (struct run_list){0};
}

size_t run_list_find(const struct run_list *list, const struct index_run *run)
{
    size_t at = 0;
    while (at < list->count && list->runs[at] != run)
        at++;
    return at;
}

struct slice run_next_slice(const struct index_run *run, struct digest last, size_t count)
{
    struct slice slice = {.last = last, .count = (uint32_t)count};
    uint64_t base = run->slice_count ? run->slices[run->slice_count - 1].last.high : 0;
    slice.lines = spread_make(base, last.high, slice_lines(&slice));
    return slice;
}

void run_add_slice(struct index_run *run, struct slice slice)
{
    *ARRAY_PUSH(run->slices, run->slice_count) = slice;
    run->count += slice.count;
    run->ranks = spread_make(0, slice.last.high, run->count);
}

bool run_load(struct index_run *run, struct error *err)
{
    uint64_t total = run->planned_count;
    if (total == 0 || total > run->keys->size / ENTRY_BYTES)
        return part_damaged(run->keys, err);
    size_t size = (total + SLICE_ENTRIES - 1) / SLICE_ENTRIES * DIGEST_BYTES;
    uint64_t offset = total * ENTRY_BYTES + (total + LINE_ENTRIES - 1) / LINE_ENTRIES * LINE_BYTES;
    uint8_t *table = mem_alloc(size + CHECKSUM_BYTES);
    bool ok = part_read(run->keys, PART_CACHED, offset, table, size + CHECKSUM_BYTES, err);
    if (ok && load_le32(table + size) !=
                  checksum_crc32c((uint32_t)run->keys->id, bytes_make(table, size)))
        ok = part_damaged(run->keys, err);
    for (size_t at = 0; ok && at < size; at += DIGEST_BYTES) {
        uint64_t left = total - run->count;
        run_add_slice(run, run_next_slice(run, digest_load(table + at),
                                          left < SLICE_ENTRIES ? left : SLICE_ENTRIES));
    }
    free(table);
    return ok;
}

uint32_t run_line_checksum(const struct index_run *run, size_t slice_number, size_t line_number,
                           const uint8_t *line)
{
    return checksum_crc32c((uint32_t)(run->keys->id + slice_number * SLICE_LINES + line_number),
                           bytes_make(line + CHECKSUM_BYTES, LINE_BYTES - CHECKSUM_BYTES));
}

bool run_check_lines(const struct index_run *run, const struct slice *slice, size_t first,
                     size_t count, const uint8_t *lines, struct error *err)
{
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *line = lines + i * LINE_BYTES;
        bool follows = i == 0 || line_first(line) == end;
        end = line_first(line) + line_count(line);
        if (load_le32(line) != run_line_checksum(run, slice - run->slices, first + i, line) ||
            !follows || end > slice->count)
            return part_damaged(run->keys, err);
    }
    return true;
}

static bool locator_fits(const struct index_run *run, uint64_t locator)
{
    size_t part = locator_part(locator);
    return locator == 0 || (part < run->row_part_count && run->rows[part].part &&
                            locator_span(locator) >= RECORD_HEADER_BYTES);
}

bool run_check_entries(const struct index_run *run, const uint8_t *lines, size_t count,
                       const uint8_t *entries, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *line = lines + i * LINE_BYTES;
        struct bytes own = bytes_make(entries, line_count(line) * ENTRY_BYTES);
        if (load_le32(line + LINE_ENTRIES_CRC_AT) != checksum_crc32c(0, own))
            return part_damaged(run->keys, err);
        for (; entries < own.data + own.size; entries += ENTRY_BYTES)
            TRY(locator_fits(run, entry_locator(entries)) || part_damaged(run->keys, err));
    }
    return true;
}

bool run_read_lines(const struct index_run *run, const struct slice *slice, size_t first,
                    size_t count, uint8_t *out, struct error *err)
{
    if (slice->resident[SECTION_GUIDE]) {
        memcpy(out, slice->resident[SECTION_GUIDE] + first * LINE_BYTES, count * LINE_BYTES);
        return true;
    }
    uint64_t offset = run_offset(run, slice, SECTION_GUIDE) + first * LINE_BYTES;
    return part_read(run->keys, PART_CACHED, offset, out, count * LINE_BYTES, err) &&
           run_check_lines(run, slice, first, count, out, err);
}

bool run_read_entries(const struct index_run *run, const struct slice *slice, const uint8_t *lines,
                      size_t count, uint8_t *out, struct error *err)
{
    size_t start = line_first(lines) * ENTRY_BYTES;
    size_t size = lines_entry_bytes(lines, count);
    if (slice->resident[SECTION_ENTRIES]) {
        memcpy(out, slice->resident[SECTION_ENTRIES] + start, size);
        return true;
    }
    uint64_t offset = run_offset(run, slice, SECTION_ENTRIES) + start;
    return part_read(run->keys, PART_CACHED, offset, out, size, err) &&
           run_check_entries(run, lines, count, out, err);
}
