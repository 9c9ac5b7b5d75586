/* threads.h: the real executors: a libuv loop and four pools of threads. */
#pragma once

#include <uv.h>

#include "base/executor.h"

struct threads;

/* Fills `runtime`, with the system's I/O. Call on the thread that runs `loop`. */
bool threads_start(uv_loop_t *loop, unsigned compute_count, struct runtime *runtime,
                   struct threads **out, struct error *err);

enum { THREADS_ASIDE_MAX = 64 };

/* Call these around a long wait that takes no processor. Meanwhile the calling thread's pool runs
 * other tasks in its place, on at most THREADS_ASIDE_MAX more threads. Outside a pool they do
 * nothing. */
void threads_step_aside(void);
void threads_step_back(void);

/* On the loop. */
void threads_metrics(struct threads *threads, struct buffer *out);

/* Runs all posted tasks, and those that they post, then ends the threads. The loop must run once
 * more to release the rest. Call on the loop's thread, but not from a task. */
void threads_stop(struct threads *threads);
