/* A check that runs on each time partition, in order, once the watermark has passed its end. It
 * follows no records. The plan's "start" is {"ms"}, a time in the first partition to check. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "formats/moment.h"
#include "formats/zone.h"
#include "jobs/flow/check/check.h"
#include "jobs/flow/check/verdicts.h"
#include "jobs/flow/link.h"
#include "table/inputs.h"

enum {
    EMPTY_PARTITIONS_MAX = 100, /* of a longer run of them, only the first is checked */
    REPORT_MS = 1000,           /* the loop reports only between two ticks */
};

struct partitions {
    struct verdicts verdicts;
    const char *topic;
    struct metadata *metadata;
    struct grain grain; /* has no field while the table has no columns */
    int64_t due_ms;     /* there is nothing to do before the watermark is here; or 0 */
    int64_t changed_ms; /* on the steady clock */
};

static bool load_grain(struct partitions *partitions, struct flow *flow, struct error *err)
{
    grain_free(&partitions->grain);
    metadata_free(partitions->metadata);
    partitions->metadata = NULL;
    TRY(link_load(flow->site, partitions->topic, true, &partitions->metadata, err));
    return metadata_schema(partitions->metadata)->root.child_count == 0 ||
           probe_find_grain(flow, partitions->metadata, &partitions->grain, err);
}

/* ---- Planning ---- */

static bool choose(void *state, struct flow *flow, struct error *err)
{
    ((struct partitions *)state)->topic = flow->topic;
    json_object_set_new(flow->plan, "reads", json_pack("[s]", flow->topic));
    flow->topic = NULL;
    return check_begin_plan(flow, "on each complete partition", err);
}

static bool plan_start(const struct partitions *partitions, struct flow *flow, struct error *err)
{
    const char *since = json_text_at(flow->definition, "since");
    if (!since || strcmp(since, "earliest") == 0)
        return true;
    int64_t us = io_system()->wall_ms(io_system()) * 1000;
    enum moment_kind kind =
        strcmp(since, "now") == 0 ? MOMENT_ZONED : moment_parse(bytes_of(since), &us);
    if (kind == MOMENT_NONE || us < 0) {
        error_set(err, ERROR_INVALID, "a check of partitions cannot begin at \"%.80s\"", since);
        return error_hint(err, "Give earliest, now, or a time such as 2026-12-24.");
    }
    /* So that a partition's name means that partition. */
    const struct grain *grain = &partitions->grain;
    if (kind != MOMENT_ZONED && grain->zone && !grain->cuts_in_utc)
        us = zone_first_instant(grain->zone, us);
    json_object_set_new(flow->plan, "start", json_pack("{s:I}", "ms", (json_int_t)(us / 1000)));
    return true;
}

static bool plan(void *state, struct flow *flow, struct error *err)
{
    struct partitions *partitions = state;
    TRY(load_grain(partitions, flow, err) && plan_start(partitions, flow, err));
    /* This also gives the text the macros that the check was defined with. */
    struct syntax syntax = {0};
    bool ok = flow_read_sql(flow, flow->text, &syntax, err);
    syntax_free(&syntax);
    return ok && (!partitions->grain.field ||
                  probe_plan(flow, json_object_get(flow->plan, "reads"), err));
}

/* ---- Running ---- */

static bool open_partitions(void *state, struct flow *flow, struct error *err)
{
    flow->wait_ms = 0;
    return verdicts_open(&((struct partitions *)state)->verdicts, flow, err);
}

static bool await_watermark(struct partitions *partitions, struct flow *flow, int64_t *out,
                            struct error *err)
{
    int64_t wait_ms = flow->is_dirty ? 0 : verdicts_wait_ms(&partitions->verdicts);
    if (link_now_ms() - partitions->changed_ms <= REPORT_MS)
        wait_ms = MIN(wait_ms, REPORT_MS);
    int64_t after_ms =
        verdicts_are_full(&partitions->verdicts) ? INT64_MAX : MAX(partitions->due_ms - 1, 0);
    char suffix[96];
    snprintf(suffix, sizeof suffix, "/watermark?after_ms=%" PRId64 "&wait_ms=%" PRId64, after_ms,
             wait_ms);
    json_t *answer = NULL;
    TRY(link_call_table(flow->site, partitions->topic, suffix, NULL, &answer, err));
    *out = json_integer_at(answer, "ms", WATERMARK_NONE);
    *out = *out > after_ms ? *out : WATERMARK_NONE;
    json_decref(answer);
    return true;
}

static void set_checked(struct flow *flow, int64_t ms)
{
    json_set_integer(flow->note, "checked_ms", ms);
    flow->is_dirty = true;
}

/* A time in the first partition that has yet to be checked. */
static bool find_next(struct partitions *partitions, struct flow *flow, int64_t watermark_ms,
                      int64_t *out, struct error *err)
{
    const json_t *start = json_object_get(json_object_get(flow->order, "plan"), "start");
    *out = MAX(json_integer_at(flow->note, "checked_ms", WATERMARK_NONE),
               json_integer_at(start, "ms", WATERMARK_NONE));
    return *out != WATERMARK_NONE ||
           probe_first_time(flow, &partitions->grain, 0, watermark_ms, out, err);
}

/* Where checking goes on after this partition. */
static bool find_after(struct partitions *partitions, struct flow *flow, struct period partition,
                       int64_t watermark_ms, int64_t *out, struct error *err)
{
    const struct grain *grain = &partitions->grain;
    int64_t far_ms =
        partition.end_ms + EMPTY_PARTITIONS_MAX * (partition.end_ms - partition.start_ms);
    int64_t first_ms = 0;
    *out = partition.end_ms;
    TRY(far_ms >= watermark_ms ||
        probe_first_time(flow, grain, partition.start_ms, far_ms, &first_ms, err));
    if (first_ms < far_ms)
        return true;
    TRY(probe_first_time(flow, grain, far_ms, watermark_ms, &first_ms, err));
    *out = grain_partition_at(grain, first_ms).start_ms;
    return true;
}

static bool check_next(struct partitions *partitions, struct flow *flow, int64_t watermark_ms,
                       struct error *err)
{
    TRY(load_grain(partitions, flow, err));
    partitions->due_ms = watermark_ms + 1;
    if (!partitions->grain.field)
        return true;
    int64_t next_ms;
    TRY(find_next(partitions, flow, watermark_ms, &next_ms, err));
    struct period partition = grain_partition_at(&partitions->grain, next_ms);
    if (partition.start_ms > json_integer_at(flow->note, "checked_ms", WATERMARK_NONE))
        set_checked(flow, partition.start_ms);
    partitions->due_ms = partition.end_ms;
    if (partition.end_ms > watermark_ms)
        return true;
    struct finding finding;
    struct scope scope = {.start_ms = partition.start_ms, .end_ms = partition.end_ms};
    if (!find_after(partitions, flow, partition, watermark_ms, &next_ms, err) ||
        !probe_table(flow, scope, &finding, err))
        return error_wrap(err, "partition %s of \"%s\"", partition.name, partitions->topic);
    verdicts_add_partition(&partitions->verdicts, finding, &partition);
    set_checked(flow, next_ms);
    partitions->due_ms = grain_partition_at(&partitions->grain, next_ms).end_ms;
    return true;
}

static bool tick(void *state, struct flow *flow, struct error *err)
{
    struct partitions *partitions = state;
    int64_t watermark_ms;
    TRY(await_watermark(partitions, flow, &watermark_ms, err));
    TRY(watermark_ms == WATERMARK_NONE || check_next(partitions, flow, watermark_ms, err));
    TRY(verdicts_tick(&partitions->verdicts, err));
    if (flow->is_dirty)
        partitions->changed_ms = link_now_ms();
    return true;
}

static bool committed(void *state, struct flow *flow, struct error *err)
{
    (void)flow;
    (void)err;
    check_outbox_send(&((struct partitions *)state)->verdicts.outbox);
    return true;
}

static void close_partitions(void *state)
{
    struct partitions *partitions = state;
    grain_free(&partitions->grain);
    metadata_free(partitions->metadata);
    verdicts_close(&partitions->verdicts);
}

const struct flow_operator check_partitions_operator = {
    .kind = FLOW_CHECK,
    .state_bytes = sizeof(struct partitions),
    .choose = choose,
    .plan = plan,
    .open = open_partitions,
    .tick = tick,
    .committed = committed,
    .close = close_partitions,
};
