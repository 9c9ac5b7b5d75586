/* Checks as the node sees them: how far they let their tables be ready, and what they have found.
 */
#include <sys/param.h>

#include "base/metrics.h"
#include "flows/check.h"
#include "flows/definition.h"
#include "flows/internal.h"
#include "table/readiness.h"

bool flow_is_check(const struct flow *flow)
{
    const char *kind = json_text_at(flow_get(flow, "definition"), "kind");
    return kind && strcmp(kind, FLOW_CHECK) == 0;
}

bool check_holds(const struct flow *flow)
{
    return flow_is_check(flow) && json_object_get(flow_get(flow, "definition"), "hold");
}

const char *check_table(const struct flow *flow)
{
    return json_string_value(json_array_get(flow_get(flow, "inputs"), 0));
}

/* A new value; NULL until the worker has committed one for the table that it is now on. */
static json_t *read_record(const struct flow *flow)
{
    json_t *record = position_note(flow, NOTE_OPERATOR);
    if (json_integer_at(record, "version", 0) == CHECK_RECORD_VERSION &&
        json_equal(json_object_get(record, "on"),
                   json_object_get(flow_get(flow, "definition"), "on")))
        return record;
    json_decref(record);
    return NULL;
}

int64_t check_passed_ms(const struct flow *flow, int64_t read_ms)
{
    json_t *record = read_record(flow);
    const json_t *failure = json_array_get(json_object_get(record, "open"), 0);
    int64_t ms =
        flow_get(flow, "source") ? read_ms : json_integer_at(record, "checked_ms", WATERMARK_NONE);
    if (failure)
        ms = MIN(ms, json_integer_at(failure, "start_ms", WATERMARK_NONE));
    json_decref(record);
    return MAX(ms, json_integer_at(flow_get(flow, "released"), "ms", WATERMARK_NONE));
}

bool flow_release(struct job *job, struct job_request *request, int64_t *until_ms,
                  struct error *err)
{
    struct flow *flow = flow_of(job);
    if (!flow_is_check(flow)) {
        error_set(err, ERROR_INVALID, "the job \"%s\" is not a check", job->name);
        return error_hint(err, "`tarn jobs` lists the checks.");
    }
    TRY(flow_check_session(job, err));
    struct level level;
    tables_level(flow->flows->services->tables, flows_topic_id(flow->flows, check_table(flow)),
                 &level);
    const json_t *last = flow_get(flow, "released");
    *until_ms = MAX(level.ms, json_integer_at(last, "ms", WATERMARK_NONE));
    int64_t at_ms = MAX(scheduler_wall_ms(job->scheduler), json_integer_at(last, "at_ms", 0) + 1);
    json_object_set_new(
        flow->row, "released",
        json_pack("{s:I, s:o}", "at_ms", (json_int_t)at_ms, "ms", watermark_time_json(*until_ms)));
    job_restart(job);
    return job_set_paused(job, job->is_paused, request, err);
}

/* ---- Describing ---- */

static size_t count_at(const json_t *record, const char *list)
{
    return json_array_size(json_object_get(record, list));
}

void check_add_details(const struct flow *flow, json_t *details)
{
    if (!flow_is_check(flow))
        return;
    json_t *record = read_record(flow);
    json_t *open = json_object_get(record, "open");
    json_object_set_new(details, "check",
                        json_pack("{s:I, s:I, s:I, s:O?, s:o, s:O?, s:I, s:I}", "runs",
                                  (json_int_t)json_integer_at(record, "runs", 0), "failures",
                                  (json_int_t)json_integer_at(record, "failures", 0), "bad_rows",
                                  (json_int_t)json_integer_at(record, "bad_rows", 0),
                                  "last_failure", json_object_get(record, "last"), "holding",
                                  open ? json_incref(open) : json_array(), "checked_ms",
                                  json_object_get(record, "checked_ms"), "messages_waiting",
                                  (json_int_t)count_at(record, "outbox"), "messages_lost",
                                  (json_int_t)json_integer_at(record, "undelivered", 0)));
    json_decref(record);
    if (!json_object_get(flow_get(flow, "definition"), "webhook"))
        return;
    json_t *shown = json_copy(flow_get(flow, "definition"));
    const char *url = json_text_at(flow_get(flow, "plan"), "webhook");
    json_object_set_new(shown, "webhook", json_string(url ? url : "..."));
    json_object_set_new(details, "definition", shown);
}

static const struct {
    const char *name;
    const char *member; /* of the record: a count, or a list to count */
    enum metric_type type;
    const char *help;
} families[] = {
    {"tarn_check_runs_total", "runs", METRIC_COUNTER, "Batches or partitions that were checked."},
    {"tarn_check_failures_total", "failures", METRIC_COUNTER, "Those in which a check found rows."},
    {"tarn_check_bad_rows_total", "bad_rows", METRIC_COUNTER, "The rows that it found."},
    {"tarn_check_holding", "open", METRIC_GAUGE, "Failures that hold readiness back."},
    {"tarn_check_messages_waiting", "outbox", METRIC_GAUGE,
     "Messages that a webhook has yet to take."},
    {"tarn_check_messages_lost_total", "undelivered", METRIC_COUNTER,
     "Messages for a webhook that were given up."},
};

void checks_metrics(const struct flows *flows, struct buffer *out)
{
    struct buffer samples[ARRAY_COUNT(families)] = {0};
    for (size_t i = 0; i < flows->count; i++) {
        const struct flow *flow = flows->all[i];
        if (!flow_is_check(flow))
            continue;
        json_t *record = read_record(flow);
        for (size_t j = 0; j < ARRAY_COUNT(families); j++) {
            const char *member = families[j].member;
            int64_t value = json_integer_at(record, member, (int64_t)count_at(record, member));
            metrics_sample(&samples[j], families[j].name, (double)value, "name", flow->job.name,
                           "topic", check_table(flow), NULL);
        }
        json_decref(record);
    }
    for (size_t j = 0; j < ARRAY_COUNT(families); j++) {
        metrics_family(out, families[j].name, families[j].type, families[j].help);
        buffer_append(out, samples[j].data, samples[j].size);
        buffer_free(&samples[j]);
    }
}
