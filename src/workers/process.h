/* process.h: one worker process, as the pool sees it. Call on the loop. */
#pragma once

#include "workers/workers.h"

struct process;

/* None runs inside a call to this interface. */
struct process_events {
    void (*output)(void *owner, struct bytes piece);
    void (*done)(void *owner, const struct error *outcome);
    /* The last event. `how` completes "the worker ...". */
    void (*exited)(void *owner, const char *how);
};

/* `arguments` ends with NULL. The process frees itself after `exited`. */
bool process_start(uv_loop_t *loop, const char *program, char **arguments,
                   const struct process_events *events, void *owner, struct process **out,
                   struct error *err);
/* Takes the memory of `frame`. Call only when all earlier work is done. */
void process_send(struct process *process, struct buffer *frame);
void process_set_reading(struct process *process, bool reading);
/* Of the events, only `exited` follows. */
void process_kill(struct process *process);
/* These are 0 if unknown. */
uint64_t process_resident_bytes(const struct process *process, struct io *io);
int64_t process_cpu_us(const struct process *process);
