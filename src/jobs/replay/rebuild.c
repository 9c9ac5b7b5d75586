/* Rebuilds spans: plans a route through the table's files, revives its rows, and writes them. */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/replay/order.h"
#include "jobs/replay/reviver.h"
#include "jobs/replay/route.h"
#include "jobs/replay/sweep.h"

enum {
    /* Files that start within so many rows are charted. */
    WINDOW_ROWS = 4 << 20,
    WINDOW_OFFSETS_MIN = 16384,
    /* Reading on through so many rows costs less than a new query. */
    BRIDGED_ROWS_MAX = 2 * CHART_BLOCK_ROWS,
    ROWS_SHARES = 64, /* of the site's memory, for the rows at hand */
};

/* Of one fonds. */
struct reading {
    struct sweep sweep;
    struct rebuild *rebuild;
    struct reviver *reviver;
    struct block *const *blocks; /* of the present stretch */
    size_t count;
};

struct rebuild {
    struct archive archive;
    int64_t window;
    struct route route;
    struct reading readings[FONDS_MAX];
    struct harvest harvest;
    int64_t rows_to_read, rows_read;
    bool has_forecast;
};

static bool wants_file(void *context, const struct file_bounds *file)
{
    struct rebuild *rebuild = context;
    struct archive *archive = &rebuild->archive;
    for (size_t i = 0; i < archive->range_count; i++)
        if (range_meets(&archive->ranges[i], file) &&
            file->offsets.low - archive->ranges[i].first < rebuild->window)
            return true;
    for (size_t i = 0; i < archive->range_count; i++)
        if (range_meets(&archive->ranges[i], file))
            archive->ranges[i].end = file->offsets.low;
    return false;
}

/* The ranges may have got shorter since the route was planned. */
static bool is_needed(const struct rebuild *rebuild, const struct block *block)
{
    for (size_t i = 0; i < block->visit_count; i++) {
        struct interval wanted = visit_wanted(&block->visits[i], rebuild->archive.ranges);
        if (wanted.low <= wanted.high)
            return true;
    }
    return false;
}

static int64_t end_row(const struct block *block)
{
    return block->first_row + block->row_count;
}

static bool send_forecast(struct rebuild *rebuild, struct error *err)
{
    const struct archive *archive = &rebuild->archive;
    struct buffer line = {0};
    for (size_t i = 0; i < archive->range_count; i++) {
        buffer_byte(&line, i ? ',' : '[');
        buffer_integer(&line, archive->ranges[i].end);
    }
    buffer_text(&line, "]\n");
    rebuild->has_forecast = true;
    bool ok = archive->site->write(buffer_bytes(&line), err);
    buffer_free(&line);
    return ok;
}

static bool take_rows(struct sweep *sweep, int64_t position, struct error *err)
{
    struct reading *reading = CONTAINER_OF(sweep, struct reading, sweep);
    struct rebuild *rebuild = reading->rebuild;
    int64_t rows_read = rebuild->rows_read + position + 1 - sweep->stretch.first_row;
    rebuild->harvest.share_read = (double)rows_read / (double)rebuild->rows_to_read;
    TRY(reviver_take(reading->reviver, &rebuild->harvest, err));
    TRY(rebuild->has_forecast || !rebuild->harvest.is_reviewed || send_forecast(rebuild, err));
    while (reading->count > 1 && !is_needed(rebuild, reading->blocks[reading->count - 1]))
        reading->count--;
    sweep->stretch.end_row = end_row(reading->blocks[reading->count - 1]);
    return true;
}

/* From the lowest to the highest that the blocks have for any range. */
static struct interval find_offsets(const struct rebuild *rebuild, struct block *const *blocks,
                                    size_t count)
{
    struct interval all = {INT64_MAX, -1};
    for (size_t b = 0; b < count; b++) {
        for (size_t i = 0; i < blocks[b]->visit_count; i++) {
            struct interval wanted = visit_wanted(&blocks[b]->visits[i], rebuild->archive.ranges);
            if (wanted.low <= wanted.high)
                all = (struct interval){MIN(all.low, wanted.low), MAX(all.high, wanted.high)};
        }
    }
    return all;
}

/* Reads neighbours in one file, until none of the rest is needed. */
static bool read_stretch(struct rebuild *rebuild, struct block *const *blocks, size_t count,
                         struct error *err)
{
    struct reading *reading = &rebuild->readings[blocks[0]->fonds];
    struct stretch *stretch = &reading->sweep.stretch;
    reading->blocks = blocks;
    reading->count = count;
    *stretch = (struct stretch){blocks[0]->file, blocks[0]->first_row, end_row(blocks[count - 1]),
                                find_offsets(rebuild, blocks, count)};
    TRY(sweep_run(&reading->sweep, err));
    rebuild->rows_read += stretch->end_row - stretch->first_row;
    return true;
}

static bool is_near(const struct block *block, const struct block *next)
{
    return next->fonds == block->fonds && next->file == block->file &&
           next->first_row - end_row(block) <= BRIDGED_ROWS_MAX;
}

static bool read_route(struct rebuild *rebuild, struct error *err)
{
    struct block *const *blocks = rebuild->route.blocks;
    size_t count = rebuild->route.count;
    for (size_t i = 0; i < count; i++)
        rebuild->rows_to_read += is_needed(rebuild, blocks[i]) ? blocks[i]->row_count : 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        end = first + 1;
        if (!is_needed(rebuild, blocks[first]))
            continue;
        while (end < count && is_near(blocks[end - 1], blocks[end]) &&
               is_needed(rebuild, blocks[end]))
            end++;
        TRY(read_stretch(rebuild, &blocks[first], end - first, err));
    }
    return true;
}

static bool run(struct rebuild *rebuild, struct error *err)
{
    struct archive *archive = &rebuild->archive;
    const char *path = NULL;
    json_int_t bytes_max = 0;
    int partition_count = 0;
    if (json_unpack(archive->order, "{s:s, s:I, s:i}", "path", &path, "bytes_max", &bytes_max,
                    "partition_count", &partition_count) != 0)
        return error_set(err, ERROR_PROTOCOL, "the order for a replay cannot be read");
    rebuild->window = MAX(WINDOW_ROWS / partition_count, WINDOW_OFFSETS_MIN);
    TRY(archive_plan(archive, wants_file, rebuild, err) && charts_make(archive, err));
    for (size_t f = 0; f < archive->fonds_count; f++)
        rebuild->readings[f] = (struct reading){
            {&archive->fonds[f], archive->site->memory_bytes / ROWS_SHARES, .take = take_rows},
            rebuild,
            .reviver = reviver_new(archive, &archive->fonds[f])};
    route_plan(&rebuild->route, archive);
    harvest_init(&rebuild->harvest, archive->ranges, archive->range_count, (size_t)bytes_max);
    TRY(read_route(rebuild, err));
    json_t *answer = NULL;
    return harvest_write(&rebuild->harvest, store_io(archive->site->store), path,
                         archive->settings.timestamp_type == TIMESTAMP_LOG_APPEND_TIME, &answer,
                         err) &&
           archive_answer(archive, answer, err);
}

bool job_replay(const struct job_site *site, struct bytes input, struct error *err)
{
    struct rebuild rebuild = {0};
    bool ok = archive_open(&rebuild.archive, site, input, err) && run(&rebuild, err);
    for (size_t f = 0; f < FONDS_MAX; f++)
        reviver_free(rebuild.readings[f].reviver);
    harvest_free(&rebuild.harvest);
    archive_close(&rebuild.archive);
    route_free(&rebuild.route);
    return ok;
}
