#include "base/threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/metrics.h"

enum { BLOCKING_THREADS = 4, COLD_THREADS = 4 };

struct pool {
    struct executor executor;
    atomic_size_t *unfinished;
    pthread_mutex_t mutex;
    pthread_cond_t ready;
    struct task_queue queue;
    size_t queued_count;
    uint64_t busy_ns; /* of the tasks that have returned */
    bool stopping;
    const char *name;
    size_t size;          /* tasks that may run at once */
    size_t running_count; /* passes that for a moment when a thread steps back */
    size_t aside_count;
    pthread_t *threads;
    size_t thread_count;
};

static _Thread_local struct pool *own_pool;

struct threads {
    struct pool loop; /* has no threads: `wake` runs its queue */
    struct pool journal;
    struct pool compute;
    struct pool blocking;
    struct pool cold;
    uv_async_t wake;
    uint64_t started_ns;
    atomic_size_t unfinished; /* tasks posted anywhere that have not returned */
};

static void enqueue(struct pool *pool, struct task *task)
{
    atomic_fetch_add(pool->unfinished, 1);
    pthread_mutex_lock(&pool->mutex);
    task_queue_push(&pool->queue, task);
    pool->queued_count++;
    pthread_mutex_unlock(&pool->mutex);
}

static void run_task(struct pool *pool, struct task *task)
{
    task->run(task);
    atomic_fetch_sub(pool->unfinished, 1);
}

static void post_to_pool(struct executor *executor, struct task *task)
{
    struct pool *pool = CONTAINER_OF(executor, struct pool, executor);
    enqueue(pool, task);
    pthread_cond_signal(&pool->ready);
}

static void post_to_loop(struct executor *executor, struct task *task)
{
    struct threads *threads = CONTAINER_OF(executor, struct threads, loop.executor);
    enqueue(&threads->loop, task);
    uv_async_send(&threads->wake);
}

/* Runs only what is queued now, so that tasks which post tasks cannot starve the sockets. */
static void run_loop_tasks(uv_async_t *wake)
{
    struct pool *loop = &CONTAINER_OF(wake, struct threads, wake)->loop;
    pthread_mutex_lock(&loop->mutex);
    struct task_queue queue = loop->queue;
    loop->queue = (struct task_queue){0};
    loop->queued_count = 0;
    pthread_mutex_unlock(&loop->mutex);
    for (struct task *task; (task = task_queue_pop(&queue));)
        run_task(loop, task);
}

static void *run_pool(void *argument)
{
    struct pool *pool = own_pool = argument;
    pthread_mutex_lock(&pool->mutex);
    for (;;) {
        while ((!pool->queue.first || pool->running_count >= pool->size) && !pool->stopping)
            pthread_cond_wait(&pool->ready, &pool->mutex);
        struct task *task = task_queue_pop(&pool->queue);
        if (!task)
            break;
        pool->queued_count--;
        pool->running_count++;
        pthread_mutex_unlock(&pool->mutex);
        uint64_t start_ns = uv_hrtime();
        run_task(pool, task);
        uint64_t took_ns = uv_hrtime() - start_ns;
        pthread_mutex_lock(&pool->mutex);
        pool->busy_ns += took_ns;
        pool->running_count--;
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

/* Gives an errno. */
static int add_thread(struct pool *pool)
{
    int status = pthread_create(&pool->threads[pool->thread_count], NULL, run_pool, pool);
    if (status == 0)
        pthread_setname_np(pool->threads[pool->thread_count++], pool->name);
    return status;
}

void threads_step_aside(void)
{
    struct pool *pool = own_pool;
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->running_count--;
    pool->aside_count++;
    if (pool->thread_count < pool->size + MIN(pool->aside_count, THREADS_ASIDE_MAX))
        (void)add_thread(pool); /* Without it, tasks wait for this thread. */
    if (pool->queue.first)
        pthread_cond_signal(&pool->ready);
    pthread_mutex_unlock(&pool->mutex);
}

void threads_step_back(void)
{
    struct pool *pool = own_pool;
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->running_count++;
    pool->aside_count--;
    pthread_mutex_unlock(&pool->mutex);
}

static void init_pool(struct threads *threads, struct pool *pool,
                      void (*post)(struct executor *executor, struct task *task))
{
    *pool = (struct pool){.executor = {post},
                          .unfinished = &threads->unfinished,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .ready = PTHREAD_COND_INITIALIZER};
}

static bool start_pool(struct pool *pool, const char *name, size_t count, struct error *err)
{
    pool->name = name;
    pool->size = count;
    pool->threads = mem_zalloc(count + THREADS_ASIDE_MAX, sizeof *pool->threads);
    while (pool->thread_count < count) {
        int status = add_thread(pool);
        if (status != 0)
            return error_errno(err, status, "cannot start a thread");
    }
    return true;
}

static void stop_pool(struct pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_broadcast(&pool->ready);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool->threads);
}

bool threads_start(uv_loop_t *loop, unsigned compute_count, struct runtime *runtime,
                   struct threads **out, struct error *err)
{
    struct threads *threads = mem_zalloc(1, sizeof *threads);
    int status = uv_async_init(loop, &threads->wake, run_loop_tasks);
    if (status != 0) {
        free(threads);
        return error_errno(err, -status, "cannot start the event loop");
    }
    uv_loop_configure(loop, UV_METRICS_IDLE_TIME);
    threads->started_ns = uv_hrtime();
    init_pool(threads, &threads->loop, post_to_loop);
    init_pool(threads, &threads->journal, post_to_pool);
    init_pool(threads, &threads->compute, post_to_pool);
    init_pool(threads, &threads->blocking, post_to_pool);
    init_pool(threads, &threads->cold, post_to_pool);
    if (!start_pool(&threads->journal, "tarn-journal", 1, err) ||
        !start_pool(&threads->compute, "tarn-compute", compute_count, err) ||
        !start_pool(&threads->blocking, "tarn-blocking", BLOCKING_THREADS, err) ||
        !start_pool(&threads->cold, "tarn-cold", COLD_THREADS, err)) {
        threads_stop(threads);
        return false;
    }
    *runtime = (struct runtime){io_system(),
                                &threads->loop.executor,
                                &threads->journal.executor,
                                &threads->compute.executor,
                                &threads->blocking.executor,
                                &threads->cold.executor};
    *out = threads;
    return true;
}

void threads_metrics(struct threads *threads, struct buffer *out)
{
    static const struct metric families[] = {
        {"tarn_executor_threads", METRIC_GAUGE, "Tasks that may run at once.", 0},
        {"tarn_executor_queue", METRIC_GAUGE, "Tasks that wait for a thread.", 0},
        {"tarn_executor_busy_seconds_total", METRIC_COUNTER,
         "Time spent in tasks, waits for the disk or the store included.", 0},
    };
    static const char *const names[] = {"loop", "journal", "compute", "blocking", "cold"};
    struct pool *pools[] = {&threads->loop, &threads->journal, &threads->compute,
                            &threads->blocking, &threads->cold};
    threads->loop.size = 1;
    threads->loop.busy_ns =
        uv_hrtime() - threads->started_ns - uv_metrics_idle_time(threads->wake.loop);
    for (size_t family = 0; family < ARRAY_COUNT(families); family++) {
        const char *name = families[family].name;
        metrics_family(out, name, families[family].type, families[family].help);
        for (size_t i = 0; i < ARRAY_COUNT(pools); i++) {
            pthread_mutex_lock(&pools[i]->mutex);
            double values[] = {(double)pools[i]->size, (double)pools[i]->queued_count,
                               (double)pools[i]->busy_ns / 1e9};
            pthread_mutex_unlock(&pools[i]->mutex);
            metrics_sample(out, name, values[family], "executor", names[i], NULL);
        }
    }
}

static void free_threads(uv_handle_t *wake)
{
    free(CONTAINER_OF(wake, struct threads, wake));
}

void threads_stop(struct threads *threads)
{
    while (atomic_load(&threads->unfinished) > 0) {
        run_loop_tasks(&threads->wake);
        usleep(1000);
    }
    stop_pool(&threads->journal);
    stop_pool(&threads->compute);
    stop_pool(&threads->blocking);
    stop_pool(&threads->cold);
    uv_close((uv_handle_t *)&threads->wake, free_threads);
}
