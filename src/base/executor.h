/* executor.h: where work runs.
 *
 * The journal, the stream and the table writers start no thread and never wait for one another:
 * they post steps here, and learn of time through a tick from their owner. A test replaces all
 * executors with one queue that it runs in a seeded order. */
#pragma once

#include "base/io.h"

/* Embed one in whatever holds the work's state. It may be posted again once `run` has begun. */
struct task {
    void (*run)(struct task *task);
    struct task *next; /* the executor's */
};

struct executor {
    /* From any thread. Never runs the task before returning. Tasks start in the order posted. */
    void (*post)(struct executor *executor, struct task *task);
};

struct runtime {
    struct io *io;
    struct executor *loop;     /* the network thread: never blocks */
    struct executor *journal;  /* one thread, for the journal's writes and syncs */
    struct executor *compute;  /* a thread for each core, for table writers */
    struct executor *blocking; /* short calls that wait for a disk or the metastore */
    struct executor *cold;     /* long calls for old records, which must hold up nothing else */
};

static inline void executor_post(struct executor *executor, struct task *task,
                                 void (*run)(struct task *task))
{
    task->run = run;
    executor->post(executor, task);
}

/* A round trip from the loop. Embed one, as a task. */
struct call {
    struct task task;
    struct executor *loop;
    void (*work)(struct call *call);
    void (*done)(struct call *call);
};

/* Runs `work` on the blocking executor, then `done` on the loop. */
void runtime_call(const struct runtime *runtime, struct call *call, void (*work)(struct call *call),
                  void (*done)(struct call *call));

/* The same on another executor. */
void runtime_call_on(const struct runtime *runtime, struct executor *executor, struct call *call,
                     void (*work)(struct call *call), void (*done)(struct call *call));

/* Tasks in order, for executors to keep. `{0}` is empty. */
struct task_queue {
    struct task *first;
    struct task *last;
};

void task_queue_push(struct task_queue *queue, struct task *task);
struct task *task_queue_pop(struct task_queue *queue); /* NULL when empty */
