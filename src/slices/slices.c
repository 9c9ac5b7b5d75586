/* A slice has one job at a time, for all of its partitions that consumers wait on. */
#include "slices/slices.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "base/wire.h"
#include "catalog/view_topics.h"
#include "stream/stream.h"

enum {
    JOB_OFFSETS_MAX = 16 << 20,
    CACHE_BYTES = 32 << 20,
    VERDICT_KEPT_MS = 10000,
    SWEEP_INTERVAL_MS = 1000,
    FAILURE_KEPT_MS = 1000,
    /* After a job that reached the source's end, a slice rests so many times its processor time. */
    REST_FACTOR = 3,
    REST_MS_MAX = 500,
};

/* The files of sequence numbers up to this one hold only lower offsets. Their bounds seldom show
 * that, since they mix partitions whose offsets are far apart. */
struct fence {
    int64_t sequence, offset;
};

/* One partition. */
struct lane {
    struct verdict **verdicts; /* in order, and apart */
    size_t verdict_count;
    bool is_wanted;
    int64_t wanted;             /* the first offset that a consumer has waited for since a job */
    struct slice_range working; /* empty unless the job has the partition */
    int64_t decided;            /* the highest end of any verdict so far */
    struct fence passed, ahead; /* of `decided` */
};

struct slice {
    struct slices *slices;
    const struct topic *topic;
    struct lane *lanes; /* up to the last partition that has been read */
    int32_t lane_count;
    bool is_wanted, is_working;
    struct work work;
    struct buffer answer;
    int64_t rest_until_ms;
    struct error error; /* of the last job */
    int64_t ended_ms;
};

struct slices {
    const struct runtime *runtime;
    struct catalog *catalog;
    struct stream *stream;
    struct workers *workers; /* NULL once stopped */
    struct map all;          /* by topic id */
    uint64_t roster, version;
    LIST_HEAD(, slices_waiter) waiters;
    struct task step;
    bool is_stepping, has_news;
    size_t cache_bytes;
    int64_t swept_ms;
    uint64_t job_count, failure_count;
};

static int64_t now_ms(const struct slices *slices)
{
    return slices->runtime->io->steady_ms(slices->runtime->io);
}

static void step_soon(struct slices *slices);

static void announce(struct slices *slices)
{
    slices->version++;
    slices->has_news = true;
    step_soon(slices);
}

/* ---- The cache ---- */

/* The index of the first verdict that ends after `offset`. */
static size_t find_verdict(const struct lane *lane, int64_t offset)
{
    size_t low = 0;
    for (size_t high = lane->verdict_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (lane->verdicts[middle]->range.end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void keep_verdict(struct slices *slices, struct lane *lane, struct verdict *verdict)
{
    size_t at = find_verdict(lane, verdict->range.first);
    size_t after = lane->verdict_count - at;
    (void)ARRAY_PUSH(lane->verdicts, lane->verdict_count);
    memmove(lane->verdicts + at + 1, lane->verdicts + at, after * sizeof(struct verdict *));
    lane->verdicts[at] = verdict;
    lane->decided = MAX(lane->decided, verdict->range.end);
    verdict->used_ms = now_ms(slices);
    slices->cache_bytes += verdict->size_bytes;
}

static void forget_verdicts(struct slice *slice, int64_t used_before_ms)
{
    for (struct lane *lane = slice->lanes; lane < slice->lanes + slice->lane_count; lane++) {
        size_t kept = 0;
        for (size_t i = 0; i < lane->verdict_count; i++) {
            struct verdict *verdict = lane->verdicts[i];
            if (verdict->used_ms >= used_before_ms) {
                lane->verdicts[kept++] = verdict;
                continue;
            }
            slice->slices->cache_bytes -= verdict->size_bytes;
            verdict_release(verdict);
        }
        lane->verdict_count = kept;
    }
}

static void sweep(struct slices *slices)
{
    slices->swept_ms = now_ms(slices);
    int64_t age_ms = VERDICT_KEPT_MS;
    do {
        for (size_t i = 0; i < slices->all.count; i++)
            forget_verdicts(slices->all.entries[i].value, slices->swept_ms - age_ms);
        age_ms /= 2;
    } while (slices->cache_bytes > CACHE_BYTES && age_ms > 0);
}

/* ---- Jobs ---- */

static struct stream_bounds source_bounds(const struct slice *slice, const struct lane *lane)
{
    struct stream_bounds bounds;
    stream_bounds(slice->slices->stream, slice->topic->source_id, (int32_t)(lane - slice->lanes),
                  &bounds);
    return bounds;
}

static void move_fences(const struct slice *slice, struct lane *lane, int64_t sequence)
{
    if (lane->ahead.offset > lane->decided)
        return;
    lane->passed = lane->ahead;
    lane->ahead = (struct fence){sequence, source_bounds(slice, lane).high_watermark};
}

static int64_t sequence_before(const struct lane *lane, int64_t offset)
{
    return lane->ahead.offset <= offset    ? lane->ahead.sequence
           : lane->passed.offset <= offset ? lane->passed.sequence
                                           : 0;
}

static bool take_answer(struct slice *slice, struct error *err)
{
    struct wire wire = wire_make(buffer_bytes(&slice->answer));
    int64_t sequence = (int64_t)wire_le64(&wire);
    for (struct lane *lane = slice->lanes; lane < slice->lanes + slice->lane_count; lane++) {
        size_t size = slice_bits_size(lane->working);
        const uint8_t *bits = size ? wire_take(&wire, size) : NULL;
        if (wire.failed)
            return error_set(err, ERROR_PROTOCOL, "the worker's answer cannot be read");
        if (bits)
            keep_verdict(slice->slices, lane, verdict_new(lane->working, bits));
        move_fences(slice, lane, sequence);
    }
    return true;
}

static void take_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct slice, work)->answer, piece.data, piece.size);
}

static void end_job(struct work *work)
{
    struct slice *slice = CONTAINER_OF(work, struct slice, work);
    struct slices *slices = slice->slices;
    if (slices->cache_bytes > CACHE_BYTES)
        sweep(slices);
    slice->error = work->error;
    if (slice->error.code || !take_answer(slice, &slice->error)) {
        error_format_context(&slice->error, "cannot filter records for the view \"%s\"",
                             slice->topic->name);
        slices->failure_count++;
    }
    slice->ended_ms = now_ms(slices);
    if (slice->rest_until_ms)
        slice->rest_until_ms =
            slice->ended_ms + MIN(REST_FACTOR * work->cpu_us / 1000, (int64_t)REST_MS_MAX);
    for (int32_t i = 0; i < slice->lane_count; i++)
        slice->lanes[i].working = (struct slice_range){0};
    slice->is_working = false;
    buffer_free(&slice->answer);
    announce(slices);
}

/* False if there is nothing left to decide. */
static bool choose_range(struct slice *slice, struct lane *lane, int64_t count_max)
{
    int64_t stable = source_bounds(slice, lane).last_stable;
    size_t at = find_verdict(lane, lane->wanted);
    int64_t end = MIN(stable, lane->wanted + count_max);
    if (at < lane->verdict_count)
        end = MIN(end, lane->verdicts[at]->range.first);
    lane->is_wanted = false;
    TRY(lane->wanted < end);
    lane->working = (struct slice_range){(int32_t)(lane - slice->lanes), lane->wanted, end};
    if (end < stable)
        slice->rest_until_ms = 0;
    return true;
}

/* NULL if there is nothing to ask. */
static json_t *make_order(struct slice *slice, const struct topic *source)
{
    int64_t wanted_count = 0, after = INT64_MAX;
    for (int32_t i = 0; i < slice->lane_count; i++)
        wanted_count += slice->lanes[i].is_wanted;
    json_t *ranges = json_array();
    slice->rest_until_ms = now_ms(slice->slices);
    for (struct lane *lane = slice->lanes; lane < slice->lanes + slice->lane_count; lane++) {
        if (!lane->is_wanted || !choose_range(slice, lane, JOB_OFFSETS_MAX / MAX(wanted_count, 1)))
            continue;
        after = MIN(after, sequence_before(lane, lane->wanted));
        json_array_append_new(ranges, json_pack("[iII]", lane->working.partition,
                                                (json_int_t)lane->working.first,
                                                (json_int_t)lane->working.end));
    }
    if (json_array_size(ranges) == 0) {
        json_decref(ranges);
        return NULL;
    }
    return json_pack("{s:s, s:s, s:I, s:o}", "view", slice->topic->metadata_location, "source",
                     source->location, "after", (json_int_t)after, "ranges", ranges);
}

static void start_job(struct slice *slice)
{
    struct slices *slices = slice->slices;
    const struct topic *source = catalog_find_id(slices->catalog, slice->topic->source_id);
    slice->is_wanted = false;
    if (!source)
        return;
    slice->work = (struct work){.output = take_output, .done = end_job};
    json_t *order =
        topic_check_filterable(source, &slice->work.error) ? make_order(slice, source) : NULL;
    topic_release(source);
    if (slice->work.error.code) {
        end_job(&slice->work);
        return;
    }
    if (!order) { /* Others may have waited behind those who asked. */
        announce(slices);
        return;
    }
    char *text = json_dumps(order, JSON_COMPACT);
    slice->is_working = true;
    slices->job_count++;
    if (!workers_submit(slices->workers, WORK_SLICE, bytes_of(text), &slice->work,
                        &slice->work.error))
        end_job(&slice->work);
    free(text);
    json_decref(order);
}

static void start_due_jobs(struct slices *slices)
{
    for (size_t i = 0; slices->workers && i < slices->all.count; i++) {
        struct slice *slice = slices->all.entries[i].value;
        if (slice->is_wanted && !slice->is_working && now_ms(slices) >= slice->rest_until_ms)
            start_job(slice);
    }
}

/* Waking comes first, so that the next job has all that the waiters go on to ask for. */
static void step(struct task *task)
{
    struct slices *slices = CONTAINER_OF(task, struct slices, step);
    slices->is_stepping = false;
    LIST_HEAD(, slices_waiter) woken = LIST_HEAD_INITIALIZER(woken);
    for (struct slices_waiter *waiter; slices->has_news && (waiter = slices->waiters.lh_first);) {
        LIST_REMOVE(waiter, link);
        LIST_INSERT_HEAD(&woken, waiter, link);
    }
    slices->has_news = false;
    for (struct slices_waiter *waiter; (waiter = LIST_FIRST(&woken));) {
        slices_cancel_wait(waiter);
        waiter->wake(waiter);
    }
    start_due_jobs(slices);
}

static void step_soon(struct slices *slices)
{
    if (!slices->is_stepping && slices->workers)
        executor_post(slices->runtime->loop, &slices->step, step);
    slices->is_stepping = true;
}

/* ---- Consumers ---- */

uint64_t slices_source(const struct slices *slices, uint64_t topic_id)
{
    const struct slice *slice = map_get(&slices->all, MAP_KEY(topic_id));
    return slice ? slice->topic->source_id : topic_id;
}

static struct lane *find_lane(struct slice *slice, int32_t partition)
{
    if (partition >= slice->lane_count)
        slice->lanes = mem_resize(slice->lanes, (size_t)partition + 1, sizeof *slice->lanes);
    while (slice->lane_count <= partition)
        slice->lanes[slice->lane_count++] = (struct lane){0};
    return &slice->lanes[partition];
}

static void want(struct slice *slice, struct lane *lane, int64_t offset)
{
    if (lane->is_wanted || (lane->working.first <= offset && offset < lane->working.end))
        return;
    lane->wanted = offset;
    lane->is_wanted = slice->is_wanted = true;
    step_soon(slice->slices);
}

bool slices_seek(struct slices *slices, uint64_t topic_id, int32_t partition, int64_t stable,
                 int64_t *offset, struct verdict **out, struct error *err)
{
    struct slice *slice = map_get(&slices->all, MAP_KEY(topic_id));
    struct lane *lane = find_lane(slice, partition);
    int64_t now = now_ms(slices);
    *out = NULL;
    for (size_t at = find_verdict(lane, *offset);
         at < lane->verdict_count && lane->verdicts[at]->range.first <= *offset; at++) {
        struct verdict *verdict = lane->verdicts[at];
        verdict->used_ms = now;
        *offset = verdict_next(verdict, *offset);
        if (*offset < verdict->range.end) {
            verdict->references++;
            *out = verdict;
            return true;
        }
    }
    if (*offset >= stable)
        return true;
    if (slice->error.code && now - slice->ended_ms < FAILURE_KEPT_MS) {
        *err = slice->error;
        return false;
    }
    want(slice, lane, *offset);
    return true;
}

uint64_t slices_version(const struct slices *slices)
{
    return slices->version;
}

void slices_wait(struct slices *slices, struct slices_waiter *waiter, uint64_t seen)
{
    slices_cancel_wait(waiter);
    waiter->is_waiting = true;
    LIST_INSERT_HEAD(&slices->waiters, waiter, link);
    if (seen != slices->version) {
        slices->has_news = true;
        step_soon(slices);
    }
}

void slices_cancel_wait(struct slices_waiter *waiter)
{
    if (waiter->is_waiting)
        LIST_REMOVE(waiter, link);
    waiter->is_waiting = false;
}

/* ---- The whole ---- */

static void free_slice(void *freed)
{
    struct slice *slice = freed;
    if (slice->is_working)
        work_cancel(&slice->work);
    forget_verdicts(slice, INT64_MAX);
    for (int32_t i = 0; i < slice->lane_count; i++)
        free(slice->lanes[i].verdicts);
    free(slice->lanes);
    buffer_free(&slice->answer);
    topic_release(slice->topic);
    free(slice);
}

/* The topic's slice, which starts afresh if its view has changed. */
static struct slice *take_slice(struct slices *slices, const struct topic *topic)
{
    struct slice *slice = map_remove(&slices->all, MAP_KEY(topic->id));
    if (slice && strcmp(slice->topic->metadata_location, topic->metadata_location) != 0) {
        free_slice(slice);
        slice = NULL;
    }
    if (!slice)
        slice = mem_zalloc(1, sizeof *slice);
    topic_release(slice->topic);
    slice->slices = slices;
    slice->topic = topic_retain(topic);
    return slice;
}

void slices_follow(struct slices *slices)
{
    uint64_t roster = catalog_roster(slices->catalog);
    if (roster == slices->roster)
        return;
    slices->roster = roster;
    struct topic_list list = catalog_list_view_topics(slices->catalog);
    struct map current = {0};
    for (size_t i = 0; i < list.count; i++) {
        map_put(&current, MAP_KEY(list.topics[i]->id), take_slice(slices, list.topics[i]));
        stream_add_topic(slices->stream, list.topics[i]);
    }
    topic_list_free(&list);
    for (size_t i = 0; i < slices->all.count; i++)
        stream_remove_topic(slices->stream,
                            ((struct slice *)slices->all.entries[i].value)->topic->id);
    map_free(&slices->all, free_slice);
    slices->all = current;
    announce(slices);
}

bool slices_open(uv_loop_t *loop, const struct runtime *runtime, struct catalog *catalog,
                 struct stream *stream, const struct workers_options *workers, struct slices **out,
                 struct error *err)
{
    struct workers *pool = NULL;
    TRY(workers_open(loop, runtime->io, workers, &pool, err));
    *out = mem_alloc(sizeof **out);
    **out = (struct slices){runtime, catalog, stream, .workers = pool};
    slices_follow(*out);
    return true;
}

void slices_tick(struct slices *slices)
{
    if (!slices->workers)
        return;
    slices_follow(slices);
    if (slices->cache_bytes > 0 && now_ms(slices) - slices->swept_ms >= SWEEP_INTERVAL_MS)
        sweep(slices);
    start_due_jobs(slices);
}

void slices_metrics(const struct slices *slices, struct buffer *out)
{
    const struct metric metrics[] = {
        {"tarn_view_topic_jobs_total", METRIC_COUNTER,
         "Times that a worker decided which records match a view.", slices->job_count},
        {"tarn_view_topic_failures_total", METRIC_COUNTER, "Those that failed.",
         slices->failure_count},
        {"tarn_view_topic_cache_bytes", METRIC_GAUGE, "Memory that holds their decisions.",
         slices->cache_bytes},
    };
    metrics_list(out, metrics, ARRAY_COUNT(metrics));
}

void slices_stop(struct slices *slices)
{
    if (!slices)
        return;
    struct workers *workers = slices->workers;
    slices->workers = NULL;
    workers_close(workers);
}

void slices_close(struct slices *slices)
{
    if (!slices)
        return;
    map_free(&slices->all, free_slice);
    free(slices);
}
