#include "node/process.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    OPEN_FILES_WANTED = 1 << 20,
    MMAP_THRESHOLD_BYTES = 4 << 20,
    TRIM_THRESHOLD_BYTES = 16 << 20,
};

static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= OPEN_FILES_WANTED)
        return;
    limit.rlim_cur = limit.rlim_max < OPEN_FILES_WANTED ? limit.rlim_max : OPEN_FILES_WANTED;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

static void tune_allocator(void)
{
    /* Writers move between threads, so an arena for each thread would keep a peak for each. */
    mallopt(M_ARENA_MAX, 1);
    /* Fresh pages cost far more than reused ones: keep what each batch frees and takes again, and
     * give back only the large blocks. Setting these also stops glibc from raising them. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);
    /* A huge page would make 2 MiB resident for the first byte of each stack and buffer. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

void process_prepare(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* A file size limit is then an error, like a full disk. */
    raise_file_limit();
    tune_allocator();
}
