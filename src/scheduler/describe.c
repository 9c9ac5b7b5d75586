/* What jobs tell of themselves, in `tarn jobs` and the metrics. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "scheduler/internal.h"
#include "scheduler/notable.h"

static const char *state_of(struct job *job)
{
    if (job->step && (job->step->request || !job->kind->is_endless || !job->is_failing))
        return "running";
    if (job->is_paused)
        return "paused";
    const char *hindrance = job_hindrance(job);
    if (hindrance)
        return hindrance;
    if (!job->behind_since_ms && !job->step)
        return "idle";
    if (job->is_blocked)
        return "blocked";
    return job->is_failing ? "failing" : "waiting";
}

static int64_t lag_ms(const struct job *job)
{
    int64_t lag =
        job->behind_since_ms ? scheduler_wall_ms(job->scheduler) - job->behind_since_ms : 0;
    return lag > 0 ? lag : 0;
}

json_t *job_describe(struct job *job)
{
    return json_pack("{s:s, s:s, s:s, s:b, s:O?, s:I, s:O?, s:O?, s:o*}", "name", job->name, "kind",
                     job->kind->label ? job->kind->label(job) : job->kind->name, "state",
                     state_of(job), "paused", job->is_paused, "task",
                     job->step ? json_object_get(job->step->input, "task") : NULL, "lag_ms",
                     (json_int_t)lag_ms(job), "last_error", job->last_error, "last_work",
                     job->last_work, "details",
                     job->kind->details ? job->kind->details(job) : NULL);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct job *const *)a)->name, (*(struct job *const *)b)->name);
}

static bool is_routine(const struct job *job)
{
    return !job->step && !job->is_failing && !job->is_paused &&
           strncmp(job->name, JOB_MAINTENANCE_PREFIX, strlen(JOB_MAINTENANCE_PREFIX)) == 0;
}

static json_t *describe_jobs(struct scheduler *scheduler, bool with_routine)
{
    scheduler_refresh(scheduler);
    size_t count = 0;
    struct job **jobs = mem_zalloc(scheduler->jobs.count, sizeof(struct job *));
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        if (with_routine || !is_routine(scheduler->jobs.entries[i].value))
            jobs[count++] = scheduler->jobs.entries[i].value;
    qsort(jobs, count, sizeof(struct job *), compare_names);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, job_describe(jobs[i]));
    free(jobs);
    return list;
}

json_t *scheduler_describe(struct scheduler *scheduler)
{
    return describe_jobs(scheduler, true);
}

json_t *scheduler_describe_notable(struct scheduler *scheduler)
{
    return describe_jobs(scheduler, false);
}

static void write_totals(const struct map *all, struct buffer *out)
{
    static const char *const outcomes[STEP_OUTCOMES] = {"worked", "nothing", "conflict", "failed"};
    metrics_family(out, "tarn_job_steps_total", METRIC_COUNTER,
                   "Steps of jobs, by how they ended.");
    for (size_t task = 0; task < all->count; task++) {
        const struct map_entry *at = &all->entries[task];
        const struct task_totals *totals = at->value;
        for (size_t i = 0; i < STEP_OUTCOMES; i++)
            metrics_sample(out, "tarn_job_steps_total", (double)totals->counts[i], "task",
                           (const char *)at->key.data, "outcome", outcomes[i], NULL);
    }
    metrics_family(out, "tarn_job_cpu_seconds_total", METRIC_COUNTER, "CPU time of jobs' workers.");
    for (size_t i = 0; i < all->count; i++)
        metrics_sample(out, "tarn_job_cpu_seconds_total",
                       (double)((const struct task_totals *)all->entries[i].value)->cpu_us / 1e6,
                       "task", (const char *)all->entries[i].key.data, NULL);
}

void scheduler_metrics(const struct scheduler *scheduler, struct buffer *out)
{
    struct buffer failing = {0};
    struct buffer blocked = {0};
    uint64_t paused_count = 0;
    metrics_family(out, "tarn_job_lag_seconds", METRIC_GAUGE,
                   "How long a job has had work to do; absent while it has none.");
    for (size_t i = 0; i < scheduler->jobs.count; i++) {
        const struct job *job = scheduler->jobs.entries[i].value;
        paused_count += job->is_paused;
        if (job->behind_since_ms)
            metrics_sample(out, "tarn_job_lag_seconds", (double)lag_ms(job) / 1000, "name",
                           job->name, NULL);
        if (job->behind_since_ms && job->is_failing)
            metrics_sample(&failing, "tarn_job_failing", 1, "name", job->name, NULL);
        if (job->behind_since_ms && job->is_blocked)
            metrics_sample(&blocked, "tarn_job_blocked", 1, "name", job->name, NULL);
    }
    metrics_family(out, "tarn_job_failing", METRIC_GAUGE, "1 while a job fails; otherwise absent.");
    buffer_append(out, failing.data, failing.size);
    buffer_free(&failing);
    metrics_family(out, "tarn_job_blocked", METRIC_GAUGE,
                   "1 while a foreign table or commit stops a job; otherwise absent.");
    buffer_append(out, blocked.data, blocked.size);
    buffer_free(&blocked);
    metrics_single(out, "tarn_jobs", METRIC_GAUGE, "Jobs.", (double)scheduler->jobs.count);
    metrics_single(out, "tarn_jobs_paused", METRIC_GAUGE, "Jobs that are paused.",
                   (double)paused_count);
    metrics_single(out, "tarn_jobs_due", METRIC_GAUGE, "Jobs that have a step to run.",
                   (double)scheduler->wanted.count);
    metrics_single(out, "tarn_job_requests", METRIC_GAUGE, "Requests that wait for jobs.",
                   (double)scheduler->request_count);
    metrics_single(out, "tarn_job_budget_seconds", METRIC_GAUGE,
                   "CPU time that jobs may use now; below 0 they wait.",
                   scheduler->credit_us / 1e6);
    write_totals(&scheduler->totals, out);
    for (size_t i = 0; scheduler->options.kinds[i]; i++)
        if (scheduler->options.kinds[i]->metrics)
            scheduler->options.kinds[i]->metrics(scheduler->states[i], out);
}
