/* A tally finds exactly the rows that differ, whether or not its chunks have spilled. */
#include "jobs/cdc/verify/tally.h"
#include "support/test.h"

/* For each verdict, how many entries a key has on each side, and whether their rows are alike. */
static const struct {
    size_t counts[3];
    bool differ;
} cases[] = {
    [VERIFY_MISSING] = {{1, 0, 0}},         [VERIFY_EXTRA] = {{0, 1, 0}},
    [VERIFY_DIFFERENT] = {{1, 1, 0}, true}, [VERIFY_SHARED] = {{2, 1, 0}},
    [VERIFY_CHANGING] = {{1, 1, 2}, true},  [VERIFY_VERDICT_COUNT] = {{1, 1, 1}},
};

enum { RARITY = 500 };

static size_t case_of(uint64_t number)
{
    return number % RARITY < VERIFY_VERDICT_COUNT ? number % RARITY : VERIFY_VERDICT_COUNT;
}

static void count_verdict(void *context, enum verify_verdict verdict, struct bytes key)
{
    assert_int_equal(verdict, case_of(load_le64(key.data)));
    ((size_t *)context)[verdict]++;
}

static void check(uint64_t key_count, size_t key_bytes)
{
    char *folder = test_folder_make();
    struct verify_tally *tally = verify_tally_new(io_system(), folder);
    struct error err;
    assert_true(verify_tally_agrees(tally));
    for (enum verify_side side = VERIFY_SOURCE; side <= VERIFY_CHANGED; side++) {
        for (uint64_t number = 0, seed = 1; number < key_count; number++) {
            uint8_t key[1000] = {0};
            store_le64(key, number);
            struct verify_entry entry = {side, test_random(&seed), .key = {key, key_bytes}};
            entry.row_hash = test_random(&seed) + (cases[case_of(number)].differ ? side : 0);
            for (size_t i = 0; i < cases[case_of(number)].counts[side]; i++)
                assert_ok(verify_tally_add(tally, &entry, &err), &err);
        }
    }
    size_t counts[VERIFY_VERDICT_COUNT] = {0};
    assert_false(verify_tally_agrees(tally));
    assert_ok(verify_tally_compare(tally, count_verdict, counts, &err), &err);
    for (size_t i = 0; i < VERIFY_VERDICT_COUNT; i++)
        assert_int_equal(counts[i], key_count / RARITY);
    verify_tally_free(tally);
    test_folder_remove(folder);
}

static void test_in_memory(void **state)
{
    (void)state;
    check(2 * RARITY, 8);
}

static void test_spilled(void **state)
{
    (void)state;
    check(30 * RARITY, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_in_memory),
                                       cmocka_unit_test(test_spilled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
