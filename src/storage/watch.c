#include "storage/watch.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/threads.h"
#include "storage/s3/s3.h"
#include "storage/store.h"

enum {
    CALLS_MAX = THREADS_ASIDE_MAX - 1, /* at once; the probe takes the last spare thread */
    SUSPICIOUS_SILENCE_MS = 2000,
    PROBE_PATIENCE_MS = 3000,
    PROBE_PAUSE_MS = 1000,
};

struct watch {
    struct s3 watched;
    struct s3 *s3;
    const struct runtime *runtime;
    char *root;
    char *probed_name; /* or NULL */

    /* The loop's. */
    struct call probe;
    int64_t probe_began_ms; /* 0 unless one is under way */
    int64_t probe_due_ms;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t has_room;
    size_t call_count;
    int64_t turnover_ms;  /* when a call last ended, or one began with none under way */
    int64_t answered_ms;  /* the same, but only for answers, a probe's included */
    struct error failure; /* ERROR_NONE if an answer has come since */
    bool is_down;
};

static int64_t now_ms(const struct watch *watch)
{
    return watch->runtime->io->steady_ms(watch->runtime->io);
}

/* ---- With the mutex held ---- */

static void declare_down(struct watch *watch)
{
    if (watch->s3->abandon)
        watch->s3->abandon(watch->s3, SUSPICIOUS_SILENCE_MS);
    if (watch->is_down)
        return;
    if (!watch->failure.code)
        error_format(&watch->failure, ERROR_UNAVAILABLE, "requests go unanswered");
    log_warn("the store \"%s\" is unavailable, so commits wait: %s", watch->root,
             watch->failure.message);
    watch->is_down = true;
    pthread_cond_broadcast(&watch->has_room);
}

/* A refusal is an answer too. */
static void note_outcome(struct watch *watch, bool ok, const struct error *err)
{
    if (!ok && err->code == ERROR_UNAVAILABLE) {
        if (!watch->is_down) /* Each new wording would be logged for every table. */
            watch->failure = *err;
        return;
    }
    if (watch->is_down)
        log_info("the store \"%s\" answers again", watch->root);
    watch->is_down = false;
    watch->failure.code = ERROR_NONE;
    watch->answered_ms = now_ms(watch);
}

static bool check(const struct watch *watch, struct error *err)
{
    if (watch->is_down)
        error_format(err, ERROR_UNAVAILABLE, "the store \"%s\" is unavailable: %s", watch->root,
                     watch->failure.message);
    else if (watch->call_count == CALLS_MAX &&
             now_ms(watch) - watch->turnover_ms >= SUSPICIOUS_SILENCE_MS)
        error_format(err, ERROR_UNAVAILABLE, "the store has yet to answer %d earlier calls",
                     CALLS_MAX);
    else
        return true;
    return error_hint(err, "Check the store and the network. Records wait in the journal, and "
                           "tarn goes on by itself.");
}

/* ---- Calls ---- */

bool watch_check(struct watch *watch, struct error *err)
{
    pthread_mutex_lock(&watch->mutex);
    bool ok = check(watch, err);
    pthread_mutex_unlock(&watch->mutex);
    return ok;
}

static bool enter(struct watch *watch, struct error *err)
{
    pthread_mutex_lock(&watch->mutex);
    bool ok = check(watch, err);
    while (ok && watch->call_count == CALLS_MAX) {
        struct timespec soon;
        clock_gettime(CLOCK_MONOTONIC, &soon);
        soon.tv_sec++;
        pthread_cond_clockwait(&watch->has_room, &watch->mutex, CLOCK_MONOTONIC, &soon);
        ok = check(watch, err);
    }
    if (ok && watch->call_count++ == 0)
        watch->turnover_ms = watch->answered_ms = now_ms(watch);
    pthread_mutex_unlock(&watch->mutex);
    if (ok)
        threads_step_aside();
    return ok;
}

/* Gives `ok`. */
static bool leave(struct watch *watch, bool ok, const struct error *err)
{
    threads_step_back();
    pthread_mutex_lock(&watch->mutex);
    watch->call_count--;
    watch->turnover_ms = now_ms(watch);
    note_outcome(watch, ok, err);
    pthread_cond_signal(&watch->has_room);
    pthread_mutex_unlock(&watch->mutex);
    return ok;
}

static struct watch *watch_of(struct s3 *watched)
{
    return CONTAINER_OF(watched, struct watch, watched);
}

/* The body of a function that has `watched` and `err`. */
#define PASS_ON(call, ...)                                                                         \
    struct watch *watch = watch_of(watched);                                                       \
    return enter(watch, err) && leave(watch, watch->s3->call(watch->s3, __VA_ARGS__, err), err)

static bool pass_get(struct s3 *watched, const char *name, size_t size_max, struct buffer *out,
                     struct error *err)
{
    PASS_ON(get, name, size_max, out);
}

static bool pass_read(struct s3 *watched, const struct s3_range *ranges, size_t count,
                      struct error *err)
{
    PASS_ON(read, ranges, count);
}

static bool pass_stat(struct s3 *watched, const char *name, struct s3_stat *out, struct error *err)
{
    PASS_ON(stat, name, out);
}

static bool pass_write(struct s3 *watched, const struct s3_write *writes, size_t count,
                       struct error *err)
{
    PASS_ON(write, writes, count);
}

static bool pass_create(struct s3 *watched, const char *name, struct bytes data, struct error *err)
{
    PASS_ON(create, name, data);
}

static bool pass_list(struct s3 *watched, const char *folder, bool is_deep, s3_visit *visit,
                      void *context, struct error *err)
{
    PASS_ON(list, folder, is_deep, visit, context);
}

static bool pass_remove(struct s3 *watched, const char *const *names, size_t count,
                        struct error *err)
{
    PASS_ON(remove, names, count);
}

/* ---- Probes ---- */

static void probe(struct call *call)
{
    struct watch *watch = CONTAINER_OF(call, struct watch, probe);
    int64_t began_ms = now_ms(watch);
    struct s3_stat stat;
    struct error err;
    threads_step_aside();
    bool ok = watch->s3->stat(watch->s3, watch->probed_name, &stat, &err);
    threads_step_back();
    pthread_mutex_lock(&watch->mutex);
    note_outcome(watch, ok, &err);
    if (watch->failure.code && watch->answered_ms <= began_ms)
        declare_down(watch);
    pthread_mutex_unlock(&watch->mutex);
}

static void end_probe(struct call *call)
{
    struct watch *watch = CONTAINER_OF(call, struct watch, probe);
    watch->probe_began_ms = 0;
    watch->probe_due_ms = now_ms(watch) + PROBE_PAUSE_MS;
}

void watch_tick(struct watch *watch)
{
    int64_t now = now_ms(watch);
    pthread_mutex_lock(&watch->mutex);
    if (watch->probe_began_ms && now - watch->probe_began_ms >= PROBE_PATIENCE_MS &&
        watch->answered_ms < watch->probe_began_ms)
        declare_down(watch);
    bool has_doubt = watch->failure.code ||
                     (watch->call_count > 0 && now - watch->answered_ms >= SUSPICIOUS_SILENCE_MS);
    pthread_mutex_unlock(&watch->mutex);
    if (has_doubt && watch->probed_name && !watch->probe_began_ms && now >= watch->probe_due_ms) {
        watch->probe_began_ms = now;
        runtime_call(watch->runtime, &watch->probe, probe, end_probe);
    }
}

struct watch *watch_new(const struct runtime *runtime, struct s3 *s3, const char *root)
{
    struct watch *watch = mem_alloc(sizeof *watch);
    *watch = (struct watch){
        .watched = {.get = pass_get,
                    .read = pass_read,
                    .stat = pass_stat,
                    .write = pass_write,
                    .create = pass_create,
                    .list = pass_list,
                    .remove = pass_remove},
        .s3 = s3,
        .runtime = runtime,
        .root = mem_strdup(root),
        .probed_name = store_is_remote(root) ? mem_printf("%s/probe", store_name(root)) : NULL,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER};
    return watch;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    free(watch->root);
    free(watch->probed_name);
    free(watch);
}

struct s3 *watch_s3(struct watch *watch)
{
    return &watch->watched;
}
