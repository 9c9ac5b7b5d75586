/* What flows tell of themselves, in `tarn jobs show` and the metrics. */
#include "base/metrics.h"
#include "flows/internal.h"
#include "stream/stream.h"

json_t *flow_outputs(const struct flow *flow)
{
    json_t *outputs = json_array();
    const char *topic;
    const json_t *target;
    json_object_foreach(flow_get(flow, "targets"), topic, target)
        json_array_append_new(outputs, json_string(topic));
    return outputs;
}

/* What a client needs to tell when the flow has caught up with this moment. */
static json_t *describe_goal(const struct flow *flow)
{
    const struct topic *topic = position_topic(flow);
    json_t *ends = json_array();
    struct stream_bounds bounds;
    for (int32_t i = 0;
         topic && stream_bounds(flow->flows->services->stream, topic->id, i, &bounds); i++)
        json_array_append_new(ends, json_integer(bounds.high_watermark));
    json_t *note = flow_get(flow, "source") ? NULL : position_note(flow, NOTE_OPERATOR);
    json_t *goal = json_pack("{s:s?, s:o, s:O?, s:I}", "followed", topic ? topic->name : NULL,
                             "ends", ends, "as_of_ms", json_object_get(note, "as_of_ms"), "now_ms",
                             (json_int_t)scheduler_wall_ms(flow->job.scheduler));
    json_decref(note);
    topic_release(topic);
    return goal;
}

json_t *flow_details(const struct job *job)
{
    const struct flow *flow = flow_of(job);
    int64_t lag = position_lag(flow);
    const struct flow *restated = graph_restated_upstream(flow);
    json_t *details = json_object();
    json_object_update(details, json_object_get(job->status, "details"));
    json_object_update_new(
        details, json_pack("{s:O?, s:O?, s:O?, s:o, s:o?, s:o?, s:b, s:b, s:s?, s:s?}",
                           "definition", flow_get(flow, "definition"), "plan",
                           flow_get(flow, "plan"), "inputs", flow_get(flow, "inputs"), "outputs",
                           flow_outputs(flow), "offsets", position_offsets(flow), "lag_records",
                           lag < 0 ? NULL : json_integer(lag), "is_current",
                           lag == 0 && !graph_restated_table(flow), "needs_rerun", restated != NULL,
                           "restated_table", restated ? graph_restated_table(restated) : NULL,
                           "rerun_job", restated ? restated->job.name : NULL));
    json_object_update_new(details, describe_goal(flow));
    check_add_details(flow, details);
    return details;
}

static void count_unrouted(const struct flows *flows, struct buffer *out)
{
    static const char name[] = "tarn_route_unrouted_rows_total";
    metrics_family(out, name, METRIC_COUNTER, "Rows that a route had no table for.");
    for (size_t i = 0; i < flows->count; i++) {
        const struct job *job = &flows->all[i]->job;
        json_t *counts = json_object_get(json_object_get(job->status, "details"), "unrouted");
        const char *reason;
        const json_t *count;
        json_object_foreach(counts, reason, count)
            metrics_sample(out, name, json_number_value(count), "name", job->name, "reason", reason,
                           NULL);
    }
}

void flows_metrics(const void *state, struct buffer *out)
{
    const struct flows *flows = state;
    count_unrouted(flows, out);
    checks_metrics(flows, out);
    flow_set stale = 0;
    metrics_family(out, "tarn_flow_lag_records", METRIC_GAUGE,
                   "Offsets of its source that a job has yet to read; absent while it loads.");
    for (size_t i = 0; i < flows->count; i++) {
        const struct flow *flow = flows->all[i];
        int64_t lag = position_lag(flow);
        if (lag >= 0)
            metrics_sample(out, "tarn_flow_lag_records", (double)lag, "name", flow->job.name, NULL);
        stale |= graph_restated_table(flow) ? flow_bit(i) : 0;
    }
    stale = graph_downstream(flows, stale);
    metrics_family(out, "tarn_flow_needs_rerun", METRIC_GAUGE,
                   "1 if rows have changed in a way that a job could not follow.");
    for (size_t i = 0; i < flows->count; i++)
        metrics_sample(out, "tarn_flow_needs_rerun", (stale & flow_bit(i)) != 0, "name",
                       flows->all[i]->job.name, NULL);
}
