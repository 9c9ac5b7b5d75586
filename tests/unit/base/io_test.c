/* Folders and allocations. */
#include <jansson.h>

#include "base/memory.h"
#include "support/sim.h"
#include "support/test.h"

static void folders_outlast_a_power_cut_wherever_an_earlier_attempt_ended(void **state)
{
    (void)state;
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        struct sim *sim = sim_new(call);
        struct io *io = sim_io(sim);
        struct error err;
        int64_t changed_ms = 0;
        sim_fail_call(sim, call, true);
        io_make_folders(io, "/a/b/c", &err);
        fired = sim_fault_fired(sim);
        sim_restart(sim);
        assert_ok(io_make_folders(io, "/a/b/c", &err), &err);
        sim_crash_as(sim, (struct sim_fates){.new_names = SIM_LOST});
        assert_ok(io->changed_ms(io, "/a/b/c", &changed_ms, &err), &err);
        sim_free(sim);
    }
}

static void json_is_never_left_short_of_memory(void **state)
{
    (void)state;
    json_malloc_t allocate = NULL;
    json_get_alloc_funcs(&allocate, NULL);
    assert_ptr_equal(allocate, mem_alloc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_outlast_a_power_cut_wherever_an_earlier_attempt_ended),
        cmocka_unit_test(json_is_never_left_short_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
