#include "support/test.h"

#include "registry/calls.h"
#include "registry/registry.h"
#include "support/sim.h"

enum { CALL_COUNT = 8 };

struct counter {
    struct executor executor;
    struct executor *inner;
    int posted, finished;
};

struct asker {
    struct registry_call call;
    struct counter *counter;
    int turn;
};

static void count_post(struct executor *executor, struct task *task)
{
    struct counter *counter = CONTAINER_OF(executor, struct counter, executor);
    counter->posted++;
    counter->inner->post(counter->inner, task);
}

static void note_turn(struct registry_call *call)
{
    struct asker *asker = CONTAINER_OF(call, struct asker, call);
    assert_true(call->ok);
    assert_int_equal(asker->counter->finished++, asker->turn);
    json_decref(call->answer);
}

/* Commits and reads of the journal share those threads. */
static void calls_that_wait_hold_no_thread(void **state)
{
    (void)state;
    struct sim *sim = sim_new(1);
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct facts facts = {.lock = &lock};
    struct registry *registry = NULL;
    struct error err;
    assert_ok(metastore_open_sqlite(sim_io(sim), "/metastore.db", &facts.metastore, &err), &err);
    assert_ok(registry_open(facts, &(struct registry_settings){0}, &registry, &err), &err);

    struct runtime runtime = *sim_runtime(sim);
    struct counter counter = {{count_post}, .inner = runtime.blocking};
    runtime.blocking = &counter.executor;
    struct asker askers[CALL_COUNT];
    for (int i = 0; i < CALL_COUNT; i++) {
        askers[i] =
            (struct asker){{.handler = registry_list_types, .done = note_turn}, &counter, i};
        registry_run(registry, &runtime, &askers[i].call);
    }
    do
        assert_in_range(counter.posted - counter.finished, 0, 1);
    while (sim_step(sim));
    assert_int_equal(counter.finished, CALL_COUNT);

    registry_close(registry);
    facts.metastore->close(facts.metastore);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(calls_that_wait_hold_no_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
