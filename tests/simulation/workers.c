#include "workers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/jobs.h"
#include "check_tables.h"
#include "client/client.h"
#include "machine.h"
#include "node.h"
#include "table/rewrite.h"
#include "table/tidy.h"
#include "workers/workers.h"

struct worker {
    struct model_topic *topic;
    struct buffer answer;
    struct work *work; /* of a rebuild, until it is cancelled */
    char *input;
    enum fault_area activity;
    uint32_t patience; /* the world moves before one in this many of its calls */
};

static struct {
    void (*meanwhile)(void);
    struct worker *running;
    struct worker rebuilds[TOPICS_MAX]; /* by topic; `work` is set while one is wanted */
    bool is_rebuilding;
} pool;

static void end_if_cancelled(void)
{
    if (pool.running->activity == AREA_REBUILD && !pool.running->work)
        longjmp(*machine.worker_end, 1);
}

static void before_call(void)
{
    enum fault_area activity = machine.activity;
    machine.activity = AREA_COUNT;
    if (one_in(pool.running->patience))
        pool.meanwhile();
    machine.activity = activity;
    end_if_cancelled();
}

void workers_start(void (*meanwhile)(void))
{
    pool.meanwhile = meanwhile;
    machine.meanwhile = before_call;
}

void workers_forget(void)
{
    memset(pool.rebuilds, 0, sizeof pool.rebuilds);
    pool.running = NULL;
    pool.is_rebuilding = false;
}

static bool take_answer(struct bytes data, struct error *err)
{
    (void)err;
    buffer_append(&pool.running->answer, data.data, data.size);
    return true;
}

typedef bool job(const struct job_site *site, struct bytes input, struct error *err);

static bool run_job(struct worker *worker, job *run, struct error *err)
{
    struct job_site site = {.memory_bytes = 16 << 20, .write = take_answer};
    struct store_options options = {.root = node_store_root(),
                                    .staging = worker->work ? DATA_FOLDER "/scratch/rebuild/staging"
                                                            : DATA_FOLDER "/scratch/jobs/staging",
                                    .is_apart = node.is_apart};
    bool ok = store_open(machine.worker_io, &options, &site.store, err) &&
              run(&site, bytes_of(worker->input), err);
    store_close(site.store);
    return ok;
}

static bool run_process(struct worker *worker, job *run, struct error *err)
{
    jmp_buf end;
    jmp_buf *outer_end = machine.worker_end;
    struct worker *outer = pool.running;
    enum fault_area outer_activity = machine.activity;
    machine.worker_end = &end;
    machine.activity = worker->activity;
    if (one_in(3))
        machine_arm_in(worker->activity);
    pool.running = worker;
    worker->patience = roll_scale(256) + 3;
    volatile bool ok = false;
    if (setjmp(end) == 0) {
        act_as(ACTOR_WORKER);
        ok = run_job(worker, run, err);
    } else {
        error_format(err, ERROR_IO, "the worker died");
    }
    act_as(ACTOR_CHECKER);
    heap_forget_failure();
    machine.worker_end = outer_end;
    machine.activity = outer_activity;
    pool.running = outer;
    return ok;
}

/* ---- The node's side of its worker pool; the linker sends these calls here ---- */

__typeof__(workers_submit) __wrap_workers_submit;
__typeof__(work_cancel) __wrap_work_cancel;

bool __wrap_workers_submit(struct workers *workers, const char *kind, struct bytes input,
                           struct work *work, struct error *err)
{
    (void)workers;
    (void)err;
    enum actor actor = act_as(ACTOR_CHECKER);
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    const char *folder = json_string_value(json_object_get(order, "folder"));
    CHECK(folder, "the order for a %s names no folder", kind);
    EACH_TOPIC(topic) {
        if (topic->id != strtoull(strrchr(folder, '/') + 1, NULL, 10))
            continue;
        CHECK(topic->may_rebuild, "the index of %s needs a rebuild, though nothing harmed it",
              topic->name);
        pool.rebuilds[topic - model.topics] = (struct worker){
            topic, .work = work, .input = mem_copy(input.data, input.size), AREA_REBUILD};
    }
    json_decref(order);
    act_as(actor);
    return true;
}

void __wrap_work_cancel(struct work *work)
{
    for (size_t i = 0; i < TOPICS_MAX; i++)
        if (pool.rebuilds[i].work == work)
            pool.rebuilds[i].work = NULL;
    if (pool.running && pool.running->work == work)
        pool.running->work = NULL;
}

bool workers_run_rebuild(void)
{
    struct worker *wanted = pool.rebuilds;
    while (wanted < pool.rebuilds + TOPICS_MAX && !wanted->work)
        wanted++;
    if (pool.is_rebuilding || wanted == pool.rebuilds + TOPICS_MAX)
        return false;
    struct worker worker = *wanted;
    wanted->work = NULL;
    note("a worker rebuilds the index of %s", worker.topic->name);
    struct error err = {0};
    pool.is_rebuilding = true;
    if (one_in(2))
        machine_arm_at_sync(FAULT_KILL, AREA_INDEX, 5);
    bool ok = run_process(&worker, job_reindex, &err);
    pool.is_rebuilding = false;
    if (!worker.work)
        return true;
    if (ok) {
        reach(STEP_REBUILD);
        worker.work->output(worker.work, buffer_bytes(&worker.answer));
    } else {
        machine_judge(&err);
        worker.work->error = err;
    }
    AS_NODE(worker.work->done(worker.work));
    return true;
}

/* ---- A worker's calls to the node, likewise ---- */

struct question {
    struct table_request request;
    char *text;
    bool is_done;
};

static void on_answer(struct table_request *request)
{
    CONTAINER_OF(request, struct question, request)->is_done = true;
}

static bool load_table(json_t **out, struct error *err)
{
    const struct topic *topic = catalog_find_id(node.catalog, pool.running->topic->id);
    if (!topic)
        return error_set(err, ERROR_CONFLICT, "the table has gone");
    struct metadata *metadata = NULL;
    MUST(metadata_load(checker_store(), topic->metadata_location, &metadata, err), *err);
    *out = json_pack("{s:s, s:O}", "metadata-location", topic->metadata_location, "metadata",
                     metadata_json(metadata));
    metadata_free(metadata);
    topic_release(topic);
    return true;
}

static bool post(const char *path, const json_t *body, json_t **out, struct error *err)
{
    uint64_t id = pool.running->topic->id;
    bool is_rewrite = strstr(path, "/rewrites");
    struct question *question = mem_alloc(sizeof *question); /* It may outlive the worker. */
    *question = (struct question){{.done = on_answer}, json_dumps(body, JSON_COMPACT)};
    struct table_request *request = &question->request;
    note("the worker posts to %s", path);
    machine.activity = AREA_COUNT;
    if (is_rewrite)
        AS_NODE(tables_rewrite(node.tables, id, json_string_value(json_object_get(body, "uri")),
                               request));
    else
        AS_NODE(tables_tidy(node.tables, node.catalog, id, bytes_of(question->text), request));
    if (!machine.is_calm && machine.faults & 1U << FAULT_KILL && one_in(20)) {
        machine.trouble_count++;
        if (one_in(2))
            longjmp(*machine.worker_end, 1);
        machine.activity = pool.running->activity;
        return error_set(err, ERROR_UNAVAILABLE, "the connection broke");
    }
    node_await(&question->is_done, "a worker's commit");
    machine.activity = pool.running->activity;
    *err = request->error;
    TRY(err->code == ERROR_NONE);
    if (is_rewrite) {
        *out = json_loads(buffer_string(&request->rows), 0, NULL);
        CHECK(json_is_array(json_object_get(*out, "unused")), "a rewrite's answer is malformed");
        reach(STEP_COMPACTION);
        if (json_integer_value(json_object_get(*out, "carried_deletes")) > 0)
            reach(STEP_CARRIED_DELETES);
    }
    return true;
}

__typeof__(client_call) __wrap_client_call;

bool __wrap_client_call(struct client *client, const char *method, const char *path,
                        const json_t *body, json_t **out, struct error *err)
{
    (void)client;
    enum actor actor = act_as(ACTOR_CHECKER);
    bool ok = strcmp(method, "GET") == 0 ? load_table(out, err) : post(path, body, out, err);
    act_as(actor);
    return ok;
}

/* ---- Maintenance ---- */

static void count_work(enum upkeep_task task, struct buffer *answer)
{
    note("  %s", buffer_string(answer));
    if (strstr(buffer_string(answer), "\"snapshots\""))
        reach(STEP_EXPIRY);
    if (strstr(buffer_string(answer), "\"manifests\""))
        reach(STEP_REGROUP);
    if (strstr(buffer_string(answer), "\"deleted_files\""))
        reach(task == UPKEEP_ORPHANS ? STEP_ORPHANS : STEP_DELETION);
}

void workers_run_task(struct model_topic *topic, enum upkeep_task task)
{
    if (topic->state != TOPIC_LIVE)
        return;
    const struct topic *stored = catalog_find_id(node.catalog, topic->id);
    json_t *input = json_pack(
        "{s:s, s:s, s:I, s:s, s:s, s:s, s:s, s:O, s:o, s:I, s:b}", "task", upkeep_task_names[task],
        "topic", stored->name, "id", (json_int_t)stored->id, "namespace", stored->namespace_name,
        "table", stored->table_name, "folder", stored->own_folder, "metadata",
        stored->metadata_location, "settings", stored->explicit_settings, "defaults",
        catalog_policy_defaults(node.catalog, stored), "lease_ms", (json_int_t)LEASE_MS, "forced",
        task == UPKEEP_MANIFESTS || !one_in(4));
    struct worker worker = {topic, .input = json_dumps(input, JSON_COMPACT),
                            task < UPKEEP_EXPIRY ? AREA_COMPACTION : AREA_EXPIRY};
    json_decref(input);
    topic_release(stored);
    note("a worker runs %s on %s", upkeep_task_names[task], topic->name);
    struct error err;
    if (run_process(&worker, job_upkeep, &err))
        count_work(task, &worker.answer);
    else if (topic->state == TOPIC_LIVE)
        machine_judge(&err);
    buffer_free(&worker.answer);
    free(worker.input);
    if (task >= UPKEEP_EXPIRY)
        check_table_history(topic);
}
