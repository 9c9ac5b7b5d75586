#include "journal/gather.h"
#include "support/sim.h"
#include "support/test.h"

enum { BATCH_BYTES = 16 << 10 };

static unsigned resumed_count;

static void resume(struct gather *gather)
{
    (void)gather;
    resumed_count++;
}

/* Leaves it just after a sync of `flushed` appends, during which `waiting` more have come. */
static void sync_often(struct gather *gather, int64_t took_ms, size_t flushed, size_t waiting)
{
    for (int i = 0; i < 20; i++) {
        gather->waiting_count = flushed;
        gather_end(gather);
        gather->waiting_count = waiting;
        gather_note_sync(gather, took_ms, BATCH_BYTES);
    }
}

static void test_waits_for_those_just_answered_but_not_for_ever(void **state)
{
    (void)state;
    struct sim *sim = sim_new(1);
    struct gather gather;
    gather_init(&gather, sim_runtime(sim), resume);
    sync_often(&gather, 1, 2, 3);
    for (; gather.waiting_count < 5; gather.waiting_count++)
        assert_true(gather_waits(&gather, BATCH_BYTES));
    assert_false(gather_waits(&gather, BATCH_BYTES));
    gather_end(&gather);
    sim_run(sim);
    assert_int_equal(resumed_count, 0);

    sync_often(&gather, 1, 2, 3);
    assert_true(gather_waits(&gather, BATCH_BYTES));
    sim_run(sim);
    assert_int_equal(resumed_count, 1);
    assert_false(gather_waits(&gather, BATCH_BYTES));

    gather_end(&gather); /* Having waited in vain, it does not at the next sync. */
    gather.waiting_count = 1;
    gather_note_sync(&gather, 1, BATCH_BYTES);
    assert_false(gather_waits(&gather, BATCH_BYTES));
    sim_free(sim);
}

static void test_never_waits_where_that_gains_nothing(void **state)
{
    (void)state;
    struct gather gather;
    gather_init(&gather, NULL, resume);
    sync_often(&gather, 0, 2, 3); /* a fast disk */
    assert_false(gather_waits(&gather, BATCH_BYTES));
    sync_often(&gather, 1, 2, 3); /* large requests */
    assert_false(gather_waits(&gather, 1 << 20));
    sync_often(&gather, 1, 1, 0); /* one request at a time */
    gather.waiting_count = 1;
    assert_false(gather_waits(&gather, BATCH_BYTES));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_for_those_just_answered_but_not_for_ever),
        cmocka_unit_test(test_never_waits_where_that_gains_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
