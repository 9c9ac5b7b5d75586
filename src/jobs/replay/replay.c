/* A topic's partitions share its files, so one job serves all that are being read. Each consumer's
 * place is noted as a want: the first offset past the spans that lie ready before it. A job soon
 * forecasts where it will end, and the next can then start there beside it. */
#include "jobs/replay/replay.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "catalog/catalog.h"
#include "jobs/replay/order.h"
#include "jobs/replay/spans.h"

enum {
    /* With fewer spans than this before it, its own and those forecast included, a consumer starts
     * a job. With fewer than the second it joins one. */
    SPANS_AHEAD = 3,
    SPANS_AHEAD_MAX = 6,
    WANT_KEPT_MS = 5000,
    WANTS_MAX = 16384, /* of one topic */
    FAILURE_KEPT_MS = 1000,
    SMALL_WORKER_BYTES = 512 << 20, /* below this, DuckDB's own needs leave less for records */
    CACHE_SHARES = 4,               /* for each worker */
    SEARCHES_MAX = 1024,
};

struct want {
    struct history_range range;
    unsigned spans_ahead;
    int64_t first_ms, last_ms; /* when it was asked for */
    const struct job *job;     /* that works on it, or NULL */
    int64_t forecast_end;      /* of that job's span, or 0 */
};

/* A topic that is being replayed. */
struct demand {
    uint64_t topic_id;
    struct map wants; /* by partition and first offset */
    unsigned job_count;
    int64_t served_ms;
    struct error error;
    int64_t failed_ms;
};

struct job {
    struct work work;
    struct task refusal;
    struct replay *replay;
    struct buffer answer;
    struct history_search *search; /* or else the rest */
    struct demand *demand;
    struct history_range *ranges;
    size_t range_count;
    char *path;
    uint64_t era; /* the replay's when it began */
};

struct replay {
    struct history history;
    const struct runtime *runtime;
    struct catalog *catalog;
    struct stream *stream;
    struct workers *workers; /* NULL once stopped */
    char *folder;
    unsigned jobs_max, job_count;
    unsigned outdated_count; /* of the jobs: those of an earlier era */
    uint64_t era;            /* rises whenever it is told to forget */
    uint64_t job_bytes_max;
    struct spans spans;
    struct map demands; /* by topic id */
    struct task planning;
    bool is_planning;
    uint64_t started_count, failure_count, rebuilt_bytes;
};

static int64_t now_ms(const struct replay *replay)
{
    return replay->runtime->io->steady_ms(replay->runtime->io);
}

/* ---- Jobs ---- */

static json_t *make_order(const struct replay *replay, const struct topic *topic,
                          const struct history_range *ranges, size_t count)
{
    const struct topic *letters =
        catalog_find_companion(replay->catalog, topic->id, COMPANION_DEAD_LETTERS);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list,
                              json_pack("[iII]", ranges[i].partition, (json_int_t)ranges[i].first,
                                        (json_int_t)ranges[i].end));
    json_t *order =
        json_pack("{s:s, s:s, s:s*, s:o*, s:o*, s:b, s:i, s:o}", "namespace", topic->namespace_name,
                  "table", topic->table_name, "letters", letters ? letters->table_name : NULL,
                  "settings", json_deep_copy(topic->explicit_settings), "defaults",
                  json_deep_copy(catalog_node_defaults(replay->catalog)), "is_changelog",
                  topic_is_companion(topic, COMPANION_CHANGELOG), "partition_count",
                  topic->partition_count, "ranges", list);
    topic_release(letters);
    return order;
}

static void take_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct job, work)->answer, piece.data, piece.size);
}

static void refuse(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, refusal);
    job->work.done(&job->work);
}

/* Takes `details`. The job's `done` runs later, whatever fails. */
static void submit(struct job *job, const char *kind, const struct history_range *ranges,
                   size_t count, json_t *details)
{
    struct replay *replay = job->replay;
    const struct topic *topic = catalog_find_id(replay->catalog, ranges->topic_id);
    struct error *err = &job->work.error;
    job->era = replay->era;
    bool ok = (topic && replay->workers) ||
              error_set(err, ERROR_UNAVAILABLE, "the topic was dropped, or the node is stopping");
    if (ok) {
        json_object_update_new(details, make_order(replay, topic, ranges, count));
        char *text = json_dumps(details, JSON_COMPACT);
        ok = workers_submit(replay->workers, kind, bytes_of(text), &job->work, err);
        free(text);
    }
    json_decref(details);
    topic_release(topic);
    if (!ok)
        executor_post(replay->runtime->loop, &job->refusal, refuse);
}

/* Frees the job. NULL, with `err` set, if it has failed. */
static json_t *end_job(struct job *job, struct error *err)
{
    json_t *answer = NULL;
    *err = job->work.error;
    if (err->code == ERROR_NONE)
        answer = json_loadb((const char *)job->answer.data, job->answer.size, 0, NULL);
    if (err->code == ERROR_NONE && !answer)
        error_format(err, ERROR_PROTOCOL, "the worker's answer cannot be read");
    if (!answer) {
        err->code = ERROR_UNAVAILABLE;
        error_format_context(err, "cannot replay records from the table");
        job->replay->failure_count++;
    }
    buffer_free(&job->answer);
    free(job);
    return answer;
}

static void searched(struct work *work)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    struct history_search *search = job->search;
    json_t *answer = end_job(job, &search->error);
    search->offset = answer ? json_integer_value(json_array_get(answer, 0)) : -1;
    search->timestamp_ms = answer ? json_integer_value(json_array_get(answer, 1)) : -1;
    json_decref(answer);
    search->done(search);
}

static void start_search(struct history *history, struct history_search *search)
{
    struct job *job = mem_alloc(sizeof *job);
    *job = (struct job){.work = {.output = take_output, .done = searched},
                        .replay = CONTAINER_OF(history, struct replay, history),
                        .search = search};
    submit(job, WORK_REPLAY_SEARCH, &search->range, 1,
           json_pack("{s:I}", "time_ms", (json_int_t)search->time_ms));
}

/* ---- Planning ---- */

static void plan_soon(struct replay *replay);

static struct want *find_want(const struct demand *demand, struct history_range range)
{
    const int64_t key[] = {range.partition, range.first};
    return map_get(&demand->wants, MAP_KEY(key));
}

/* NULL if there are too many: a job's end wakes the fetch, which then asks again. */
static const struct want *note_want(struct replay *replay, struct history_range range,
                                    unsigned spans_ahead)
{
    struct demand *demand = map_get(&replay->demands, MAP_KEY(range.topic_id));
    if (!demand) {
        demand = mem_zalloc(1, sizeof *demand);
        demand->topic_id = range.topic_id;
        map_put(&replay->demands, MAP_KEY(range.topic_id), demand);
    }
    struct want *want = find_want(demand, range);
    if (!want && demand->wants.count >= WANTS_MAX)
        return NULL;
    if (!want) {
        const int64_t key[] = {range.partition, range.first};
        want = mem_alloc(sizeof *want);
        *want = (struct want){.spans_ahead = SPANS_AHEAD_MAX, .first_ms = now_ms(replay)};
        map_put(&demand->wants, MAP_KEY(key), want);
    }
    if (spans_ahead < want->spans_ahead && spans_ahead < SPANS_AHEAD)
        plan_soon(replay);
    want->range = range;
    want->spans_ahead = MIN(spans_ahead, want->spans_ahead);
    want->last_ms = now_ms(replay);
    return want;
}

/* Does not wait for the next fetch, which may name only some of a job's partitions. */
static void want_next(struct replay *replay, const struct want *want, int64_t first)
{
    struct history_range range = want->range;
    range.first = first;
    if (first < range.end && want->spans_ahead + 1 < SPANS_AHEAD_MAX)
        note_want(replay, range, want->spans_ahead + 1);
}

/* NULL if the want for that range of the job has gone, or passed to another. */
static struct want *own_want(const struct job *job, size_t index)
{
    struct want *want = find_want(job->demand, job->ranges[index]);
    return want && want->job == job ? want : NULL;
}

static void release(struct want *want) /* takes NULL */
{
    if (want) {
        want->job = NULL;
        want->forecast_end = 0;
    }
}

static void take_forecast(struct work *work, struct bytes piece)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    const uint8_t *newline = memchr(piece.data, '\n', piece.size);
    size_t size = newline ? (size_t)(newline - piece.data) : piece.size;
    take_output(work, bytes_make(piece.data, size));
    if (!newline)
        return;
    json_t *ends = json_loadb((const char *)job->answer.data, job->answer.size, 0, NULL);
    job->answer.size = 0;
    take_output(work, bytes_make(newline, piece.size - size));
    for (size_t i = 0; i < job->range_count; i++) {
        struct want *want = own_want(job, i);
        int64_t end = json_integer_value(json_array_get(ends, i));
        if (want && end > want->range.first)
            want_next(job->replay, want, want->forecast_end = end);
        else
            release(want);
    }
    json_decref(ends);
    plan_soon(job->replay);
}

static void rebuilt(struct work *work)
{
    struct job job = *CONTAINER_OF(work, struct job, work);
    struct replay *replay = job.replay;
    struct demand *demand = job.demand;
    for (size_t i = 0; i < job.range_count; i++)
        release(own_want(CONTAINER_OF(work, struct job, work), i));
    json_t *answer = end_job(CONTAINER_OF(work, struct job, work), &demand->error);
    demand->failed_ms = now_ms(replay);
    replay->job_count--;
    demand->job_count--;
    bool is_outdated = job.era != replay->era;
    replay->outdated_count -= is_outdated;
    replay->rebuilt_bytes += spans_add(&replay->spans, job.path, job.ranges, job.range_count,
                                       is_outdated ? NULL : answer);
    for (size_t i = 0; i < job.range_count; i++) {
        const struct want *want = find_want(demand, job.ranges[i]);
        const struct span *span = spans_find(&replay->spans, job.ranges[i]);
        if (want && span)
            want_next(replay, want, span->end);
    }
    json_decref(answer);
    free(job.ranges);
    stream_history_ready(replay->stream, demand->topic_id);
    plan_soon(replay);
}

static bool is_failing(const struct replay *replay, const struct demand *demand)
{
    return demand->error.code && now_ms(replay) - demand->failed_ms < FAILURE_KEPT_MS;
}

static bool is_more_urgent(const struct want *a, const struct want *b)
{
    return a->spans_ahead != b->spans_ahead ? a->spans_ahead < b->spans_ahead
                                            : a->first_ms < b->first_ms;
}

/* Forgets the wants that are met or given up, and gives the one that should start a job. */
static struct want *find_urgent(struct replay *replay, struct demand *demand)
{
    struct want *urgent = NULL;
    int64_t now = now_ms(replay);
    for (size_t i = demand->wants.count; i-- > 0;) {
        struct want *want = demand->wants.entries[i].value;
        /* A fetch that waits does not ask again. */
        if ((want->spans_ahead > 0 && !want->job && now - want->last_ms > WANT_KEPT_MS) ||
            spans_find(&replay->spans, want->range))
            free(map_remove(&demand->wants, demand->wants.entries[i].key));
        else if (want->spans_ahead < SPANS_AHEAD && !want->job &&
                 (!urgent || is_more_urgent(want, urgent)))
            urgent = want;
    }
    return urgent;
}

static void join(struct job *job, struct want *want)
{
    *ARRAY_PUSH(job->ranges, job->range_count) = want->range;
    want->job = job;
}

/* How far apart in the table two wants are, by a guess. */
static double distance(const struct want *a, const struct want *b)
{
    double apart = (double)a->range.first / (double)a->range.end -
                   (double)b->range.first / (double)b->range.end;
    return MAX(apart, -apart);
}

/* Of each other partition, the want that is likely to be the same consumer's. */
static void join_nearest(struct job *job, const struct want *urgent)
{
    struct map nearest = {0};
    const struct demand *demand = job->demand;
    for (size_t i = 0; i < demand->wants.count; i++) {
        struct want *want = demand->wants.entries[i].value;
        const struct want *rival = map_get(&nearest, MAP_KEY(want->range.partition));
        if (!want->job && want->range.partition != urgent->range.partition &&
            (!rival || distance(want, urgent) < distance(rival, urgent)))
            map_put(&nearest, MAP_KEY(want->range.partition), want);
    }
    for (size_t i = 0; i < nearest.count; i++)
        join(job, nearest.entries[i].value);
    map_free(&nearest, NULL);
}

static void start_job(struct replay *replay, struct demand *demand, struct want *urgent)
{
    struct job *job = mem_alloc(sizeof *job);
    *job = (struct job){
        .work = {.output = take_forecast, .done = rebuilt},
        .replay = replay,
        .demand = demand,
        .path = mem_printf("%s/%" PRIu64 ".batches", replay->folder, replay->started_count++)};
    demand->job_count++;
    join(job, urgent);
    join_nearest(job, urgent);
    demand->served_ms = urgent->first_ms = now_ms(replay);
    spans_sweep(&replay->spans, ++replay->job_count * replay->job_bytes_max);
    submit(
        job, WORK_REPLAY, job->ranges, job->range_count,
        json_pack("{s:s, s:I}", "path", job->path, "bytes_max", (json_int_t)replay->job_bytes_max));
}

static void free_demand(void *freed)
{
    struct demand *demand = freed;
    map_free(&demand->wants, free);
    free(demand);
}

/* Topics take turns, but a consumer that waits comes before any reading ahead. */
static bool start_next(struct replay *replay)
{
    struct demand *next = NULL;
    struct want *next_want = NULL;
    for (size_t i = replay->demands.count; i-- > 0;) {
        struct demand *demand = replay->demands.entries[i].value;
        if (is_failing(replay, demand)) {
            map_free(&demand->wants, free);
            continue;
        }
        struct want *want = find_urgent(replay, demand);
        if (demand->wants.count == 0 && demand->job_count == 0) {
            free_demand(map_remove(&replay->demands, MAP_KEY(demand->topic_id)));
        } else if (want && (!next || (want->spans_ahead != next_want->spans_ahead
                                          ? want->spans_ahead < next_want->spans_ahead
                                          : demand->served_ms < next->served_ms))) {
            next = demand;
            next_want = want;
        }
    }
    TRY(next && replay->workers && replay->job_count < replay->jobs_max);
    start_job(replay, next, next_want);
    return true;
}

static void plan(struct task *task)
{
    struct replay *replay = CONTAINER_OF(task, struct replay, planning);
    replay->is_planning = false;
    while (start_next(replay))
        continue;
}

/* After the fetch at hand has named all its partitions. */
static void plan_soon(struct replay *replay)
{
    if (!replay->is_planning && replay->workers)
        executor_post(replay->runtime->loop, &replay->planning, plan);
    replay->is_planning = true;
}

/* ---- Fetches ---- */

static void look_ahead(struct replay *replay, struct history_range range)
{
    for (unsigned ahead = 0; ahead < SPANS_AHEAD_MAX && range.first < range.end; ahead++) {
        struct span *span = spans_find(&replay->spans, range);
        const struct want *want = span ? NULL : note_want(replay, range, ahead);
        if (span)
            spans_touch(&replay->spans, span);
        else if (!want || !want->forecast_end)
            return;
        range.first = span ? span->end : want->forecast_end;
    }
}

static bool borrow(struct history *history, struct history_range range, struct history_loan *out,
                   struct error *err)
{
    struct replay *replay = CONTAINER_OF(history, struct replay, history);
    const struct demand *demand = map_get(&replay->demands, MAP_KEY(range.topic_id));
    struct span *span = spans_find(&replay->spans, range);
    *out = (struct history_loan){0};
    if (span) {
        spans_lend(&replay->spans, span, range.first, out);
    } else if (demand && is_failing(replay, demand)) {
        *err = demand->error;
        return false;
    }
    look_ahead(replay, range);
    return true;
}

static void give_back(struct history *history, const struct history_loan *loan, size_t used_count)
{
    (void)history;
    spans_give_back(loan, used_count);
}

static void forget(struct history *history)
{
    struct replay *replay = CONTAINER_OF(history, struct replay, history);
    replay->era++;
    replay->outdated_count = replay->job_count;
    spans_disown(&replay->spans);
}

static bool has_forgotten(const struct history *history)
{
    const struct replay *replay = CONTAINER_OF(history, struct replay, history);
    return replay->outdated_count == 0 && !spans_has_disowned(&replay->spans);
}

/* ---- The whole ---- */

bool replay_open(uv_loop_t *loop, const struct runtime *runtime, struct catalog *catalog,
                 struct stream *stream, const struct replay_options *options, struct replay **out,
                 struct error *err)
{
    struct workers_options pool = options->workers;
    unsigned jobs_max = pool.count_max;
    pool.count_max++; /* so that a search need not wait for a span */
    pool.queue_max = SEARCHES_MAX;
    struct workers *workers = NULL;
    TRY(workers_open(loop, runtime->io, &pool, &workers, err));
    struct replay *replay = *out = mem_alloc(sizeof *replay);
    *replay = (struct replay){
        .history = {borrow, give_back, start_search, forget, has_forgotten},
        .runtime = runtime,
        .catalog = catalog,
        .stream = stream,
        .workers = workers,
        .folder = mem_strdup(pool.scratch_folder),
        .jobs_max = jobs_max,
        .job_bytes_max = MIN(pool.memory_bytes / (pool.memory_bytes < SMALL_WORKER_BYTES ? 4 : 2),
                             options->cache_bytes / CACHE_SHARES / jobs_max),
        .spans = {.runtime = runtime, .bytes_max = options->cache_bytes},
    };
    stream_set_history(stream, &replay->history);
    return true;
}

void replay_tick(struct replay *replay)
{
    spans_sweep(&replay->spans, replay->job_count * replay->job_bytes_max);
    if (replay->demands.count > 0)
        plan_soon(replay);
}

void replay_metrics(const struct replay *replay, struct buffer *out)
{
    const struct metric metrics[] = {
        {"tarn_replay_jobs_total", METRIC_COUNTER, "Times that batches were rebuilt from a table.",
         replay->started_count},
        {"tarn_replay_failures_total", METRIC_COUNTER, "Rebuilds and searches that failed.",
         replay->failure_count},
        {"tarn_replay_bytes_total", METRIC_COUNTER, "Bytes of batches rebuilt.",
         replay->rebuilt_bytes},
        {"tarn_replay_cache_bytes", METRIC_GAUGE, "Bytes of rebuilt batches that are kept.",
         replay->spans.size_bytes},
    };
    metrics_list(out, metrics, ARRAY_COUNT(metrics));
}

void replay_stop(struct replay *replay)
{
    if (!replay)
        return;
    struct workers *workers = replay->workers;
    replay->workers = NULL;
    workers_close(workers);
}

void replay_close(struct replay *replay)
{
    if (!replay)
        return;
    spans_free(&replay->spans);
    map_free(&replay->demands, free_demand);
    free(replay->folder);
    free(replay);
}
