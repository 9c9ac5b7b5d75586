#include "heap.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#define NEXT(name) __interceptor_##name
#else
#define NEXT(name) __libc_##name
#endif

/* The sanitizers allocate before they can check anything. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

void *NEXT(malloc)(size_t size);
void *NEXT(calloc)(size_t count, size_t size);
void *NEXT(realloc)(void *block, size_t size);

static struct {
    void (*failed)(void);
    void (*stops)(enum actor actor);
    enum actor actor;
    enum actor starved; /* who has just been refused, or else the checker */
    unsigned countdown;
} heap;

enum actor act_as(enum actor actor)
{
    enum actor before = heap.actor;
    heap.actor = actor;
    return before;
}

void heap_fail_after(unsigned count)
{
    heap.countdown = count;
}

void heap_forget_failure(void)
{
    heap.starved = ACTOR_CHECKER;
}

EARLY static bool refuses(void)
{
    if (heap.actor == ACTOR_CHECKER || heap.countdown == 0 || --heap.countdown > 0)
        return false;
    heap.starved = act_as(ACTOR_CHECKER);
    heap.failed();
    heap.actor = heap.starved;
    errno = ENOMEM;
    return true;
}

EARLY void *malloc(size_t size)
{
    return refuses() ? NULL : NEXT(malloc)(size);
}

EARLY void *calloc(size_t count, size_t size)
{
    return refuses() ? NULL : NEXT(calloc)(count, size);
}

EARLY void *realloc(void *block, size_t size)
{
    return refuses() ? NULL : NEXT(realloc)(block, size);
}

/* The C library's calls realloc, but the sanitizer's does not. */
EARLY void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total = 0;
    return __builtin_mul_overflow(count, size, &total) ? NULL : realloc(block, total);
}

static void on_signal(int number)
{
    if (heap.starved == ACTOR_CHECKER || heap.starved != heap.actor) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    heap_forget_failure();
    heap.stops(act_as(ACTOR_CHECKER));
}

void heap_start(void (*failed)(void), void (*stops)(enum actor actor))
{
    heap.failed = failed;
    heap.stops = stops;
    /* CRoaring takes no allocator, so its failure ends in a null pointer's use. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_NODEFER};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
}
