/* The rules of compaction, played over many commits on files that exist only as sizes. */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/compact/choose.h"
#include "support/sim.h"
#include "support/test.h"

enum { MIB = 1 << 20, ROW_BYTES = 64, FILES_MAX = 2000, ORDER_MARK = 7 };

struct play {
    struct aims aims;
    struct shelf shelf;
    struct stock_file *files[FILES_MAX];
    int64_t commit_count;
    int64_t ingested_bytes;
    int64_t rewritten_bytes;
    size_t most_files;
    struct arena arena;
};

static struct play *play_new(bool sorts)
{
    struct play *play = mem_zalloc(1, sizeof *play);
    play->aims = (struct aims){.file_bytes = 512LL * MIB,
                               .most = {1024LL * MIB, 1 << 28, 8192},
                               .reordered_rows_max = 1 << 24,
                               .needs_map = true,
                               .order.count = sorts,
                               .label.order_mark = sorts ? ORDER_MARK : 0};
    play->shelf.files = play->files;
    return play;
}

static void play_free(struct play *play)
{
    arena_free(&play->arena);
    free(play);
}

static struct stock_file *insert(struct play *play, int64_t bytes, struct label label)
{
    struct stock_file *file = arena_alloc(&play->arena, 1, sizeof *file);
    *file = (struct stock_file){
        .path = "", .row_count = bytes / ROW_BYTES, .size_bytes = bytes, .label = label};
    size_t at = play->shelf.count++;
    assert_true(at < FILES_MAX);
    for (; at > 0 && play->files[at - 1]->label.origin > label.origin; at--)
        play->files[at] = play->files[at - 1];
    return play->files[at] = file;
}

static struct stock_file *commit(struct play *play, int64_t bytes)
{
    play->ingested_bytes += bytes;
    play->commit_count++;
    return insert(play, bytes, (struct label){.origin = play->commit_count});
}

static void apply(struct play *play, const struct merger *merger)
{
    struct label label = {.order_mark = merger->sorts ? ORDER_MARK : 0,
                          .run = (uint64_t)(play->rewritten_bytes + 1)};
    int64_t bytes = 0;
    size_t first = 0;
    for (int64_t i = 0; i < merger->extent.files; i++) {
        const struct stock_file *file = merger->files[i];
        size_t at = 0;
        while (play->files[at] != file)
            at++;
        first = i == 0 ? at : first;
        assert_true((merger->sorts && !play->aims.keeps_runs_short) ||
                    at == first); /* Only neighbours. */
        memmove(&play->files[at], &play->files[at + 1],
                (--play->shelf.count - at) * sizeof(struct stock_file *));
        bytes += (int64_t)((double)file->size_bytes * (1 - file->deleted_share));
        label.origin = MAX(label.origin, file->label.origin);
    }
    play->rewritten_bytes += bytes;
    int64_t file_bytes = merger->sorts ? MAX(bytes / 8 + 1, 4LL * MIB) : play->aims.file_bytes;
    for (; bytes > 0; bytes -= file_bytes)
        insert(play, MIN(bytes, file_bytes), label);
}

/* Returns the number of mergers, until there is none left. */
static size_t settle(struct play *play, enum mood mood)
{
    size_t total = 0;
    for (size_t count = 1; count > 0; total += count) {
        struct mergers mergers = {0};
        mergers_choose(&mergers, &play->aims, &play->shelf, mood, false);
        count = mergers.count;
        for (size_t i = 0; i < count; i++)
            apply(play, &mergers.items[i]);
        mergers_free(&mergers);
        assert_true(total < FILES_MAX);
    }
    play->most_files = MAX(play->most_files, play->shelf.count);
    return total;
}

static double amplification(const struct play *play)
{
    return (double)play->rewritten_bytes / (double)play->ingested_bytes;
}

static void test_rewrites_and_files_stay_logarithmic(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int sorts = 0; sorts < 2; sorts++) {
        for (enum mood mood = MOOD_BUSY; mood <= MOOD_QUIET; mood++) {
            struct play *play = play_new(sorts);
            for (int i = 0; i < 5000; i++) {
                commit(play, 20000 + (int64_t)(test_random(&seed) % 400000));
                settle(play, mood);
            }
            assert_true(amplification(play) < (mood == MOOD_BUSY ? 7 : 12));
            assert_in_range(play->most_files, 1, sorts ? 90 : 25);
            settle(play, MOOD_FORCED);
            assert_in_range(play->shelf.count, 1, sorts ? 16 : 3);
            play_free(play);
        }
    }
}

static void test_deletes_wait_until_they_are_worth_it(void **state)
{
    (void)state;
    static const double shares[] = {
        [MOOD_BUSY] = 0.11, [MOOD_QUIET] = 0.06, [MOOD_IDLE] = 0.02, [MOOD_FORCED] = 1e-7};
    for (enum mood mood = MOOD_BUSY; mood <= MOOD_FORCED; mood++) {
        struct play *play = play_new(false);
        commit(play, 512LL * MIB);
        commit(play, 512LL * MIB)->deleted_share = shares[mood];
        assert_int_equal(mood == MOOD_BUSY ? 0 : settle(play, mood - 1), 0);
        assert_int_equal(settle(play, mood), 1);
        assert_in_range(play->rewritten_bytes, 1, 512LL * MIB);
        play_free(play);
    }
}

static void test_new_rows_are_sorted_without_the_old(void **state)
{
    (void)state;
    struct play *play = play_new(true);
    commit(play, 300LL * MIB);
    assert_int_equal(settle(play, MOOD_BUSY), 1);
    commit(play, MIB);
    assert_int_equal(settle(play, MOOD_BUSY), 0);
    assert_int_equal(settle(play, MOOD_QUIET), 1);
    assert_int_equal(play->rewritten_bytes, play->ingested_bytes);
    play_free(play);
}

static void test_a_file_too_long_to_map_is_not_sorted(void **state)
{
    (void)state;
    struct play *play = play_new(true);
    struct stock_file *file = commit(play, 2000LL * MIB);
    struct mergers mergers = {0};
    mergers_choose(&mergers, &play->aims, &play->shelf, MOOD_FORCED, false);
    assert_int_equal(mergers.count, 0);
    assert_int_equal(mergers.oversized_count, 1);
    file->deleted_share = 0.5;
    mergers_choose(&mergers, &play->aims, &play->shelf, MOOD_FORCED, false);
    assert_int_equal(mergers.count, 1);
    assert_false(mergers.items[0].reorders);
    mergers_free(&mergers);
    play_free(play);
}

static void test_runs_stay_short_for_replay(void **state)
{
    (void)state;
    static const struct {
        int64_t bytes, rows;
        uint16_t order_mark;
        int64_t run_count;
    } cases[] = {{50LL * MIB, 4 << 20, 0, 1},
                 {50LL * MIB, 9 << 20, 0, 3},
                 {100LL * MIB, 1000, 0, 2},
                 {100LL * MIB, 9 << 20, ORDER_MARK + 1, 1}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct play *play = play_new(true);
        play->aims.needs_map = false;
        play->aims.keeps_runs_short = true;
        for (int64_t origin = 1; origin <= 2; origin++)
            insert(play, cases[i].bytes, (struct label){origin, cases[i].order_mark, 0, 0})
                ->row_count = cases[i].rows;
        struct mergers mergers = {0};
        mergers_choose(&mergers, &play->aims, &play->shelf, MOOD_FORCED, false);
        assert_int_equal(mergers.count, 2);
        assert_int_equal(mergers.items[0].run_count, cases[i].run_count);
        mergers_free(&mergers);
        play_free(play);
    }
}

static void test_short_runs_are_of_neighbours_and_stay_few(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct play *play = play_new(true);
    play->aims.keeps_runs_short = true;
    for (int i = 0; i < 1500; i++) {
        commit(play, 20000 + (int64_t)(test_random(&seed) % 400000));
        settle(play, MOOD_BUSY);
    }
    assert_true(amplification(play) < 7);
    assert_in_range(play->most_files, 1, 90);
    play_free(play);
}

static void test_small_files_come_before_a_large_fold(void **state)
{
    (void)state;
    struct play *play = play_new(false);
    commit(play, 512LL * MIB)->deleted_share = 0.2;
    commit(play, 512LL * MIB);
    for (int i = 0; i < 10; i++)
        commit(play, 5000);
    struct mergers mergers = {0};
    mergers_choose(&mergers, &play->aims, &play->shelf, MOOD_BUSY, false);
    mergers_rank(&mergers);
    assert_int_equal(mergers.count, 2);
    assert_int_equal(mergers.items[0].extent.files, 10);
    mergers_free(&mergers);
    play_free(play);
}

static void test_a_label_survives_in_a_name(void **state)
{
    (void)state;
    struct sim *sim = sim_new(1);
    uint8_t uuid[UUID_BYTES];
    char name[UUID_TEXT_BYTES];
    struct label found = {0};
    for (int is_labelled = 0; is_labelled < 2; is_labelled++) {
        io_uuid(sim_io(sim), uuid);
        if (is_labelled)
            label_make_name(&(struct label){123456, 0xabcd, 0xfff, 0}, sim_io(sim), uuid);
        uuid_format(uuid, name);
        char *uri = mem_printf("file:///t/data/%s.parquet", name);
        assert_int_equal(label_parse(uri, &found), is_labelled);
        free(uri);
    }
    assert_true(found.origin == 123456 && found.order_mark == 0xabcd && found.bloom_mark == 0xfff);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rewrites_and_files_stay_logarithmic),
        cmocka_unit_test(test_deletes_wait_until_they_are_worth_it),
        cmocka_unit_test(test_new_rows_are_sorted_without_the_old),
        cmocka_unit_test(test_a_file_too_long_to_map_is_not_sorted),
        cmocka_unit_test(test_runs_stay_short_for_replay),
        cmocka_unit_test(test_short_runs_are_of_neighbours_and_stay_few),
        cmocka_unit_test(test_small_files_come_before_a_large_fold),
        cmocka_unit_test(test_a_label_survives_in_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
