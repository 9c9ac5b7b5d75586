/* Random histories, checked against a plain array. */
#include "index/rig.h"

static void add_some(struct rig *rig)
{
    size_t count_max = roll(rig, 3) ? rig->key_count / 30 + 2 : rig->key_count;
    must(rig_add(rig, roll(rig, rig->key_count), roll(rig, count_max + 1), roll(rig, 3) * 30));
}

static void merge_some(struct rig *rig)
{
    must(index_merge(rig->index, roll(rig, rig->key_count * 80), &rig->err));
}

static void remap(struct rig *rig)
{
    must(rig_remap(rig, 1 + (uint32_t)roll(rig, 40), 1 + (uint32_t)roll(rig, 12), roll(rig, 2)));
}

static void find_some(struct rig *rig)
{
    must(check_finds(rig, roll(rig, rig->key_count), 1 + roll(rig, 600)));
}

static void scan(struct rig *rig)
{
    must(check_scan(rig));
}

static void clear(struct rig *rig)
{
    index_clear(rig->index);
    memset(rig->current, 0, rig->key_count * sizeof *rig->current);
}

static void commit(struct rig *rig)
{
    must(rig_prepare(rig));
    if (roll(rig, 2))
        merge_some(rig);
    if (roll(rig, 4) == 0)
        add_some(rig);
    rig->forget_before_s += roll(rig, 8);
    index_commit(rig->index, rig->forget_before_s);
    rig_note_commit(rig);
}

static void restart(struct rig *rig)
{
    if (roll(rig, 2))
        sim_power_off(rig->sim);
    rig_close(rig);
    sim_crash(rig->sim);
    must(rig_open(rig));
}

/* The commit's outcome is unknown, and work goes on until a restart reveals it. */
static void doubt(struct rig *rig)
{
    must(rig_prepare(rig));
    rig_rollback(rig);
    add_some(rig);
    merge_some(rig);
    if (roll(rig, 2))
        rig_note_commit(rig);
    restart(rig);
}

static void abandon(struct rig *rig)
{
    must(rig_prepare(rig));
    rig->last_tag -= roll(rig, 2); /* The next attempt may use the same tag. */
    rig_rollback(rig);
}

static const struct step {
    unsigned weight;
    void (*run)(struct rig *rig);
} steps[] = {
    {38, add_some}, {22, merge_some},  {12, find_some}, {6, remap}, {2, scan},    {1, clear},
    {11, commit},   {3, rig_rollback}, {2, restart},    {1, doubt}, {2, abandon},
};

static void play(uint64_t seed, size_t key_count, uint32_t row_size_max, unsigned step_count)
{
    const size_t budgets[] = {1 << 30, key_count * 30, key_count * 3, 0};
    struct rig rig[1];
    rig_start(rig, seed, key_count, budgets[seed / 2 % ARRAY_COUNT(budgets)]);
    rig->shape = seed % 5 < SHAPE_COUNT ? (enum shape)(seed % 5) : SHAPE_UNIFORM;
    rig->row_size_max = row_size_max;
    if (rig->shape != SHAPE_UNIFORM && key_count > 10000 && rig->budget.limit_bytes < 1 << 30)
        rig->shape = SHAPE_UNIFORM; /* Crowded lines are right but slow to read from disk. */
    must(rig_commit(rig));
    for (unsigned i = 0; i < step_count; i++) {
        const struct step *step = steps;
        for (uint64_t pick = roll(rig, 100); pick >= step->weight; step++)
            pick -= step->weight;
        step->run(rig);
        must(check_finds(rig, roll(rig, key_count), 40));
    }
    must(rig_settle(rig) && check_all(rig));
    rig_free(rig);
}

static void tiny_indexes_match(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++)
        play(seed, 2 + seed * 15, 100, 200);
}

static void indexes_of_many_slices_match(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 8; seed++)
        play(seed, 26000, 20, 70);
}

/* Parts of these are large enough to outlive merges. */
static void large_rows_match(void **state)
{
    (void)state;
    play(3, 300, 90000, 80);
    play(8, 12, 2500000, 30);
}

static void a_remap_leaves_alone_the_runs_that_name_none_of_its_files(void **state)
{
    (void)state;
    struct rig rig[1];
    rig_start(rig, 1, 5000, 0);
    rig->file_count = 2;
    must(rig_add(rig, 0, 5000, 10) && rig_remap(rig, 2, 1, true) && rig_commit(rig));
    rig_close(rig);
    must(rig_open(rig));
    uint64_t calls = sim_call_count(rig->sim);
    /* The run names 1 and 9. One of these lies between, and one has the remainder of 1. */
    must(rig_remap(rig, 2, 7, true) && rig_remap(rig, 1025, 1, true));
    assert_int_equal(sim_call_count(rig->sim), calls);
    must(rig_remap(rig, 9, 1, true) && check_all(rig));
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiny_indexes_match),
        cmocka_unit_test(indexes_of_many_slices_match),
        cmocka_unit_test(large_rows_match),
        cmocka_unit_test(a_remap_leaves_alone_the_runs_that_name_none_of_its_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
