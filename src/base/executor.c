#include "base/executor.h"

static void finish_call(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->done(call);
}

static void run_call(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->work(call);
    executor_post(call->loop, task, finish_call);
}

void runtime_call(const struct runtime *runtime, struct call *call, void (*work)(struct call *call),
                  void (*done)(struct call *call))
{
    runtime_call_on(runtime, runtime->blocking, call, work, done);
}

void runtime_call_on(const struct runtime *runtime, struct executor *executor, struct call *call,
                     void (*work)(struct call *call), void (*done)(struct call *call))
{
    *call = (struct call){.loop = runtime->loop, .work = work, .done = done};
    executor_post(executor, &call->task, run_call);
}

void task_queue_push(struct task_queue *queue, struct task *task)
{
    task->next = NULL;
    if (queue->last)
        queue->last->next = task;
    else
        queue->first = task;
    queue->last = task;
}

struct task *task_queue_pop(struct task_queue *queue)
{
    struct task *task = queue->first;
    if (task) {
        queue->first = task->next;
        if (!queue->first)
            queue->last = NULL;
    }
    return task;
}
