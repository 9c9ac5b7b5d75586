#include "jobs/mirror/step.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/mirror/credentials.h"
#include "jobs/mirror/schemas.h"
#include "jobs/mirror/state.h"

enum {
    REPORT_MS = 500,
    SURVEY_MS = 2000,
    SCHEMAS_MS = 30000,
    /* A large source is looked at less often, so that looking takes at most this part of the time.
     */
    LOOK_TIME_SHARE = 10,
    LOOK_PAUSE_MS_MAX = 60000,
};

/* ---- Following ---- */

/* The lag in time is the age of the last view of the source's ends that the node has yet to reach.
 */
static void update_goals(struct mirroring *run, int64_t *goal_ms)
{
    bool has_reached = true;
    for (size_t i = 0; i < run->topics.count; i++) {
        struct followed *topic = topic_at(run, i);
        for (struct lane *lane = topic->lanes; lane < topic->lanes + topic->started_count; lane++) {
            int64_t low = -1;
            int64_t high = -1;
            rdk.get_watermark_offsets(run->source.reader, topic->name, lane->partition, &low,
                                      &high);
            lane->high = MAX(lane->high, high);
            has_reached &= lane->stored >= lane->goal;
        }
    }
    if (!has_reached)
        return;
    *goal_ms = io_system()->wall_ms(io_system());
    for (size_t i = 0; i < run->topics.count; i++)
        for (int32_t at = 0; at < topic_at(run, i)->started_count; at++)
            topic_at(run, i)->lanes[at].goal = topic_at(run, i)->lanes[at].high;
}

static bool report(struct mirroring *run, int64_t *goal_ms, struct error *err)
{
    update_goals(run, goal_ms);
    int64_t lag = 0;
    for (size_t i = 0; i < run->topics.count; i++)
        lag += followed_lag(topic_at(run, i));
    size_t count = run->topics.count;
    size_t stopped_count = 0;
    json_t *stopped = followed_problems(run, &stopped_count);
    json_t *status = json_pack("{s:o, s:I, s:I, s:I, s:o, s:I}", "summary",
                               json_sprintf("%zu topic%s, %" PRId64 " offset%s behind", count,
                                            count == 1 ? "" : "s", lag, lag == 1 ? "" : "s"),
                               "topics", (json_int_t)count, "lag_records", (json_int_t)lag,
                               "behind_since_ms", (json_int_t)(lag ? *goal_ms : 0), "stopped",
                               stopped, "stopped_topics", (json_int_t)stopped_count);
    return call_node(run, "POST", "/status", status, NULL, err);
}

static int64_t next_look_ms(int64_t started_ms, int64_t pause_ms)
{
    int64_t now_ms = steady_ms();
    return now_ms + MIN(MAX(pause_ms, (now_ms - started_ms) * LOOK_TIME_SHARE), LOOK_PAUSE_MS_MAX);
}

static bool follow(struct mirroring *run, struct error *err)
{
    int64_t goal_ms = io_system()->wall_ms(io_system());
    int64_t schemas_ms = 0;
    int64_t survey_ms = 0;
    for (;;) {
        int64_t now_ms = steady_ms();
        if (now_ms >= schemas_ms) {
            TRY(schemas_copy_all(run->schemas, err));
            schemas_ms = next_look_ms(now_ms, SCHEMAS_MS);
        }
        now_ms = steady_ms();
        if (now_ms >= survey_ms) {
            TRY(followed_survey(run, err));
            survey_ms = survey_ms ? next_look_ms(now_ms, SURVEY_MS) : steady_ms() + SURVEY_MS;
        }
        TRY(copier_run(run, REPORT_MS, err) && report(run, &goal_ms, err));
    }
}

/* ---- Dry runs ---- */

static void add_obstacle(json_t *obstacles, const struct error *err)
{
    json_array_append_new(obstacles,
                          json_pack("{s:s, s:s}", "message", err->message, "hint", err->hint));
}

static bool plan(struct mirroring *run, const json_t *promotion, json_t *answer, struct error *err)
{
    TRY(followed_survey(run, err));
    size_t count = 0;
    json_t *obstacles = followed_problems(run, &count);
    json_t *notes = json_array();
    json_t *topics = json_array();
    if (schemas_copy_all(run->schemas, err))
        schemas_describe(run->schemas, notes);
    else
        add_obstacle(obstacles, err);
    if (promotion && !promote_rehearse(run, json_integer_at(promotion, "quiet_ms", 0), notes, err))
        add_obstacle(obstacles, err);
    if (run->topics.count == 0)
        json_array_append_new(notes, json_string("no topic matches yet"));
    for (size_t i = 0; i < run->topics.count; i++) {
        const struct followed *topic = topic_at(run, i);
        if (!topic->problem.code)
            json_array_append_new(topics, json_pack("{s:s, s:i, s:I}", "name", topic->name,
                                                    "partitions", topic->lane_count, "lag_records",
                                                    (json_int_t)followed_lag(topic)));
    }
    json_object_update_new(answer,
                           json_pack("{s:s, s:s, s:o, s:o, s:o}", "name", run->name, "result",
                                     json_array_size(obstacles) ? "refused" : "valid", "topics",
                                     topics, "obstacles", obstacles, "notes", notes));
    return true;
}

/* ---- Steps ---- */

static bool reach_source(struct mirroring *run, struct error *err)
{
    json_t *credentials = NULL;
    bool ok =
        credentials_read(json_text_at(run->definition, "config_file"), &credentials, err) &&
        upstream_open(&run->source, json_text_at(run->definition, "brokers"),
                      json_object_get(credentials, "kafka"), err) &&
        schemas_open(run->node, json_text_at(run->definition, "registry"),
                     json_object_get(credentials, "registry"), run->is_dry_run, &run->schemas, err);
    json_decref(credentials);
    return ok;
}

static bool do_task(struct mirroring *run, const json_t *order, json_t *answer, struct error *err)
{
    const char *task = json_text_at(order, "task");
    const json_t *promotion = json_object_get(order, "promotion");
    run->is_dry_run = strcmp(task, "plan") == 0;
    if (strcmp(task, "open") == 0)
        return promote_open(run, json_is_true(json_object_get(order, "others_import")), answer,
                            err);
    if (json_is_true(json_object_get(promotion, "force"))) {
        const char *text =
            "the source is left out: its last records and its groups' positions do not come over";
        json_object_update_new(answer,
                               json_pack("{s:s, s:s, s:s, s:[s]}", "name", run->name, "result",
                                         "valid", "summary", text, "notes", text));
        return true;
    }
    TRY(reach_source(run, err));
    if (run->is_dry_run)
        return plan(run, promotion, answer, err);
    return promotion ? promote_drain(run, json_integer_at(promotion, "quiet_ms", 0), answer, err)
                     : follow(run, err);
}

bool job_mirror(const struct job_site *site, struct bytes input, struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct mirroring run = {.node = site->client,
                            .name = json_text_at(order, "name"),
                            .cluster_id = json_text_at(order, "cluster_id"),
                            .definition = json_object_get(order, "definition")};
    json_t *answer = json_object();
    bool ok = do_task(&run, order, answer, err);
    followed_free(&run);
    upstream_close(&run.source);
    schemas_close(run.schemas);
    free(run.listed);
    free(run.headers);
    buffer_free(&run.shipment);

    ok = ok && job_answer(site, answer, err);
    json_decref(answer);
    json_decref(order);
    return ok;
}
