#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "storage/cache/cache.h"
#include "support/sim.h"
#include "support/test.h"

#define FOLDER "/cache"

enum { BLOCK = CACHE_BLOCK_BYTES, BUDGET = 1 << 20, ENTRIES_MAX = 40, SIZE = 7 * BLOCK + 123 };

struct fixture {
    struct sim *sim;
    struct io *io;
    struct cache *cache;
};

static void open_cache(struct fixture *f, uint64_t budget)
{
    struct error err;
    cache_close(f->cache);
    assert_ok(
        cache_open(f->io, FOLDER, (struct cache_budget){budget, ENTRIES_MAX}, &f->cache, &err),
        &err);
}

static struct fixture start(uint64_t seed)
{
    struct fixture f = {.sim = sim_new(seed)};
    f.io = sim_io(f.sim);
    open_cache(&f, BUDGET);
    return f;
}

static void stop(struct fixture *f)
{
    cache_close(f->cache);
    sim_free(f->sim);
}

struct object {
    char name[32];
    uint8_t data[SIZE];
};

/* Some of its blocks are all zeros, as a hole is. */
static struct object object_of(uint64_t number)
{
    struct object object = {0};
    snprintf(object.name, sizeof object.name, "bucket/%u", (unsigned)number);
    for (size_t at = 0; at + 8 <= SIZE; at += 8)
        store_le64(object.data + at, at / BLOCK == 2 ? 0 : test_random(&number));
    return object;
}

static void fill(struct fixture *f, uint64_t number, size_t offset, size_t end)
{
    struct object object = object_of(number);
    struct cache_part part = {object.name, SIZE, offset,
                              bytes_make(object.data + offset, end - offset)};
    cache_fill(f->cache, &part, cache_new_reader(f->cache));
    sim_advance(f->sim, 1);
}

static void write_object(struct fixture *f, uint64_t number)
{
    struct object object = object_of(number);
    struct io_file *file = NULL;
    struct error err;
    f->io->remove(f->io, "/staged", &err);
    if (!f->io->open(f->io, "/staged", IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &file, &err))
        return;
    bool ok = f->io->write(f->io, file, 0, bytes_make(object.data, SIZE), &err);
    f->io->close(f->io, file);
    if (ok)
        cache_take(f->cache, object.name, "/staged", SIZE);
    f->io->remove(f->io, "/staged", &err);
    sim_advance(f->sim, 1);
}

/* Fails the test if a hit has wrong bytes. */
static bool hits_as(struct fixture *f, uint64_t reader, uint64_t number, size_t offset, size_t size)
{
    struct object object = object_of(number);
    uint8_t *got = mem_alloc(size + 1);
    struct cache_entry *entry = cache_find(f->cache, object.name, reader);
    bool is_hit = entry && cache_entry_read(entry, offset, got, size);
    if (is_hit)
        assert_memory_equal(got, object.data + offset, size);
    cache_entry_close(entry);
    free(got);
    return is_hit;
}

static bool hits(struct fixture *f, uint64_t number, size_t offset, size_t size)
{
    return hits_as(f, CACHE_READER_UNCOUNTED, number, offset, size);
}

static void exactly_the_filled_blocks_are_served(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        struct fixture f = start(seed);
        uint64_t random = seed;
        bool is_filled[SIZE / BLOCK + 1] = {0};
        for (int round = 0; round < 40; round++) {
            size_t offset = test_random(&random) % SIZE;
            size_t size = 1 + test_random(&random) % (SIZE - offset);
            bool expected = true;
            for (size_t block = offset / BLOCK; block * BLOCK < offset + size; block++)
                expected &= is_filled[block];
            assert_int_equal(hits(&f, 1, offset, size), expected);
            size_t block = test_random(&random) % ARRAY_COUNT(is_filled);
            fill(&f, 1, block * BLOCK, block == SIZE / BLOCK ? SIZE : (block + 1) * BLOCK);
            is_filled[block] = true;
        }
        assert_false(hits(&f, 2, 0, 1));
        stop(&f);
    }
}

static void note_path(void *path, const char *name, bool is_folder)
{
    if (!is_folder && strcmp(name, "lock") != 0)
        snprintf(path, 64, FOLDER "/%s", name);
}

static void damage_anywhere_is_never_served(void **state)
{
    (void)state;
    unsigned misses = 0;
    for (uint64_t at = 0; at < 8 * BLOCK + 80; at += at < 8 * BLOCK ? 512 : 1) {
        struct fixture f = start(at + 1);
        char path[64];
        struct error err;
        write_object(&f, 1);
        assert_ok(f.io->list(f.io, FOLDER, note_path, path, &err), &err);
        sim_damage(f.sim, path, at);
        misses += !hits(&f, 1, 0, SIZE);
        fill(&f, 1, 0, SIZE);
        assert_true(hits(&f, 1, 0, SIZE));
        stop(&f);
    }
    assert_in_range(misses, 100, 144);
}

static void use(struct fixture *f)
{
    for (uint64_t number = 0; number < 3; number++) {
        write_object(f, number);
        fill(f, 10 + number, 4 * BLOCK, SIZE);
        fill(f, 10 + number, 0, 4 * BLOCK);
        hits_as(f, cache_new_reader(f->cache), number, 100, 5 * BLOCK);
    }
}

static void check_all_then_refill(struct fixture *f)
{
    for (uint64_t number = 0; number < 13; number += number == 2 ? 8 : 1) {
        for (size_t offset = 0; offset < 7 * BLOCK; offset += BLOCK)
            hits(f, number, offset, BLOCK + 100);
        fill(f, number, 0, SIZE);
        assert_true(hits(f, number, 0, SIZE));
    }
}

static void a_power_cut_leaves_nothing_wrong(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 60; seed++) {
        struct fixture f = start(seed);
        use(&f);
        sim_power_off(f.sim);
        sim_crash(f.sim);
        open_cache(&f, BUDGET);
        check_all_then_refill(&f);
        stop(&f);
    }
}

static void any_call_may_fail(void **state)
{
    (void)state;
    for (int is_persistent = 0; is_persistent < 2; is_persistent++) {
        bool has_fired = true;
        for (unsigned call = 1; has_fired; call++) {
            struct fixture f = start(call);
            sim_fail_call(f.sim, call, is_persistent);
            use(&f);
            has_fired = sim_fault_fired(f.sim);
            sim_fail_call(f.sim, 0, false);
            check_all_then_refill(&f);
            stop(&f);
        }
    }
}

static void scan(struct fixture *f, uint64_t first, uint64_t bytes_max)
{
    for (uint64_t number = first; number < first + 150; number++) {
        fill(f, number, 0, SIZE);
        assert_in_range(sim_used_bytes(f->sim), 0, bytes_max);
    }
}

static void a_scan_displaces_neither_the_written_nor_the_often_read(void **state)
{
    (void)state;
    struct fixture f = start(1);
    for (uint64_t number = 0; number < 10; number++) {
        fill(&f, number, 0, SIZE);
        assert_true(hits_as(&f, cache_new_reader(f.cache), number, 0, SIZE));
        write_object(&f, 10 + number);
    }
    fill(&f, 20, 0, SIZE);
    scan(&f, 100, BUDGET);
    for (uint64_t number = 0; number < 20; number++)
        assert_true(hits(&f, number, 0, SIZE));
    assert_false(hits(&f, 20, 0, SIZE));
    assert_true(hits(&f, 249, 0, SIZE));

    /* Nor do writes displace the often read, but only older writes. */
    for (uint64_t number = 300; number < 400; number++)
        write_object(&f, number);
    for (uint64_t number = 0; number < 10; number++)
        assert_true(hits(&f, number, 0, SIZE) && !hits(&f, 10 + number, 0, SIZE) &&
                    hits(&f, 390 + number, 0, SIZE));
    stop(&f);
}

static void it_yields_to_a_smaller_budget_or_disk(void **state)
{
    (void)state;
    struct fixture f = start(1);
    scan(&f, 0, BUDGET);
    open_cache(&f, BUDGET / 2);
    assert_in_range(sim_used_bytes(f.sim), BUDGET / 4, BUDGET / 2);
    assert_true(hits(&f, 149, 0, SIZE));

    sim_set_disk_bytes(f.sim, BUDGET / 2);
    cache_trim(f.cache);
    assert_in_range(sim_used_bytes(f.sim), BUDGET / 16, BUDGET / 4);
    scan(&f, 200, BUDGET / 4);
    open_cache(&f, 0);
    write_object(&f, 1);
    scan(&f, 400, 0);
    stop(&f);
}

static void its_entries_are_bounded_too(void **state)
{
    (void)state;
    struct fixture f = start(1);
    open_cache(&f, 100 * (uint64_t)BUDGET);
    write_object(&f, 1);
    scan(&f, 100, (uint64_t)ENTRIES_MAX * (SIZE + BLOCK));
    assert_true(hits(&f, 1, 0, SIZE) && hits(&f, 225, 0, SIZE));
    stop(&f);
}

static void its_folder_may_vanish(void **state)
{
    (void)state;
    struct fixture f = start(1);
    struct error err;
    scan(&f, 0, BUDGET);
    assert_ok(io_remove_tree(f.io, FOLDER, &err), &err);
    assert_false(hits(&f, 149, 0, SIZE));
    check_all_then_refill(&f);
    scan(&f, 200, BUDGET);
    stop(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exactly_the_filled_blocks_are_served),
        cmocka_unit_test(damage_anywhere_is_never_served),
        cmocka_unit_test(a_power_cut_leaves_nothing_wrong),
        cmocka_unit_test(any_call_may_fail),
        cmocka_unit_test(a_scan_displaces_neither_the_written_nor_the_often_read),
        cmocka_unit_test(it_yields_to_a_smaller_budget_or_disk),
        cmocka_unit_test(its_entries_are_bounded_too),
        cmocka_unit_test(its_folder_may_vanish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
