/* The flows as the scheduler sees them. */
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "flows/internal.h"
#include "flows/owner.h"
#include "stream/notes.h"
#include "stream/transaction.h"

enum { BACK_OFF_MAX_MS = 5000, ID_BYTES = 8 };

struct flow *flows_find(const struct flows *flows, const char *name)
{
    for (size_t i = 0; i < flows->count; i++)
        if (strcmp(flows->all[i]->job.name, name) == 0)
            return flows->all[i];
    return NULL;
}

struct flow *flows_find_owner(const struct flows *flows, const char *owner)
{
    for (size_t i = 0; i < flows->count; i++)
        if (strcmp(flows->all[i]->job.key, owner) == 0)
            return flows->all[i];
    return NULL;
}

/* Takes `row`. */
static struct flow *add_row(struct flows *flows, json_t *row)
{
    struct flow *flow = flows->all[flows->count++] = mem_alloc(sizeof *flow);
    *flow = (struct flow){
        .flows = flows, .row = row, .checkpoints = json_array(), .recent = json_array()};
    char *key = mem_printf("tarn-flow/%s", json_text_at(row, "id"));
    scheduler_add(flows->scheduler, &flow_kind, &flow->job, json_text_at(row, "name"), key);
    job_set_worth(&flow->job, 1);
    relay_reset(flow);
    free(key);
    return flow;
}

struct flow *flows_add(struct flows *flows, const char *name)
{
    struct io *io = flows->services->runtime->io;
    uint8_t id[ID_BYTES];
    io->random(io, id, sizeof id);
    return add_row(flows,
                   json_pack("{s:i, s:s, s:o}", "version", FLOW_ROW_VERSION, "name", name, "id",
                             json_sprintf("%016llx", (unsigned long long)load_le64(id))));
}

static void remove_flow(struct flow *flow)
{
    struct flows *flows = flow->flows;
    job_remove(&flow->job);
    size_t place = graph_place(flow);
    flows->all[place] = flows->all[--flows->count];
    relay_reset(flow);
    json_decref(flow->row);
    json_decref(flow->checkpoints);
    json_decref(flow->recent);
    free(flow);
}

uint64_t flows_topic_id(const struct flows *flows, const char *topic)
{
    const struct topic *found =
        topic ? catalog_find(flows->services->catalog, bytes_of(topic)) : NULL;
    uint64_t id = found ? found->id : 0;
    topic_release(found);
    return id;
}

json_t *flows_order(const struct flows *flows, const char *task, const char *name,
                    json_t *definition)
{
    const json_t *defaults = catalog_node_defaults(flows->services->catalog);
    return json_pack("{s:s, s:s, s:O, s:s*}", "task", task, "name", name, "definition", definition,
                     "table_zone", json_text_at(defaults, "tarn.time-zone"));
}

/* ---- For the routes ---- */

bool flow_find(struct scheduler *scheduler, const char *name, struct job **out, struct error *err)
{
    struct flow *flow = flows_find(scheduler_state(scheduler, &flow_kind), name);
    if (!flow) {
        error_set(err, ERROR_NOT_FOUND, "no job \"%.120s\" follows a table", name);
        return error_hint(err, "`tarn jobs` lists them.");
    }
    *out = &flow->job;
    return flow_get(flow, "definition") ||
           error_set(err, ERROR_UNSUPPORTED, "a newer tarn made the job \"%s\"", name);
}

const char *flow_owner(const struct job *job)
{
    return job->key;
}

/* Any further table of its own only keeps its state. */
uint64_t *flow_result_ids(const struct job *job, size_t *count)
{
    uint64_t *ids = NULL;
    *count = 0;
    const char *topic;
    const json_t *target;
    json_object_foreach(flow_targets(job), topic, target)
        if (*count == 0 || !json_object_get(target, "is_own"))
            *ARRAY_PUSH(ids, *count) = (uint64_t)json_integer_at(target, "id", 0);
    return ids;
}

bool flow_writes(const struct job *job, const char *topic, uint64_t topic_id)
{
    return (uint64_t)json_integer_at(json_object_get(flow_targets(job), topic), "id", 0) ==
           topic_id;
}

bool flow_check_session(const struct job *job, struct error *err)
{
    return !flow_get(flow_of(job), "rewind") ||
           error_set(err, ERROR_CONFLICT, "a rerun is resetting the job \"%s\"", job->name);
}

void flow_report(struct job *job, json_t *status)
{
    if (job_report(job, status, json_object_get(status, "trouble"), ERROR_UNAVAILABLE))
        position_appraise(flow_of(job));
}

/* ---- What a worker leaves behind ---- */

struct fencing {
    struct flows *flows;
    char *owner;
};

static void on_fenced(void *context, const struct error *err)
{
    struct fencing *fencing = context;
    struct flow *flow = flows_find_owner(fencing->flows, fencing->owner);
    if (flow)
        flow->is_fencing = false;
    if (err && !scheduler_is_stopping(fencing->flows->scheduler))
        log_error(err, "cannot end the transaction of a job that has stopped");
    free(fencing->owner);
    free(fencing);
}

static void fence(struct flows *flows, const char *owner, json_t *notes)
{
    struct fencing *fencing = mem_alloc(sizeof *fencing);
    *fencing = (struct fencing){flows, mem_strdup(owner)};
    fence_start(flows, owner, notes, on_fenced, fencing);
}

/* It would hold up everybody who reads the targets. */
static void end_open_transaction(struct flow *flow)
{
    const struct transaction_view *view =
        stream_transaction(flow->flows->services->stream, bytes_of(flow->job.key));
    if (flow->job.step || flow->is_fencing || flow_get(flow, "rewind") || !view ||
        view->state != TRANSACTION_OPEN)
        return;
    flow->is_fencing = true;
    fence(flow->flows, flow->job.key, NULL);
}

/* Only once the row has gone for good: a flow that came back without notes would begin again. */
static void remove_leftovers(struct flows *flows)
{
    for (size_t i = flows->leftovers.count; i-- > 0;) {
        struct bytes owner = flows->leftovers.entries[i].key;
        if (!scheduler_has_stored(flows->scheduler, (const char *)owner.data))
            continue;
        json_t *none = json_object();
        fence(flows, (const char *)owner.data, none);
        json_decref(none);
        map_remove(&flows->leftovers, owner);
    }
}

/* ---- The kind ---- */

static void *open_flows(struct scheduler *scheduler, const struct job_services *services)
{
    struct flows *flows = mem_alloc(sizeof *flows);
    *flows = (struct flows){.scheduler = scheduler, .services = services};
    TAILQ_INIT(&flows->reruns);
    return flows;
}

static struct job *restore(void *state, const json_t *row, const json_t *progress)
{
    struct flows *flows = state;
    if (!json_text_at(row, "name") || !json_text_at(row, "id") || flows->count == FLOWS_MAX)
        return NULL;
    struct flow *flow = add_row(flows, json_deep_copy(row));
    json_array_extend(flow->checkpoints, json_object_get(progress, "checkpoints"));
    graph_link(flows);
    position_appraise(flow);
    return &flow->job;
}

static void follow(void *state, uint64_t topic_id)
{
    struct flows *flows = state;
    relay_follow(flows, topic_id);
    for (size_t i = 0; i < flows->count; i++) {
        const json_t *target =
            json_object_iter_value(json_object_iter(flow_get(flows->all[i], "targets")));
        if ((uint64_t)json_integer_at(target, "id", 0) == topic_id)
            position_follow_target(flows->all[i]);
    }
}

static void tick(void *state)
{
    struct flows *flows = state;
    reruns_tick(flows);
    if (scheduler_is_stopping(flows->scheduler))
        return;
    for (size_t i = 0; i < flows->count; i++) {
        end_open_transaction(flows->all[i]);
        position_appraise(flows->all[i]);
        relay_tick(flows->all[i]);
    }
    remove_leftovers(flows);
    rewind_tick(flows);
}

static void close_flows(void *state)
{
    struct flows *flows = state;
    reruns_tick(flows);
    while (flows->count > 0)
        remove_flow(flows->all[flows->count - 1]);
    map_free(&flows->leftovers, NULL);
    free(flows);
}

static json_t *definition(const struct job *job)
{
    return json_incref(flow_of(job)->row);
}

static json_t *progress(const struct job *job)
{
    return json_pack("{s:O}", "checkpoints", flow_of(job)->checkpoints);
}

static const char *label(const struct job *job)
{
    const char *kind = json_text_at(flow_get(flow_of(job), "definition"), "kind");
    return kind ? kind : flow_kind.name;
}

static const char *hindrance(struct job *job)
{
    if (!flow_get(flow_of(job), "definition"))
        return "off";
    return flow_get(flow_of(job), "is_done") ? "done" : NULL;
}

static bool is_recomputing(const struct flow *flow)
{
    return flow_get(flow, "awaits") ||
           (flow_get(flow, "source") && !flow_get(flow, "is_done") && position_lag(flow) < 0);
}

static bool is_ready(struct job *job)
{
    struct flow *flow = flow_of(job);
    const struct flows *flows = flow->flows;
    TRY(!flow->lends_targets);
    flow_set neighbours =
        flow_bit(graph_place(flow)) | flow->feeders | graph_writers(flows, flow_targets(job));
    for (size_t i = 0; i < flows->count; i++) {
        TRY(!(neighbours & flow_bit(i)) || !flow_get(flows->all[i], "rewind"));
        TRY(!(flow->feeders & flow_bit(i)) || !flow_get(flow, "awaits") ||
            !is_recomputing(flows->all[i]));
    }
    return true;
}

static json_t *begin(struct job *job, struct job_request *request)
{
    (void)request;
    struct flow *flow = flow_of(job);
    const struct map *notes = stream_notes(flow->flows->services->stream, bytes_of(job->key));
    if ((!notes || notes->count == 0) && !json_object_get(flow_get(flow, "plan"), "start"))
        graph_accept_source(flow);
    if (json_object_del(flow->row, "awaits") == 0)
        job_store(job);
    json_t *order = flows_order(flow->flows, "follow", job->name, flow_get(flow, "definition"));
    json_t *ids = json_object();
    const char *topic;
    const json_t *target;
    json_object_foreach(flow_targets(job), topic, target)
        json_object_set(ids, topic, json_object_get(target, "id"));
    json_object_set_new(order, "targets", ids);
    json_object_set(order, "plan", flow_get(flow, "plan"));
    json_object_set(order, "released", flow_get(flow, "released"));
    relay_tick(flow);
    return order;
}

static void end(struct job *job, struct job_request *request, const json_t *answer)
{
    (void)request;
    if (!answer)
        return;
    json_object_set_new(flow_of(job)->row, "is_done", json_true());
    job_store(job);
}

static bool drop(struct job *job, struct error *err)
{
    struct flows *flows = flow_of(job)->flows;
    if (flows->is_rewinding && flow_get(flow_of(job), "rewind")) {
        error_set(err, ERROR_UNAVAILABLE, "a rerun is resetting the job \"%s\"", job->name);
        return error_hint(err, "Try again in a moment.");
    }
    map_put(&flows->leftovers, bytes_of(job->key), flows);
    job_store(job);
    relay_end(flow_of(job));
    graph_leave_targets(flow_of(job), NULL);
    remove_flow(flow_of(job));
    graph_link(flows);
    return true;
}

const struct job_kind flow_kind = {
    .name = WORK_FLOW,
    .own_steps_max = FLOWS_MAX,
    .is_endless = true,
    .back_off_max_ms = BACK_OFF_MAX_MS,
    .secret = {"definition", "webhook"},
    .open = open_flows,
    .restore = restore,
    .follow = follow,
    .tick = tick,
    .close = close_flows,
    .definition = definition,
    .progress = progress,
    .details = flow_details,
    .label = label,
    .metrics = flows_metrics,
    .hindrance = hindrance,
    .is_ready = is_ready,
    .vouch = owner_vouch,
    .begin = begin,
    .end = end,
    .drop = drop,
};
