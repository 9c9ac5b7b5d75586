/* Runs seeds, each in a process of its own: so a seed replays exactly whatever ran before it, and
 * an assertion or a sanitizer fails only that seed. docs/simulation.md has the rest. */
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "reach.h"
#include "story.h"
#include "trace.h"

enum {
    SEED_CPU_SECONDS_MAX = 60,
    LOG_TAIL_BYTES = 4096,
    QUICK_SEEDS_MIN = 10,
    QUICK_SEEDS_MAX = 400,
    PAIRS_SEEDS_MIN = 5000, /* so many must reach each fault in each area */
    REPLAY_EVERY = 100,
    QUICK_REPLAY_EVERY = 10,
};

static const char usage[] =
    "usage: simulation --seeds N [--first SEED] [--keep-going]  run N seeds\n"
    "       simulation --quick    run seeds until each fault and common step is reached\n"
    "       simulation --seed SEED    replay one, and print all that it does\n";

static struct {
    const char *program;
    uint64_t first, count;
    bool is_quick, is_printed, keeps_going;
} options = {.first = 1};

static uint64_t *shared_hash;

static void print_tail(int log)
{
    char text[LOG_TAIL_BYTES + 1];
    off_t size = lseek(log, 0, SEEK_END);
    ssize_t got =
        pread(log, text, LOG_TAIL_BYTES, size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);
    text[got > 0 ? got - 1 : 0] = '\0';
    const char *last_line = strrchr(text, '\n');
    printf("%s\n", last_line && !strstr(text, "Sanitizer") ? last_line + 1 : text);
}

static bool run_seed(uint64_t seed, uint64_t *hash)
{
    int log = options.is_printed ? dup(STDERR_FILENO) : memfd_create("log", 0);
    fflush(stdout);
    pid_t child = fork();
    CHECK(log >= 0 && child >= 0, "cannot start a process");
    if (child == 0) {
        dup2(log, STDERR_FILENO);
        setrlimit(RLIMIT_CPU, &(struct rlimit){SEED_CPU_SECONDS_MAX, SEED_CPU_SECONDS_MAX});
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        trace_start(seed, options.is_printed);
        story_run(seed);
        *shared_hash = trace_hash();
        _exit(0);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child, "cannot wait for a process");
    *hash = *shared_hash;
    if (status != 0) {
        printf("seed %" PRIu64 " fails: ", seed);
        if (WIFSIGNALED(status))
            printf("%s: ", strsignal(WTERMSIG(status)));
        print_tail(log);
        printf("  replay it: %s --seed %" PRIu64 "\n", options.program, seed);
    }
    close(log);
    return status == 0;
}

static bool run_and_replay(uint64_t seed, bool replays, uint64_t *hash)
{
    uint64_t again = 0;
    TRY(run_seed(seed, hash));
    if (!replays || (run_seed(seed, &again) && again == *hash))
        return true;
    printf("seed %" PRIu64 " fails: its trace differs from one run to the next\n", seed);
    return false;
}

static void read_options(int count, char **arguments)
{
    static const struct option known[] = {
        {"seeds", required_argument, NULL, 'n'}, {"first", required_argument, NULL, 'f'},
        {"seed", required_argument, NULL, 's'},  {"quick", no_argument, NULL, 'q'},
        {"keep-going", no_argument, NULL, 'k'},  {0}};
    options.program = arguments[0];
    for (int letter; (letter = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        char *end = "";
        uint64_t number = optarg ? strtoull(optarg, &end, 10) : 0;
        CHECK(letter != '?' && !*end, "%s", usage);
        options.is_quick |= letter == 'q';
        options.is_printed |= letter == 's';
        options.keeps_going |= letter == 'k';
        if (letter == 'f' || letter == 's')
            options.first = number;
        if (letter == 'n')
            options.count = number;
    }
    if (options.is_quick || options.is_printed)
        options.count = options.is_quick ? QUICK_SEEDS_MAX : 1;
    CHECK(options.count > 0 && optind == count, "%s", usage);
}

static double cpu_seconds(void)
{
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

int main(int count, char **arguments)
{
    read_options(count, arguments);
    /* Memory that goes back to the system costs a page fault each time it is taken again. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    reach_start();
    shared_hash =
        mmap(NULL, sizeof *shared_hash, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared_hash != MAP_FAILED, "cannot map the hash");

    time_t began = time(NULL);
    uint64_t run_count = 0;
    uint64_t failed_count = 0;
    uint64_t hash = 0;
    while (run_count < options.count && (failed_count == 0 || options.keeps_going) &&
           !(options.is_quick && run_count >= QUICK_SEEDS_MIN && reach_is_whole(GOAL_COMMON))) {
        uint64_t seed = options.first + run_count++;
        bool replays = run_count % (options.is_quick ? QUICK_REPLAY_EVERY : REPLAY_EVERY) == 0;
        failed_count += !run_and_replay(seed, replays, &hash);
        if (run_count % 1000 == 0)
            printf("%" PRIu64 " seeds so far\n", run_count);
    }
    if (failed_count > 0) {
        printf("%" PRIu64 " of %" PRIu64 " seeds failed\n", failed_count, run_count);
        return EXIT_FAILURE;
    }
    if (options.is_printed) {
        printf("seed %" PRIu64 " passes; its trace has the hash %016" PRIx64 "\n", options.first,
               hash);
        return EXIT_SUCCESS;
    }
    reach_print();
    printf("%" PRIu64 " seeds passed in %lld s, and took %.1f s of a core\n", run_count,
           (long long)(time(NULL) - began), cpu_seconds());
    enum reach_goal goal = run_count >= PAIRS_SEEDS_MIN ? GOAL_PAIRS : GOAL_ALL;
    if (reach_is_whole(options.is_quick ? GOAL_COMMON : goal))
        return EXIT_SUCCESS;
    printf("but they did not reach every kind of step and fault\n");
    return EXIT_FAILURE;
}
