/* threads.h: the real executors: a libuv loop and three pools of threads. */
#pragma once

#include <uv.h>

#include "base/executor.h"

struct threads;

/* Fills `runtime`, with the system's I/O. Call on the thread that runs `loop`. */
bool threads_start(uv_loop_t *loop, unsigned compute_count, struct runtime *runtime,
                   struct threads **out, struct error *err);

/* Runs all posted tasks, and those that they post, then ends the threads. The loop must run once
 * more to release the rest. Call on the loop's thread, but not from a task. */
void threads_stop(struct threads *threads);
