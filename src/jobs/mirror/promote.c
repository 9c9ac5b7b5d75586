/* Taking over from the source. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "catalog/settings.h"
#include "jobs/mirror/schemas.h"
#include "jobs/mirror/state.h"
#include "mirror/definition.h"

#define AGAIN "and promote again. The mirror goes on meanwhile."

enum {
    LOOK_MS = 500,
    STALL_MS = 60000,
    POSITIONS_AT_ONCE = 32, /* with the longest metadata, all escaped, they still fit a request */
    NOTES_MAX = 50,
};

static bool check_no_problem(const struct mirroring *run, struct error *err)
{
    for (size_t i = 0; i < run->topics.count; i++) {
        if (topic_at(run, i)->problem.code) {
            *err = topic_at(run, i)->problem;
            return error_wrap(err, "cannot drain \"%s\"", topic_at(run, i)->name);
        }
    }
    return true;
}

/* `ends` keeps the sum of each topic's ends, from when it was first seen. */
static bool check_still(struct mirroring *run, struct followed *topic, json_t *ends,
                        struct error *err)
{
    int64_t *highs = mem_zalloc((size_t)topic->lane_count, sizeof *highs);
    bool ok = upstream_offsets(&run->source, topic->name, topic->lane_count, RD_KAFKA_OFFSET_END,
                               highs, err);
    int64_t sum = 0;
    for (int32_t i = 0; ok && i < topic->lane_count; i++)
        sum += topic->lanes[i].high = highs[i];
    free(highs);
    TRY(ok || error_wrap(err, "\"%s\"", topic->name));
    int64_t grown = sum - json_integer_at(ends, topic->name, sum);
    json_set_integer(ends, topic->name, sum);
    if (grown == 0)
        return true;
    error_set(err, ERROR_UNAVAILABLE,
              "the source is still being written to: \"%s\" has grown by %" PRId64 " offset%s",
              topic->name, grown, grown == 1 ? "" : "s");
    return error_hint(err, "Stop its producers, " AGAIN);
}

static bool check_all_still(struct mirroring *run, json_t *ends, struct error *err)
{
    for (size_t i = 0; i < run->topics.count; i++)
        TRY(topic_at(run, i)->problem.code || check_still(run, topic_at(run, i), ends, err));
    return true;
}

/* The first lane that has all committed records, and yet not all; or NULL. */
static const struct lane *find_held_up(const struct mirroring *run)
{
    for (size_t i = 0; i < run->topics.count; i++) {
        const struct followed *topic = topic_at(run, i);
        for (const struct lane *lane = topic->lanes; lane < topic->lanes + topic->lane_count;
             lane++)
            if (lane->is_at_end && lane->stored < lane->high)
                return lane;
    }
    return NULL;
}

static int64_t total_lag(const struct mirroring *run)
{
    int64_t lag = 0;
    for (size_t i = 0; i < run->topics.count; i++)
        lag += followed_lag(topic_at(run, i));
    return lag;
}

static bool drain(struct mirroring *run, int64_t quiet_ms, json_t *ends, struct error *err)
{
    TRY(followed_survey(run, err) && check_no_problem(run, err) && check_all_still(run, ends, err));
    int64_t started_ms = steady_ms();
    int64_t moved_ms = started_ms;
    for (int64_t lag = total_lag(run);;) {
        TRY(copier_run(run, LOOK_MS, err));
        int64_t now_ms = steady_ms();
        bool is_due = now_ms - started_ms >= quiet_ms;
        TRY(followed_survey(run, err) && check_no_problem(run, err) &&
            check_all_still(run, ends, err));
        moved_ms = total_lag(run) != lag ? now_ms : moved_ms;
        lag = total_lag(run);
        if (is_due && lag == 0)
            return true;
        const struct lane *held = is_due && moved_ms < now_ms ? find_held_up(run) : NULL;
        if (held) {
            error_set(err, ERROR_UNAVAILABLE,
                      "the source has an open transaction in \"%s\", from offset %" PRId64
                      " of partition %d",
                      held->topic->name, held->stored, held->partition);
            return error_hint(err, "Let it end or time out, " AGAIN);
        }
        if (lag > 0 && now_ms - moved_ms > STALL_MS)
            return error_set(err, ERROR_UNAVAILABLE,
                             "the source has not given its last %" PRId64 " offsets", lag);
    }
}

/* ---- Groups ---- */

static bool send_positions(struct mirroring *run, const char *group, json_t *positions,
                           struct error *err)
{
    bool ok = json_array_size(positions) == 0 || run->is_dry_run ||
              call_node(run, "POST", "/positions",
                        json_pack("{s:s, s:O}", "group", group, "positions", positions), NULL, err);
    json_array_clear(positions);
    return ok;
}

static bool carry_group(struct mirroring *run, const char *group, bool *has_any, struct error *err)
{
    rd_kafka_topic_partition_list_t *list = NULL;
    TRY(upstream_positions(&run->source, group, &list, err));
    json_t *positions = json_array();
    bool ok = true;
    for (const rd_kafka_topic_partition_t *at = list->elems; ok && at < list->elems + list->cnt;
         at++) {
        const struct followed *topic = map_get(&run->topics, bytes_of(at->topic));
        if (!topic || (!at->err && at->offset < 0))
            continue;
        json_t *metadata =
            at->metadata ? json_stringn(at->metadata, strnlen(at->metadata, at->metadata_size))
                         : NULL;
        json_array_append_new(positions, json_pack("[IiIo]", (json_int_t)topic->id, at->partition,
                                                   (json_int_t)at->offset,
                                                   metadata ? metadata : json_string("")));
        *has_any = true;
        ok = at->err ? upstream_fail(&run->source, at->err, "its positions", err)
                     : json_array_size(positions) < POSITIONS_AT_ONCE ||
                           send_positions(run, group, positions, err);
    }
    ok = ok && send_positions(run, group, positions, err);
    json_decref(positions);
    rdk.topic_partition_list_destroy(list);
    return ok;
}

static bool carry_groups(struct mirroring *run, json_t *notes, size_t *count, struct error *err)
{
    json_t *groups = NULL;
    TRY(upstream_groups(&run->source, &groups, err));
    bool ok = true;
    for (void *at = json_object_iter(groups); ok && at; at = json_object_iter_next(groups, at)) {
        const char *group = json_object_iter_key(at);
        bool has_any = false;
        ok = strncmp(group, MIRROR_GROUP_PREFIX, strlen(MIRROR_GROUP_PREFIX)) == 0 ||
             carry_group(run, group, &has_any, err) || error_wrap(err, "group \"%.200s\"", group);
        *count += has_any;
        if (has_any && json_is_true(json_object_iter_value(at)) &&
            json_array_size(notes) < NOTES_MAX)
            json_array_append_new(notes,
                                  json_sprintf("group \"%s\" still has members at the source; what "
                                               "they read from now on is read again here",
                                               group));
    }
    json_decref(groups);
    return ok;
}

/* ---- Steps ---- */

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

bool promote_drain(struct mirroring *run, int64_t quiet_ms, json_t *answer, struct error *err)
{
    json_t *ends = json_object();
    json_t *notes = json_array();
    size_t count = 0;
    json_object_set_new(answer, "details", json_pack("{s:o}", "notes", notes));
    bool ok = schemas_copy_all(run->schemas, err) && drain(run, quiet_ms, ends, err) &&
              schemas_copy_all(run->schemas, err) && schemas_copy_levels(run->schemas, err) &&
              carry_groups(run, notes, &count, err) && check_all_still(run, ends, err);
    json_decref(ends);
    schemas_describe(run->schemas, notes);
    json_object_set_new(
        answer, "summary",
        json_sprintf("%zu topic%s drained, and the positions of %zu group%s carried over",
                     run->topics.count, plural(run->topics.count), count, plural(count)));
    return ok;
}

bool promote_rehearse(struct mirroring *run, int64_t quiet_ms, json_t *notes, struct error *err)
{
    json_t *ends = json_object();
    size_t count = 0;
    bool ok = check_all_still(run, ends, err) && carry_groups(run, notes, &count, err);
    if (ok) {
        json_array_append_new(notes, json_sprintf("positions: %zu group%s", count, plural(count)));
        usleep((useconds_t)quiet_ms * 1000);
    }
    ok = ok && check_all_still(run, ends, err);
    json_decref(ends);
    return ok;
}

bool promote_open(struct mirroring *run, bool others_import, json_t *answer, struct error *err)
{
    json_t *own = NULL;
    TRY(others_import || !json_object_get(run->definition, "registry") ||
        schemas_end_import(run->node, err));
    TRY(call_node(run, "GET", "/topics", NULL, &own, err));
    bool ok = true;
    for (void *at = json_object_iter(own); ok && at; at = json_object_iter_next(own, at))
        ok = alter_topic(run, json_object_iter_key(at), json_pack("{s:n}", SETTING_MIRROR), err) ||
             error_wrap(err, "cannot open \"%s\"", json_object_iter_key(at));
    size_t count = json_object_size(own);
    json_object_set_new(answer, "summary",
                        json_sprintf("%zu topic%s opened to producers", count, plural(count)));
    json_decref(own);
    return ok;
}
