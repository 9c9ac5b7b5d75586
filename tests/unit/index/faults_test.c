/* Failed calls, crashes, full disks and flipped bits. */
#include "base/checksum.h"
#include "index/rig.h"

enum { KEY_COUNT = 500, ROUNDS = 4 };

/* Adds, merges, remaps and commits, with both files and inline parts. Stops at the first failure.
 */
static bool work(struct rig *rig)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        TRY(rig_add(rig, round * 170, 400, 10) && rig_add(rig, round, 5, 10));
        TRY(index_merge(rig->index, 30000, &rig->err) && check_finds(rig, round, 3));
        TRY(round % 2 || rig_remap(rig, 1, 9, round == 0));
        TRY(rig_commit(rig));
    }
    return rig_settle(rig) && rig_commit(rig);
}

static void start(struct rig *rig, uint64_t seed)
{
    rig_start(rig, seed, KEY_COUNT, seed % 3 ? 1 << 20 : 0);
    must(rig_add(rig, 0, KEY_COUNT, 10) && rig_commit(rig));
}

static void restart_and_work(struct rig *rig)
{
    rig_close(rig);
    sim_crash(rig->sim);
    must(rig_open(rig) && check_all(rig) && work(rig) && check_all(rig));
}

static void sweep(uint64_t seed, bool persistent)
{
    for (unsigned call = 1;; call++) {
        struct rig rig[1];
        start(rig, seed);
        sim_fail_call(rig->sim, call, persistent);
        bool ok = work(rig);
        bool fired = sim_fault_fired(rig->sim);
        assert_true(ok || (fired && rig->err.code == ERROR_IO));
        if (!persistent) {
            sim_fail_call(rig->sim, 0, false);
            rig_rollback(rig);
            must(check_all(rig) && work(rig));
        }
        restart_and_work(rig);
        rig_free(rig);
        if (!fired) {
            assert_true(call > 50);
            return;
        }
    }
}

static void a_rollback_undoes_any_failed_call(void **state)
{
    (void)state;
    sweep(2, false);
    sweep(3, false);
}

static void a_crash_at_any_call_keeps_the_commit(void **state)
{
    (void)state;
    sweep(1, true);
    sweep(6, true);
}

static void a_failed_open_deletes_nothing_needed(void **state)
{
    (void)state;
    struct rig rig[1];
    start(rig, 1);
    must(work(rig));
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        rig_close(rig);
        sim_fail_call(rig->sim, call, false);
        assert_true(rig_open(rig) || rig->err.code == ERROR_IO);
        fired = sim_fault_fired(rig->sim);
        rig_close(rig);
        sim_crash(rig->sim);
        must(rig_open(rig) && check_all(rig));
    }
    rig_free(rig);
}

static void a_failed_sync_is_not_forgotten(void **state)
{
    (void)state;
    struct rig rig[1];
    start(rig, 1);
    must(rig_add(rig, 0, KEY_COUNT, 0));
    sim_fail_call(rig->sim, 1, false);
    assert_false(rig_prepare(rig));
    assert_false(rig_prepare(rig));
    rig_free(rig);
}

static void work_goes_on_after_a_full_disk(void **state)
{
    (void)state;
    for (uint64_t room = 0; room < 100000; room += 7001) {
        struct rig rig[1];
        start(rig, room);
        sim_set_disk_bytes(rig->sim, sim_used_bytes(rig->sim) + room);
        assert_false(work(rig));
        assert_int_equal(rig->err.code, ERROR_FULL);
        rig_rollback(rig);
        must(check_all(rig));
        sim_set_disk_bytes(rig->sim, 1 << 30);
        must(work(rig));
        restart_and_work(rig);
        rig_free(rig);
    }
}

static void flipped_bits_never_give_a_wrong_answer(void **state)
{
    (void)state;
    unsigned noticed = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct rig rig[1];
        start(rig, seed);
        must(rig_add(rig, 0, 5, 0) && rig_commit(rig));
        rig_close(rig);
        struct listing files = list_files(rig);
        const char *path = files.paths[roll(rig, files.count)];
        struct buffer contents = {0};
        must(io_read_file(rig->options.io, path, SIZE_MAX, &contents, &rig->err));
        sim_damage(rig->sim, path, roll(rig, contents.size));
        buffer_free(&contents);
        /* Merging first must not launder the damage. */
        bool ok =
            rig_open(rig) &&
            (seed % 4 || (rig_add(rig, 0, 300, 0) && rig_add(rig, 0, 300, 0) && rig_settle(rig))) &&
            check_all(rig);
        assert_true(ok || rig->err.code == ERROR_CORRUPT);
        noticed += !ok;
        rig_free(rig);
    }
    assert_in_range(noticed, 300, 400); /* The rest hit padding or superseded rows. */
}

static void missing_and_short_files_are_damage(void **state)
{
    (void)state;
    for (size_t i = 0; i < 6; i++) {
        struct rig rig[1];
        start(rig, 1);
        rig_close(rig);
        struct io *io = rig->options.io;
        struct listing files = list_files(rig);
        assert_int_equal(files.count, 3);
        const char *path = files.paths[i / 2];
        struct io_file *file = NULL;
        must(io->open(io, path, IO_WRITE, &file, &rig->err));
        must(i % 2 ? io->remove(io, path, &rig->err) : io->truncate(io, file, 2, &rig->err));
        io->close(io, file);
        assert_false(rig_open(rig));
        assert_int_equal(rig->err.code,
                         i % 2 && strstr(path, "version") ? ERROR_NOT_FOUND : ERROR_CORRUPT);
        rig_free(rig);
    }
}

static void an_unknown_format_is_damage(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, KEY_COUNT, 0);
    must(rig_commit(rig));
    rig_close(rig);
    struct io *io = rig->options.io;
    struct listing files = list_files(rig);
    struct buffer contents = {0};
    must(io_read_file(io, files.paths[0], SIZE_MAX, &contents, &rig->err));
    store_le32(contents.data + 8, 3);
    struct bytes body = bytes_make(contents.data, contents.size - 4);
    store_le32(contents.data + body.size, checksum_crc32c(0, body));
    struct io_file *file = NULL;
    must(io->open(io, files.paths[0], IO_WRITE, &file, &rig->err));
    must(io->write(io, file, 0, buffer_bytes(&contents), &rig->err));
    io->close(io, file);
    assert_false(rig_open(rig));
    assert_int_equal(rig->err.code, ERROR_CORRUPT);
    assert_non_null(strstr(rig->err.message, "not version 2"));
    buffer_free(&contents);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rollback_undoes_any_failed_call),
        cmocka_unit_test(a_crash_at_any_call_keeps_the_commit),
        cmocka_unit_test(a_failed_open_deletes_nothing_needed),
        cmocka_unit_test(a_failed_sync_is_not_forgotten),
        cmocka_unit_test(work_goes_on_after_a_full_disk),
        cmocka_unit_test(flipped_bits_never_give_a_wrong_answer),
        cmocka_unit_test(missing_and_short_files_are_damage),
        cmocka_unit_test(an_unknown_format_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
