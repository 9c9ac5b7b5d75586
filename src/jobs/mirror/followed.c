/* Which topics a mirror follows, and getting the node's ready for them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/arena.h"
#include "catalog/settings.h"
#include "client/client.h"
#include "jobs/mirror/state.h"
#include "mirror/definition.h"

#define LEAVE_OUT_HINT                                                                             \
    "Leave the topic out with --exclude, or rename the table here to copy it afresh."

enum { PROBLEMS_SHOWN_MAX = 100 };

/* What a survey has found of one topic. */
struct finding {
    int32_t partition_count; /* at the source; -1 if it is not there */
    json_t *configs;         /* as upstream_configs gives them */
    uint64_t id;             /* if the node has it as this mirror's; else 0 */
};

bool call_node(struct mirroring *run, const char *method, const char *suffix, json_t *body,
               json_t **out, struct error *err)
{
    char *path = mem_printf("/api/v1/mirrors/%s%s", run->name, suffix);
    bool ok = client_call(run->node, method, path, body, out, err);
    json_decref(body);
    free(path);
    return ok;
}

bool alter_topic(struct mirroring *run, const char *name, json_t *settings, struct error *err)
{
    char *path = client_table_path(name, "");
    json_t *body = json_pack("{s:o, s:b}", "settings", settings, "dry_run", run->is_dry_run);
    bool ok = client_call(run->node, "PATCH", path, body, NULL, err);
    json_decref(body);
    free(path);
    return ok;
}

static bool call_topic(struct mirroring *run, const char *method, const struct followed *topic,
                       json_t **out, struct error *err)
{
    struct buffer suffix = {0};
    buffer_text(&suffix, "/topics/");
    client_escape(&suffix, topic->name);
    buffer_printf(&suffix, "?partitions=%d", topic->lane_count);
    bool ok = call_node(run, method, buffer_string(&suffix), NULL, out, err);
    buffer_free(&suffix);
    return ok;
}

static void stop(struct followed *topic)
{
    while (topic->started_count > 0)
        rdk.consume_stop(topic->handle, --topic->started_count);
}

bool followed_find_backlogged(struct mirroring *run, size_t *count, struct error *err)
{
    json_t *causes = NULL;
    TRY(call_node(run, "GET", "/backlogged", NULL, &causes, err));
    *count = 0;
    const char *name;
    json_t *cause;
    json_object_foreach(causes, name, cause) {
        struct followed *topic = map_get(&run->topics, bytes_of(name));
        if (!topic || topic->problem.code)
            continue;
        error_format(&topic->problem, ERROR_FULL, "%s", json_text_at(cause, "message"));
        error_format_hint(&topic->problem, "%s", json_text_at(cause, "hint"));
        ++*count;
    }
    json_decref(causes);
    return true;
}

void followed_stop_troubled(struct mirroring *run)
{
    for (size_t i = 0; i < run->topics.count; i++)
        if (topic_at(run, i)->problem.code)
            stop(topic_at(run, i));
}

static void forget(struct mirroring *run, struct followed *topic)
{
    stop(topic);
    if (topic->handle)
        rdk.topic_destroy(topic->handle);
    for (int32_t i = 0; i < topic->lane_count; i++)
        buffer_free(&topic->lanes[i].batches);
    map_remove(&run->topics, bytes_of(topic->name));
    run->last_topic = NULL;
    json_decref(topic->configs);
    free(topic->lanes);
    free(topic->name);
    free(topic);
}

void followed_free(struct mirroring *run)
{
    while (run->topics.count > 0)
        forget(run, topic_at(run, 0));
    map_free(&run->topics, NULL);
}

/* ---- Starting one ---- */

static bool read_lane(struct lane *lane, const json_t *local, struct error *err)
{
    lane->next = lane->stored = json_integer_at(local, "end", 0);
    lane->anchor = lane->stored_anchor = anchor_parse(json_text_at(local, "note"));
    lane->is_begun = json_object_get(local, "copied") != NULL;
    if (lane->stored == json_integer_at(local, "copied", 0))
        return true;
    error_set(err, ERROR_EXISTS, "partition %d here has records that the mirror did not copy",
              lane->partition);
    return error_hint(err, LEAVE_OUT_HINT);
}

/* `local` is the node's topic, or NULL. */
static bool read_lanes(const struct mirroring *run, struct followed *topic, int32_t count,
                       const json_t *local, struct error *err)
{
    const json_t *partitions = json_object_get(local, "partitions");
    const char *mirror = json_text_at(local, "mirror");
    if (mirror && *mirror && strcmp(mirror, run->name) != 0) {
        error_set(err, ERROR_EXISTS, "it belongs to the mirror \"%s\"", mirror);
        return error_hint(err, LEAVE_OUT_HINT);
    }
    if (json_array_size(partitions) > (size_t)count) {
        error_set(err, ERROR_EXISTS, "it has %zu partitions here, and %d in the source",
                  json_array_size(partitions), count);
        return error_hint(err, LEAVE_OUT_HINT);
    }
    topic->id = (uint64_t)json_integer_at(local, "id", 0);
    topic->lanes = mem_resize(topic->lanes, (size_t)count, sizeof *topic->lanes);
    topic->lane_count = count;
    for (int32_t i = 0; i < count; i++)
        topic->lanes[i] = (struct lane){.topic = topic, .partition = i};
    for (int32_t i = 0; i < count; i++)
        TRY(read_lane(&topic->lanes[i], json_array_get(partitions, (size_t)i), err));
    return true;
}

/* A new object: the source's configs as tarn takes them, under the mirror's own settings. */
static json_t *settings_for(const struct mirroring *run, json_t *configs)
{
    json_t *settings = json_copy(configs);
    if (count_parse(json_text_at(configs, "max.message.bytes"), 0) > MESSAGE_BYTES_MAX)
        json_object_set_new(settings, "max.message.bytes", json_sprintf("%d", MESSAGE_BYTES_MAX));
    const char *policy = json_text_at(configs, "cleanup.policy");
    if (policy && !*policy)
        json_object_del(settings, "cleanup.policy");
    json_object_update(settings, json_object_get(run->definition, "settings"));
    json_object_set_new(settings, SETTING_MIRROR, json_string(run->name));
    return settings;
}

static bool copy_configs(struct mirroring *run, struct followed *topic, json_t *configs,
                         struct error *err)
{
    TRY(topic->id == 0 || json_equal(topic->configs, configs) ||
        alter_topic(run, topic->name, settings_for(run, configs), err) ||
        error_wrap(err, "cannot give it the source's configs"));
    json_decref(topic->configs);
    topic->configs = json_incref(configs);
    return true;
}

static bool create(struct mirroring *run, struct followed *topic, struct error *err)
{
    json_t *body = json_pack("{s:s, s:i, s:o}", "name", topic->name, "partitions",
                             topic->lane_count, "settings", settings_for(run, topic->configs));
    json_t *made = NULL;
    bool ok = client_call(run->node, "POST", "/api/v1/tables", body, NULL, err) &&
              call_topic(run, "GET", topic, &made, err);
    topic->id = (uint64_t)json_integer_at(made, "id", 0);
    json_decref(made);
    json_decref(body);
    return ok;
}

static bool start_reading(struct mirroring *run, struct followed *topic, struct error *err)
{
    struct upstream *source = &run->source;
    const rd_kafka_metadata_t *metadata = NULL;
    if (!topic->handle) /* Otherwise the reader has to learn what has changed. */
        topic->handle = rdk.topic_new(source->reader, topic->name, NULL);
    else if (!rdk.metadata(source->reader, false, topic->handle, &metadata, UPSTREAM_TIMEOUT_MS))
        rdk.metadata_destroy(metadata);
    for (; topic->started_count < topic->lane_count; topic->started_count++) {
        struct lane *lane = &topic->lanes[topic->started_count];
        lane->goal = lane->high;
        if (rdk.consume_start_queue(topic->handle, lane->partition, lane->stored,
                                    source->records) != 0)
            return upstream_fail(source, rdk.last_error(), "its records", err);
    }
    return true;
}

static bool check_finding(const struct finding *found, struct error *err)
{
    if (found->partition_count < 0) {
        error_set(err, ERROR_EXISTS, "the source no longer has it");
        return error_hint(err, "This may be the only copy. Keep it with `tarn alter --unset "
                               "tarn.mirror`, or drop it.");
    }
    if (found->partition_count == 0)
        return error_set(err, ERROR_UNAVAILABLE, "the source does not describe it yet");
    if (json_is_object(found->configs))
        return true;
    error_set(err, ERROR_UNAVAILABLE, "the source does not give its configs: %s",
              json_is_string(found->configs) ? json_string_value(found->configs) : "no answer");
    return error_hint(err, "The mirror needs the right DescribeConfigs.");
}

static bool start(struct mirroring *run, struct followed *topic, const struct finding *found,
                  struct error *err)
{
    TRY(check_finding(found, err));
    const char *policy = json_text_at(found->configs, "cleanup.policy");
    topic->is_compacted = policy && strstr(policy, "compact");
    json_decref(topic->configs);
    topic->configs = NULL;
    json_t *local = NULL;
    bool ok = (call_topic(run, "GET", topic, &local, err) || err->code == ERROR_NOT_FOUND) &&
              read_lanes(run, topic, found->partition_count, local, err);
    size_t local_count = json_array_size(json_object_get(local, "partitions"));
    json_decref(local);
    TRY(ok && continuity_check(run, topic, err) && copy_configs(run, topic, found->configs, err));
    if (run->is_dry_run)
        return true;
    if (local_count < (size_t)topic->lane_count)
        TRY(topic->id ? call_topic(run, "PATCH", topic, NULL, err) : create(run, topic, err));
    return copier_begin(run, topic, err) && (topic->problem.code || start_reading(run, topic, err));
}

/* ---- Surveys ---- */

static void settle(struct mirroring *run, const char *name, const struct finding *found)
{
    struct followed *topic = map_get(&run->topics, bytes_of(name));
    if (!topic) {
        map_put(&run->topics, bytes_of(name), topic = mem_zalloc(1, sizeof *topic));
        topic->name = mem_strdup(name);
    }
    bool goes_on = topic->started_count > 0 && !topic->problem.code && found->id == topic->id &&
                   found->partition_count == topic->lane_count &&
                   (!json_is_object(found->configs) || json_equal(found->configs, topic->configs));
    if (goes_on)
        return;
    stop(topic);
    struct error err;
    topic->problem.code = ERROR_NONE;
    if (!start(run, topic, found, &err))
        topic->problem = err;
}

/* A topic that is the mirror's stays so whatever the globs say, or it would be opened undrained. */
static bool settle_all(struct mirroring *run, json_t *offered, json_t *own, json_t *wanted,
                       struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(offered, name, value)
        if (json_object_get(own, name) || mirror_wants(run->definition, name))
            json_object_set_new(wanted, name, json_null());
    TRY(upstream_configs(&run->source, wanted, err));
    json_object_update_missing(wanted, own);
    for (size_t i = run->topics.count; i-- > 0;)
        if (!json_object_get(wanted, topic_at(run, i)->name))
            forget(run, topic_at(run, i));
    json_object_foreach(wanted, name, value)
        settle(run, name,
               &(struct finding){(int32_t)json_integer_at(offered, name, -1), value,
                                 (uint64_t)json_integer_at(own, name, 0)});
    size_t backlogged_count = 0;
    bool ok = followed_find_backlogged(run, &backlogged_count, err);
    followed_stop_troubled(run);
    return ok;
}

bool followed_survey(struct mirroring *run, struct error *err)
{
    json_t *offered = NULL;
    json_t *own = NULL;
    json_t *wanted = json_object();
    bool ok = upstream_topics(&run->source, &offered, err) &&
              upstream_check_other(&run->source, run->cluster_id, err) &&
              call_node(run, "GET", "/topics", NULL, &own, err) &&
              settle_all(run, offered, own, wanted, err);
    json_decref(wanted);
    json_decref(own);
    json_decref(offered);
    return ok;
}

int64_t followed_lag(const struct followed *topic)
{
    int64_t lag = 0;
    for (const struct lane *lane = topic->lanes; lane < topic->lanes + topic->lane_count; lane++) {
        int64_t from = lane->stored > lane->low ? lane->stored : lane->low;
        lag += lane->high > from ? lane->high - from : 0;
    }
    return lag;
}

json_t *followed_problems(const struct mirroring *run, size_t *count)
{
    json_t *problems = json_array();
    *count = 0;
    for (size_t i = 0; i < run->topics.count; i++) {
        const struct followed *topic = topic_at(run, i);
        enum error_code code = topic->problem.code;
        if (!code || ++*count > PROBLEMS_SHOWN_MAX)
            continue;
        json_array_append_new(
            problems, json_pack("{s:s, s:o, s:s, s:b}", "topic", topic->name, "message",
                                json_sprintf("\"%s\": %s", topic->name, topic->problem.message),
                                "hint", topic->problem.hint, "is_passing",
                                code == ERROR_UNAVAILABLE || code == ERROR_FULL));
    }
    return problems;
}
