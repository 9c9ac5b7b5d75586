/* Disk, files and memory stay bounded. */
#include "index/rig.h"

static uint64_t live_bytes(const struct rig *rig)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < rig->key_count; i++)
        bytes += rig->current[i].present ? 42 + rig->current[i].row_size : 0;
    return bytes;
}

static void small_commits_keep_one_file(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, 40, 1 << 20);
    for (size_t i = 0; i < 1000; i++) {
        must(rig_add(rig, roll(rig, 40), 3, 10) && rig_settle(rig) && rig_commit(rig));
        assert_int_equal(list_files(rig).count, 1);
        assert_in_range(sim_used_bytes(rig->sim), 1, 16384);
    }
    must(check_all(rig));
    rig_free(rig);
}

static void adding_merges_if_nobody_else_does(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, 3000, 1 << 20);
    for (size_t i = 0; i < 300; i++) {
        must(rig_add(rig, roll(rig, 3000), 300, 0));
        assert_in_range(list_files(rig).count, 2, 2 * 40);
    }
    must(check_all(rig));
    rig_free(rig);
}

/* Each batch leaves a few rows that never change again, which would pin its part for ever. */
static void superseded_rows_leave_the_disk(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 2, 200, 1 << 20);
    rig->row_size_max = 100000;
    for (size_t i = 0; i < 30; i++) {
        must(rig_add(rig, i, 200 - i, 0) && rig_settle(rig) && rig_commit(rig));
        assert_in_range(sim_used_bytes(rig->sim), live_bytes(rig), 5 * live_bytes(rig));
        assert_in_range(index_disk_bytes(rig->index), sim_used_bytes(rig->sim) - 20000,
                        sim_used_bytes(rig->sim));
    }
    must(check_all(rig));
    rig_free(rig);
}

/* On a real disk, since each row is large enough for merges to leave its file alone. */
static void files_of_rows_are_joined_only_when_many(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 2, 54, 1 << 20);
    rig_close(rig);
    char *folder = test_folder_make();
    rig->options.io = io_system();
    rig->options.folder = folder;
    rig->row_size_min = rig->row_size_max = 4 << 20;
    must(index_create(&rig->options, &rig->index, &rig->err));
    size_t most_files = 0;
    for (size_t i = 0; i < rig->key_count; i++) {
        must(rig_add(rig, i, 1, 0) && rig_settle(rig));
        size_t files = list_files(rig).count;
        most_files = files > most_files ? files : most_files;
    }
    assert_in_range(most_files, 48, 52);
    must(rig_commit(rig));
    rig_close(rig);
    must(rig_open(rig) && check_finds(rig, 0, rig->key_count));
    rig_free(rig);
    test_folder_remove(folder);
}

static void deleted_keys_go_when_their_time_has_passed(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, 2000, 1 << 20);
    must(rig_add(rig, 0, 2000, 0) && rig_add(rig, 0, 2000, 100) && rig_settle(rig));
    must(check_all(rig));
    rig->forget_before_s = 100;
    must(rig_commit(rig) && rig_add(rig, 0, 2000, 100) && rig_settle(rig) && rig_commit(rig));
    assert_int_equal(index_disk_bytes(rig->index), 0);
    assert_int_equal(list_files(rig).count, 1);
    rig_free(rig);
}

static void pending_and_doubtful_files_go(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, 1000, 1 << 20);
    must(rig_commit(rig) && rig_add(rig, 0, 1000, 0));
    rig_rollback(rig);
    assert_int_equal(list_files(rig).count, 1);
    must(rig_add(rig, 0, 1000, 0) && rig_prepare(rig));
    rig_rollback(rig);
    assert_int_equal(list_files(rig).count, 4);
    must(rig_commit(rig));
    assert_int_equal(list_files(rig).count, 1);

    must(rig_add(rig, 0, 1000, 0) && rig_prepare(rig));
    rig_close(rig);
    must(rig_open(rig));
    assert_int_equal(list_files(rig).count, 1);
    rig_close(rig);
    must(index_create(&rig->options, &rig->index, &rig->err));
    assert_int_equal(list_files(rig).count, 0);
    rig_free(rig);
}

static void a_large_index_leaves_room_for_small_ones(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, 60000, 1 << 20);
    rig->row_size_max = 0;
    for (size_t i = 0; i < 60; i++)
        must(rig_add(rig, i * 1000, 1000, 0) && rig_settle(rig));
    must(check_finds(rig, 0, 5000));
    assert_true(rig->budget.used_bytes > rig->budget.limit_bytes / 2);

    struct rig small[100];
    for (size_t i = 0; i < ARRAY_COUNT(small); i++) {
        rig_start(&small[i], i, 256, 0);
        rig_close(&small[i]);
        small[i].options.budget = &rig->budget;
        size_t before = rig->budget.used_bytes;
        must(index_create(&small[i].options, &small[i].index, &rig->err));
        must(rig_add(&small[i], 0, 256, 0));
        assert_int_equal(rig->budget.used_bytes - before, 256 * 34);
        must(rig_settle(rig));
    }
    must(check_all(rig));
    for (size_t i = 0; i < ARRAY_COUNT(small); i++)
        rig_free(&small[i]);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_commits_keep_one_file),
        cmocka_unit_test(adding_merges_if_nobody_else_does),
        cmocka_unit_test(superseded_rows_leave_the_disk),
        cmocka_unit_test(files_of_rows_are_joined_only_when_many),
        cmocka_unit_test(deleted_keys_go_when_their_time_has_passed),
        cmocka_unit_test(pending_and_doubtful_files_go),
        cmocka_unit_test(a_large_index_leaves_room_for_small_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
