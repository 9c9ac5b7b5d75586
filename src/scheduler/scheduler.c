/* The set of jobs, and the requests that wait for them. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "catalog/jobs.h"
#include "scheduler/internal.h"

enum { SUGGESTED_JOBS_MAX = 1000, JOB_NAME_BYTES_MAX = 100 };

int64_t scheduler_steady_ms(const struct scheduler *scheduler)
{
    struct io *io = scheduler->options.services.runtime->io;
    return io->steady_ms(io);
}

int64_t scheduler_wall_ms(const struct scheduler *scheduler)
{
    struct io *io = scheduler->options.services.runtime->io;
    return io->wall_ms(io);
}

/* ---- Requests ---- */

static bool admit(struct scheduler *scheduler, struct job *job, struct job_request *request,
                  struct job_requests *queue, struct error *err)
{
    if (scheduler->is_winding_down)
        return error_set(err, ERROR_UNAVAILABLE, "the node is stopping");
    if (scheduler->request_count == JOB_REQUESTS_MAX) {
        error_set(err, ERROR_UNAVAILABLE, "%d requests already wait for jobs", JOB_REQUESTS_MAX);
        return error_hint(err, "Try again once some have finished.");
    }
    scheduler->request_count++;
    request->scheduler = scheduler;
    request->job = job;
    request->reports = json_array();
    job_request_move(request, queue);
    return true;
}

void job_request_move(struct job_request *request, struct job_requests *queue)
{
    if (request->queue)
        TAILQ_REMOVE(request->queue, request, link);
    request->queue = queue;
    TAILQ_INSERT_TAIL(queue, request, link);
}

static void release_request(struct scheduler *scheduler, struct job_request *request)
{
    TAILQ_REMOVE(request->queue, request, link);
    request->queue = NULL;
    scheduler->request_count--;
}

void job_request_finish(struct job_request *request, const struct error *err)
{
    if (err)
        request->error = *err;
    request->job = NULL;
    job_request_move(request, &request->scheduler->finished);
}

void job_requests_deliver(struct scheduler *scheduler)
{
    for (struct job_request *request; (request = TAILQ_FIRST(&scheduler->finished));) {
        json_t *reports = request->reports;
        release_request(scheduler, request);
        request->done(request);
        json_decref(reports);
    }
}

void job_request_cancel(struct job_request *request)
{
    if (!request->queue)
        return;
    struct job_step *step =
        request->queue == &request->scheduler->asked ? request->job->step : NULL;
    if (step && step->request == request)
        step_cancel(step);
    release_request(request->scheduler, request);
    json_decref(request->reports);
}

/* Those of `job`, or all for NULL. */
static void fail_requests(struct job_requests *queue, const struct job *job,
                          const struct error *err)
{
    for (struct job_request *request = TAILQ_FIRST(queue), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        if (!job || request->job == job)
            job_request_finish(request, err);
    }
}

/* ---- Jobs ---- */

bool job_check_name(const char *name, struct error *err)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    if (size > 0 && size <= JOB_NAME_BYTES_MAX && !name[size] && name[0] != '.')
        return true;
    error_set(err, ERROR_INVALID, "\"%.120s\" cannot name a job", name);
    return error_hint(err, "Use up to %d letters, digits, dots, hyphens and underscores.",
                      JOB_NAME_BYTES_MAX);
}

void scheduler_add(struct scheduler *scheduler, const struct job_kind *kind, struct job *job,
                   const char *name, const char *key)
{
    job->scheduler = scheduler;
    job->kind = kind;
    job->key = mem_strdup(key);
    job_rename(job, name);
}

/* Another job may have taken the name already. */
static void forget_name(struct job *job)
{
    struct map *jobs = &job->scheduler->jobs;
    if (job->name && map_get(jobs, bytes_of(job->name)) == job)
        map_remove(jobs, bytes_of(job->name));
    free(job->name);
}

void job_rename(struct job *job, const char *name)
{
    forget_name(job);
    job->name = mem_strdup(name);
    map_put(&job->scheduler->jobs, bytes_of(name), job);
}

void job_remove(struct job *job)
{
    struct scheduler *scheduler = job->scheduler;
    struct error gone;
    error_format(&gone, ERROR_NOT_FOUND, "job \"%s\" has gone", job->name);
    if (job->step)
        step_cancel(job->step);
    fail_requests(&scheduler->asked, job, &gone);
    job_set_worth(job, 0);
    map_put(&scheduler->unsaved, bytes_of(job->key), scheduler);
    forget_name(job);
    free(job->key);
    json_decref(job->last_error);
    json_decref(job->last_work);
    json_decref(job->status);
}

void job_forgive(struct job *job)
{
    json_decref(job->setback_task);
    job->setback_task = NULL;
    job->setback_count = 0;
    job->not_before_ms = 0;
    job->is_failing = job->is_blocked = false;
}

void job_set_worth(struct job *job, double worth)
{
    uintptr_t address = (uintptr_t)job;
    job->worth = worth;
    if (worth == 0 && !job->step)
        job_forgive(job);
    if (worth > 0)
        map_put(&job->scheduler->wanted, MAP_KEY(address), job);
    else
        map_remove(&job->scheduler->wanted, MAP_KEY(address));
}

void job_touch(struct job *job)
{
    map_put(&job->scheduler->unsaved, bytes_of(job->key), job);
    job->scheduler->is_save_wanted |= job->is_unstored;
}

void job_store(struct job *job)
{
    job_touch(job);
    job->scheduler->is_save_wanted = true;
}

bool scheduler_has_stored(const struct scheduler *scheduler, const char *key)
{
    return !scheduler->saving && !map_get(&scheduler->unsaved, bytes_of(key));
}

bool job_is_stored(const struct job *job)
{
    return scheduler_has_stored(job->scheduler, job->key);
}

void job_restart(struct job *job)
{
    job_interrupt(job);
    job_forgive(job);
    job_store(job);
    job->is_unstored = true;
}

bool job_restart_is_stored(struct job *job)
{
    job->is_unstored &= !job_is_stored(job);
    return !job->is_unstored;
}

void job_fall_behind(struct job *job)
{
    if (!job->behind_since_ms)
        job->behind_since_ms = scheduler_wall_ms(job->scheduler);
}

const char *job_hindrance(struct job *job)
{
    return job->kind->hindrance ? job->kind->hindrance(job) : NULL;
}

bool job_run(struct job *job, struct job_request *request, struct error *err)
{
    return admit(job->scheduler, job, request, &job->scheduler->asked, err);
}

void job_interrupt(struct job *job)
{
    if (job->step && !job->step->request)
        step_cancel(job->step);
}

bool job_set_paused(struct job *job, bool is_paused, struct job_request *request, struct error *err)
{
    TRY(admit(job->scheduler, job, request, &job->scheduler->to_save, err));
    job->is_paused = is_paused;
    if (is_paused)
        job_interrupt(job);
    job_touch(job);
    saving_start(job->scheduler);
    return true;
}

bool scheduler_store(struct scheduler *scheduler, struct job_request *request, struct error *err)
{
    TRY(admit(scheduler, NULL, request, &scheduler->to_save, err));
    saving_start(scheduler);
    return true;
}

void job_rerun(struct job *job)
{
    job_forgive(job);
    job->kind->rerun(job);
}

bool job_drop(struct job *job, struct error *err)
{
    return job->kind->drop(job, err);
}

void scheduler_refresh(struct scheduler *scheduler)
{
    struct map changes = catalog_take_changes(scheduler->options.services.catalog);
    for (size_t change = 0; change < changes.count; change++) {
        uint64_t id = 0;
        memcpy(&id, changes.entries[change].key.data, sizeof id);
        for (size_t i = 0; scheduler->options.kinds[i]; i++)
            if (scheduler->options.kinds[i]->follow)
                scheduler->options.kinds[i]->follow(scheduler->states[i], id);
    }
    map_free(&changes, NULL);
}

bool scheduler_is_stopping(const struct scheduler *scheduler)
{
    return scheduler->is_winding_down;
}

bool scheduler_has(const struct scheduler *scheduler, const char *name)
{
    return map_get(&scheduler->jobs, bytes_of(name)) != NULL;
}

void *scheduler_state(const struct scheduler *scheduler, const struct job_kind *kind)
{
    size_t i = 0;
    while (scheduler->options.kinds[i] != kind)
        i++;
    return scheduler->states[i];
}

bool scheduler_find(struct scheduler *scheduler, const char *name, struct job **out,
                    struct error *err)
{
    scheduler_refresh(scheduler);
    char *longer = mem_printf(JOB_MAINTENANCE_PREFIX "%s", name);
    *out = map_get(&scheduler->jobs, bytes_of(name));
    if (!*out)
        *out = map_get(&scheduler->jobs, bytes_of(longer));
    if (!*out) {
        struct nearest nearest = {.typed = strchr(name, ':') ? name : longer};
        for (size_t i = 0; i < scheduler->jobs.count && i < SUGGESTED_JOBS_MAX; i++)
            nearest_offer(&nearest, (const char *)scheduler->jobs.entries[i].key.data);
        error_format(err, ERROR_NOT_FOUND, "there is no job \"%.300s\"", name);
        if (nearest_is_close(&nearest))
            error_format_hint(err, "Did you mean \"%s\"?", nearest.best);
        else
            error_format_hint(err, "`tarn jobs` lists them.");
    }
    free(longer);
    return *out != NULL;
}

/* ---- The scheduler's life ---- */

bool scheduler_open(uv_loop_t *loop, const struct scheduler_options *options,
                    struct scheduler **out, struct error *err)
{
    struct workers_options pool = options->workers;
    struct workers *workers = NULL;
    pool.count_max++;
    for (size_t i = 0; options->kinds[i]; i++)
        pool.count_max += options->kinds[i]->own_steps_max;
    pool.queue_max = pool.count_max; /* A cancelled worker keeps its place until it has died. */
    TRY(workers_open(loop, options->services.runtime->io, &pool, &workers, err));

    struct scheduler *scheduler = *out = mem_zalloc(1, sizeof *scheduler);
    scheduler->options = *options;
    scheduler->workers = workers;
    scheduler->credited_ms = scheduler->saved_ms = scheduler_steady_ms(scheduler);
    TAILQ_INIT(&scheduler->asked);
    TAILQ_INIT(&scheduler->finished);
    TAILQ_INIT(&scheduler->to_save);
    TAILQ_INIT(&scheduler->being_saved);
    for (size_t count = 0; options->kinds[count];) {
        void *state = options->kinds[count]->open(scheduler, &scheduler->options.services);
        *ARRAY_PUSH(scheduler->states, count) = state;
    }
    TRY(saving_restore(scheduler, err));
    scheduler_refresh(scheduler);
    return true;
}

void scheduler_tick(struct scheduler *scheduler)
{
    if (!scheduler->workers)
        return;
    scheduler_refresh(scheduler);
    for (size_t i = 0; scheduler->options.kinds[i]; i++)
        if (scheduler->options.kinds[i]->tick)
            scheduler->options.kinds[i]->tick(scheduler->states[i]);
    steps_dispatch(scheduler);
    saving_start(scheduler);
    job_requests_deliver(scheduler);
}

void scheduler_wind_down(struct scheduler *scheduler)
{
    scheduler->is_winding_down = true;
    for (struct job_step *step = LIST_FIRST(&scheduler->steps), *next; step; step = next) {
        next = LIST_NEXT(step, link);
        if (!kind_outlasts_stop(step->job->kind))
            step_cancel(step);
    }
    struct error err;
    error_format(&err, ERROR_UNAVAILABLE, "the node is stopping");
    fail_requests(&scheduler->asked, NULL, &err);
    fail_requests(&scheduler->to_save, NULL, &err);
    job_requests_deliver(scheduler);
}

bool scheduler_has_last_work(struct scheduler *scheduler)
{
    scheduler_refresh(scheduler);
    for (size_t i = 0; i < scheduler->wanted.count; i++) {
        const struct job *job = scheduler->wanted.entries[i].value;
        if (kind_outlasts_stop(job->kind) && !job->is_paused && !job->is_failing)
            return true;
    }
    return false;
}

void scheduler_stop(struct scheduler *scheduler)
{
    if (!scheduler || !scheduler->workers)
        return;
    scheduler_wind_down(scheduler);
    while (!LIST_EMPTY(&scheduler->steps))
        step_cancel(LIST_FIRST(&scheduler->steps));
    workers_close(scheduler->workers);
    scheduler->workers = NULL;
}

void scheduler_close(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    saving_finish(scheduler);
    for (size_t i = 0; scheduler->options.kinds[i]; i++)
        scheduler->options.kinds[i]->close(scheduler->states[i]);
    map_free(&scheduler->jobs, NULL);
    map_free(&scheduler->wanted, NULL);
    map_free(&scheduler->unsaved, NULL);
    map_free(&scheduler->totals, free);
    free(scheduler->states);
    free(scheduler);
}
