/* rig.h: an index in the simulator, beside a plain array that says what it must hold. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "index/index.h"
#include "support/sim.h"
#include "support/test.h"

/* How key numbers become digests. Only the first is what the index is promised. */
enum shape { SHAPE_UNIFORM, SHAPE_SAME_HIGH, SHAPE_EXTREMES, SHAPE_COUNT };

struct fact {
    bool present;
    struct place place;
    uint32_t row_size;
    struct place origin; /* where it was added, from which the row's bytes follow */
    bool is_amended;
    uint8_t last_byte; /* if it is */
};

struct rig {
    uint64_t seed;
    struct sim *sim;
    struct index_budget budget;
    struct index_options options;
    struct index *index;
    struct error err;

    enum shape shape;
    size_t key_count;
    uint32_t row_size_min, row_size_max;
    uint32_t file_count; /* new rows get the numbers from 1 to this */
    uint32_t forget_before_s;
    unsigned last_tag, committed_tag;
    struct fact *current, *committed, *prepared;
};

static inline uint64_t roll(struct rig *rig, uint64_t sides)
{
    return test_random(&rig->seed) % sides;
}

static inline struct digest key_of(const struct rig *rig, uint64_t number)
{
    uint64_t seed = number * 0x2545f4914f6cdd1d + 1;
    struct digest key = {test_random(&seed), test_random(&seed) << 20 | number};
    if (rig->shape == SHAPE_SAME_HIGH)
        key.high = number % 3;
    if (rig->shape == SHAPE_EXTREMES && number % 4 < 2)
        key.high = number % 4 ? UINT64_MAX - number / 8 : number / 8;
    return key;
}

static inline size_t number_of(struct digest key)
{
    return key.low % (1 << 20);
}

static inline void put_row(const struct fact *fact, struct buffer *out)
{
    uint8_t *row = buffer_extend(out, fact->row_size);
    memset(row, (int)fact->origin.file, fact->row_size);
    for (size_t at = 0; at + 4 <= fact->row_size - fact->is_amended; at += 61)
        store_le32(row + at, fact->origin.position + (uint32_t)at);
    if (fact->is_amended)
        row[fact->row_size - 1] = fact->last_byte;
}

static inline void copy_facts(const struct rig *rig, struct fact *to, const struct fact *from)
{
    memcpy(to, from, rig->key_count * sizeof *to);
}

static inline void rig_start(struct rig *rig, uint64_t seed, size_t key_count, size_t budget_bytes)
{
    *rig = (struct rig){.seed = seed,
                        .sim = sim_new(seed),
                        .budget = {.limit_bytes = budget_bytes},
                        .key_count = key_count,
                        .row_size_max = 100,
                        .file_count = 20,
                        .current = mem_zalloc(key_count, sizeof(struct fact)),
                        .committed = mem_zalloc(key_count, sizeof(struct fact)),
                        .prepared = mem_zalloc(key_count, sizeof(struct fact))};
    rig->options = (struct index_options){sim_io(rig->sim), "/data/index", &rig->budget, seed % 2};
    assert_ok(index_create(&rig->options, &rig->index, &rig->err), &rig->err);
}

static inline void rig_close(struct rig *rig)
{
    index_close(rig->index);
    rig->index = NULL;
    assert_int_equal(rig->budget.used_bytes, 0);
}

static inline void rig_free(struct rig *rig)
{
    rig_close(rig);
    sim_free(rig->sim);
    free(rig->current);
    free(rig->committed);
    free(rig->prepared);
}

/* Changes `count` keys from number `first` on, wrapping round, and deletes some of them. */
static inline bool rig_add(struct rig *rig, size_t first, size_t count, unsigned deleted_percent)
{
    struct index_entry *entries = mem_zalloc(count + 1, sizeof *entries);
    struct buffer rows = {0};
    for (size_t i = 0; i < count; i++) {
        size_t number = (first + i) % rig->key_count;
        struct fact *fact = &rig->current[number];
        *fact =
            (struct fact){.present = true, .place.file = 1 + (uint32_t)roll(rig, rig->file_count)};
        fact->place.position = (uint32_t)roll(rig, UINT32_MAX);
        fact->row_size =
            rig->row_size_min + (uint32_t)roll(rig, rig->row_size_max - rig->row_size_min + 1);
        if (roll(rig, 100) < deleted_percent) {
            fact->place = (struct place){PLACE_DELETED, (uint32_t)roll(rig, 100)};
            fact->row_size = 8 * (uint32_t)roll(rig, 2);
        }
        fact->origin = fact->place;
        put_row(fact, &rows);
        entries[i] = (struct index_entry){key_of(rig, number), fact->place, {NULL, fact->row_size}};
    }
    for (size_t i = 0, at = 0; i < count; at += entries[i++].row.size)
        entries[i].row.data = rows.data + at;
    bool ok = index_add(rig->index, entries, count, &rig->err);
    buffer_free(&rows);
    free(entries);
    return ok;
}

enum { MOVED_BY_FILES = 7 };

/* `context` has the places of the rows that are not deleted. */
static inline bool move_row_place(void *context, size_t which, struct place *place)
{
    (void)which;
    TRY(map_get(context, MAP_KEY(*place)));
    *place = (struct place){place->file + MOVED_BY_FILES, ~place->position};
    return true;
}

static inline void amend_even_row(void *context, struct place place, struct bytes row,
                                  struct buffer *suffix)
{
    (void)context;
    if (row.size % 2 == 0)
        buffer_byte(suffix, (uint8_t)place.position);
}

/* Moves the rows of every other file among `count` from number `first` on. */
static inline bool rig_remap(struct rig *rig, uint32_t first, uint32_t count, bool amends)
{
    uint32_t *files = mem_zalloc(count, sizeof *files);
    struct map live = {0};
    struct index_remapping remap = {.files = files,
                                    .move = move_row_place,
                                    .amend = amends ? amend_even_row : NULL,
                                    .context = &live};
    for (uint32_t file = first; file < first + count; file += 2)
        files[remap.file_count++] = file;
    for (struct fact *fact = rig->current; fact < rig->current + rig->key_count; fact++) {
        uint32_t step = fact->place.file - first;
        if (step >= count || step % 2)
            continue;
        map_put(&live, MAP_KEY(fact->place), fact);
        if (amends && fact->row_size % 2 == 0) {
            fact->is_amended = true;
            fact->last_byte = (uint8_t)fact->place.position;
            fact->row_size++;
        }
        move_row_place(&live, 0, &fact->place);
    }
    remap.row_count = roll(rig, 2) ? live.count : 0;
    bool ok = index_remap(rig->index, &remap, &rig->err);
    map_free(&live, NULL);
    free(files);
    return ok;
}

static inline bool rig_settle(struct rig *rig)
{
    while (index_wants_merging(rig->index))
        TRY(index_merge(rig->index, 1 << 20, &rig->err));
    return true;
}

static inline bool rig_prepare(struct rig *rig)
{
    char tag[32];
    (void)snprintf(tag, sizeof tag, "../tag/%u", ++rig->last_tag);
    copy_facts(rig, rig->prepared, rig->current);
    return index_prepare(rig->index, tag, bytes_of(tag + 3), &rig->err);
}

static inline void rig_note_commit(struct rig *rig)
{
    copy_facts(rig, rig->committed, rig->prepared);
    rig->committed_tag = rig->last_tag;
}

static inline bool rig_commit(struct rig *rig)
{
    TRY(rig_prepare(rig));
    index_commit(rig->index, rig->forget_before_s);
    rig_note_commit(rig);
    return true;
}

static inline void rig_rollback(struct rig *rig)
{
    index_rollback(rig->index);
    copy_facts(rig, rig->current, rig->committed);
}

static inline bool rig_open(struct rig *rig)
{
    char tag[32];
    (void)snprintf(tag, sizeof tag, "../tag/%u", rig->committed_tag);
    struct buffer state = {0};
    bool ok = index_open(&rig->options, tag, &rig->index, &state, &rig->err);
    assert_string_equal(buffer_string(&state), ok ? tag + 3 : "");
    buffer_free(&state);
    copy_facts(rig, rig->current, rig->committed);
    return ok;
}

/* The checks fail the test on a wrong answer, and return false if the index reports an error. */

static inline bool check_hit(struct rig *rig, size_t number, const struct index_hit *hit)
{
    const struct fact *fact = &rig->current[number];
    if (!hit->found) {
        assert_true(!fact->present || (fact->place.file == PLACE_DELETED &&
                                       fact->place.position < rig->forget_before_s));
        return true;
    }
    assert_true(fact->present);
    assert_int_equal(hit->place.file, fact->place.file);
    assert_int_equal(hit->place.position, fact->place.position);
    struct buffer rows = {0};
    put_row(fact, &rows);
    bool ok = index_read_row(rig->index, hit, &rows, &rig->err);
    assert_int_equal(rows.size, (size_t)fact->row_size * (ok ? 2 : 1));
    assert_true(!ok || memcmp(rows.data, rows.data + fact->row_size, fact->row_size) == 0);
    buffer_free(&rows);
    return ok;
}

/* Wraps round, so keys repeat if `count` is large. */
static inline bool check_finds(struct rig *rig, size_t first, size_t count)
{
    struct digest *keys = mem_zalloc(count, sizeof *keys);
    struct index_hit *hits = mem_zalloc(count, sizeof *hits);
    for (size_t i = 0; i < count; i++)
        keys[i] = key_of(rig, (first + i) % rig->key_count);
    bool ok = index_find(rig->index, keys, count, hits, &rig->err);
    if (ok)
        index_expect_rows(rig->index, hits, count);
    for (size_t i = 0; ok && i < count; i++)
        ok = check_hit(rig, number_of(keys[i]), &hits[i]);
    assert_true(rig->budget.used_bytes <= rig->budget.limit_bytes);
    free(keys);
    free(hits);
    return ok;
}

static inline bool check_scan(struct rig *rig)
{
    size_t left = 0;
    for (size_t i = 0; i < rig->key_count; i++)
        left += rig->current[i].present && rig->current[i].place.file != PLACE_DELETED;
    struct digest last = {0};
    for (const struct digest *after = NULL;; after = &last) {
        struct digest keys[700];
        struct index_hit hits[ARRAY_COUNT(keys)];
        size_t count = 1 + roll(rig, ARRAY_COUNT(keys));
        size_t expected = count < left ? count : left;
        TRY(index_scan(rig->index, after, keys, hits, &count, &rig->err));
        assert_int_equal(count, expected);
        if (count == 0)
            return true;
        for (size_t i = 0; i < count; last = keys[i++]) {
            assert_true((!after && i == 0) || keys[i].high > last.high ||
                        (keys[i].high == last.high && keys[i].low > last.low));
            assert_true(hits[i].found && hits[i].place.file != PLACE_DELETED);
            TRY(check_hit(rig, number_of(keys[i]), &hits[i]));
        }
        left -= count;
    }
}

static inline bool check_all(struct rig *rig)
{
    return check_finds(rig, 0, rig->key_count) && check_scan(rig);
}

struct listing {
    const char *folder;
    char paths[128][256];
    size_t count;
};

static inline void note_file(void *context, const char *name, bool is_folder)
{
    struct listing *listing = context;
    assert_true(!is_folder && listing->count < ARRAY_COUNT(listing->paths));
    (void)snprintf(listing->paths[listing->count++], sizeof listing->paths[0], "%s/%s",
                   listing->folder, name);
}

static inline int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static inline struct listing list_files(struct rig *rig)
{
    struct io *io = rig->options.io;
    struct listing listing = {.folder = rig->options.folder};
    assert_ok(io->list(io, rig->options.folder, note_file, &listing, &rig->err), &rig->err);
    qsort(listing.paths, listing.count, sizeof listing.paths[0], compare_paths);
    return listing;
}

/* Fails the test unless a call on `rig` succeeds. */
#define must(call) assert_ok(call, &rig->err)
