/* The node at a glance: its addresses, its recent figures, and what needs attention. */
#include <inttypes.h>

#include "auth/auth.h"
#include "catalog/catalog.h"
#include "http/console.h"
#include "http/vitals.h"
#include "iceberg/json.h"
#include "scheduler/notable.h"
#include "stream/kafka_facts.h"
#include "stream/stream.h"
#include "stream/totals.h"
#include "table/pulse.h"
#include "table/tables.h"

enum {
    CONCERNS_MAX = 50, /* listed, of each severity */
    RECENT_MAX = 8,
    LAG_CONCERN_MS = 60000,
    FREE_CONCERN_BYTES = 1 << 30,
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_COUNT };

struct overview {
    struct http_request *request;
    json_t *concerns[SEVERITY_COUNT];
    json_int_t concern_count;
    /* The topics that were written last, newest first. */
    const struct topic *recent[RECENT_MAX + 1];
    size_t recent_count;
};

void api_describe_node(struct http_request *request)
{
    const struct kafka_facts *kafka = request->services->kafka;
    int pg_port = request->services->pg_port;
    const char *form = strchr(kafka->host, ':') ? "[%s]:%d" : "%s:%d";
    http_reply_json(request, 200,
                    json_pack("{s:s, s:o?, s:s}", "version", TARN_VERSION, "pg_port",
                              pg_port ? json_integer(pg_port) : NULL, "kafka",
                              arena_printf(&request->arena, form, kafka->host, kafka->port)));
}

void api_read_vitals(struct http_request *request)
{
    int64_t after_ms = 0;
    struct error err;
    if (http_query_integer(request, "after_ms", 0, INT64_MAX, &after_ms, &err))
        http_reply_json(request, 200, vitals_history(request->services->vitals, after_ms));
    else
        http_fail(request, &err);
}

static void add_concern(struct overview *overview, enum severity severity, const char *kind,
                        const char *name, const char *message, const char *hint)
{
    overview->concern_count++;
    if (json_array_size(overview->concerns[severity]) < CONCERNS_MAX)
        json_array_append_new(overview->concerns[severity],
                              json_pack("{s:s, s:s, s:s, s:s, s:s}", "severity",
                                        severity == SEVERITY_ERROR ? "error" : "warning", "kind",
                                        kind, "name", name, "message", message ? message : "",
                                        "hint", hint ? hint : ""));
}

static void check_node(struct overview *overview)
{
    const struct http_services *services = overview->request->services;
    if (vitals_saw_refusals(services->vitals))
        add_concern(overview, SEVERITY_ERROR, "node", "journal",
                    "producers are refused, since the journal has no room",
                    "Free some disk, raise journal.hot-bytes, or lower a topic's retention.ms.");
    if (stream_totals(services->stream).free_bytes < FREE_CONCERN_BYTES)
        add_concern(overview, SEVERITY_WARNING, "node", "disk",
                    "the journal's disk has less than 1 GiB left",
                    "Free some, or lower journal.hot-bytes so that more is offloaded.");
}

/* Letters stop counting once they are re-driven, or have left their topic. */
static void check_dead_letters(struct overview *overview, const struct topic *letters)
{
    const struct http_services *services = overview->request->services;
    const struct topic *source = catalog_find_id(services->catalog, letters->source_id);
    struct stream_bounds bounds;
    int64_t count = 0;
    for (int32_t at = 0; stream_bounds(services->stream, letters->id, at, &bounds); at++)
        count += bounds.high_watermark - bounds.log_start;
    json_t *status = count > 0 ? tables_status(services->tables, letters->source_id) : NULL;
    int64_t waiting = 0;
    const char *reason;
    json_t *of_reason;
    json_object_foreach(json_object_get(status, "dead_letters"), reason, of_reason)
        waiting += json_integer_value(of_reason);
    json_decref(status);
    count = waiting < count ? waiting : count;
    if (source && count > 0)
        add_concern(overview, SEVERITY_WARNING, "dead_letters", source->name,
                    arena_printf(&overview->request->arena, "%" PRId64 " dead letter%s", count,
                                 count == 1 ? "" : "s"),
                    "Mend the cause, and then re-drive them.");
    topic_release(source);
}

static void check_table(struct overview *overview, const struct topic *topic)
{
    struct tables *tables = overview->request->services->tables;
    int64_t lag_ms = tables_pulse(tables, topic->id).lag_ms;
    struct error trouble;
    if (!tables_check_working(tables, topic->id, &trouble))
        add_concern(overview, SEVERITY_ERROR, "table", topic->name, trouble.message, trouble.hint);
    else if (lag_ms > LAG_CONCERN_MS)
        add_concern(overview, SEVERITY_WARNING, "table", topic->name,
                    arena_printf(&overview->request->arena,
                                 "its writer is %" PRId64 " s behind its topic", lag_ms / 1000),
                    "Live reads wait for it. The node may need more threads or memory.");
    if (topic_is_companion(topic, COMPANION_DEAD_LETTERS))
        check_dead_letters(overview, topic);
}

static void check_job(struct overview *overview, const json_t *job)
{
    const char *name = json_text_at(job, "name");
    const char *state = json_text_at(job, "state");
    const json_t *error = json_object_get(job, "last_error");
    const json_t *details = json_object_get(job, "details");
    if (strcmp(state, "failing") == 0 || strcmp(state, "blocked") == 0)
        add_concern(overview, SEVERITY_ERROR, "job", name, json_text_at(error, "message"),
                    json_text_at(error, "hint"));
    else if (json_is_true(json_object_get(details, "needs_rerun")))
        add_concern(overview, SEVERITY_WARNING, "job", name,
                    "rows have changed in a way that it could not follow", "Rerun it.");
    else if (json_array_size(json_object_get(json_object_get(details, "check"), "holding")) > 0)
        add_concern(overview, SEVERITY_WARNING, "job", name,
                    "it has found bad rows, and holds its table's readiness back",
                    "Mend the rows and rerun it, or release it.");
}

static void rank(struct overview *overview, const struct topic *topic)
{
    struct stream *stream = overview->request->services->stream;
    struct position end = stream_topic_end(stream, topic->id);
    size_t at = overview->recent_count;
    for (; at > 0 && position_before(stream_topic_end(stream, overview->recent[at - 1]->id), end);
         at--)
        overview->recent[at] = overview->recent[at - 1];
    overview->recent[at] = topic;
    overview->recent_count += overview->recent_count < RECENT_MAX;
}

void api_read_overview(struct http_request *request)
{
    struct overview overview = {.request = request, .concerns = {json_array(), json_array()}};
    check_node(&overview);

    struct topic_list topics = catalog_list(request->services->catalog, NULL);
    json_int_t table_count = 0;
    for (size_t i = 0; i < topics.count; i++) {
        check_table(&overview, topics.topics[i]);
        if (topics.topics[i]->source_id ||
            strcmp(topics.topics[i]->namespace_name, NAMESPACE_OF_NODE) == 0)
            continue;
        table_count++;
        rank(&overview, topics.topics[i]);
    }
    json_t *recent = json_array();
    for (size_t i = 0; i < overview.recent_count; i++)
        json_array_append_new(recent, json_string(overview.recent[i]->name));
    topic_list_free(&topics);

    json_t *jobs = scheduler_describe_notable(request->services->scheduler);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        check_job(&overview, json_array_get(jobs, i));
    json_decref(jobs);

    json_array_extend(overview.concerns[SEVERITY_ERROR], overview.concerns[SEVERITY_WARNING]);
    json_decref(overview.concerns[SEVERITY_WARNING]);
    http_reply_json(request, 200,
                    json_pack("{s:o, s:I, s:I, s:o}", "concerns", overview.concerns[SEVERITY_ERROR],
                              "concern_count", overview.concern_count, "table_count", table_count,
                              "recent", recent));
}
