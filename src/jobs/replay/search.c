/* Finds an offset by time. Files are tried from the most promising, until their bounds rule out a
 * better answer. */
#include <stdlib.h>

#include "formats/shape.h"
#include "jobs/replay/archive.h"
#include "jobs/replay/order.h"
#include "stream/stream.h"

struct find {
    int64_t offset, time_ms;
};

struct candidate {
    struct fonds *fonds;
    size_t file;
    struct find promise; /* none of its records is better */
    bool wants_greatest;
};

struct searching {
    struct archive archive;
    int64_t time_min_ms;
    bool wants_greatest;
    struct find best; /* {-1, -1} until there is one */
};

static bool is_better(struct find a, struct find b, bool wants_greatest)
{
    if (wants_greatest && a.time_ms != b.time_ms)
        return a.time_ms > b.time_ms;
    return b.offset < 0 || a.offset < b.offset;
}

static int compare_promises(const void *a, const void *b)
{
    const struct candidate *x = a;
    const struct candidate *y = b;
    return is_better(y->promise, x->promise, x->wants_greatest) -
           is_better(x->promise, y->promise, x->wants_greatest);
}

static bool wants_file(void *context, const struct file_bounds *file)
{
    const struct searching *searching = context;
    return range_meets(searching->archive.ranges, file) &&
           file->times_ms.high >= searching->time_min_ms;
}

static void take_rows(struct searching *searching, const struct fonds *fonds)
{
    const struct rows *rows = &fonds->reader.rows;
    const struct range *range = searching->archive.ranges;
    const struct column *partitions = rows_column(rows, fonds->partition);
    const struct column *offsets = rows_column(rows, fonds->offset);
    const struct column *times = rows_column(rows, fonds->kafka->children[KAFKA_FIELD_TIMESTAMP]);
    for (uint32_t row = 0; row < rows->count; row++) {
        if (!column_has(times, row) || !column_has(offsets, row) || !column_has(partitions, row) ||
            ((const int32_t *)partitions->values)[row] != range->partition)
            continue;
        struct find find = {((const int64_t *)offsets->values)[row],
                            ((const int64_t *)times->values)[row] / 1000};
        if (find.offset >= range->first && find.offset < range->end &&
            find.time_ms >= searching->time_min_ms &&
            is_better(find, searching->best, searching->wants_greatest))
            searching->best = find;
    }
}

static bool search_file(struct searching *searching, const struct candidate *candidate,
                        struct error *err)
{
    struct fonds *fonds = candidate->fonds;
    const int32_t ids[] = {fonds->kafka->id, fonds->partition->id, fonds->offset->id};
    table_reader_seek(&fonds->reader, candidate->file, 1, ids, ARRAY_COUNT(ids));
    do {
        TRY(table_reader_next(&fonds->reader, err));
        take_rows(searching, fonds);
    } while (fonds->reader.rows.count > 0 &&
             is_better(candidate->promise, searching->best, searching->wants_greatest));
    return true;
}

static bool search_files(struct searching *searching, struct error *err)
{
    struct candidate *candidates = NULL;
    size_t count = 0;
    for (size_t f = 0; f < searching->archive.fonds_count; f++) {
        struct fonds *fonds = &searching->archive.fonds[f];
        for (size_t i = 0; i < fonds->reader.source.file_count; i++)
            *ARRAY_PUSH(candidates, count) =
                (struct candidate){fonds,
                                   i,
                                   {fonds->bounds[i].offsets.low, fonds->bounds[i].times_ms.high},
                                   searching->wants_greatest};
    }
    if (count > 0)
        qsort(candidates, count, sizeof *candidates, compare_promises);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        if (is_better(candidates[i].promise, searching->best, searching->wants_greatest))
            ok = search_file(searching, &candidates[i], err);
    free(candidates);
    return ok;
}

bool job_replay_search(const struct job_site *site, struct bytes input, struct error *err)
{
    struct searching searching = {.best = {-1, -1}};
    struct archive *archive = &searching.archive;
    bool ok = archive_open(archive, site, input, err);
    int64_t time_ms = json_integer_value(json_object_get(archive->order, "time_ms"));
    searching.wants_greatest = time_ms == STREAM_TIME_GREATEST;
    searching.time_min_ms = searching.wants_greatest ? 0 : time_ms;
    ok = ok && archive_plan(archive, wants_file, &searching, err) &&
         search_files(&searching, err) &&
         archive_answer(archive,
                        json_pack("[II]", (json_int_t)searching.best.offset,
                                  (json_int_t)searching.best.time_ms),
                        err);
    archive_close(archive);
    return ok;
}
