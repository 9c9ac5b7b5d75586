/* Decides how far back a rerun takes each flow, and orders that in their rows.
 *
 * A flow goes back to a checkpoint: a snapshot of its target, with the notes that it had then. All
 * of that is ordered by journal position. So a flow that it feeds has read nothing that is rolled
 * back, if it goes to a checkpoint with no later position, or with no higher offset in that target.
 * With no checkpoint a flow begins again.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/keying.h"
#include "flows/internal.h"
#include "iceberg/restore.h"
#include "sql/point.h"
#include "stream/stream.h"
#include "table/edit.h"

/* One flow's part, as a copy that may leave the loop. */
struct layer {
    char *owner;
    json_t *report;             /* {"job", "tables"} so far */
    json_t *checkpoints;        /* NULL if it can only begin again */
    const struct topic *target; /* with `checkpoints` */
    const struct topic *source; /* or NULL */
    flow_set feeders;           /* among the layers */
    char *loss;                 /* why a new beginning would lose rows for good; or NULL */

    int64_t position; /* to which it goes back; 0 for the beginning */
    int64_t written;  /* with `order`: its checkpoint's */
    json_t *order;
};

enum stage { STAGE_QUEUED, STAGE_PLANNING, STAGE_PLANNED, STAGE_ORDERED };

struct rerunning {
    TAILQ_ENTRY(rerunning) link;
    struct flow_rerun *rerun; /* NULL once it is cancelled */
    struct flows *flows;
    enum stage stage;
    struct call call;
    char *since;
    uint64_t link_count;            /* when the layers were gathered */
    struct layer layers[FLOWS_MAX]; /* each after those that feed it */
    size_t count;
    size_t named; /* the place of the one that was asked for */
    struct error error;
};

/* ---- Which flows ---- */

/* A table is rolled back for all who write it. */
static flow_set find_affected(const struct flow *flow)
{
    const struct flows *flows = flow->flows;
    flow_set affected = flow_bit(graph_place(flow));
    for (flow_set before = 0; before != affected;) {
        before = affected;
        for (size_t i = 0; i < flows->count; i++)
            if (before & flow_bit(i))
                affected |= graph_writers(flows, flow_get(flows->all[i], "targets"));
        affected = graph_downstream(flows, affected);
    }
    return affected;
}

/* A backfill beside a job that follows the same table: begun again, both would write every row. */
static bool check_no_backfill(const struct flows *flows, flow_set affected, struct error *err)
{
    for (size_t i = 0; i < flows->count; i++) {
        const struct flow *once = flows->all[i];
        if (!(affected & flow_bit(i)) || !json_object_get(flow_get(once, "definition"), "batch"))
            continue;
        flow_set writers = graph_writers(flows, flow_targets(&once->job));
        for (size_t other = 0; other < flows->count; other++) {
            if (!(writers & flow_bit(other)) ||
                !json_equal(flow_get(flows->all[other], "source"),
                            json_array_get(flow_get(once, "inputs"), 0)))
                continue;
            error_set(err, ERROR_INVALID,
                      "the jobs \"%s\" and \"%s\" would both write the old rows", once->job.name,
                      flows->all[other]->job.name);
            return error_hint(err, "Drop the one that ran once: tarn jobs drop %s", once->job.name);
        }
    }
    return true;
}

static char *find_loss(const struct flow *flow, const struct topic *source)
{
    if (source && source->settings.ttl_ms > 0)
        return mem_printf("tarn.ttl removes the old rows of \"%s\"", source->name);
    const char *topic;
    const json_t *target;
    json_object_foreach(flow_get(flow, "targets"), topic, target) {
        bool has_others =
            json_is_true(json_object_get(target, "had_rows")) ||
            graph_restatements(flow->flows, topic) != json_integer_at(target, "restatements", 0);
        if (has_others && !json_object_get(target, "is_own"))
            return mem_printf("\"%s\" has rows that the job did not write", topic);
    }
    return NULL;
}

/* Those after which the source still has every row or change, with a margin for the flow's lag. */
static json_t *copy_checkpoints(const struct flow *flow, const struct topic *source)
{
    const struct topic *topic = position_topic(flow);
    int64_t ttl_ms = topic ? topic->settings.ttl_ms : 0;
    int64_t oldest_ms = ttl_ms > 0 ? scheduler_wall_ms(flow->job.scheduler) - ttl_ms / 4 * 3 : 0;
    /* An append table stands in for records past retention. Nothing does for a changelog's. */
    struct stream_bounds bounds = {0};
    if (topic && source && topic->id != source->id)
        stream_bounds(flow->flows->services->stream, topic->id, 0, &bounds);
    topic_release(topic);
    json_t *copies = json_array();
    size_t index;
    const json_t *checkpoint;
    json_array_foreach(flow->checkpoints, index, checkpoint)
        if (json_integer_at(checkpoint, "at_ms", 0) >= oldest_ms &&
            json_integer_at(checkpoint, "read", 0) >= bounds.exact_start)
            json_array_append_new(copies, json_deep_copy(checkpoint));
    return copies;
}

static void fill_layer(struct layer *layer, const struct flow *flow)
{
    const struct flows *flows = flow->flows;
    struct catalog *catalog = flows->services->catalog;
    const char *source = json_string_value(flow_get(flow, "source"));
    const char *target = flow_only_target(flow);
    layer->owner = mem_strdup(flow->job.key);
    layer->report = json_pack("{s:s, s:o}", "job", flow->job.name, "tables", flow_outputs(flow));
    layer->source = source ? catalog_find(catalog, bytes_of(source)) : NULL;
    layer->target = target ? catalog_find(catalog, bytes_of(target)) : NULL;
    layer->loss =
        json_object_size(flow_get(flow, "targets")) > 0 ? find_loss(flow, layer->source) : NULL;
    if (layer->target && !graph_restated_table(flow) &&
        graph_writers(flows, flow_get(flow, "targets")) == flow_bit(graph_place(flow)))
        layer->checkpoints = copy_checkpoints(flow, layer->source);
}

static void gather(struct rerunning *rerunning, const struct flow *named)
{
    const struct flows *flows = rerunning->flows;
    size_t places[FLOWS_MAX] = {0};
    rerunning->link_count = flows->link_count;
    flow_set left = find_affected(named);
    for (size_t turn = 0; left && turn < flows->count * flows->count; turn++) {
        size_t place = turn % flows->count;
        const struct flow *flow = flows->all[place];
        if (!(left & flow_bit(place)) || (flow->feeders & left))
            continue;
        left &= ~flow_bit(place);
        struct layer *layer = &rerunning->layers[rerunning->count];
        for (size_t i = 0; i < rerunning->count; i++)
            layer->feeders |= flow->feeders & flow_bit(places[i]) ? flow_bit(i) : 0;
        if (flow == named)
            rerunning->named = rerunning->count;
        places[rerunning->count++] = place;
        fill_layer(layer, flow);
    }
}

/* ---- How far, off the loop ---- */

/* -1 for a snapshot that no commit of records made. */
static int64_t position_of(const struct snapshot *snapshot)
{
    return count_parse(snapshot_text(snapshot, "tarn.position"), -1);
}

/* A time before the table's first snapshot is position 0. */
static bool find_position(struct catalog *catalog, const struct topic *topic, const char *point,
                          int64_t *out, struct error *err)
{
    struct metadata *metadata = NULL;
    struct snapshot snapshot;
    TRY(catalog_load_metadata(catalog, topic, &metadata, err));
    bool has = point_find(metadata, point, POINT_ANY, topic->settings.time_zone, &snapshot, err);
    bool ok = has || (err->code == ERROR_NOT_FOUND && point_is_time(point));
    while (has && position_of(&snapshot) < 0)
        has = metadata_find_snapshot(metadata, snapshot.parent_id, &snapshot);
    *out = has ? position_of(&snapshot) : 0;
    metadata_free(metadata);
    return ok;
}

/* The point is in the history of the flow's target, or else of its source. */
static bool resolve_since(const struct rerunning *rerunning, int64_t *out, struct error *err)
{
    const struct layer *layer = &rerunning->layers[rerunning->named];
    struct catalog *catalog = rerunning->flows->services->catalog;
    struct error other;
    if (!layer->target && !layer->source)
        return true;
    return find_position(catalog, layer->target ? layer->target : layer->source, rerunning->since,
                         out, err) ||
           (layer->source && find_position(catalog, layer->source, rerunning->since, out, &other));
}

static json_t *find_checkpoint(const struct layer *layer, int64_t position)
{
    size_t index;
    json_t *checkpoint;
    json_array_foreach(layer->checkpoints, index, checkpoint)
        if (json_integer_at(checkpoint, "after", INT64_MAX) < position &&
            position <= json_integer_at(checkpoint, "until", -1))
            return checkpoint;
    return NULL;
}

/* Its files know nothing of a column that has since been dropped or retyped. */
static bool suits_columns(const struct metadata *metadata, const struct snapshot *snapshot)
{
    struct schema *then = NULL;
    struct error ignored;
    TRY(metadata_find_schema(metadata, snapshot->schema_id, &then, &ignored));
    struct schema *now = schema_copy(metadata_schema(metadata));
    json_t *lost = json_array();
    restore_columns(now, then, lost);
    bool suits = json_array_size(lost) == 0;
    json_decref(lost);
    schema_free(now);
    schema_free(then);
    return suits;
}

/* Whether the layer's source is the other's target, and has all its rows in one order. */
static bool reads_in_order(const struct layer *layer, const struct layer *feeder)
{
    return feeder->order && layer->source && layer->source->id == feeder->target->id &&
           layer->source->partition_count == 1 && !settings_is_keyed(&layer->source->settings);
}

/* `limit` is the position that was asked for. It binds those that no other layer feeds. */
static bool is_early_enough(const struct rerunning *rerunning, const struct layer *layer,
                            const json_t *checkpoint, int64_t position, int64_t limit)
{
    for (size_t i = 0; i < rerunning->count; i++) {
        const struct layer *feeder = &rerunning->layers[i];
        TRY(!(layer->feeders & flow_bit(i)) || position <= feeder->position ||
            (reads_in_order(layer, feeder) &&
             json_integer_at(checkpoint, "read", INT64_MAX) <= feeder->written));
    }
    return layer->feeders || position <= limit;
}

static bool choose_snapshot(const struct rerunning *rerunning, struct layer *layer, int64_t limit,
                            struct error *err)
{
    struct catalog *catalog = rerunning->flows->services->catalog;
    struct metadata *metadata = NULL;
    struct snapshot at;
    TRY(catalog_load_metadata(catalog, layer->target, &metadata, err));
    for (bool has = metadata_current_snapshot(metadata, &at); has && !layer->order;
         has = metadata_find_snapshot(metadata, at.parent_id, &at)) {
        const json_t *checkpoint = find_checkpoint(layer, position_of(&at));
        if (!checkpoint ||
            !is_early_enough(rerunning, layer, checkpoint, position_of(&at), limit) ||
            !suits_columns(metadata, &at))
            continue;
        layer->position = position_of(&at);
        layer->written = json_integer_at(checkpoint, "written", 0);
        layer->order = json_pack("{s:I, s:O}", "snapshot", (json_int_t)at.id, "notes",
                                 json_object_get(checkpoint, "notes"));
        json_object_set_new(layer->report, "snapshot",
                            json_pack("{s:o, s:I}", "id", json_sprintf("%" PRId64, at.id), "at_ms",
                                      (json_int_t)at.timestamp_ms));
    }
    metadata_free(metadata);
    return true;
}

static bool plan_layer(struct rerunning *rerunning, struct layer *layer, int64_t limit,
                       struct error *err)
{
    if (limit > 0 && layer->checkpoints)
        TRY(choose_snapshot(rerunning, layer, limit, err));
    if (layer->order || !layer->loss)
        return true;
    error_set(err, ERROR_INVALID, "the job \"%s\" could only go back to its beginning, and %s",
              json_text_at(layer->report, "job"), layer->loss);
    return error_hint(err, "Try a later point. Without --since the rerun goes ahead, and what "
                           "cannot be computed again leaves the table.");
}

static void plan(struct call *call)
{
    struct rerunning *rerunning = CONTAINER_OF(call, struct rerunning, call);
    struct error err;
    int64_t limit = 0;
    bool ok = resolve_since(rerunning, &limit, &err) || error_wrap(&err, "--since");
    for (size_t i = 0; ok && i < rerunning->count; i++)
        ok = plan_layer(rerunning, &rerunning->layers[i], limit, &err);
    if (!ok)
        rerunning->error = err;
}

/* ---- Ordering ---- */

static void order_layer(struct flows *flows, const struct layer *layer)
{
    struct flow *flow = flows_find_owner(flows, layer->owner);
    if (!flow)
        return;
    job_restart(&flow->job);
    json_object_set_new(flow->row, "rewind",
                        layer->order ? json_incref(layer->order) : json_object());
    json_object_set_new(flow->row, "awaits", json_true());
    json_object_del(flow->row, "is_done");
    if (!layer->order)
        json_object_del(flow_get(flow, "plan"), "start");
    json_array_clear(flow->recent);
    for (size_t i = json_array_size(flow->checkpoints); i-- > 0;) {
        json_t *checkpoint = json_array_get(flow->checkpoints, i);
        if (json_integer_at(checkpoint, "after", 0) >= layer->position)
            json_array_remove(flow->checkpoints, i);
    }
    flow->sample_count = 0;
}

static void order_all(struct rerunning *rerunning)
{
    for (size_t i = 0; i < rerunning->count; i++)
        order_layer(rerunning->flows, &rerunning->layers[i]);
    rerunning->flows->rewind_error.code = ERROR_NONE;
    rerunning->flows->rewind_due_ms = 0;
    rerunning->stage = STAGE_ORDERED;
}

static void forget_layers(struct rerunning *rerunning)
{
    for (struct layer *at = rerunning->layers; at < rerunning->layers + rerunning->count; at++) {
        free(at->owner);
        free(at->loss);
        json_decref(at->report);
        json_decref(at->checkpoints);
        json_decref(at->order);
        topic_release(at->target);
        topic_release(at->source);
        *at = (struct layer){0};
    }
    rerunning->count = 0;
}

static void release(struct rerunning *rerunning)
{
    forget_layers(rerunning);
    free(rerunning->since);
    free(rerunning);
}

static struct rerunning *rerunning_new(struct flows *flows)
{
    struct rerunning *rerunning = mem_zalloc(1, sizeof *rerunning);
    rerunning->flows = flows;
    return rerunning;
}

void rerun_everything(struct flow *flow)
{
    struct rerunning *rerunning = rerunning_new(flow->flows);
    gather(rerunning, flow);
    order_all(rerunning);
    release(rerunning);
}

/* ---- Requests ---- */

static void finish(struct rerunning *rerunning)
{
    struct flow_rerun *rerun = rerunning->rerun;
    TAILQ_REMOVE(&rerunning->flows->reruns, rerunning, link);
    if (rerun) {
        json_t *layers = json_array();
        for (struct layer *at = rerunning->layers; at < rerunning->layers + rerunning->count; at++)
            json_array_append_new(layers,
                                  json_pack("{s:O, s:O, s:O?, s:s?}", "job",
                                            json_object_get(at->report, "job"), "tables",
                                            json_object_get(at->report, "tables"), "snapshot",
                                            json_object_get(at->report, "snapshot"), "loss",
                                            at->order ? NULL : at->loss));
        json_t *answer = rerun->answer = json_pack("{s:s, s:b, s:o}", "name", rerun->name,
                                                   "dry_run", rerun->is_dry_run, "layers", layers);
        rerun->error = rerunning->error;
        rerun->done(rerun);
        json_decref(answer);
    }
    release(rerunning);
}

static void on_planned(struct call *call)
{
    CONTAINER_OF(call, struct rerunning, call)->stage = STAGE_PLANNED;
}

static void start(struct rerunning *rerunning)
{
    struct flows *flows = rerunning->flows;
    struct job *job = NULL;
    forget_layers(rerunning);
    rerunning->stage = STAGE_PLANNED;
    if (!flow_find(flows->scheduler, rerunning->rerun->name, &job, &rerunning->error) ||
        !check_no_backfill(flows, find_affected(flow_of(job)), &rerunning->error))
        return;
    gather(rerunning, flow_of(job));
    if (!rerunning->since)
        return;
    rerunning->stage = STAGE_PLANNING;
    runtime_call(flows->services->runtime, &rerunning->call, plan, on_planned);
}

static bool is_carried_out(struct rerunning *rerunning)
{
    const struct flows *flows = rerunning->flows;
    if (flows->rewind_error.code) {
        rerunning->error = flows->rewind_error;
        error_format_context(&rerunning->error, "the rerun is held up, and will be tried again");
        return true;
    }
    for (size_t i = 0; i < rerunning->count; i++) {
        const struct flow *flow = flows_find_owner(flows, rerunning->layers[i].owner);
        TRY(!flow || !flow_get(flow, "rewind"));
    }
    return true;
}

/* True once it is over. */
static bool advance(struct rerunning *rerunning)
{
    struct flows *flows = rerunning->flows;
    TRY(rerunning->stage != STAGE_PLANNING);
    if (scheduler_is_stopping(flows->scheduler))
        error_format(&rerunning->error, ERROR_UNAVAILABLE, "the node is stopping");
    if (rerunning->error.code || !rerunning->rerun)
        return true;
    if (rerunning->stage == STAGE_ORDERED)
        return is_carried_out(rerunning);
    TRY(!flows->is_rewinding);
    if (rerunning->stage == STAGE_QUEUED || rerunning->link_count != flows->link_count)
        start(rerunning);
    TRY(rerunning->stage == STAGE_PLANNED);
    if (rerunning->error.code || rerunning->rerun->is_dry_run)
        return true;
    order_all(rerunning);
    return false;
}

void reruns_tick(struct flows *flows)
{
    for (struct rerunning *first = TAILQ_FIRST(&flows->reruns), *next; first && advance(first);
         first = next) {
        next = TAILQ_NEXT(first, link);
        finish(first);
    }
}

void flow_rerun(struct scheduler *scheduler, struct flow_rerun *rerun)
{
    struct flows *flows = scheduler_state(scheduler, &flow_kind);
    struct rerunning *rerunning = rerun->rerunning = rerunning_new(flows);
    rerunning->rerun = rerun;
    rerunning->since = rerun->since ? mem_strdup(rerun->since) : NULL;
    TAILQ_INSERT_TAIL(&flows->reruns, rerunning, link);
}

void flow_rerun_cancel(struct flow_rerun *rerun)
{
    rerun->rerunning->rerun = NULL;
}
