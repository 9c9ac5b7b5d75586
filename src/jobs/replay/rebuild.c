/* Rebuilds a span. It picks the blocks of rows that hold the first range's next offsets, and reads
 * each once. Every other range then ends where a block that was not read might go on with it. */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/replay/chart.h"
#include "jobs/replay/order.h"
#include "jobs/replay/reviver.h"

enum {
    /* Files that start within so many rows are charted. */
    WINDOW_ROWS = 4 << 20,
    WINDOW_OFFSETS_MIN = 16384,
    /* A span aims at this much of the files, which is several times more as records. */
    SPAN_FILE_BYTES = 12 << 20,
    SPAN_ROWS_MAX = 1 << 20,
};

/* A block with records of the first range. */
struct block {
    size_t fonds, file;
    uint32_t number;
    struct interval offsets;
    int64_t file_low;
};

struct rebuild {
    struct archive archive;
    int64_t window;
    struct block *blocks;
    size_t block_count;
    bool **is_read[FONDS_MAX]; /* by file and block */
    struct reviver *revivers[FONDS_MAX];
    struct harvest harvest;
    struct arena arena;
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

static const struct source_file *file_of(const struct rebuild *rebuild, const struct block *block)
{
    return rebuild->archive.fonds[block->fonds].reader.source.files[block->file];
}

static void list_blocks(struct rebuild *rebuild, size_t f)
{
    const struct fonds *fonds = &rebuild->archive.fonds[f];
    const struct source *source = &fonds->reader.source;
    const struct range *range = rebuild->archive.ranges;
    rebuild->is_read[f] = arena_alloc(&rebuild->arena, source->file_count + 1, sizeof(bool *));
    for (size_t i = 0; i < source->file_count; i++) {
        const struct chart *chart = chart_of(source->files[i]);
        size_t block_count = (size_t)source->files[i]->row_count / CHART_BLOCK_ROWS + 1;
        rebuild->is_read[f][i] = arena_alloc(&rebuild->arena, block_count, sizeof(bool));
        for (const struct chart_entry *entry = chart->entries;
             entry < chart->entries + chart->count; entry++)
            if (entry->partition == range->partition && entry->offsets.high >= range->first &&
                entry->offsets.low < range->end)
                *ARRAY_PUSH(rebuild->blocks, rebuild->block_count) = (struct block){
                    f, i, entry->block, entry->offsets, fonds->bounds[i].offsets.low};
    }
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_offsets(const void *a, const void *b)
{
    return COMPARE(((const struct block *)a)->offsets.low, ((const struct block *)b)->offsets.low);
}

/* The few dead letters come first, so that reading may stop early in the table. */
static int compare_places(const void *a, const void *b)
{
    const struct block *x = a;
    const struct block *y = b;
    if (x->fonds != y->fonds)
        return COMPARE(y->fonds, x->fonds);
    if (x->file_low != y->file_low)
        return COMPARE(x->file_low, y->file_low);
    return x->file != y->file ? COMPARE(x->file, y->file) : COMPARE(x->number, y->number);
}

/* Ends the first range after the blocks that start first. A sorted run has the same offsets in all
 * its blocks, so it is read whole. */
static void choose_end(struct rebuild *rebuild)
{
    qsort(rebuild->blocks, rebuild->block_count, sizeof *rebuild->blocks, compare_offsets);
    int64_t rows = 0;
    int64_t bytes = 0;
    int64_t highest = 0;
    for (size_t i = 0; i < rebuild->block_count; i++) {
        const struct block *block = &rebuild->blocks[i];
        if (rows >= SPAN_ROWS_MAX || bytes >= SPAN_FILE_BYTES) {
            struct range *range = rebuild->archive.ranges;
            range->end = MIN(range->end, MAX(highest + 1, block->offsets.low));
            break;
        }
        int64_t file_rows = MAX(file_of(rebuild, block)->row_count, 1);
        int64_t block_rows = MIN(file_rows, CHART_BLOCK_ROWS);
        rows += block_rows;
        bytes += rebuild->archive.fonds[block->fonds].bounds[block->file].size_bytes * block_rows /
                 file_rows;
        /* A dead letter's block may reach over the whole topic. */
        if (!rebuild->archive.fonds[block->fonds].holds_letters)
            highest = MAX(highest, block->offsets.high);
        highest = MAX(highest, MAX(block->offsets.low, rebuild->archive.ranges->first));
    }
    qsort(rebuild->blocks, rebuild->block_count, sizeof *rebuild->blocks, compare_places);
}

static bool is_needed(const struct rebuild *rebuild, const struct block *block)
{
    return block->offsets.low < rebuild->archive.ranges->end;
}

/* Reads neighbours in one file, until none of the rest is needed. */
static bool read_stretch(struct rebuild *rebuild, const struct block *blocks, size_t count,
                         struct error *err)
{
    struct table_reader *reader = &rebuild->archive.fonds[blocks->fonds].reader;
    int64_t first_row = (int64_t)blocks->number * CHART_BLOCK_ROWS;
    table_reader_seek_rows(reader, blocks->file, first_row,
                           first_row + (int64_t)count * CHART_BLOCK_ROWS);
    for (;;) {
        TRY(table_reader_next(reader, err));
        if (reader->rows.count == 0)
            break;
        while (count > 0 && !is_needed(rebuild, &blocks[count - 1]))
            count--;
        if (reader->positions[0] >= first_row + (int64_t)count * CHART_BLOCK_ROWS)
            break;
        TRY(reviver_take(rebuild->revivers[blocks->fonds], &rebuild->harvest, err));
    }
    for (size_t i = 0; i < count; i++)
        rebuild->is_read[blocks->fonds][blocks->file][blocks[i].number] = true;
    return true;
}

static bool continues(const struct block *block)
{
    return block->fonds == block[-1].fonds && block->file == block[-1].file &&
           block->number == block[-1].number + 1;
}

static bool read_blocks(struct rebuild *rebuild, struct error *err)
{
    const struct block *blocks = rebuild->blocks;
    for (size_t first = 0, end = 0; first < rebuild->block_count; first = end) {
        end = first + 1;
        if (!is_needed(rebuild, &blocks[first]))
            continue;
        while (end < rebuild->block_count && continues(&blocks[end]) &&
               is_needed(rebuild, &blocks[end]))
            end++;
        TRY(read_stretch(rebuild, &blocks[first], end - first, err));
    }
    return true;
}

static void stop_at_unread(struct rebuild *rebuild, size_t f)
{
    const struct harvest *harvest = &rebuild->harvest;
    const struct source *source = &rebuild->archive.fonds[f].reader.source;
    for (size_t i = 0; i < source->file_count; i++) {
        const struct chart *chart = chart_of(source->files[i]);
        for (const struct chart_entry *entry = chart->entries;
             entry < chart->entries + chart->count; entry++) {
            if (rebuild->is_read[f][i][entry->block] ||
                (uint32_t)entry->partition >= harvest->partition_count ||
                !harvest->by_partition[entry->partition])
                continue;
            struct range *range = harvest->by_partition[entry->partition]->range;
            if (entry->offsets.high >= range->first)
                range->end = MIN(range->end, MAX(entry->offsets.low, range->first));
        }
    }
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
    for (size_t f = 0; f < archive->fonds_count; f++) {
        list_blocks(rebuild, f);
        rebuild->revivers[f] = reviver_new(archive, &archive->fonds[f]);
    }
    if (rebuild->block_count > 0)
        choose_end(rebuild);
    harvest_init(&rebuild->harvest, archive->ranges, archive->range_count, (size_t)bytes_max);
    TRY(read_blocks(rebuild, err));
    for (size_t f = 0; f < archive->fonds_count; f++)
        stop_at_unread(rebuild, f);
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
        reviver_free(rebuild.revivers[f]);
    harvest_free(&rebuild.harvest);
    archive_close(&rebuild.archive);
    free(rebuild.blocks);
    arena_free(&rebuild.arena);
    return ok;
}
