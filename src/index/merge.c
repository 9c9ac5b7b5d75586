#include "index/merge.h"

#include <stdlib.h>

#include "base/memory.h"
#include "index/residency.h"

enum {
    TIER_RUNS = 4,
    WEIGHT_MIN = 64, /* smaller runs count as this many entries */
    SETTLED_RUNS_MAX = 16,

    ROW_PARTS_MAX = 48,
    SMALL_PART_BYTES = 4 << 20,

    ENTRIES_PER_READ = 2048,
    WINDOWS_BYTES = 4 << 20, /* for all parts whose rows move */
    WINDOW_BYTES_MAX = 512 << 10,
    SPARSE_RATIO = 256, /* To amend fewer than one in so many, rows are read singly. */
};
_Static_assert(ROW_PARTS_MAX + 1 <= LOCATOR_PARTS, "a locator can name each row part");

struct row_source {
    struct row_part from;
    size_t target; /* its number in the output; OWN_ROW_PART if its rows move */
    uint8_t *window;
    uint64_t window_offset;
    size_t window_size, window_capacity;
};

static uint64_t weight_of(const struct index_run *run)
{
    return run->count > WEIGHT_MIN ? run->count : WEIGHT_MIN;
}

static bool is_mostly_garbage(const struct index_run *run)
{
    uint64_t size = 0;
    uint64_t used = 0;
    for (size_t i = 0; i < run->row_part_count; i++) {
        size += run->rows[i].part ? run->rows[i].part->size : 0;
        used += run->rows[i].used_bytes;
    }
    /* The allowance is for padding, which merging again would not remove. */
    return size > 3 * used + run->slice_count * IO_BLOCK_BYTES + SMALL_PART_BYTES;
}

size_t merge_choose(const struct run_list *list, size_t first_free, size_t *first)
{
    size_t count = 0;
    uint64_t newer = 0;
    for (size_t i = list->count; i-- > first_free;) {
        uint64_t weight = weight_of(list->runs[i]);
        /* The oldest run is merged sooner, which bounds how much of it can be superseded. */
        bool outgrown =
            i == 0 ? newer >= weight : list->count - i >= TIER_RUNS && 2 * newer >= 5 * weight;
        if (outgrown || (count == 0 && is_mostly_garbage(list->runs[i]))) {
            *first = i;
            count = outgrown ? list->count - i : 1;
        }
        newer += weight;
    }
    if (count == 0 && list->count - first_free > SETTLED_RUNS_MAX) {
        *first = list->count - TIER_RUNS;
        count = TIER_RUNS;
    }
    if (count > MERGE_INPUTS_MAX) { /* The newest are the cheapest way to make them fewer. */
        count = count - MERGE_INPUTS_MAX < TIER_RUNS ? TIER_RUNS : MERGE_INPUTS_MAX;
        *first = list->count - count;
    }
    return count;
}

static bool is_worth_keeping(const struct row_part *rows)
{
    return rows->part && rows->used_bytes >= SMALL_PART_BYTES &&
           rows->used_bytes >= rows->part->size / 2;
}

static bool amends_rows(const struct merge *merge)
{
    return merge->remap && merge->remap->amend;
}

/* Gives each part that stays its number in the output. Returns the size of the rows that may move.
 */
static uint64_t plan_rows(struct merge *merge)
{
    size_t worthy = 0;
    for (size_t i = 0; i < merge->source_count; i++)
        worthy += is_worth_keeping(&merge->sources[i].from);
    size_t keep = worthy > ROW_PARTS_MAX ? ROW_PARTS_MAX / 2 : worthy;
    for (size_t target = 1; target <= keep; target++) {
        struct row_source *largest = NULL;
        for (size_t i = 0; i < merge->source_count; i++) {
            struct row_source *source = &merge->sources[i];
            if (source->target == OWN_ROW_PART && is_worth_keeping(&source->from) &&
                (!largest || source->from.used_bytes > largest->from.used_bytes))
                largest = source;
        }
        if (largest)
            largest->target = target;
    }
    uint64_t moving_bytes = 0;
    size_t moving_count = 1;
    for (size_t i = 0; i < merge->source_count; i++) {
        const struct row_source *source = &merge->sources[i];
        if ((source->target == OWN_ROW_PART || amends_rows(merge)) && source->from.part) {
            moving_bytes += source->from.used_bytes;
            moving_count++;
        }
    }
    size_t share = WINDOWS_BYTES / moving_count;
    merge->window_bytes = share < WINDOW_BYTES_MAX ? share : WINDOW_BYTES_MAX;
    return moving_bytes;
}

bool merge_start(struct index_run **runs, size_t count, uint32_t forget_before_s,
                 const struct index_remapping *remap, struct merge **out, struct error *err)
{
    struct merge *merge = mem_zalloc(1, sizeof *merge);
    merge->inputs = run_list_copy(&(struct run_list){runs, count});
    merge->forget_before_s = forget_before_s;
    merge->remap = remap;
    uint64_t entry_count = 0;
    for (size_t i = 0; i < count; i++) {
        entry_count += runs[i]->count;
        merge->first_source[i] = merge->source_count;
        for (size_t k = 0; k < runs[i]->row_part_count; k++)
            ARRAY_PUSH(merge->sources, merge->source_count)->from = runs[i]->rows[k];
    }
    run_writer_start(&merge->writer, runs[0]->home, entry_count, plan_rows(merge));
    struct index_run *output = merge->writer.run;
    for (size_t i = 0; i < merge->source_count; i++) {
        const struct row_source *source = &merge->sources[i];
        while (output->row_part_count <= source->target)
            (void)ARRAY_PUSH(output->rows, output->row_part_count);
        if (source->target != OWN_ROW_PART)
            output->rows[source->target].part = part_hold(source->from.part);
    }
    if (!cursor_start(&merge->cursor, runs, count, NULL, ENTRIES_PER_READ, err)) {
        merge_free(merge);
        return false;
    }
    *out = merge;
    return true;
}

void merge_free(struct merge *merge)
{
    for (size_t i = 0; i < merge->source_count; i++)
        free(merge->sources[i].window);
    free(merge->sources);
    buffer_free(&merge->amended);
    buffer_free(&merge->suffix);
    cursor_free(&merge->cursor);
    run_writer_free(&merge->writer);
    run_list_free(&merge->inputs);
    free(merge);
}

/* Records are in the order of their keys, so a window only ever moves forward. */
static bool move_window(struct row_source *source, uint64_t offset, size_t span, size_t wanted,
                        struct error *err)
{
    struct part *part = source->from.part;
    if (!part || offset + span > part->size)
        return error_set(err, ERROR_CORRUPT, "an index entry points past its rows");
    uint64_t start = offset / IO_BLOCK_BYTES * IO_BLOCK_BYTES;
    uint64_t end = round_to_blocks(offset + (span > wanted ? span : wanted));
    source->window_offset = start;
    source->window_size = (end < part->size ? end : part->size) - start;
    if (source->window_size > source->window_capacity) {
        free(source->window);
        source->window_capacity = round_to_blocks(source->window_size) + IO_BLOCK_BYTES;
        source->window = mem_aligned(IO_BLOCK_BYTES, source->window_capacity);
    }
    return part_read(part, part->home->rows_are_hot ? PART_CACHED : PART_DIRECT, start,
                     source->window, source->window_size, err);
}

static inline bool read_record(const struct merge *merge, struct row_source *source,
                               uint64_t locator, const uint8_t **out, struct error *err)
{
    uint64_t offset = locator_offset(locator);
    size_t span = locator_span(locator);
    if (offset < source->window_offset ||
        offset + span > source->window_offset + source->window_size) {
        bool is_sparse = source->target != OWN_ROW_PART &&
                         merge->remap->row_count < merge->writer.run->planned_count / SPARSE_RATIO;
        TRY(move_window(source, offset, span, is_sparse ? 0 : merge->window_bytes, err));
    }
    *out = source->window + (offset - source->window_offset);
    return true;
}

/* A record moves with its checksum, so damage to it is still found when it is read. */
static inline bool carry_row(struct merge *merge, struct row_source *source, uint8_t *entry,
                             uint64_t *moved_bytes, struct error *err)
{
    uint64_t locator = entry_locator(entry);
    size_t span = locator_span(locator);
    if (source->target != OWN_ROW_PART) {
        store_le64(entry + ENTRY_LOCATOR_AT,
                   locator_make(source->target, locator_offset(locator), span));
        merge->writer.run->rows[source->target].used_bytes += span;
        return true;
    }
    const uint8_t *from = NULL;
    uint8_t *to = NULL;
    TRY(read_record(merge, source, locator, &from, err));
    TRY(run_writer_record(&merge->writer, entry, span, &to, err));
    memcpy(to, from, span);
    *moved_bytes += span;
    return true;
}

/* `source` is NULL for an empty row. Leaves `suffix` empty, and the entry alone, unless the row
 * changes. */
static bool amend_row(struct merge *merge, struct row_source *source, uint8_t *entry,
                      struct place old, struct error *err)
{
    struct bytes row = {0};
    if (source) {
        const uint8_t *record = NULL;
        TRY(read_record(merge, source, entry_locator(entry), &record, err));
        if (!record_row(record, locator_span(entry_locator(entry)), &row))
            return part_damaged(source->from.part, err);
    }
    merge->suffix.size = merge->amended.size = 0;
    merge->remap->amend(merge->remap->context, old, row, &merge->suffix);
    if (merge->suffix.size == 0)
        return true;
    buffer_append(&merge->amended, row.data, row.size);
    buffer_append(&merge->amended, merge->suffix.data, merge->suffix.size);
    return run_writer_row(&merge->writer, entry, buffer_bytes(&merge->amended), err);
}

static inline bool find_file(const struct index_remapping *remap, uint32_t file, size_t *which)
{
    const uint32_t *at = remap->files;
    for (size_t left = remap->file_count; left > 1;
         left -= left / 2) /* No branch: the order is random. */
        at += at[left / 2] <= file ? left / 2 : 0;
    *which = (size_t)(at - remap->files);
    return *at == file;
}

static bool merge_entry(struct merge *merge, uint64_t *moved_bytes, struct error *err)
{
    uint8_t next[ENTRY_BYTES];
    size_t input = 0;
    TRY(cursor_next(&merge->cursor, next, &input, err));
    const struct place old = entry_place(next);
    if (old.file == PLACE_DELETED && old.position < merge->forget_before_s)
        return true;
    size_t which = 0;
    struct place place = old;
    bool moves = merge->remap && find_file(merge->remap, old.file, &which);
    /* A newer run has the key of a deleted row, and hides any older entry as it hid this one. */
    if (moves && !merge->remap->move(merge->remap->context, which, &place))
        return true;
    uint8_t *entry = NULL;
    TRY(run_writer_entry(&merge->writer, &entry, err));
    memcpy(entry, next, ENTRY_BYTES);
    uint64_t locator = entry_locator(next);
    struct row_source *source =
        locator ? &merge->sources[merge->first_source[input] + locator_part(locator)] : NULL;
    if (moves)
        entry_set_place(entry, place);
    if (moves && amends_rows(merge)) {
        TRY(amend_row(merge, source, entry, old, err));
        if (merge->suffix.size > 0)
            return true;
    }
    return !source || carry_row(merge, source, entry, moved_bytes, err);
}

static void drop_merged_slices(struct merge *merge)
{
    uint64_t frontier = merge_frontier(merge);
    for (size_t i = 0; i < merge->inputs.count; i++) {
        struct index_run *run = merge->inputs.runs[i];
        size_t *next = &merge->dropped_slices[i];
        for (; *next < run->slice_count && run->slices[*next].last.high < frontier; ++*next)
            residency_drop_slice(run, &run->slices[*next]);
    }
}

bool merge_step(struct merge *merge, size_t *work_bytes, struct error *err)
{
    uint64_t passed_before = merge->cursor.passed_count;
    uint64_t moved_bytes = 0;
    uint64_t done_bytes = 0;
    while (!merge_is_done(merge) && done_bytes < *work_bytes) {
        TRY(merge_entry(merge, &moved_bytes, err));
        if (UNLIKELY(merge->writer.count == 1)) /* A slice has just been written. */
            drop_merged_slices(merge);
        done_bytes = (merge->cursor.passed_count - passed_before) * ENTRY_BYTES + moved_bytes;
    }
    *work_bytes -= done_bytes < *work_bytes ? done_bytes : *work_bytes;
    return true;
}
