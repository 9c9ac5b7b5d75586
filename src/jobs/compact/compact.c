/* The compaction task: takes stock, chooses, and rewrites a piece at a time. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/compact/piece.h"
#include "jobs/outside.h"
#include "jobs/table_reader.h"

enum {
    QUIET_COMMITS = 4, /* a partition is quiet after this many commit intervals, */
    QUIET_MS_MIN = 5000,
    IDLE_MS = 6 * 3600 * 1000,
    /* One that nobody asked for takes on no further merger past this. */
    PIECE_BYTES_MAX = 128 << 20,
    PIECE_MERGERS_MAX = 1000,
    /* What a forced pass writes can be small, or new to its partition, and so work for the next. */
    FORCED_PASSES_MAX = 8,
};

struct compaction {
    const struct upkeep *upkeep;
    struct upkeep_report *report;
    int64_t asked_at; /* the sequence number of the snapshot that the task began with */
    struct extent read;
    struct extent written;
    size_t dropped_count;
    size_t oversized_count;
};

/* One look at the table, and the work that follows from it. */
struct pass {
    struct compaction *compaction;
    const struct metadata *metadata;
    bool is_first;
    struct aims aims;
    struct inventory inventory;
    struct mergers mergers;
};

/* When the commit with that number was made, or as soon after as the table remembers. */
static int64_t find_time(const struct metadata *metadata, int64_t sequence_number)
{
    size_t low = 0;
    for (size_t high = metadata_snapshot_count(metadata) - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (metadata_snapshot_at(metadata, middle).sequence_number < sequence_number)
            low = middle + 1;
        else
            high = middle;
    }
    return metadata_snapshot_at(metadata, low).timestamp_ms;
}

static bool has_work_when_idle(const struct pass *pass, const struct shelf *shelf)
{
    struct mergers mergers = {0};
    mergers_choose(&mergers, &pass->aims, shelf, MOOD_IDLE, false);
    bool has_work = mergers.count > 0;
    mergers_free(&mergers);
    return has_work;
}

static void choose_by_age(struct pass *pass, const struct shelf *shelf)
{
    const struct upkeep *upkeep = pass->compaction->upkeep;
    struct upkeep_report *report = pass->compaction->report;
    int64_t changed_ms = find_time(pass->metadata, shelf->changed_at);
    int64_t quiet_ms = MAX(QUIET_COMMITS * upkeep->settings->commit_interval_ms, QUIET_MS_MIN);
    int64_t ends_ms[] = {
        [MOOD_BUSY] = changed_ms + quiet_ms, [MOOD_QUIET] = changed_ms + MAX(quiet_ms, IDLE_MS)};
    enum mood mood = MOOD_BUSY;
    while (mood < MOOD_IDLE && ends_ms[mood] <= upkeep->now_ms)
        mood++;
    mergers_choose(&pass->mergers, &pass->aims, shelf, mood, false);
    if (mood < MOOD_IDLE && (!report->again_ms || ends_ms[mood] < report->again_ms) &&
        has_work_when_idle(pass, shelf))
        report->again_ms = ends_ms[mood];
}

/* Under traffic a forced task would never end, if it took on what has come since it began. */
static void choose_forced(struct pass *pass, const struct shelf *shelf)
{
    struct shelf asked = *shelf;
    while (!pass->is_first && asked.count > 0 &&
           asked.files[asked.count - 1]->label.origin > pass->compaction->asked_at)
        asked.count--;
    size_t first = pass->mergers.count;
    mergers_choose(&pass->mergers, &pass->aims, &asked, MOOD_FORCED, !pass->is_first);
    for (size_t i = first; i < pass->mergers.count; i++)
        pass->mergers.items[i].shelf = shelf;
}

static void choose(struct pass *pass)
{
    const struct upkeep *upkeep = pass->compaction->upkeep;
    aims_init(&pass->aims, pass->metadata, upkeep->settings, upkeep->site->memory_bytes);
    for (size_t i = 0; i < pass->inventory.shelves.count; i++) {
        const struct shelf *shelf = pass->inventory.shelves.entries[i].value;
        if (upkeep->is_forced)
            choose_forced(pass, shelf);
        else
            choose_by_age(pass, shelf);
    }
    mergers_rank(&pass->mergers);
    pass->compaction->oversized_count = pass->mergers.oversized_count;
}

/* Moves the mergers that can go with the one at `first` to just after it. Returns their number. */
static size_t gather_piece(struct pass *pass, size_t first, struct extent *extent)
{
    struct merger *items = pass->mergers.items + first;
    size_t available = MIN(pass->mergers.count - first, PIECE_MERGERS_MAX);
    size_t count = 0;
    *extent = (struct extent){0};
    for (size_t i = 0; i < available; i++) {
        struct merger merger = items[i];
        struct extent sum = extent_add(*extent, merger.extent);
        /* Rows that move may make many files, so they go alone. */
        if (i > 0 && (merger.reorders != items[0].reorders || merger.shelf->is_misplaced ||
                      items[0].shelf->is_misplaced || sum.bytes > PIECE_BYTES_MAX ||
                      !aims_allow(&pass->aims, sum, merger.reorders)))
            continue;
        memmove(items + count + 1, items + count, (i - count) * sizeof *items);
        items[count++] = merger;
        *extent = sum;
    }
    return count;
}

static bool carry_out(struct pass *pass, struct error *err)
{
    struct compaction *compaction = pass->compaction;
    const struct upkeep *upkeep = compaction->upkeep;
    /* A keyed table's writer drops its own. */
    const struct map *dropped = pass->aims.needs_map || pass->inventory.idle_deletes.count == 0
                                    ? NULL
                                    : &pass->inventory.idle_deletes;
    for (size_t first = 0; first < pass->mergers.count || dropped; dropped = NULL) {
        struct extent extent = {0};
        struct piece piece = {upkeep, pass->metadata, &pass->aims, .dropped = dropped};
        if (first < pass->mergers.count) {
            piece.mergers = pass->mergers.items + first;
            piece.merger_count = gather_piece(pass, first, &extent);
        }
        TRY(upkeep->is_dry_run || piece_run(&piece, &compaction->written, err));
        compaction->read = extent_add(compaction->read, extent);
        compaction->dropped_count += dropped ? dropped->count : 0;
        first += piece.merger_count;
        if (!upkeep->is_forced && !upkeep->is_dry_run) {
            compaction->report->has_more =
                first < pass->mergers.count || (piece.mergers && piece.mergers->reorders);
            break;
        }
    }
    return true;
}

static bool run_pass(struct compaction *compaction, const struct metadata *metadata, bool is_first,
                     struct error *err)
{
    struct pass pass = {.compaction = compaction, .metadata = metadata, .is_first = is_first};
    bool ok = table_reader_check_lossless(metadata, err) &&
              inventory_take(&pass.inventory, metadata, compaction->upkeep->settings,
                             compaction->upkeep->site->store, err);
    if (ok)
        choose(&pass);
    ok = ok && carry_out(&pass, err);
    mergers_free(&pass.mergers);
    inventory_free(&pass.inventory);
    return ok;
}

static bool run_passes(struct compaction *compaction, struct error *err)
{
    const struct upkeep *upkeep = compaction->upkeep;
    TRY(run_pass(compaction, upkeep->metadata, true, err));
    bool ok = true;
    int64_t files_before = 0;
    for (int count = 1; ok && upkeep->is_forced && !upkeep->is_dry_run &&
                        compaction->read.files > files_before && count < FORCED_PASSES_MAX;
         count++) {
        struct metadata *metadata = NULL;
        files_before = compaction->read.files;
        ok = outside_load(upkeep->site->client, upkeep->name, &metadata, err);
        if (ok && strcmp(metadata_uuid(metadata), metadata_uuid(upkeep->metadata)) != 0)
            ok = error_set(err, ERROR_CONFLICT, "another table has taken the name");
        ok = ok && run_pass(compaction, metadata, false, err);
        metadata_free(metadata);
    }
    return ok;
}

static void say(struct buffer *summary, int64_t count, const char *noun, const char *rest)
{
    buffer_printf(summary, "%s%" PRId64 " %s%s%s", summary->size ? "; " : "", count, noun,
                  count == 1 ? "" : "s", rest);
}

static void describe(const struct compaction *compaction)
{
    const struct upkeep *upkeep = compaction->upkeep;
    struct buffer *summary = &compaction->report->summary;
    struct extent read = compaction->read;
    struct extent written = compaction->written;
    if (read.files > 0)
        say(summary, read.files, "file", upkeep->is_dry_run ? " to rewrite" : " into ");
    if (read.files > 0 && !upkeep->is_dry_run)
        buffer_integer(summary, written.files);
    if (compaction->dropped_count > 0)
        say(summary, (int64_t)compaction->dropped_count, "delete file", " of no use");
    if (compaction->oversized_count > 0 && upkeep->is_forced)
        say(summary, (int64_t)compaction->oversized_count, "file",
            " left alone, with more rows than one rewrite of a keyed table takes");
    if (summary->size > 0)
        compaction->report->details = json_pack(
            "{s:I, s:I, s:I, s:I, s:I}", "input_files", (json_int_t)read.files, "input_bytes",
            (json_int_t)read.bytes, "output_files", (json_int_t)written.files, "output_bytes",
            (json_int_t)written.bytes, "output_rows", (json_int_t)written.rows);
}

bool upkeep_compact(const struct upkeep *upkeep, struct upkeep_report *report, struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(upkeep->metadata, &head))
        return true;
    struct compaction compaction = {upkeep, report, .asked_at = head.sequence_number};
    bool ok = run_passes(&compaction, err);
    describe(&compaction);
    if (ok || err->code != ERROR_UNSUPPORTED)
        return ok;
    buffer_printf(&report->summary, "%sleft alone, since %s", report->summary.size ? "; " : "",
                  err->message);
    return true;
}
