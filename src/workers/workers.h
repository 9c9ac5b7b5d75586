/* workers.h: supervised `tarn worker` child processes, which do what the node must not: submit
 * work, and its answer streams back. Call on the loop; callbacks run there, never before the call
 * that caused them returns.
 *
 * A worker does one piece of work at a time. It starts when work needs it, stays warm for a while,
 * and is killed when its work is cancelled or passes a limit, or when the node dies. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "base/io.h"

struct workers;

/* Strings are copied. */
/* Pools whose metrics are written together. `{0}` is empty. */
LIST_HEAD(workers_roll, workers);

struct workers_options {
    struct workers_roll *roll;  /* which the pool is on until it closes; or NULL */
    const char *name;           /* a literal: its label there */
    const char *program;        /* run as `program worker ...`; NULL for this executable */
    const char *node_url;       /* where workers reach the node: "http://127.0.0.1:8181" */
    const char *token;          /* that they show it, for workers_submit; or NULL */
    const char *store_root;     /* as store_open takes it */
    const char *store_claim;    /* as store_take_claim takes it, or NULL */
    const char *s3_settings;    /* as s3_settings_format gives them, or NULL with no S3 */
    const char *s3_folder;      /* as s3_open takes it, or NULL */
    int cache_descriptor;       /* as cache_join takes it, or 0 with no S3 */
    const char *storage_roots;  /* as store_add_roots takes them, or NULL */
    const char *scratch_folder; /* absolute, for spill files; made and emptied by workers_open */
    unsigned count_max;         /* processes at once */
    unsigned queue_max;         /* pieces of work that may wait for one */
    size_t memory_bytes;        /* resident, for each process */
    int64_t time_limit_ms;      /* for each piece of work, from when a worker takes it */
    int64_t idle_ms;            /* how long a worker stays without work */
};

/* The defaults of the node settings worker.count, worker.queue, worker.memory, worker.time-limit
 * and worker.idle. The owner then fills in the three places. */
#define WORKERS_OPTIONS_DEFAULT                                                                    \
    ((struct workers_options){.count_max = 4,                                                      \
                              .queue_max = 64,                                                     \
                              .memory_bytes = (size_t)1 << 30,                                     \
                              .time_limit_ms = 600000,                                             \
                              .idle_ms = 60000})

enum { WORK_INPUT_BYTES_MAX = 4 << 20 };

/* Embed one, zeroed, and set both callbacks. It must stay in place until `done` runs or it is
 * cancelled. */
struct work {
    /* The next piece of the answer, borrowed for the call. May pause or cancel the work. */
    void (*output)(struct work *work, struct bytes piece);
    void (*done)(struct work *work);
    bool is_untimed; /* the time limit does not hold for it */
    /* ERROR_NONE on success; the work's own error; ERROR_LIMIT past the memory or time limit;
     * ERROR_IO if the worker died; ERROR_UNAVAILABLE if none can start or the node is stopping. */
    struct error error;
    int64_t cpu_us;                /* that its worker has used on it so far, its start included */
    struct assignment *assignment; /* the pool's */
};

/* Starts no process yet. Blocks, so call it before the loop runs. SIGPIPE must be ignored. */
bool workers_open(uv_loop_t *loop, struct io *io, const struct workers_options *options,
                  struct workers **out, struct error *err);
/* Fails all unfinished work before it returns, and kills the workers. The loop must run on to reap
 * them and release the rest. Takes NULL. */
void workers_close(struct workers *workers);

/* Queues work of a kind that `tarn worker` knows, such as "sql". Copies `kind` and `input`.
 * On failure no callback runs: ERROR_UNAVAILABLE if the queue is full, ERROR_LIMIT for an input
 * past WORK_INPUT_BYTES_MAX. */
bool workers_submit(struct workers *workers, const char *kind, struct bytes input,
                    struct work *work, struct error *err);
/* The same, for work that shows the node this token in place of the pool's. */
bool workers_submit_as(struct workers *workers, const char *token, const char *kind,
                       struct bytes input, struct work *work, struct error *err);
/* While work is paused its worker waits, and only output already read is still delivered. The time
 * limit runs on. Both do nothing to work that is over. */
void work_pause(struct work *work);
void work_resume(struct work *work);
/* No callback runs after this. Does nothing to work that is over. */
void work_cancel(struct work *work);

void workers_metrics(const struct workers *workers, struct buffer *out);
void workers_roll_metrics(const struct workers_roll *roll, struct buffer *out);
