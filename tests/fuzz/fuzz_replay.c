/* fuzz_replay [TARGET...]: runs each seed and each past finding once, with no need for clang. */
#include <stdio.h>

#include "inputs.h"

struct replay {
    const struct fuzz_target *target;
    int seed_count, finding_count, refused_count;
};

static void run_seed(void *context, struct bytes input)
{
    struct replay *replay = context;
    replay->seed_count++;
    if (fuzz_run(replay->target, input))
        return;
    replay->refused_count++;
    printf("%s refuses its seed number %d\n", replay->target->name, replay->seed_count);
}

static void run_finding(void *context, struct bytes input)
{
    struct replay *replay = context;
    replay->finding_count++;
    fuzz_run(replay->target, input);
}

static bool replay_target(const struct fuzz_target *target)
{
    struct replay replay = {.target = target};
    inputs_each_seed(target, run_seed, &replay);
    inputs_each_finding(target, run_finding, &replay);
    printf("%s: %d seeds, %d findings\n", target->name, replay.seed_count, replay.finding_count);
    fflush(stdout);
    return replay.seed_count > 0 && replay.refused_count == 0;
}

int main(int argc, char **argv)
{
    bool ok = true;
    for (int i = 1; i < argc; i++)
        ok &= replay_target(fuzz_find(argv[i]));
    for (size_t i = 0; argc == 1 && fuzz_target_at(i); i++)
        ok &= replay_target(fuzz_target_at(i));
    return !ok;
}
