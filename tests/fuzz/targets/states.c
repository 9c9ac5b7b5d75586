/* State that tarn keeps for itself: key indexes, groups' members, and the sums of views. */
#include "index/check.h"
#include "index/index.h"
#include "jobs/flow/view/cell.h"
#include "jobs/flow/view/measure.h"
#include "stream/group.h"
#include "support/test.h"
#include "targets/disk.h"

enum { RUN_COUNT = 2, RUN_KEYS = 3, KEY_COUNT = RUN_COUNT * RUN_KEYS };

/* Its runs are so small that the version's file holds them. */
static struct saved_files saved_index;
static struct digest keys[KEY_COUNT];

static void make_index(void)
{
    if (saved_index.count > 0)
        return;
    struct disk disk = disk_open();
    struct index_budget budget = {.limit_bytes = 1 << 20};
    struct index_options options = {disk.io, "/index", .budget = &budget};
    struct index *index = NULL;
    struct error err;
    uint64_t seed = 1;
    fuzz_require_ok(index_create(&options, &index, &err), &err);
    for (struct digest *key = keys; key < keys + KEY_COUNT;) {
        struct index_entry entries[RUN_KEYS];
        for (uint32_t i = 0; i < RUN_KEYS; i++, key++) {
            key->high = test_random(&seed);
            key->low = test_random(&seed);
            entries[i] = (struct index_entry){*key, {i, 7}, bytes_of(i == 1 ? "" : "row")};
        }
        fuzz_require_ok(index_add(index, entries, RUN_KEYS, &err), &err);
    }
    fuzz_require_ok(index_prepare(index, "tag", bytes_of("state"), &err), &err);
    disk_save(&disk, "/index", &saved_index);
    fuzz_require(saved_index.count == 1);
    index_close(index);
    disk_close(&disk);
}

static bool read_index(struct index *index, struct buffer *rows, struct error *err)
{
    struct index_hit hits[KEY_COUNT];
    struct digest scanned[KEY_COUNT];
    size_t count = KEY_COUNT;
    TRY(index_find(index, keys, KEY_COUNT, hits, err));
    for (size_t i = 0; i < KEY_COUNT; i++)
        TRY(!hits[i].found || index_read_row(index, &hits[i], rows, err));
    return index_scan(index, NULL, scanned, hits, &count, err);
}

static bool run_index(struct fuzz_input *input)
{
    make_index();
    struct disk disk = disk_open();
    struct index_budget budget = {.limit_bytes = 1 << 20};
    struct index_options options = {disk.io, "/index", .budget = &budget};
    struct index *index = NULL;
    struct buffer read = {0};
    struct error err;
    disk_write(&disk, saved_index.items[0].path, input->rest);
    index_check(disk.io, "/index", "tag", &read, &err);
    bool ok = index_open(&options, "tag", &index, &read, &err) && read_index(index, &read, &err) &&
              index_merge(index, 1 << 20, &err);
    index_close(index);
    buffer_free(&read);
    disk_close(&disk);
    return ok;
}

static void sow_index(struct fuzz_seeds *seeds)
{
    make_index();
    seeds_finish(seeds, buffer_bytes(&saved_index.items[0].contents));
}

FUZZ_TARGET(index, run_index, sow_index)

/* A group as the journal has it. Its members then time out. */
static bool run_roster(struct fuzz_input *input)
{
    struct sim *sim = sim_new(1);
    struct coordinator coordinator = {.io = sim_io(sim)};
    bool ok = group_restore(&coordinator, bytes_of("g"), fuzz_bytes(input));
    for (int i = 0; i < 2; i++, sim_advance(sim, 60000))
        coordinator_tick(&coordinator);
    coordinator_free(&coordinator);
    sim_free(sim);
    return ok;
}

FUZZ_TARGET(roster, run_roster, NULL)

/* A measure of whole numbers, one of doubles, and a cell of each type. */
static bool run_view_state(struct fuzz_input *input)
{
    static const enum type_id types[] = {TYPE_LONG, TYPE_DOUBLE};
    bool ok = true;
    for (size_t i = 0; i < ARRAY_COUNT(types); i++) {
        struct measure_plan plan = {{.id = types[i]}, i, true, true, true, true, true};
        struct measure measure = {0};
        struct wire wire = wire_make(fuzz_bytes(input));
        measure_read(&plan, &measure, &wire);
        if (measure.sum.real)
            real_sum_value(measure.sum.real);
        measure_free(&measure);
        ok &= !wire.failed;
    }
    struct bytes cell = fuzz_bytes(input);
    for (enum type_id id = TYPE_BOOLEAN; id < TYPE_STRUCT; id++)
        cell_read((struct type){id, 38, 2, 4}, cell);
    return ok;
}

FUZZ_TARGET(view_state, run_view_state, NULL)
