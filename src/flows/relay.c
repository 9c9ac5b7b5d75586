/* Passes readiness on: a flow is a source of its targets' watermarks, and a check that holds is a
 * guard of its table. The node does this from what the workers have committed, so it costs them
 * nothing, and one that is dead or fenced can move nothing.
 *
 * It notes how far the input was at some moment, with where its partitions then ended. Once the
 * flow's position has come there, all that this stands for is in the journal before the mark. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/memory.h"
#include "flows/internal.h"
#include "stream/stream.h"
#include "table/marks.h"
#include "table/readiness.h"

/* A mark may be refused, or lost with a promise. A table ignores one that it has. */
enum { REPEAT_MS = 2000 };

/* ---- Marks ---- */

static void on_marked(struct table_request *request)
{
    if (request->error.code == ERROR_LIMIT)
        log_error(&request->error, "a job cannot move a watermark");
    free(request);
}

static void mark_tables(const struct flows *flows, const char *name, enum mark_action action,
                        int64_t ms, const uint64_t *ids, size_t count)
{
    if (count == 0 || scheduler_is_stopping(flows->scheduler))
        return;
    struct mark mark = {.ms = ms, .since_ms = WATERMARK_NONE};
    snprintf(mark.source, sizeof mark.source, "%s", name);
    struct marked_table *marked = mem_zalloc(count, sizeof *marked);
    for (size_t i = 0; i < count; i++)
        marked[i] = (struct marked_table){ids[i], action};
    struct table_request *request = mem_alloc(sizeof *request);
    *request = (struct table_request){.done = on_marked};
    tables_mark(flows->services->tables, &mark, marked, count, request);
    free(marked);
}

static void mark_results(const struct flow *flow, enum mark_action action, int64_t ms)
{
    size_t count = 0;
    uint64_t *ids = flow_result_ids(&flow->job, &count);
    mark_tables(flow->flows, flow->job.name, action, ms, ids, count);
    free(ids);
}

/* Takes it from the tables that it is a source of, but for those that it still writes. */
static void leave(const struct flow *flow, bool keeps_targets)
{
    size_t count = 0;
    size_t kept_count = 0;
    uint64_t *ids = tables_of_source(flow->flows->services->tables, flow->job.name, &count);
    uint64_t *kept = keeps_targets ? flow_result_ids(&flow->job, &kept_count) : NULL;
    for (size_t i = count; i-- > 0;) {
        size_t at = 0;
        while (at < kept_count && kept[at] != ids[i])
            at++;
        if (at < kept_count)
            ids[i] = ids[--count];
    }
    mark_tables(flow->flows, flow->job.name, MARK_LEAVE, WATERMARK_NONE, ids, count);
    free(kept);
    free(ids);
}

/* ---- Samples ---- */

static void drop_samples(struct relay *relay, size_t count)
{
    for (size_t i = 0; i < count; i++)
        json_decref(relay->samples[i].ends);
    relay->sample_count -= count;
    memmove(relay->samples, relay->samples + count, relay->sample_count * sizeof *relay->samples);
}

/* When they are too many, every other one goes. */
static void add_sample(struct flow *flow, int64_t ms)
{
    struct relay *relay = &flow->relay;
    size_t count = relay->sample_count;
    if (ms <= (count ? relay->samples[count - 1].ms : relay->read_ms))
        return;
    if (count == RELAY_SAMPLES_MAX) {
        for (size_t i = 0; i < count / 2; i++) {
            json_decref(relay->samples[2 * i + 1].ends);
            relay->samples[i] = relay->samples[2 * i];
        }
        relay->sample_count = count / 2;
    }
    json_t *ends = json_array();
    const struct topic *topic = position_topic(flow);
    uint64_t id = topic ? topic->id : 0;
    topic_release(topic);
    struct stream_bounds bounds;
    for (int32_t i = 0; stream_bounds(flow->flows->services->stream, id, i, &bounds); i++)
        json_array_append_new(ends, json_integer(bounds.high_watermark));
    relay->samples[relay->sample_count++] =
        (struct relay_sample){ms, scheduler_wall_ms(flow->job.scheduler), ends};
}

static bool covers(const json_t *offsets, const json_t *ends)
{
    for (size_t i = 0; i < json_array_size(ends); i++)
        TRY(json_integer_value(json_array_get(offsets, i)) >=
            json_integer_value(json_array_get(ends, i)));
    return true;
}

/* How many of the samples its commits stand for. With no source it reads whole tables. */
static size_t count_read(const struct flow *flow)
{
    const struct relay *relay = &flow->relay;
    bool has_source = flow_get(flow, "source");
    json_t *position = has_source ? position_offsets(flow) : position_note(flow, NOTE_OPERATOR);
    int64_t as_of_ms = json_integer_at(position, "as_of_ms", 0);
    /* A table with no columns has no rows to start with, so the flow is at its beginning. */
    bool has_position =
        position || json_object_get(json_object_get(flow->job.status, "details"), "awaits_columns");
    size_t count = 0;
    while (count < relay->sample_count &&
           (has_source ? has_position && covers(position, relay->samples[count].ends)
                       : as_of_ms > relay->samples[count].at_ms))
        count++;
    json_decref(position);
    return count;
}

/* Raises `read_ms` towards `ms`, which is how far the input is now. */
static void follow_input(struct flow *flow, int64_t ms)
{
    struct relay *relay = &flow->relay;
    add_sample(flow, ms);
    size_t count = relay->sample_count > 0 ? count_read(flow) : 0;
    if (count == 0 || graph_restated_table(flow))
        return;
    relay->read_ms = relay->samples[count - 1].ms;
    drop_samples(relay, count);
}

/* ---- Sources ---- */

enum drive { DRIVE_NONE, DRIVE_UNKNOWN, DRIVE_SOME };

/* A table whose writer has yet to take a flow's first mark has that source all the same. */
static bool is_fed(const struct flow *flow, const char *topic)
{
    for (size_t i = 0; i < flow->flows->count; i++) {
        const struct flow *other = flow->flows->all[i];
        if (other->relay.is_source && json_object_get(flow_get(other, "targets"), topic))
            return true;
    }
    return false;
}

/* Gives how far its source is ready, or with none the earliest of its inputs that have a watermark.
 */
static enum drive read_inputs(const struct flow *flow, int64_t *ready_ms)
{
    struct tables *tables = flow->flows->services->tables;
    const json_t *inputs = flow_get(flow, "inputs");
    size_t count = flow_get(flow, "source") ? 1 : json_array_size(inputs);
    enum drive drive = DRIVE_NONE;
    *ready_ms = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        const char *topic = json_string_value(json_array_get(inputs, i));
        uint64_t id = flows_topic_id(flow->flows, topic);
        struct level level;
        bool is_driven = tables_level(tables, id, &level) || is_fed(flow, topic);
        if (!is_driven && tables_know_sources(tables, id))
            continue;
        drive = MAX(drive, is_driven ? DRIVE_SOME : DRIVE_UNKNOWN);
        *ready_ms = MIN(*ready_ms, level_ready_ms(level));
    }
    return drive;
}

static void pass_on(struct flow *flow, bool repeats)
{
    struct relay *relay = &flow->relay;
    int64_t ready_ms;
    bool runs_once = json_object_get(flow_get(flow, "definition"), "batch");
    enum drive drive = runs_once ? DRIVE_NONE : read_inputs(flow, &ready_ms);
    if (drive == DRIVE_UNKNOWN)
        return;
    repeats |= relay->is_source != (drive == DRIVE_SOME);
    relay->is_source = drive == DRIVE_SOME;
    if (repeats)
        leave(flow, relay->is_source);
    if (!relay->is_source)
        return;
    if (!relay->is_rewound)
        follow_input(flow, ready_ms);
    if (relay->read_ms == WATERMARK_NONE && repeats)
        mark_results(flow, relay->is_rewound ? MARK_LOAD : MARK_JOIN, WATERMARK_NONE);
    else if (relay->read_ms != WATERMARK_NONE && (repeats || relay->read_ms > relay->sent_ms))
        mark_results(flow, MARK_ADVANCE, relay->read_ms);
    relay->sent_ms = relay->read_ms;
}

/* ---- Guards ---- */

static uint64_t guarded_id(const struct flow *flow)
{
    return check_holds(flow) ? flows_topic_id(flow->flows, check_table(flow)) : 0;
}

static void guard(struct flow *flow, uint64_t id)
{
    struct relay *relay = &flow->relay;
    if (relay->guarded_id && relay->guarded_id != id)
        mark_tables(flow->flows, flow->job.name, MARK_UNGUARD, WATERMARK_NONE, &relay->guarded_id,
                    1);
    relay->guarded_id = id;
    mark_tables(flow->flows, flow->job.name, MARK_GUARD, WATERMARK_NONE, &id, id != 0);
}

static void let_pass(struct flow *flow, bool repeats)
{
    struct relay *relay = &flow->relay;
    struct tables *tables = flow->flows->services->tables;
    if (repeats)
        guard(flow, guarded_id(flow));
    struct level level;
    tables_level(tables, relay->guarded_id, &level);
    int64_t passed_ms = watermark_time_of(
        json_object_get(tables_guards(tables, relay->guarded_id), flow->job.name));
    if (relay->is_rewound || level.ms <= passed_ms)
        return;
    if (flow_get(flow, "source"))
        follow_input(flow, level.ms);
    int64_t ms = check_passed_ms(flow, relay->read_ms);
    if (ms > passed_ms && (repeats || ms > relay->sent_ms))
        mark_tables(flow->flows, flow->job.name, MARK_PASS, ms, &relay->guarded_id, 1);
    relay->sent_ms = ms;
}

/* ---- The interface ---- */

void relay_reset(struct flow *flow)
{
    drop_samples(&flow->relay, flow->relay.sample_count);
    flow->relay.read_ms = flow->relay.sent_ms = WATERMARK_NONE;
}

void relay_tick(struct flow *flow)
{
    struct relay *relay = &flow->relay;
    if (!flow_get(flow, "definition"))
        return;
    int64_t now_ms = scheduler_steady_ms(flow->job.scheduler);
    bool is_rewound = flow_get(flow, "rewind");
    bool repeats = now_ms >= relay->repeat_due_ms || relay->link_count != flow->flows->link_count ||
                   is_rewound != relay->is_rewound;
    if (repeats)
        relay->repeat_due_ms = now_ms + REPEAT_MS;
    relay->link_count = flow->flows->link_count;
    relay->is_rewound = is_rewound;
    if (is_rewound) {
        relay_reset(flow);
        json_object_del(flow->row, "released");
    }
    if (flow_is_check(flow))
        let_pass(flow, repeats);
    else
        pass_on(flow, repeats);
}

void relay_follow(struct flows *flows, uint64_t topic_id)
{
    for (size_t i = 0; i < flows->count; i++)
        if (!flows->all[i]->relay.guarded_id && guarded_id(flows->all[i]) == topic_id)
            guard(flows->all[i], topic_id);
    json_t *guards = tables_guards(flows->services->tables, topic_id);
    const char *name;
    const json_t *passed;
    json_object_foreach(guards, name, passed) {
        const struct flow *flow = flows_find(flows, name);
        if (!flow || (flow_get(flow, "definition") && guarded_id(flow) != topic_id))
            mark_tables(flows, name, MARK_UNGUARD, WATERMARK_NONE, &topic_id, 1);
    }
}

void relay_end(struct flow *flow)
{
    guard(flow, 0);
    if (flow->relay.is_source)
        mark_results(flow, MARK_LEAVE, WATERMARK_NONE);
    else
        leave(flow, false);
}
