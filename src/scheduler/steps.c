/* Chooses the steps to run, and keeps their accounts. */
#include <stdlib.h>
#include <sys/param.h>

#include "auth/auth.h"
#include "base/log.h"
#include "base/memory.h"
#include "scheduler/internal.h"
#include "scheduler/sealing.h"

enum {
    SAVED_UP_MS_MAX = 10000, /* how much unused time the budget keeps */
    BACK_OFF_FIRST_MS = 500,
    AGEING_MS = 60000, /* each such wait adds a step's worth again, so that none starves */
    REQUEST_CONFLICTS_MAX = 8,
    REQUEST_RETRY_MS = 100,
};

static const char *task_of(const struct job_step *step)
{
    return json_string_value(json_object_get(step->input, "task"));
}

static struct task_totals *totals_of(const struct job_step *step)
{
    struct map *all = &step->job->scheduler->totals;
    struct task_totals *totals = map_get(all, bytes_of(task_of(step)));
    if (!totals)
        map_put(all, bytes_of(task_of(step)), totals = mem_zalloc(1, sizeof *totals));
    return totals;
}

static void charge(struct job_step *step)
{
    int64_t used_us = step->work.cpu_us - step->charged_cpu_us;
    step->charged_cpu_us = step->work.cpu_us;
    totals_of(step)->cpu_us += used_us;
    if (!step->request && !step->job->kind->own_steps_max)
        step->job->scheduler->credit_us -= (double)used_us;
}

static void step_end(struct job_step *step, const json_t *answer)
{
    struct job *job = step->job;
    charge(step);
    LIST_REMOVE(step, link);
    job->step = NULL;
    json_decref(job->status);
    job->status = NULL;
    if (job->kind->is_endless) /* No worker is left to say otherwise. */
        job_fall_behind(job);
    job->kind->end(job, step->request, answer);
    json_decref(step->input);
    buffer_free(&step->answer);
    free(step);
}

void step_cancel(struct job_step *step)
{
    work_cancel(&step->work);
    step_end(step, NULL);
}

static void note_work(struct job_step *step, const char *summary)
{
    struct job *job = step->job;
    json_decref(job->last_work);
    job->last_work =
        json_pack("{s:s, s:s, s:I, s:I, s:I}", "task", task_of(step), "summary", summary, "at_ms",
                  (json_int_t)scheduler_wall_ms(job->scheduler), "took_ms",
                  (json_int_t)(scheduler_steady_ms(job->scheduler) - step->started_ms), "cpu_ms",
                  (json_int_t)(step->work.cpu_us / 1000));
    job_touch(job);
}

static void note_success(struct job_step *step, const json_t *answer)
{
    struct job *job = step->job;
    json_t *summary = json_object_get(answer, "summary");
    totals_of(step)->counts[summary ? STEP_WORKED : STEP_NOTHING]++;
    if (summary && step->request)
        json_array_append_new(step->request->reports,
                              json_pack("{s:s, s:O, s:O?}", "task", task_of(step), "summary",
                                        summary, "details", json_object_get(answer, "details")));
    if (step->request && step->request->is_dry_run)
        return;
    if (json_equal(job->setback_task, json_object_get(step->input, "task")))
        job_forgive(job);
    if (summary)
        note_work(step, json_string_value(summary));
}

static void set_back_request(struct job_step *step)
{
    struct job_request *request = step->request;
    struct error *err = &step->work.error;
    if (err->code == ERROR_CONFLICT && ++request->conflict_count < REQUEST_CONFLICTS_MAX) {
        request->not_before_ms = scheduler_steady_ms(request->scheduler) + REQUEST_RETRY_MS;
        return;
    }
    if (!request->task)
        error_format_context(err, "%s", task_of(step));
    job_request_finish(request, err);
}

void job_fail(struct job *job, const char *task, const struct error *err)
{
    const char *last = json_string_value(json_object_get(job->last_error, "message"));
    if (!job->is_failing || !last || strcmp(last, err->message) != 0)
        log_error(err, "job \"%s\" failed at %s", job->name, task);
    job->is_failing = true;
    job->is_blocked = err->code == ERROR_EXISTS;
    json_decref(job->last_error);
    job->last_error =
        json_pack("{s:s, s:s, s:s, s:I}", "task", task, "message", err->message, "hint", err->hint,
                  "at_ms", (json_int_t)scheduler_wall_ms(job->scheduler));
    job_touch(job);
}

static void set_back_job(struct job_step *step)
{
    struct job *job = step->job;
    const struct error *err = &step->work.error;
    int64_t wait_ms =
        MIN((int64_t)BACK_OFF_FIRST_MS << MIN(job->setback_count, 20), job->kind->back_off_max_ms);
    job->setback_count++;
    json_decref(job->setback_task);
    job->setback_task = json_incref(json_object_get(step->input, "task"));
    job->not_before_ms = scheduler_steady_ms(job->scheduler) + wait_ms;
    if (err->code == ERROR_CONFLICT && wait_ms < job->kind->back_off_max_ms)
        return;
    job_fail(job, task_of(step), err);
}

static const char *text_or_empty(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

bool job_report(struct job *job, json_t *status, const json_t *trouble, enum error_code code)
{
    TRY(job->step);
    json_decref(job->status);
    job->status = json_incref(status);
    note_work(job->step, text_or_empty(status, "summary"));
    if (*text_or_empty(trouble, "message")) {
        struct error err;
        error_format(&err, code, "%s", text_or_empty(trouble, "message"));
        error_format_hint(&err, "%s", text_or_empty(trouble, "hint"));
        job_fail(job, task_of(job->step), &err);
        job_fall_behind(job);
    } else {
        job_forgive(job);
        job->behind_since_ms = json_integer_value(json_object_get(status, "behind_since_ms"));
    }
    return true;
}

static void step_finish(struct job_step *step)
{
    struct error *err = &step->work.error;
    json_t *answer = err->code ? NULL : json_loads(buffer_string(&step->answer), 0, NULL);
    if (!err->code && !json_is_object(answer))
        error_format(err, ERROR_PROTOCOL, "the worker's answer cannot be read");
    if (!err->code) {
        note_success(step, answer);
    } else {
        totals_of(step)->counts[err->code == ERROR_CONFLICT ? STEP_CONFLICT : STEP_FAILED]++;
        (step->request ? set_back_request : set_back_job)(step);
    }
    step_end(step, err->code ? NULL : answer);
    json_decref(answer);
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct job_step, work)->answer, piece.data, piece.size);
}

static void on_done(struct work *work)
{
    struct job_step *step = CONTAINER_OF(work, struct job_step, work);
    struct scheduler *scheduler = step->job->scheduler;
    step_finish(step);
    steps_dispatch(scheduler);
    job_requests_deliver(scheduler);
}

/* False if the job has no step to take. */
static bool step_start(struct job *job, struct job_request *request)
{
    struct scheduler *scheduler = job->scheduler;
    json_t *input = job->kind->begin(job, request);
    if (!input)
        return false;
    struct job_step *step = job->step = mem_alloc(sizeof *step);
    *step = (struct job_step){.work = {.output = on_output, .done = on_done},
                              .job = job,
                              .request = request,
                              .input = input,
                              .started_ms = scheduler_steady_ms(scheduler)};
    LIST_INSERT_HEAD(&scheduler->steps, step, link);
    char *text = json_dumps(input, JSON_COMPACT);
    struct principal principal = PRINCIPAL_OF_NODE;
    if ((job->kind->vouch && !job->kind->vouch(job, &principal, &step->work.error)) ||
        !sealing_check(scheduler->options.services.secrets, job, &step->work.error) ||
        !auth_submit(scheduler->options.services.auth, &principal, scheduler->workers,
                     job->kind->name, bytes_of(text), &step->work, &step->work.error))
        step_finish(step);
    free(text);
    return true;
}

/* The kind, if its steps have workers of their own; NULL stands for all other kinds together. */
static const struct job_kind *lane_of(const struct job *job)
{
    return job->kind->own_steps_max ? job->kind : NULL;
}

static unsigned count_steps(const struct scheduler *scheduler, const struct job_kind *lane)
{
    unsigned count = 0;
    for (struct job_step *step = LIST_FIRST(&scheduler->steps); step; step = LIST_NEXT(step, link))
        count += lane_of(step->job) == lane;
    return count;
}

static bool is_ready(struct job *job)
{
    return job_restart_is_stored(job) && (!job->kind->is_ready || job->kind->is_ready(job));
}

static void dispatch_asked(struct scheduler *scheduler, int64_t now_ms)
{
    for (struct job_request *request = TAILQ_FIRST(&scheduler->asked), *next;
         request && count_steps(scheduler, NULL) <= scheduler->options.workers.count_max;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->job->kind->is_endless)
            job_interrupt(request->job);
        if (!request->job->step && now_ms >= request->not_before_ms && is_ready(request->job) &&
            !step_start(request->job, request))
            job_request_finish(request, NULL);
    }
}

static bool may_start(struct job *job, int64_t now_ms)
{
    return !job->step && !job->is_paused && now_ms >= job->not_before_ms && !job_hindrance(job) &&
           is_ready(job);
}

static struct job *find_worthiest(const struct scheduler *scheduler, const struct job_kind *lane,
                                  int64_t now_ms)
{
    int64_t wall_ms = scheduler_wall_ms(scheduler);
    struct job *best = NULL;
    double best_worth = 0;
    for (size_t i = 0; i < scheduler->wanted.count; i++) {
        struct job *job = scheduler->wanted.entries[i].value;
        double worth =
            job->worth * (1 + (double)MAX(wall_ms - job->behind_since_ms, 0) / AGEING_MS);
        if (worth > best_worth && lane_of(job) == lane && may_start(job, now_ms)) {
            best = job;
            best_worth = worth;
        }
    }
    return best;
}

/* A step may overdraw the budget. The next then waits until time has paid that back. */
static void update_credit(struct scheduler *scheduler, int64_t now_ms)
{
    double us_each_ms = scheduler->options.cores * 1000;
    scheduler->credit_us += us_each_ms * (double)(now_ms - scheduler->credited_ms);
    scheduler->credited_ms = now_ms;
    for (struct job_step *step = LIST_FIRST(&scheduler->steps); step; step = LIST_NEXT(step, link))
        charge(step);
    scheduler->credit_us = MIN(scheduler->credit_us, us_each_ms * SAVED_UP_MS_MAX);
}

static void fill_lane(struct scheduler *scheduler, const struct job_kind *lane, unsigned count_max,
                      int64_t now_ms)
{
    while (count_steps(scheduler, lane) < count_max) {
        struct job *job = find_worthiest(scheduler, lane, now_ms);
        if (!job)
            return;
        if (!step_start(job, NULL))
            job_set_worth(job, 0);
    }
}

void steps_dispatch(struct scheduler *scheduler)
{
    int64_t now_ms = scheduler_steady_ms(scheduler);
    update_credit(scheduler, now_ms);
    dispatch_asked(scheduler, now_ms);
    if (scheduler->credit_us > 0 && !scheduler->is_winding_down)
        fill_lane(scheduler, NULL, scheduler->options.workers.count_max, now_ms);
    for (const struct job_kind *const *kind = scheduler->options.kinds; *kind; kind++)
        if (!scheduler->is_winding_down || kind_outlasts_stop(*kind))
            fill_lane(scheduler, *kind, (*kind)->own_steps_max, now_ms);
}
