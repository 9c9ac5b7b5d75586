/* Keeps the jobs' rows in the metastore. Only a pause, and what a kind asks for, is stored at once:
 * a job that loses some of its progress merely looks again. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/log.h"
#include "catalog/jobs.h"
#include "metastore/scrub.h"
#include "scheduler/internal.h"
#include "scheduler/sealing.h"

enum { SAVE_INTERVAL_MS = 30000, PROGRESS_VERSION = 1 };

struct secret_row {
    const struct job_kind *kind;
    json_t *definition; /* a copy of its own; NULL for a kind with no secret */
};

struct restoring {
    struct scheduler *scheduler;
    size_t row_count, unsealed_count;
};

struct saving {
    struct call call;
    struct scheduler *scheduler;
    struct map changes; /* the scheduler's `unsaved`, of which only the keys stay valid */
    struct job_row *rows;
    struct secret_row *secret_rows; /* one for each, since sealing may block */
    struct arena arena;
    struct error error;
};

static bool restore_row(void *context, const struct job_row *row, struct error *err)
{
    struct restoring *restoring = context;
    struct scheduler *scheduler = restoring->scheduler;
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
    bool needs_sealing =
        sealing_open(scheduler->options.services.secrets, kinds[index], definition);
    restoring->row_count++;
    restoring->unsealed_count += needs_sealing;
    struct job *job = kinds[index]->restore(scheduler->states[index], definition,
                                            json_object_get(progress, "state"));
    if (job) {
        job->is_paused = row->is_paused;
        job->last_error = json_incref(json_object_get(progress, "last_error"));
        job->last_work = json_incref(json_object_get(progress, "last_work"));
        if (needs_sealing)
            job_touch(job);
    } else {
        map_put(&scheduler->unsaved, bytes_of(row->name), scheduler);
    }
    json_decref(definition);
    json_decref(progress);
    return true;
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
    saving->secret_rows = arena_alloc(arena, saving->changes.count, sizeof *saving->secret_rows);
    for (size_t i = 0; i < saving->changes.count; i++) {
        const struct map_entry *change = &saving->changes.entries[i];
        struct job_row *row = &saving->rows[i];
        row->name = (const char *)change->key.data;
        if (change->value == scheduler)
            continue;
        const struct job *job = change->value;
        row->kind = job->kind->name;
        row->is_paused = job->is_paused;
        json_t *definition = job->kind->definition(job);
        if (job->kind->secret.name)
            saving->secret_rows[i] = (struct secret_row){job->kind, json_deep_copy(definition)};
        else
            row->definition = dump(json_incref(definition), arena);
        json_decref(definition);
        row->progress = dump(json_pack("{s:i, s:o, s:O*, s:O*}", "version", PROGRESS_VERSION,
                                       "state", job->kind->progress(job), "last_error",
                                       job->last_error, "last_work", job->last_work),
                             arena);
    }
    return saving;
}

static bool seal_rows(struct saving *saving)
{
    for (size_t i = 0; i < saving->changes.count; i++) {
        const struct secret_row *row = &saving->secret_rows[i];
        if (!row->definition)
            continue;
        TRY(sealing_seal(saving->scheduler->options.services.secrets, row->kind, row->definition,
                         &saving->error));
        saving->rows[i].definition = dump(json_incref(row->definition), &saving->arena);
    }
    return true;
}

static void store(struct call *call)
{
    struct saving *saving = CONTAINER_OF(call, struct saving, call);
    if (seal_rows(saving) && catalog_put_jobs(saving->scheduler->options.services.catalog,
                                              saving->rows, saving->changes.count, &saving->error))
        saving->error.code = ERROR_NONE;
    else
        log_error(&saving->error, "cannot store the state of jobs");
}

static void saving_free(struct saving *saving)
{
    for (size_t i = 0; i < saving->changes.count; i++)
        json_decref(saving->secret_rows[i].definition);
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

/* ---- Starting ---- */

static bool note_scrubbed(void *was_scrubbed, const struct fact *fact, struct error *err)
{
    (void)fact, (void)err;
    *(bool *)was_scrubbed = true;
    return true;
}

/* Earlier versions stored secrets in clear, and SQLite's free space and log keep old rows. The fact
 * is absent from before the rows are sealed until the files are clean, so a crash repeats this. */
static bool seal_and_scrub(const struct restoring *restoring, struct error *err)
{
    struct facts facts = catalog_facts(restoring->scheduler->options.services.catalog);
    struct fact mark = {"secrets", "scrubbed", NULL};
    if (restoring->unsealed_count > 0) {
        TRY(facts_put(facts, &mark, 1, err));
        struct saving *saving = saving_new(restoring->scheduler);
        store(&saving->call);
        *err = saving->error;
        saving_free(saving);
        TRY(err->code == ERROR_NONE);
        log_info("encrypted the secrets of %zu jobs", restoring->unsealed_count);
    }
    bool was_scrubbed = false;
    TRY(facts_list(facts, mark.kind, note_scrubbed, &was_scrubbed, err));
    mark.value = "{\"version\":1}";
    return was_scrubbed || restoring->row_count == 0 ||
           (metastore_scrub_sqlite(facts, err) && facts_put(facts, &mark, 1, err));
}

bool saving_restore(struct scheduler *scheduler, struct error *err)
{
    struct restoring restoring = {.scheduler = scheduler};
    struct error trouble;
    TRY(catalog_list_jobs(scheduler->options.services.catalog, restore_row, &restoring, err));
    if (!seal_and_scrub(&restoring, &trouble)) /* A full disk must not keep the node down. */
        log_error(&trouble, "the metastore may hold secrets in clear until the next start");
    return true;
}
