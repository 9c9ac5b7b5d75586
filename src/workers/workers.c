#include "workers/workers.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/metrics.h"
#include "workers/channel.h"
#include "workers/process.h"

enum { WATCH_INTERVAL_MS = 50, BACK_OFF_FIRST_MS = 50, BACK_OFF_MAX_MS = 5000 };

enum slot_state {
    SLOT_EMPTY,
    SLOT_IDLE,
    SLOT_BUSY,
    SLOT_DYING, /* counted against the limit until it has exited and its files are gone */
};

/* The place of one worker. */
struct slot {
    struct workers *workers;
    enum slot_state state;
    int64_t since_ms; /* in this state */
    struct process *process;
    struct assignment *assignment; /* while busy */
    int64_t cpu_us;                /* of its process, when last measured */
    const char *scratch_folder;
    uv_work_t sweep;
};

struct assignment {
    struct workers *workers;
    struct work *work;
    struct slot *slot;   /* NULL while queued */
    struct buffer frame; /* until it is sent */
    bool paused;
    struct assignment *next; /* in the queue */
};

enum ending { ENDING_IDLE, ENDING_CANCELLED, ENDING_MEMORY, ENDING_TIME, ENDING_CRASH, ENDINGS };

static const char *const ending_names[ENDINGS] = {"idle", "cancelled", "memory", "time", "crash"};

enum pool_state { POOL_OPEN, POOL_CLOSING, POOL_CLOSED /* freed when its last worker exits */ };

struct workers {
    struct io *io;
    struct workers_options options;
    struct arena arena;
    enum pool_state state;
    uv_timer_t timer; /* runs while there is work or a worker */
    struct slot *slots;
    struct assignment *queue;
    unsigned queued;
    int64_t back_off_ms; /* 0 since work last finished */
    int64_t next_start_ms;
    uint64_t starts;
    uint64_t endings[ENDINGS];
    LIST_ENTRY(workers) link; /* in the options' roll */
};

static void on_timer(uv_timer_t *timer);

static int64_t now_ms(const struct workers *workers)
{
    return workers->io->steady_ms(workers->io);
}

static void wake(struct workers *workers)
{
    if (workers->state == POOL_OPEN)
        uv_timer_start(&workers->timer, on_timer, 0, WATCH_INTERVAL_MS);
}

static unsigned count_slots(const struct workers *workers, enum slot_state state)
{
    unsigned count = 0;
    for (unsigned i = 0; i < workers->options.count_max; i++)
        count += workers->slots[i].state == state;
    return count;
}

static struct slot *find_slot(const struct workers *workers, enum slot_state state)
{
    for (unsigned i = 0; i < workers->options.count_max; i++)
        if (workers->slots[i].state == state)
            return &workers->slots[i];
    return NULL;
}

static void slot_move(struct slot *slot, enum slot_state state)
{
    slot->state = state;
    slot->since_ms = now_ms(slot->workers);
}

static void slot_kill(struct slot *slot, enum ending ending)
{
    slot->workers->endings[ending]++;
    slot_move(slot, SLOT_DYING);
    process_kill(slot->process);
}

/* What points to `assignment` in the queue; for NULL, the queue's end. */
static struct assignment **find_link(struct workers *workers, const struct assignment *assignment)
{
    struct assignment **link = &workers->queue;
    while (*link != assignment)
        link = &(*link)->next;
    return link;
}

/* Takes the assignment that `link` points to out of the queue. */
static struct assignment *unqueue(struct workers *workers, struct assignment **link)
{
    struct assignment *assignment = *link;
    *link = assignment->next;
    workers->queued--;
    return assignment;
}

/* It must be out of the queue. */
static void assignment_free(struct assignment *assignment)
{
    if (assignment->slot)
        assignment->slot->assignment = NULL;
    assignment->work->assignment = NULL;
    buffer_free(&assignment->frame);
    free(assignment);
}

static void finish(struct assignment *assignment, const struct error *outcome)
{
    struct work *work = assignment->work;
    assignment_free(assignment);
    work->error = *outcome;
    work->done(work);
}

static void back_off(struct workers *workers)
{
    int64_t doubled = workers->back_off_ms ? workers->back_off_ms * 2 : BACK_OFF_FIRST_MS;
    workers->back_off_ms = doubled < BACK_OFF_MAX_MS ? doubled : BACK_OFF_MAX_MS;
    workers->next_start_ms = now_ms(workers) + workers->back_off_ms;
}

static void free_if_over(struct workers *workers)
{
    if (workers->state != POOL_CLOSED || find_slot(workers, SLOT_DYING))
        return;
    arena_free(&workers->arena);
    free(workers);
}

static void measure(struct slot *slot)
{
    int64_t cpu_us = process_cpu_us(slot->process);
    if (cpu_us <= slot->cpu_us)
        return;
    slot->assignment->work->cpu_us += cpu_us - slot->cpu_us;
    slot->cpu_us = cpu_us;
}

/* ---- What a worker does ---- */

static void on_output(void *owner, struct bytes piece)
{
    struct slot *slot = owner;
    if (slot->state == SLOT_BUSY)
        slot->assignment->work->output(slot->assignment->work, piece);
}

static void on_done(void *owner, const struct error *outcome)
{
    struct slot *slot = owner;
    if (slot->state != SLOT_BUSY)
        return;
    measure(slot);
    slot->workers->back_off_ms = 0;
    slot_move(slot, SLOT_IDLE);
    process_set_reading(slot->process, true);
    wake(slot->workers);
    finish(slot->assignment, outcome);
}

/* A worker that was killed leaves its spill files behind. */
static void sweep(uv_work_t *request)
{
    struct slot *slot = CONTAINER_OF(request, struct slot, sweep);
    struct error err;
    if (!io_remove_tree(slot->workers->io, slot->scratch_folder, &err))
        log_error(&err, "cannot remove a worker's spill files");
}

static void on_swept(uv_work_t *request, int status)
{
    (void)status;
    struct slot *slot = CONTAINER_OF(request, struct slot, sweep);
    slot_move(slot, SLOT_EMPTY);
    wake(slot->workers);
    free_if_over(slot->workers);
}

static void on_exited(void *owner, const char *how)
{
    struct slot *slot = owner;
    struct workers *workers = slot->workers;
    bool crashed = slot->state != SLOT_DYING;
    slot->process = NULL;
    slot_move(slot, SLOT_DYING);
    uv_queue_work(workers->timer.loop, &slot->sweep, sweep, on_swept);
    if (!crashed)
        return;
    log_warn("a worker %s", how);
    workers->endings[ENDING_CRASH]++;
    back_off(workers);
    if (!slot->assignment)
        return;
    struct error err;
    error_format(&err, ERROR_IO, "the worker %s before it had finished", how);
    error_format_hint(&err, "Try again. If it happens again, see the node's log.");
    finish(slot->assignment, &err);
}

/* ---- Starting and watching ---- */

static bool slot_start(struct slot *slot, struct error *err)
{
    static const struct process_events events = {on_output, on_done, on_exited};
    struct workers *workers = slot->workers;
    const struct workers_options *options = &workers->options;
    struct arena arena = {0};
    char *arguments[] = {
        "tarn",
        "worker",
        arena_printf(&arena, "--server=%s", options->node_url),
        arena_printf(&arena, "--store=%s", options->store_root),
        arena_printf(&arena, "--claim=%s", options->store_claim),
        arena_printf(&arena, "--s3=%s", options->s3_settings),
        arena_printf(&arena, "--s3-folder=%s", options->s3_folder),
        arena_printf(&arena, "--cache=%d", options->cache_descriptor),
        arena_printf(&arena, "--roots=%s", options->storage_roots),
        arena_printf(&arena, "--scratch=%s", slot->scratch_folder),
        arena_printf(&arena, "--memory=%zu", options->memory_bytes),
        NULL,
    };
    bool ok = process_start(workers->timer.loop, options->program, arguments, &events, slot,
                            &slot->process, err);
    arena_free(&arena);
    slot->cpu_us = 0;
    workers->starts += ok;
    return ok;
}

static void assign(struct slot *slot, struct assignment *assignment)
{
    assignment->slot = slot;
    slot->assignment = assignment;
    slot_move(slot, SLOT_BUSY);
    process_set_reading(slot->process, !assignment->paused);
    process_send(slot->process, &assignment->frame);
}

static void dispatch(struct workers *workers)
{
    while (workers->queue) {
        struct slot *slot = find_slot(workers, SLOT_IDLE);
        if (!slot && now_ms(workers) >= workers->next_start_ms)
            slot = find_slot(workers, SLOT_EMPTY);
        if (!slot)
            return;
        struct assignment *first = unqueue(workers, &workers->queue);
        struct error err;
        if (slot->process || slot_start(slot, &err)) {
            assign(slot, first);
        } else {
            log_error(&err, "work failed");
            back_off(workers);
            finish(first, &err);
        }
    }
}

static void watch(struct slot *slot)
{
    const struct workers_options *options = &slot->workers->options;
    int64_t elapsed_ms = now_ms(slot->workers) - slot->since_ms;
    if (slot->state == SLOT_IDLE && elapsed_ms >= options->idle_ms)
        slot_kill(slot, ENDING_IDLE);
    if (slot->state != SLOT_BUSY)
        return;

    measure(slot);
    struct error err;
    if (process_resident_bytes(slot->process, slot->workers->io) > options->memory_bytes) {
        error_format(&err, ERROR_LIMIT, "the worker was stopped at its memory limit of %zu MiB",
                     options->memory_bytes >> 20);
        error_format_hint(&err, "Ask for less at once, or raise the node setting worker.memory.");
        slot_kill(slot, ENDING_MEMORY);
    } else if (elapsed_ms >= options->time_limit_ms && !slot->assignment->work->is_untimed) {
        error_format(&err, ERROR_LIMIT, "the worker was stopped at its time limit of %g s",
                     (double)options->time_limit_ms / 1000);
        error_format_hint(&err,
                          "Ask for less at once, or raise the node setting worker.time-limit.");
        slot_kill(slot, ENDING_TIME);
    } else {
        return;
    }
    log_warn("%s", err.message);
    finish(slot->assignment, &err);
}

static void on_timer(uv_timer_t *timer)
{
    struct workers *workers = timer->data;
    for (unsigned i = 0; i < workers->options.count_max; i++)
        watch(&workers->slots[i]);
    dispatch(workers);
    if (!workers->queue && count_slots(workers, SLOT_EMPTY) == workers->options.count_max)
        uv_timer_stop(timer);
}

/* ---- The interface ---- */

bool workers_open(uv_loop_t *loop, struct io *io, const struct workers_options *options,
                  struct workers **out, struct error *err)
{
    TRY(io_remove_tree(io, options->scratch_folder, err));
    TRY(io_make_folders(io, options->scratch_folder, err));

    struct workers *workers = mem_zalloc(1, sizeof *workers);
    struct arena *arena = &workers->arena;
    workers->io = io;
    workers->options = *options;
    /* This name still runs the node's own version after the file has been replaced. */
    workers->options.program =
        arena_strdup(arena, options->program ? options->program : "/proc/self/exe");
    workers->options.node_url = arena_strdup(arena, options->node_url);
    workers->options.token = arena_strdup(arena, options->token ? options->token : "");
    workers->options.store_root = arena_strdup(arena, options->store_root);
    workers->options.store_claim =
        arena_strdup(arena, options->store_claim ? options->store_claim : "");
    workers->options.s3_settings =
        arena_strdup(arena, options->s3_settings ? options->s3_settings : "");
    workers->options.s3_folder = arena_strdup(arena, options->s3_folder ? options->s3_folder : "");
    workers->options.storage_roots =
        arena_strdup(arena, options->storage_roots ? options->storage_roots : "");
    workers->slots = arena_alloc(arena, options->count_max, sizeof *workers->slots);
    for (unsigned i = 0; i < options->count_max; i++) {
        workers->slots[i].workers = workers;
        workers->slots[i].scratch_folder = arena_printf(arena, "%s/%u", options->scratch_folder, i);
    }
    uv_timer_init(loop, &workers->timer);
    workers->timer.data = workers;
    if (options->roll)
        LIST_INSERT_HEAD(options->roll, workers, link);
    *out = workers;
    return true;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct workers *workers = timer->data;
    workers->state = POOL_CLOSED;
    free_if_over(workers);
}

void workers_close(struct workers *workers)
{
    if (!workers)
        return;
    workers->state = POOL_CLOSING;
    if (workers->options.roll)
        LIST_REMOVE(workers, link);
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "the node is stopping");
    while (workers->queue)
        finish(unqueue(workers, &workers->queue), &err);
    for (unsigned i = 0; i < workers->options.count_max; i++) {
        struct slot *slot = &workers->slots[i];
        if (slot->process)
            slot_kill(slot, ENDING_CANCELLED);
        if (slot->assignment)
            finish(slot->assignment, &err);
    }
    uv_close((uv_handle_t *)&workers->timer, on_timer_closed);
}

bool workers_submit(struct workers *workers, const char *kind, struct bytes input,
                    struct work *work, struct error *err)
{
    return workers_submit_as(workers, workers->options.token, kind, input, work, err);
}

bool workers_submit_as(struct workers *workers, const char *token, const char *kind,
                       struct bytes input, struct work *work, struct error *err)
{
    const struct workers_options *options = &workers->options;
    if (workers->state != POOL_OPEN)
        return error_set(err, ERROR_UNAVAILABLE, "the node is stopping");
    if (input.size > WORK_INPUT_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "a worker takes at most %d MiB of input",
                         WORK_INPUT_BYTES_MAX >> 20);
    if (count_slots(workers, SLOT_BUSY) + workers->queued >=
        options->count_max + options->queue_max) {
        error_set(err, ERROR_UNAVAILABLE, "all %u workers are busy, and the queue of %u is full",
                  options->count_max, options->queue_max);
        return error_hint(err, "Try again, or raise the node settings worker.count and "
                               "worker.queue.");
    }

    struct assignment *assignment = mem_zalloc(1, sizeof *assignment);
    assignment->workers = workers;
    assignment->work = work;
    size_t kind_bytes = strlen(kind) + 1, token_bytes = strlen(token) + 1;
    channel_begin_frame(&assignment->frame, CHANNEL_WORK, kind_bytes + token_bytes + input.size);
    buffer_append(&assignment->frame, kind, kind_bytes);
    buffer_append(&assignment->frame, token, token_bytes);
    buffer_append(&assignment->frame, input.data, input.size);
    work->assignment = assignment;

    *find_link(workers, NULL) = assignment;
    workers->queued++;
    wake(workers);
    return true;
}

static void set_paused(struct work *work, bool paused)
{
    if (!work->assignment)
        return;
    work->assignment->paused = paused;
    if (work->assignment->slot)
        process_set_reading(work->assignment->slot->process, !paused);
}

void work_pause(struct work *work)
{
    set_paused(work, true);
}

void work_resume(struct work *work)
{
    set_paused(work, false);
}

void work_cancel(struct work *work)
{
    struct assignment *assignment = work->assignment;
    if (!assignment)
        return;
    if (assignment->slot)
        slot_kill(assignment->slot, ENDING_CANCELLED);
    else
        unqueue(assignment->workers, find_link(assignment->workers, assignment));
    assignment_free(assignment);
}

static uint64_t resident_bytes(const struct workers *workers)
{
    uint64_t bytes = 0;
    for (unsigned i = 0; i < workers->options.count_max; i++)
        if (workers->slots[i].state == SLOT_IDLE || workers->slots[i].state == SLOT_BUSY)
            bytes += process_resident_bytes(workers->slots[i].process, workers->io);
    return bytes;
}

void workers_roll_metrics(const struct workers_roll *roll, struct buffer *out)
{
    static const struct metric families[] = {
        {"tarn_background_workers", METRIC_GAUGE, "Busy workers, other than for queries.", 0},
        {"tarn_background_queue", METRIC_GAUGE, "Work that waits for one of them.", 0},
        {"tarn_background_failures_total", METRIC_COUNTER, "Those that crashed or met a limit.", 0},
        {"tarn_background_memory_bytes", METRIC_GAUGE, "Their resident memory, idle ones' too.", 0},
    };
    for (size_t family = 0; family < ARRAY_COUNT(families); family++) {
        const char *name = families[family].name;
        metrics_family(out, name, families[family].type, families[family].help);
        for (const struct workers *at = LIST_FIRST(roll); at; at = LIST_NEXT(at, link)) {
            const uint64_t *endings = at->endings;
            uint64_t values[] = {count_slots(at, SLOT_BUSY), at->queued,
                                 endings[ENDING_MEMORY] + endings[ENDING_TIME] +
                                     endings[ENDING_CRASH],
                                 resident_bytes(at)};
            metrics_sample(out, name, (double)values[family], "pool", at->options.name, NULL);
        }
    }
}

void workers_metrics(const struct workers *workers, struct buffer *out)
{
    metrics_family(out, "tarn_workers", METRIC_GAUGE, "Worker processes.");
    metrics_sample(out, "tarn_workers", count_slots(workers, SLOT_IDLE), "state", "idle", NULL);
    metrics_sample(out, "tarn_workers", count_slots(workers, SLOT_BUSY), "state", "busy", NULL);
    metrics_single(out, "tarn_worker_queue", METRIC_GAUGE, "Work that waits for a worker.",
                   workers->queued);
    metrics_single(out, "tarn_worker_memory_bytes", METRIC_GAUGE, "Resident memory of the workers.",
                   (double)resident_bytes(workers));
    metrics_single(out, "tarn_worker_starts_total", METRIC_COUNTER, "Workers started.",
                   (double)workers->starts);
    metrics_family(out, "tarn_worker_exits_total", METRIC_COUNTER, "Workers ended, by reason.");
    for (size_t i = 0; i < ENDINGS; i++)
        metrics_sample(out, "tarn_worker_exits_total", (double)workers->endings[i], "reason",
                       ending_names[i], NULL);
}
