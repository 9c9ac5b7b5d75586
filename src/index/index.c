/* The runs as they stand, the versions that hold earlier ones, and the merges under way. A version
 * holds its own list of runs, so merging may take any neighbours: a rollback just returns to that
 * list. */
#include "index/index.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "index/merge.h"
#include "index/residency.h"
#include "index/search.h"
#include "index/version.h"

enum {
    RUNS_BEHIND = 20, /* above this, index_add merges in proportion to what it adds */
    RUNS_MAX = 40,    /* and above this, for as long as it takes */
    CATCH_UP_BYTES_PER_ENTRY = 512,
    CATCH_UP_BYTES_MIN = 1 << 20,
    COLD_READS = 1024, /* rows count as cold until this many in a row were at hand */
};

struct index {
    struct home home;
    struct run_list current;
    struct merge *merge; /* the newest under way */
    uint32_t forget_before_s;
    unsigned cold_reads_left;

    struct version committed;
    struct version *prepared; /* since the last commit */
    size_t prepared_count;
    bool may_commit; /* the last of those */
};

static struct index *index_new(const struct index_options *options)
{
    struct index *index = mem_zalloc(1, sizeof *index);
    index->home = (struct home){.io = options->io,
                                .folder = mem_strdup(options->folder),
                                .rows_are_hot = options->rows_are_hot,
                                .budget = options->budget};
    options->io->random(options->io, &index->home.next_id, sizeof index->home.next_id);
    return index;
}

bool index_create(const struct index_options *options, struct index **out, struct error *err)
{
    TRY(io_remove_tree(options->io, options->folder, err));
    TRY(io_make_folders(options->io, options->folder, err));
    *out = index_new(options);
    return true;
}

bool index_open(const struct index_options *options, const char *tag, struct index **out,
                struct buffer *state, struct error *err)
{
    struct index *index = index_new(options);
    size_t state_size = state->size;
    if (!version_load(&index->home, tag, &index->committed, state, err) ||
        !version_remove_others(&index->home, &index->committed, err)) {
        state->size = state_size;
        index_close(index);
        return false;
    }
    index->current = run_list_copy(&index->committed.list);
    *out = index;
    return true;
}

static void end_merge(struct index *index)
{
    struct merge *merge = index->merge;
    index->merge = merge->older;
    merge_free(merge);
}

/* Takes over `list`. Runs that only versions still hold give up their memory. */
static void set_current(struct index *index, struct run_list list)
{
    for (size_t i = 0; i < index->current.count; i++)
        if (run_list_find(&list, index->current.runs[i]) == list.count)
            residency_drop_run(index->current.runs[i]);
    run_list_free(&index->current);
    index->current = list;
}

void index_clear(struct index *index)
{
    while (index->merge)
        end_merge(index);
    set_current(index, (struct run_list){0});
}

void index_close(struct index *index)
{
    if (!index)
        return;
    index_clear(index);
    index->home.keeps_files = true;
    run_list_free(&index->committed.list);
    for (size_t i = 0; i < index->prepared_count; i++)
        run_list_free(&index->prepared[i].list);
    assert(!index->home.runs && index->home.held_bytes == 0);
    free(index->prepared);
    free(index->home.folder);
    free(index);
}

bool index_add(struct index *index, struct index_entry *entries, size_t count, struct error *err)
{
    if (count == 0)
        return true;
    struct index_run *run = NULL;
    TRY(run_from_entries(&index->home, entries, count, &run, err));
    *ARRAY_PUSH(index->current.runs, index->current.count) = run;
    residency_yield(&index->home);
    if (index->current.count > RUNS_BEHIND)
        TRY(index_merge(index, CATCH_UP_BYTES_MIN + count * CATCH_UP_BYTES_PER_ENTRY, err));
    while (index->current.count > RUNS_MAX)
        TRY(index_merge(index, CATCH_UP_BYTES_MIN, err));
    return true;
}

static bool find_batch(struct index *index, struct search *search, struct error *err)
{
    const struct merge *merge = index->merge;
    size_t inputs_left = 0;
    uint64_t frontier = 0;
    for (size_t i = index->current.count; i-- > 0 && search->open_count > 0;) {
        struct index_run *run = index->current.runs[i];
        if (merge && run == merge->inputs.runs[merge->inputs.count - 1]) {
            inputs_left = merge->inputs.count;
            frontier = merge_frontier(merge);
            if (frontier > 0)
                TRY(search_run(search, merge->writer.run, 0, err));
            merge = merge->older;
        }
        TRY(search_run(search, run, inputs_left > 0 ? frontier : 0, err));
        inputs_left -= inputs_left > 0;
    }
    return true;
}

bool index_find(struct index *index, const struct digest *keys, size_t count,
                struct index_hit *hits, struct error *err)
{
    for (size_t done = 0; done < count; done += SEARCH_KEYS_MAX) {
        struct search search;
        search_start(&search, keys + done, hits + done,
                     count - done < SEARCH_KEYS_MAX ? count - done : SEARCH_KEYS_MAX);
        TRY(find_batch(index, &search, err));
    }
    return true;
}

static struct part *row_part_of(const struct index_hit *hit)
{
    return hit->run->rows[locator_part(hit->row)].part;
}

bool index_read_row(struct index *index, const struct index_hit *hit, struct buffer *out,
                    struct error *err)
{
    assert(hit->found);
    if (hit->row == 0)
        return true;
    struct part *part = row_part_of(hit);
    size_t span = locator_span(hit->row);
    uint8_t *record = buffer_reserve(out, span);
    if (part_try_read(part, locator_offset(hit->row), record, span)) {
        index->cold_reads_left -= index->cold_reads_left > 0;
    } else {
        index->cold_reads_left = COLD_READS;
        TRY(part_read(part, PART_CACHED, locator_offset(hit->row), record, span, err));
    }
    struct bytes row;
    if (!record_row(record, span, &row))
        return part_damaged(part, err);
    memmove(record, row.data, row.size);
    out->size += row.size;
    return true;
}

void index_expect_rows(struct index *index, const struct index_hit *hits, size_t count)
{
    if (index->cold_reads_left == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct index_hit *hit = &hits[i];
        uint8_t start[IO_BLOCK_BYTES];
        size_t span = locator_span(hit->row);
        if (hit->found && hit->row != 0 &&
            !part_try_read(row_part_of(hit), locator_offset(hit->row), start,
                           span < sizeof start ? span : sizeof start))
            index->cold_reads_left = COLD_READS;
    }
}

bool index_scan(struct index *index, const struct digest *after, struct digest *keys,
                struct index_hit *hits, size_t *count, struct error *err)
{
    struct cursor cursor;
    size_t given = 0;
    bool ok = cursor_start(&cursor, index->current.runs, index->current.count, after,
                           *count / 2 + LINE_ENTRIES, err);
    while (ok && given < *count && cursor.count > 0) {
        uint8_t entry[ENTRY_BYTES];
        size_t number = 0;
        ok = cursor_next(&cursor, entry, &number, err);
        if (ok && entry_place(entry).file != PLACE_DELETED) {
            keys[given] = digest_load(entry);
            hits[given++] = entry_hit(entry, index->current.runs[number]);
        }
    }
    cursor_free(&cursor);
    *count = given;
    return ok;
}

bool index_prepare(struct index *index, const char *tag, struct bytes state, struct error *err)
{
    struct version version = version_make(tag, &index->current);
    index->may_commit = version_store(&index->home, &version, tag, state, err);
    struct version *earlier = index->prepared;
    size_t earlier_count = index->prepared_count;
    index->prepared = NULL;
    index->prepared_count = 0;
    for (size_t i = 0; i < earlier_count; i++) {
        if (index->may_commit && strcmp(earlier[i].name, version.name) == 0)
            version_retire(&index->home, &earlier[i], &version);
        else
            *ARRAY_PUSH(index->prepared, index->prepared_count) = earlier[i];
    }
    free(earlier);
    /* Even after a failure its file may be there, and must be deleted in time. */
    *ARRAY_PUSH(index->prepared, index->prepared_count) = version;
    return index->may_commit;
}

/* So that hundreds of quiet indexes hold no descriptor. */
static void rest_files(struct index *index)
{
    for (const struct index_run *run = index->home.runs; run; run = run->next)
        for (size_t i = 0; i <= run->row_part_count; i++)
            if (run_part(run, i))
                part_rest(run_part(run, i));
}

void index_commit(struct index *index, uint32_t forget_before_s)
{
    assert(index->may_commit);
    struct version chosen = index->prepared[--index->prepared_count];
    version_retire(&index->home, &index->committed, &chosen);
    while (index->prepared_count > 0)
        version_retire(&index->home, &index->prepared[--index->prepared_count], &chosen);
    index->committed = chosen;
    index->may_commit = false;
    index->forget_before_s = forget_before_s;
    rest_files(index);
}

static bool can_go_on(const struct run_list *list, const struct merge *merge)
{
    size_t first = run_list_find(list, merge->inputs.runs[0]);
    return (first == 0 || merge->forget_before_s == 0) &&
           first + merge->inputs.count <= list->count &&
           memcmp(&list->runs[first], merge->inputs.runs,
                  merge->inputs.count * sizeof(struct index_run *)) == 0;
}

void index_rollback(struct index *index)
{
    /* A long merge of committed runs goes on, or frequent rollbacks would keep it from ending. */
    for (struct merge **link = &index->merge; *link;) {
        struct merge *merge = *link;
        if (can_go_on(&index->committed.list, merge)) {
            link = &merge->older;
        } else {
            *link = merge->older;
            merge_free(merge);
        }
    }
    set_current(index, run_list_copy(&index->committed.list));
    index->may_commit = false;
    rest_files(index);
}

/* Runs that arrive during a long merge are merged among themselves meanwhile. */
static size_t choose_merge(const struct index *index, size_t *first)
{
    const struct run_list *busy = index->merge ? &index->merge->inputs : NULL;
    size_t first_free = busy ? run_list_find(&index->current, busy->runs[0]) + busy->count : 0;
    return merge_choose(&index->current, first_free, first);
}

bool index_wants_merging(const struct index *index)
{
    size_t first = 0;
    return index->merge || choose_merge(index, &first) > 0 || residency_should_yield(&index->home);
}

static bool start_merge(struct index *index, size_t first, size_t count,
                        const struct index_remapping *remap, struct error *err)
{
    struct merge *merge = NULL;
    TRY(merge_start(&index->current.runs[first], count, first == 0 ? index->forget_before_s : 0,
                    remap, &merge, err));
    merge->older = index->merge;
    index->merge = merge;
    return true;
}

static bool install_merge(struct index *index, struct error *err)
{
    const struct run_list *inputs = &index->merge->inputs;
    struct index_run *output = NULL;
    TRY(run_writer_finish(&index->merge->writer, &output, err));
    struct run_list list = {0};
    for (size_t i = 0; i < index->current.count; i++) {
        struct index_run *run = index->current.runs[i];
        size_t at = run_list_find(inputs, run);
        if (at == inputs->count)
            *ARRAY_PUSH(list.runs, list.count) = run_hold(run);
        else if (at == 0 && output)
            *ARRAY_PUSH(list.runs, list.count) = output;
    }
    set_current(index, list);
    return true;
}

/* Works on the newest merge, and ends it if it is done or fails. */
static bool advance_merge(struct index *index, size_t *work_bytes, struct error *err)
{
    bool ok = merge_step(index->merge, work_bytes, err);
    if (ok && !merge_is_done(index->merge))
        return true;
    ok = ok && install_merge(index, err);
    end_merge(index);
    return ok;
}

bool index_merge(struct index *index, size_t work_bytes, struct error *err)
{
    residency_yield(&index->home);
    while (work_bytes > 0) {
        size_t first = 0;
        size_t count = choose_merge(index, &first);
        if (count > 0)
            TRY(start_merge(index, first, count, NULL, err));
        if (!index->merge)
            break;
        TRY(advance_merge(index, &work_bytes, err));
    }
    return true;
}

static bool finish_merge(struct index *index, struct error *err)
{
    size_t unbounded = SIZE_MAX;
    return advance_merge(index, &unbounded, err);
}

static bool is_touched(const struct index_run *run, const struct index_remapping *remap)
{
    for (size_t i = 0; i < remap->file_count; i++)
        if (file_set_may_hold(&run->files, remap->files[i]))
            return true;
    return false;
}

static bool touches_a_merge(const struct index *index, const struct index_remapping *remap)
{
    for (const struct merge *merge = index->merge; merge; merge = merge->older)
        for (size_t i = 0; i < merge->inputs.count; i++)
            if (is_touched(merge->inputs.runs[i], remap))
                return true;
    return false;
}

bool index_remap(struct index *index, const struct index_remapping *remap, struct error *err)
{
    /* Were such merges dropped instead, frequent rewrites would keep a long one from ending. */
    while (touches_a_merge(index, remap))
        TRY(finish_merge(index, err));
    for (size_t i = index->current.count; i-- > 0;)
        if (is_touched(index->current.runs[i], remap))
            TRY(start_merge(index, i, 1, remap, err) && finish_merge(index, err));
    return true;
}

uint64_t index_disk_bytes(const struct index *index)
{
    return index->home.disk_bytes;
}
