#include "base/threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"

enum { BLOCKING_THREADS = 4, COLD_THREADS = 4 };

struct pool {
    struct executor executor;
    atomic_size_t *unfinished;
    pthread_mutex_t mutex;
    pthread_cond_t ready;
    struct task_queue queue;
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
    atomic_size_t unfinished; /* tasks posted anywhere that have not returned */
};

static void enqueue(struct pool *pool, struct task *task)
{
    atomic_fetch_add(pool->unfinished, 1);
    pthread_mutex_lock(&pool->mutex);
    task_queue_push(&pool->queue, task);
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
        pool->running_count++;
        pthread_mutex_unlock(&pool->mutex);
        run_task(pool, task);
        pthread_mutex_lock(&pool->mutex);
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
