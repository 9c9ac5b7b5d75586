/* A unit is a file or, in a sorted table, the files that were sorted together. A shelf's units
 * stand in a line: as their rows came or, if sorted and not kept short for replay, by size. A
 * merger is a stretch of that line. */
#include "jobs/compact/choose.h"

#include <stdlib.h>
#include <sys/param.h>

#include "catalog/keying.h"
#include "table/rewrite.h"

enum {
    REWRITE_BYTES_MIN = 256 << 20, /* that one may take, however small the table wants its files */
    REWRITE_INPUTS_MAX = 8192,
    SHORT_RUN_ROWS = 4 << 20,
    SHORT_RUN_BYTES = 60 << 20, /* whose records usually fit into one job of replay's */
    SHORT_RUN_OFFSETS = 4 << 20,
    SMALL_RUN_BYTES = 8 << 20,    /* which may have any offsets, so that small files still merge */
    BYTES_PER_REORDERED_ROW = 64, /* of the worker's memory */
};

#define FULL_SHARE 0.75 /* of the target size */

static const struct rule {
    /* To merge for size: so many units, which together are so many times the largest. A row is so
     * rewritten at most log(target / FILE_COST_BYTES) / log(growth) times. */
    size_t units_min;
    double growth_min;
    /* To fold in deletes: this share of the bytes is wasted, and this many. */
    double waste_share_min;
    double waste_bytes_min;
    double stale_bytes_min;
} rules[] = {
    [MOOD_BUSY] = {5, 3, 0.10, FILE_COST_BYTES, 16 << 20},
    [MOOD_QUIET] = {2, 1.5, 0.05, 0, 0},
    [MOOD_IDLE] = {2, 1, 0.01, 0, 0},
    [MOOD_FORCED] = {2, 1, 0, 0, 0},
};

void aims_init(struct aims *aims, const struct metadata *metadata, const struct settings *settings,
               size_t memory_bytes)
{
    int64_t file_bytes = MIN(settings->target_file_bytes, INT64_MAX / 4);
    *aims = (struct aims){.file_bytes = file_bytes,
                          .most = {MAX(2 * file_bytes, REWRITE_BYTES_MIN), REWRITE_INPUT_ROWS_MAX,
                                   REWRITE_INPUTS_MAX},
                          .reordered_rows_max = (int64_t)MIN(memory_bytes / BYTES_PER_REORDERED_ROW,
                                                             REWRITE_REORDERED_ROWS_MAX),
                          .needs_map = settings_is_keyed(settings),
                          .is_partitioned = metadata_default_spec(metadata)->count > 0};
    aims->keeps_runs_short = settings_replays(settings) && !aims->needs_map &&
                             (settings->retention_ms >= 0 || settings->retention_bytes >= 0);
    if (settings->sort_by[0])
        sort_order_bind(settings->sort_by, metadata_schema(metadata), &aims->order);
    else
        sort_order_read_default(metadata, &aims->order);
    aims->order_id = sort_order_find(metadata, &aims->order);
    aims->label.order_mark = label_order_mark(&aims->order);
    aims->label.bloom_mark = label_bloom_mark(metadata);
}

static int64_t rows_max(const struct aims *aims, bool reorders)
{
    return reorders ? aims->reordered_rows_max : aims->most.rows;
}

bool aims_allow(const struct aims *aims, struct extent extent, bool reorders)
{
    return extent.bytes <= aims->most.bytes && extent.files <= aims->most.files &&
           extent.rows <= rows_max(aims, reorders);
}

/* Also stands for several units together. */
struct unit {
    size_t first; /* among the line's files */
    struct extent extent;
    int64_t last_offset;
    double live_bytes;
    double wasted_bytes;
    double stale_bytes; /* live, and not sorted, indexed or partitioned as they should be */
    double weight;      /* its size, or what it costs to open if that is more */
    bool is_left;       /* no stretch includes it */
};

struct line {
    const struct aims *aims;
    const struct shelf *shelf;
    struct rule rule;
    bool is_forced;
    bool sorts;
    bool reorders;
    struct stock_file **files;
    struct unit *units;
    size_t count;
};

static bool is_in_order(const struct aims *aims, const struct stock_file *file)
{
    if (aims->order_id != SORT_ORDER_UNSORTED && file->sort_order_id != SORT_ORDER_UNSORTED)
        return file->sort_order_id == aims->order_id;
    return aims->order.count == 0 || file->label.order_mark == aims->label.order_mark;
}

/* A new partitioning does not by itself rewrite files of full size, unless somebody asks. */
static bool is_stale(const struct line *line, const struct stock_file *file)
{
    const struct aims *aims = line->aims;
    bool is_small = (double)file->size_bytes < FULL_SHARE * (double)aims->file_bytes;
    return (line->shelf->is_misplaced && (line->is_forced || is_small)) ||
           !is_in_order(aims, file) ||
           (aims->label.bloom_mark && file->label.bloom_mark != aims->label.bloom_mark);
}

static struct unit unit_of_file(const struct line *line, size_t index)
{
    const struct stock_file *file = line->files[index];
    double size = (double)MAX(file->size_bytes, 1);
    double deleted = MIN(file->deleted_share, 1) * size;
    double live = MAX(size - deleted, 1);
    return (struct unit){.first = index,
                         .extent = {file->size_bytes, file->row_count, 1},
                         .last_offset = file->last_offset,
                         .live_bytes = live,
                         .wasted_bytes = deleted + file->delete_file_bytes,
                         .stale_bytes = is_stale(line, file) ? live : 0};
}

static void unit_add(struct unit *sum, const struct unit *unit)
{
    sum->extent = extent_add(sum->extent, unit->extent);
    sum->last_offset = MAX(sum->last_offset, unit->last_offset);
    sum->live_bytes += unit->live_bytes;
    sum->wasted_bytes += unit->wasted_bytes;
    sum->stale_bytes += unit->stale_bytes;
    sum->weight += unit->weight;
}

static bool is_wasteful(const struct rule *rule, const struct unit *unit)
{
    return unit->wasted_bytes > rule->waste_bytes_min &&
           unit->wasted_bytes >= rule->waste_share_min * (double)unit->extent.bytes;
}

/* Any two units that are not full fit into one rewrite. */
static bool is_full(const struct line *line, const struct unit *unit)
{
    return !aims_allow(line->aims, extent_add(unit->extent, unit->extent), line->reorders) ||
           (!line->sorts && unit->live_bytes >= FULL_SHARE * (double)line->aims->file_bytes);
}

static int compare_runs(const void *a, const void *b)
{
    const struct stock_file *x = *(struct stock_file *const *)a;
    const struct stock_file *y = *(struct stock_file *const *)b;
    if (x->label.origin != y->label.origin)
        return x->label.origin < y->label.origin ? -1 : 1;
    if (x->label.run != y->label.run)
        return x->label.run < y->label.run ? -1 : 1;
    return strcmp(x->path, y->path);
}

static int compare_weights(const void *a, const void *b)
{
    const struct unit *x = a;
    const struct unit *y = b;
    if (x->weight != y->weight)
        return x->weight > y->weight ? -1 : 1;
    return x->first < y->first ? -1 : 1;
}

static bool continues_run(const struct line *line, const struct unit *file)
{
    if (!line->sorts || line->count == 0)
        return false;
    const struct unit *last = &line->units[line->count - 1];
    const struct stock_file *before = line->files[last->first];
    const struct stock_file *next = line->files[file->first];
    return is_in_order(line->aims, before) && is_in_order(line->aims, next) &&
           before->label.run == next->label.run &&
           aims_allow(line->aims, extent_add(last->extent, file->extent), true);
}

/* Returns the number of files that ought to be rewritten, and have too many rows. */
static size_t line_up(struct line *line)
{
    size_t file_count = line->shelf->count;
    line->files = (struct stock_file **)mem_copy(line->shelf->files,
                                                 file_count * sizeof(struct stock_file *));
    if (line->sorts)
        qsort(line->files, file_count, sizeof(struct stock_file *), compare_runs);
    for (size_t i = 0; i < file_count; i++) {
        struct unit file = unit_of_file(line, i);
        if (continues_run(line, &file))
            unit_add(&line->units[line->count - 1], &file);
        else
            *ARRAY_PUSH(line->units, line->count) = file;
    }
    size_t oversized_count = 0;
    for (size_t i = 0; i < line->count; i++) {
        struct unit *unit = &line->units[i];
        bool needs_work = unit->stale_bytes > 0 || is_wasteful(&line->rule, unit);
        bool is_oversized = line->aims->needs_map && unit->extent.rows > line->aims->most.rows;
        unit->weight = MAX(unit->live_bytes, FILE_COST_BYTES);
        unit->is_left = is_oversized || (is_full(line, unit) && !needs_work);
        oversized_count += is_oversized && needs_work;
    }
    if (line->sorts && !line->aims->keeps_runs_short)
        qsort(line->units, line->count, sizeof *line->units, compare_weights);
    return oversized_count;
}

static bool is_worthwhile(const struct rule *rule, const struct unit *sum, size_t count,
                          double largest)
{
    return (count >= rule->units_min && sum->weight >= rule->growth_min * largest) ||
           is_wasteful(rule, sum) ||
           (sum->stale_bytes > rule->stale_bytes_min && 2 * sum->stale_bytes >= sum->live_bytes);
}

static int64_t short_runs_in(struct extent extent)
{
    return MAX((extent.rows - 1) / SHORT_RUN_ROWS, (extent.bytes - 1) / SHORT_RUN_BYTES) + 1;
}

/* A file's bounds mix partitions that may be far apart, so only the units' last offsets count. */
static bool is_short_run(const struct line *line, const struct unit *sum, int64_t lowest_last)
{
    return !line->sorts || !line->aims->keeps_runs_short || sum->extent.bytes <= SMALL_RUN_BYTES ||
           (short_runs_in(sum->extent) == 1 && sum->last_offset - lowest_last <= SHORT_RUN_OFFSETS);
}

/* The number of units in the longest worthwhile stretch from `first`, or 0. */
static size_t find_stretch(const struct line *line, size_t first, struct unit *out)
{
    struct unit sum = {0};
    double largest = 0;
    int64_t lowest_last = INT64_MAX;
    size_t found = 0;
    for (size_t count = 1; first + count <= line->count; count++) {
        const struct unit *unit = &line->units[first + count - 1];
        unit_add(&sum, unit);
        largest = MAX(largest, unit->weight);
        lowest_last = MIN(lowest_last, unit->last_offset);
        if (unit->is_left || (count > 1 && !(aims_allow(line->aims, sum.extent, line->reorders) &&
                                             is_short_run(line, &sum, lowest_last))))
            break;
        if (is_worthwhile(&line->rule, &sum, count, largest)) {
            found = count;
            *out = sum;
        }
    }
    return found;
}

static void add_merger(struct mergers *mergers, const struct line *line, size_t first, size_t count,
                       const struct unit *sum)
{
    size_t file_count = (size_t)sum->extent.files;
    struct stock_file **files =
        arena_alloc(&mergers->arena, file_count, sizeof(struct stock_file *));
    for (size_t i = first, filled = 0; i < first + count; i++)
        for (int64_t j = 0; j < line->units[i].extent.files; j++)
            files[filled++] = line->files[line->units[i].first + (size_t)j];
    if (line->sorts)
        qsort(files, file_count, sizeof(struct stock_file *), compare_runs);
    /* Only rows that are still as they came can be cut into runs with offsets of their own. */
    bool is_cut = line->sorts && line->aims->keeps_runs_short && files[0]->label.order_mark == 0;
    double gain = (double)(count - 1) * FILE_COST_BYTES + sum->wasted_bytes + sum->stale_bytes / 2;
    *ARRAY_PUSH(mergers->items, mergers->count) =
        (struct merger){.shelf = line->shelf,
                        .files = files,
                        .extent = sum->extent,
                        .sorts = line->sorts,
                        .run_count = is_cut ? short_runs_in(sum->extent) : 1,
                        .reorders = line->reorders,
                        .worth = gain / (sum->live_bytes + FILE_COST_BYTES)};
}

/* A keyed table's file with more rows than may be reordered can still lose its deleted ones. */
static void choose_oversized(struct mergers *mergers, const struct line *line, size_t index)
{
    struct line as_it_is = *line;
    as_it_is.sorts = as_it_is.reorders = false;
    const struct unit *unit = &line->units[index];
    if (!line->shelf->is_misplaced && is_wasteful(&line->rule, unit))
        add_merger(mergers, &as_it_is, index, 1, unit);
    else
        mergers->oversized_count++;
}

void mergers_choose(struct mergers *mergers, const struct aims *aims, const struct shelf *shelf,
                    enum mood mood, bool spares_deletes)
{
    if (shelf->count == 0)
        return;
    /* Rows that move are sorted afterwards, when their partitions' sizes are known. */
    struct line line = {.aims = aims,
                        .shelf = shelf,
                        .rule = rules[mood],
                        .is_forced = mood == MOOD_FORCED,
                        .sorts = aims->order.count > 0 && !shelf->is_misplaced};
    line.reorders = line.sorts || (shelf->is_misplaced && aims->is_partitioned);
    if (spares_deletes) {
        line.rule.waste_share_min = rules[MOOD_BUSY].waste_share_min;
        line.rule.waste_bytes_min = rules[MOOD_BUSY].waste_bytes_min;
    }
    mergers->oversized_count += line_up(&line);
    for (size_t first = 0, count = 0; first < line.count; first += MAX(count, 1)) {
        struct unit sum;
        count = find_stretch(&line, first, &sum);
        if (count > 0 && aims->needs_map && sum.extent.rows > rows_max(aims, line.reorders))
            choose_oversized(mergers, &line, first);
        else if (count > 0)
            add_merger(mergers, &line, first, count, &sum);
    }
    free(line.files);
    free(line.units);
}

static int compare_worths(const void *a, const void *b)
{
    double x = ((const struct merger *)a)->worth;
    double y = ((const struct merger *)b)->worth;
    return (x < y) - (x > y);
}

void mergers_rank(struct mergers *mergers)
{
    if (mergers->items)
        qsort(mergers->items, mergers->count, sizeof *mergers->items, compare_worths);
}

void mergers_free(struct mergers *mergers)
{
    free(mergers->items);
    arena_free(&mergers->arena);
    *mergers = (struct mergers){0};
}
