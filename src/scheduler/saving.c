/* Keeps the jobs' rows in the metastore. Only a pause, and what a kind asks for, is stored at once:
 * a job that loses some of its progress merely looks again. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/log.h"
#include "catalog/jobs.h"
#include "scheduler/internal.h"

enum { SAVE_INTERVAL_MS = 30000, PROGRESS_VERSION = 1 };

struct saving {
    struct call call;
    struct scheduler *scheduler;
    struct map changes; /* the scheduler's `unsaved`, of which only the keys stay valid */
    struct job_row *rows;
    struct arena arena;
    struct error error;
};

static bool restore_row(void *context, const struct job_row *row, struct error *err)
{
    struct scheduler *scheduler = context;
    const struct job_kind *const *kinds = scheduler->options.kinds;
    size_t index = 0;
    while (kinds[index] && strcmp(kinds[index]->name, row->kind) != 0)
        index++;
    if (!kinds[index]) {
        error_set(err, ERROR_UNSUPPORTED, "job \"%s\" is of the unknown kind \"%s\"", row->name,
                  row->kind);
        return error_hint(err, "Run the newer tarn that made it.");
    }
    json_t *definition = json_loads(row->definition, 0, NULL);
    json_t *progress = json_loads(row->progress, 0, NULL);
    if (json_integer_value(json_object_get(progress, "version")) != PROGRESS_VERSION)
        json_object_clear(progress);
    struct job *job = kinds[index]->restore(scheduler->states[index], definition,
                                            json_object_get(progress, "state"));
    if (job) {
        job->is_paused = row->is_paused;
        job->last_error = json_incref(json_object_get(progress, "last_error"));
        job->last_work = json_incref(json_object_get(progress, "last_work"));
    } else {
        map_put(&scheduler->unsaved, bytes_of(row->name), scheduler);
    }
    json_decref(definition);
    json_decref(progress);
    return true;
}

bool saving_restore(struct scheduler *scheduler, struct error *err)
{
    return catalog_list_jobs(scheduler->options.services.catalog, restore_row, scheduler, err);
}

/* Takes over `json`. */
static const char *dump(json_t *json, struct arena *arena)
{
    char *text = json_dumps(json, JSON_COMPACT);
    const char *copy = arena_strdup(arena, text);
    free(text);
    json_decref(json);
    return copy;
}

static struct saving *saving_new(struct scheduler *scheduler)
{
    struct saving *saving = mem_zalloc(1, sizeof *saving);
    struct arena *arena = &saving->arena;
    saving->scheduler = scheduler;
    saving->changes = scheduler->unsaved;
    scheduler->unsaved = (struct map){0};
    saving->rows = arena_alloc(arena, saving->changes.count, sizeof *saving->rows);
    for (size_t i = 0; i < saving->changes.count; i++) {
        const struct map_entry *change = &saving->changes.entries[i];
        struct job_row *row = &saving->rows[i];
        row->name = (const char *)change->key.data;
        if (change->value == scheduler)
            continue;
        const struct job *job = change->value;
        row->kind = job->kind->name;
        row->is_paused = job->is_paused;
        row->definition = dump(job->kind->definition(job), arena);
        row->progress = dump(json_pack("{s:i, s:o, s:O*, s:O*}", "version", PROGRESS_VERSION,
                                       "state", job->kind->progress(job), "last_error",
                                       job->last_error, "last_work", job->last_work),
                             arena);
    }
    return saving;
}

static void store(struct call *call)
{
    struct saving *saving = CONTAINER_OF(call, struct saving, call);
    if (catalog_put_jobs(saving->scheduler->options.services.catalog, saving->rows,
                         saving->changes.count, &saving->error))
        saving->error.code = ERROR_NONE;
    else
        log_error(&saving->error, "cannot store the state of jobs");
}

static void saving_free(struct saving *saving)
{
    map_free(&saving->changes, NULL);
    arena_free(&saving->arena);
    free(saving);
}

static void stored(struct call *call)
{
    struct saving *saving = CONTAINER_OF(call, struct saving, call);
    struct scheduler *scheduler = saving->scheduler;
    const struct error *err = saving->error.code ? &saving->error : NULL;
    /* A job that has gone meanwhile has said so in `unsaved`. */
    for (size_t i = 0; err && i < saving->changes.count; i++) {
        const struct map_entry *change = &saving->changes.entries[i];
        if (!map_get(&scheduler->unsaved, change->key))
            map_put(&scheduler->unsaved, change->key, change->value);
    }
    while (!TAILQ_EMPTY(&scheduler->being_saved))
        job_request_finish(TAILQ_FIRST(&scheduler->being_saved), err);
    scheduler->saving = NULL;
    saving_free(saving);
    job_requests_deliver(scheduler);
}

void saving_start(struct scheduler *scheduler)
{
    int64_t now_ms = scheduler_steady_ms(scheduler);
    bool is_due = scheduler->unsaved.count > 0 &&
                  (scheduler->is_save_wanted || now_ms - scheduler->saved_ms >= SAVE_INTERVAL_MS);
    if (scheduler->saving || (!is_due && TAILQ_EMPTY(&scheduler->to_save)))
        return;
    while (!TAILQ_EMPTY(&scheduler->to_save))
        job_request_move(TAILQ_FIRST(&scheduler->to_save), &scheduler->being_saved);
    scheduler->saved_ms = now_ms;
    scheduler->is_save_wanted = false;
    scheduler->saving = saving_new(scheduler);
    runtime_call(scheduler->options.services.runtime, &scheduler->saving->call, store, stored);
}

void saving_finish(struct scheduler *scheduler)
{
    if (scheduler->unsaved.count == 0)
        return;
    struct saving *saving = saving_new(scheduler);
    store(&saving->call);
    saving_free(saving);
}
