#include "jobs/replay/route.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* A route aims at this much of the files, which is several times more as records. */
    ROUTE_FILE_BYTES = 16 << 20,
    ROUTE_ROWS = 1 << 20,
};

/* One range's visits, by their lowest offsets. */
struct lane {
    struct visit **visits;
    size_t count;
    size_t next; /* the blocks of those before it have been reached */
};

struct planning {
    struct route *route;
    struct archive *archive;
    struct lane *lanes; /* for each range */
    struct lane **by_partition;
    size_t partition_count;
    int64_t rows, bytes; /* of the route */
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* ---- Lanes ---- */

static void open_lanes(struct planning *planning)
{
    const struct archive *archive = planning->archive;
    struct arena *arena = &planning->route->arena;
    for (size_t i = 0; i < archive->range_count; i++)
        planning->partition_count =
            MAX(planning->partition_count, (size_t)archive->ranges[i].partition + 1);
    planning->lanes = arena_alloc(arena, archive->range_count, sizeof *planning->lanes);
    planning->by_partition = arena_alloc(arena, planning->partition_count, sizeof(struct lane *));
    for (size_t i = 0; i < archive->range_count; i++)
        planning->by_partition[archive->ranges[i].partition] = &planning->lanes[i];
}

/* NULL unless it has offsets that are asked for. */
static struct lane *find_lane(const struct planning *planning, const struct chart_entry *entry)
{
    struct lane *lane = (uint32_t)entry->partition < planning->partition_count
                            ? planning->by_partition[entry->partition]
                            : NULL;
    const struct range *range = lane ? &planning->archive->ranges[lane - planning->lanes] : NULL;
    return range && entry->offsets.high >= range->first && entry->offsets.low < range->end ? lane
                                                                                           : NULL;
}

static void add_file(struct planning *planning, size_t f, size_t index)
{
    const struct fonds *fonds = &planning->archive->fonds[f];
    const struct source_file *file = fonds->reader.source.files[index];
    const struct chart *chart = chart_of(file);
    struct arena *arena = &planning->route->arena;
    struct visit *visit = arena_alloc(arena, chart->count + 1, sizeof *visit);
    struct block *block = NULL;
    for (size_t i = 0; i < chart->count; i++) {
        const struct chart_entry *entry = &chart->entries[i];
        struct lane *lane = find_lane(planning, entry);
        int64_t first_row = (int64_t)entry->block * CHART_BLOCK_ROWS;
        if (!lane)
            continue;
        if (!block || block->first_row != first_row) {
            int64_t rows = MAX(MIN(file->row_count - first_row, CHART_BLOCK_ROWS), 1);
            int64_t bytes = fonds->bounds[index].size_bytes * rows / MAX(file->row_count, 1);
            block = arena_alloc(arena, 1, sizeof *block);
            *block = (struct block){f, index, first_row, rows, bytes, .visits = visit};
        }
        *visit = (struct visit){block, (size_t)(lane - planning->lanes), entry->offsets};
        block->visit_count++;
        *ARRAY_PUSH(lane->visits, lane->count) = visit++;
    }
}

static int compare_visits(const void *a, const void *b)
{
    return COMPARE((*(struct visit *const *)a)->offsets.low,
                   (*(struct visit *const *)b)->offsets.low);
}

/* ---- Choosing ---- */

static bool is_full(const struct planning *planning)
{
    return planning->rows >= ROUTE_ROWS || planning->bytes >= ROUTE_FILE_BYTES;
}

static void take(struct planning *planning, struct block *block)
{
    if (block->is_taken)
        return;
    block->is_taken = true;
    *ARRAY_PUSH(planning->route->blocks, planning->route->count) = block;
    planning->rows += block->row_count;
    planning->bytes += block->size_bytes;
}

/* A block that has not been reached, and has earlier offsets of one of this block's ranges. */
static struct block *find_earlier(struct planning *planning, const struct block *block)
{
    for (const struct visit *visit = block->visits; visit < block->visits + block->visit_count;
         visit++) {
        struct lane *lane = &planning->lanes[visit->range];
        while (lane->next < lane->count && lane->visits[lane->next]->block->is_reached)
            lane->next++;
        if (lane->next < lane->count && lane->visits[lane->next]->offsets.low < visit->offsets.low)
            return lane->visits[lane->next]->block;
    }
    return NULL;
}

/* Takes a block after all that it follows, as far as there is room. */
static void reach(struct planning *planning, struct block *block)
{
    struct block **stack = NULL;
    size_t depth = 0;
    for (block = block->is_reached ? NULL : block; (block || depth > 0) && !is_full(planning);
         block = depth > 0 ? find_earlier(planning, stack[depth - 1]) : NULL) {
        if (block) {
            block->is_reached = true;
            *ARRAY_PUSH(stack, depth) = block;
        } else {
            take(planning, stack[--depth]);
        }
    }
    free(stack);
}

/* Makes the lane's blocks count to their last offsets. A sorted run has the same offsets in all its
 * blocks, so this takes it whole. */
static void complete(struct planning *planning, const struct lane *lane, int64_t first)
{
    take(planning, lane->visits[0]->block);
    int64_t goal = first;
    for (size_t i = 0; i < lane->count && lane->visits[i]->block->is_taken; i++) {
        const struct visit *visit = lane->visits[i];
        /* A block of dead letters may reach over the whole topic. */
        bool holds_letters = planning->archive->fonds[visit->block->fonds].holds_letters;
        goal = MAX(goal, holds_letters ? visit->offsets.low : visit->offsets.high);
    }
    for (size_t i = 0; i < lane->count && lane->visits[i]->offsets.low <= goal; i++)
        take(planning, lane->visits[i]->block);
}

static void stop_at_untaken(const struct lane *lane, struct range *range)
{
    size_t i = 0;
    while (i < lane->count && lane->visits[i]->block->is_taken)
        i++;
    if (i < lane->count)
        range->end = MAX(lane->visits[i]->offsets.low, range->first);
}

/* ---- The order of reading ---- */

struct stop {
    struct block *block;
    int64_t file_low;
};

/* The few dead letters come first, so that reading may stop early in the table. */
static int compare_stops(const void *a, const void *b)
{
    const struct block *x = ((const struct stop *)a)->block;
    const struct block *y = ((const struct stop *)b)->block;
    int by_offsets =
        COMPARE(((const struct stop *)a)->file_low, ((const struct stop *)b)->file_low);
    if (x->fonds != y->fonds)
        return COMPARE(y->fonds, x->fonds);
    if (by_offsets)
        return by_offsets;
    return x->file != y->file ? COMPARE(x->file, y->file) : COMPARE(x->first_row, y->first_row);
}

static void sort_for_reading(struct route *route, const struct archive *archive)
{
    struct stop *stops = arena_alloc(&route->arena, route->count + 1, sizeof *stops);
    for (size_t i = 0; i < route->count; i++) {
        struct block *block = route->blocks[i];
        stops[i] =
            (struct stop){block, archive->fonds[block->fonds].bounds[block->file].offsets.low};
    }
    qsort(stops, route->count, sizeof *stops, compare_stops);
    for (size_t i = 0; i < route->count; i++)
        route->blocks[i] = stops[i].block;
}

void route_plan(struct route *route, struct archive *archive)
{
    struct planning planning = {.route = route, .archive = archive};
    open_lanes(&planning);
    for (size_t f = 0; f < archive->fonds_count; f++)
        for (size_t i = 0; i < archive->fonds[f].reader.source.file_count; i++)
            add_file(&planning, f, i);
    struct lane *end = planning.lanes + archive->range_count;
    for (struct lane *lane = planning.lanes; lane < end; lane++)
        if (lane->count > 0)
            qsort(lane->visits, lane->count, sizeof(struct visit *), compare_visits);
    for (struct lane *lane = planning.lanes; lane < end; lane++)
        for (size_t i = 0; i < lane->count && !is_full(&planning); i++)
            reach(&planning, lane->visits[i]->block);
    if (planning.lanes->count > 0)
        complete(&planning, planning.lanes, archive->ranges->first);
    for (size_t i = 0; i < archive->range_count; i++) {
        stop_at_untaken(&planning.lanes[i], &archive->ranges[i]);
        free(planning.lanes[i].visits);
    }
    sort_for_reading(route, archive);
}

void route_free(struct route *route)
{
    free(route->blocks);
    arena_free(&route->arena);
}

struct interval visit_wanted(const struct visit *visit, const struct range *ranges)
{
    const struct range *range = &ranges[visit->range];
    return (struct interval){MAX(visit->offsets.low, range->first),
                             MIN(visit->offsets.high, range->end - 1)};
}
