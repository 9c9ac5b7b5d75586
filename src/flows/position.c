/* Where a flow is, how far behind that is, and where it was at each commit of its target. */
#include <sys/param.h>

#include "catalog/keying.h"
#include "flows/internal.h"
#include "stream/notes.h"

enum { CHECKPOINTS_MAX = 200, RECENT_COMMITS_MAX = 2048 };

static const struct map *notes_of(const struct flow *flow)
{
    return stream_notes(flow->flows->services->stream, bytes_of(flow->job.key));
}

json_t *position_note(const struct flow *flow, const char *name)
{
    const struct map *notes = notes_of(flow);
    const struct buffer *note = notes ? map_get(notes, bytes_of(name)) : NULL;
    if (!note || map_get(notes, bytes_of(NOTE_REWOUND)) || flow_get(flow, "rewind"))
        return NULL;
    return json_loadb((const char *)note->data, note->size, 0, NULL);
}

json_t *position_offsets(const struct flow *flow)
{
    json_t *position = position_note(flow, NOTE_POSITION);
    json_t *offsets = json_object_get(position, "offsets");
    offsets = json_is_array(offsets) ? json_incref(offsets) : NULL;
    json_decref(position);
    return offsets;
}

/* ---- Lag ---- */

const struct topic *position_topic(const struct flow *flow)
{
    struct catalog *catalog = flow->flows->services->catalog;
    const char *name = json_string_value(flow_get(flow, "source"));
    const struct topic *table = name ? catalog_find(catalog, bytes_of(name)) : NULL;
    if (!table || !settings_is_keyed(&table->settings))
        return table;
    const struct topic *changelog = catalog_find_companion(catalog, table->id, COMPANION_CHANGELOG);
    topic_release(table);
    return changelog;
}

/* Sums the offsets that it has read, and those that there are. False if it has no position. */
static bool measure(const struct flow *flow, int64_t *read, int64_t *end)
{
    json_t *offsets = position_offsets(flow);
    const struct topic *topic = position_topic(flow);
    uint64_t id = topic ? topic->id : 0;
    topic_release(topic);
    struct stream_bounds bounds;
    *read = *end = 0;
    for (int32_t i = 0; offsets && stream_bounds(flow->flows->services->stream, id, i, &bounds);
         i++) {
        int64_t offset = json_integer_value(json_array_get(offsets, (size_t)i));
        *read += MIN(MAX(offset, 0), bounds.last_stable);
        *end += bounds.last_stable;
    }
    json_decref(offsets);
    return offsets != NULL;
}

int64_t position_lag(const struct flow *flow)
{
    int64_t read, end;
    return measure(flow, &read, &end) ? end - read : -1;
}

/* Keeps the samples that are yet to be read, and gives the time of the oldest; or 0. */
static int64_t sample(struct flow *flow, int64_t read, int64_t end)
{
    size_t step = flow->sample_count == LAG_SAMPLES_MAX ? 2 : 1;
    size_t count = 0;
    for (size_t i = 0; i < flow->sample_count; i += step)
        if (flow->samples[i].end > read)
            flow->samples[count++] = flow->samples[i];
    if (end > (count ? flow->samples[count - 1].end : read))
        flow->samples[count++] = (struct lag_sample){end, scheduler_wall_ms(flow->job.scheduler)};
    flow->sample_count = count;
    return count ? flow->samples[0].at_ms : 0;
}

void position_appraise(struct flow *flow)
{
    struct job *job = &flow->job;
    bool has_source = flow_get(flow, "source");
    /* A check that has found something keeps up all the same. */
    bool warns = job->step && json_object_get(job->status, "trouble");
    bool is_stopped = (job->is_failing && !warns) || (!job->step && !job->is_paused);
    int64_t read, end;
    if (flow_get(flow, "is_done") || (warns && !has_source))
        job->behind_since_ms = 0;
    else if (is_stopped || (has_source && !measure(flow, &read, &end)))
        job_fall_behind(job);
    else if (has_source)
        job->behind_since_ms = sample(flow, read, end);
}

/* ---- Checkpoints ---- */

const char *flow_only_target(const struct flow *flow)
{
    json_t *targets = flow_get(flow, "targets");
    void *first = json_object_iter(targets);
    bool is_added = json_object_get(json_object_iter_value(first), "is_added");
    return json_object_size(targets) == 1 && !is_added ? json_object_iter_key(first) : NULL;
}

/* A new object of their texts; NULL if a rerun could not go back to them. */
static json_t *copy_notes(const struct flow *flow)
{
    const struct map *notes = notes_of(flow);
    size_t size = 0;
    for (size_t i = 0; notes && i < notes->count; i++)
        size += notes->entries[i].key.size + ((struct buffer *)notes->entries[i].value)->size;
    if (!notes || size > FLOW_REWINDABLE_BYTES_MAX || position_lag(flow) < 0)
        return NULL;
    json_t *copy = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < notes->count; i++) {
        const struct buffer *note = notes->entries[i].value;
        ok = json_object_set_new(copy, (const char *)notes->entries[i].key.data,
                                 json_stringn((const char *)note->data, note->size)) == 0;
    }
    if (ok)
        return copy;
    json_decref(copy);
    return NULL;
}

static int64_t checkpoint_ms(const struct flow *flow, size_t index)
{
    return json_integer_at(json_array_get(flow->checkpoints, index), "at_ms", 0);
}

/* Removes the one whose neighbours are nearest to each other for its age. */
static void thin_out(struct flow *flow, int64_t now_ms)
{
    size_t best = 0;
    double best_loss = 0;
    for (size_t i = 1; i + 1 < json_array_size(flow->checkpoints); i++) {
        double loss = (double)(checkpoint_ms(flow, i + 1) - checkpoint_ms(flow, i - 1)) /
                      (double)MAX(now_ms - checkpoint_ms(flow, i), 1);
        if (!best || loss < best_loss) {
            best = i;
            best_loss = loss;
        }
    }
    json_array_remove(flow->checkpoints, best);
}

static void add_checkpoint(struct flow *flow, const json_t *commit, int64_t until)
{
    int64_t now_ms = scheduler_wall_ms(flow->job.scheduler);
    json_t *last = json_array_get(flow->checkpoints, json_array_size(flow->checkpoints) - 1);
    if (!json_object_get(commit, "notes") || json_integer_at(last, "until", -1) >= until)
        return;
    if (!json_equal(json_object_get(last, "after"), json_object_get(commit, "after"))) {
        last = json_copy((json_t *)commit);
        json_set_integer(last, "at_ms", now_ms);
        json_array_append_new(flow->checkpoints, last);
    }
    json_set_integer(last, "until", until);
    if (json_array_size(flow->checkpoints) > CHECKPOINTS_MAX)
        thin_out(flow, now_ms);
    job_touch(&flow->job);
}

static bool is_before(const json_t *commit, int64_t position)
{
    return json_integer_at(commit, "after", INT64_MAX) < position;
}

void position_follow_target(struct flow *flow)
{
    const char *name = flow_only_target(flow);
    const struct topic *target =
        name ? catalog_find(flow->flows->services->catalog, bytes_of(name)) : NULL;
    int64_t committed = target ? (int64_t)target->position.opaque : -1;
    topic_release(target);
    while (is_before(json_array_get(flow->recent, 1), committed))
        json_array_remove(flow->recent, 0);
    if (is_before(json_array_get(flow->recent, 0), committed))
        add_checkpoint(flow, json_array_get(flow->recent, 0), committed);
}

/* What it has read of its source's first partition, and written to its target's. */
static void add_offsets(const struct flow *flow, json_t *commit)
{
    json_t *offsets = position_offsets(flow);
    const json_t *target = json_object_get(flow_get(flow, "targets"), flow_only_target(flow));
    struct stream_bounds bounds = {0};
    stream_bounds(flow->flows->services->stream, (uint64_t)json_integer_at(target, "id", 0), 0,
                  &bounds);
    json_set_integer(commit, "read", json_integer_value(json_array_get(offsets, 0)));
    json_set_integer(commit, "written", bounds.last_stable);
    json_decref(offsets);
}

void flow_settled(struct scheduler *scheduler, const char *owner, struct position position)
{
    struct flow *flow = flows_find_owner(scheduler_state(scheduler, &flow_kind), owner);
    /* A commit that is repeated writes nothing, and has no position. */
    if (!flow || !position.opaque || !flow_only_target(flow) || flow_get(flow, "rewind"))
        return;
    json_t *commit =
        json_pack("{s:I, s:o*}", "after", (json_int_t)position.opaque, "notes", copy_notes(flow));
    add_offsets(flow, commit);
    json_array_append_new(flow->recent, commit);
    position_follow_target(flow);
    if (json_array_size(flow->recent) > RECENT_COMMITS_MAX)
        json_array_remove(flow->recent, 0);
}
