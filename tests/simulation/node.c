#include "node.h"

#include "admin.h"
#include "check_tables.h"
#include "machine.h"
#include "workers.h"
#include "writers.h"

enum { STEPS_MAX = 200000, WAITS_BEFORE_REPAIR = 4, WAITS_MAX = 60 };

struct node node;

static bool tables_are_stopped;

const char *node_store_root(void)
{
    return node.is_apart ? LAKE_FOLDER : DATA_FOLDER "/store";
}

static void on_journal_failed(void *context, const struct error *err)
{
    (void)context;
    act_as(ACTOR_CHECKER);
    machine_judge(err);
    machine_stop(FAULT_KILL);
}

static bool open_parts(struct error *err)
{
    struct node_config config = {.storage = node.is_apart ? LAKE_FOLDER : NULL};
    struct catalog_options catalog = {.node_id = 1, .partition_count = PARTITIONS};
    node.storage = (struct storage){0};
    TRY(data_folder_open(machine.runtime.io, DATA_FOLDER, &node.folder, err) &&
        storage_open(&node.storage, &config, &node.folder, err) &&
        catalog_open(node.folder.metastore, node.storage.store, &catalog, &node.catalog, err));
    struct stream_options stream = {.folder = node.folder.journal,
                                    .hot_bytes = node.hot_bytes,
                                    .reserve_bytes = 16 << 10,
                                    .segment_bytes = node.segment_bytes,
                                    .cache_bytes = 32 << 10,
                                    .store = node.storage.store,
                                    .failed = on_journal_failed};
    return stream_open(&machine.runtime, node.catalog, &stream, &node.stream, err);
}

/* Finding unanswered writes reads the journal through the node, so no fault may strike. */
static void check_recovery(void)
{
    bool was_calm = machine.is_calm;
    uint8_t flipped_bit = machine.flipped_bit;
    machine.is_calm = true;
    machine.flipped_bit = 0;
    admin_recover();
    writers_recover();
    check_recovered_tables();
    machine.is_calm = was_calm;
    machine.flipped_bit = flipped_bit;
}

void node_start(void)
{
    uint64_t trouble_count = machine.trouble_count;
    struct error err;
    bool ok = false;
    machine.activity = AREA_START;
    AS_NODE(ok = open_parts(&err));
    machine.activity = AREA_COUNT;
    if (!ok) {
        CHECK(machine.trouble_count > trouble_count, "the node does not start: %s", err.message);
        machine_judge(&err);
        reach(STEP_FAILED_START);
        if (one_in(2))
            machine_repair();
        machine_stop(FAULT_KILL);
    }
    note("== the node is up");
    check_recovery();
    struct tables_options tables = {.index_folder = node.folder.index,
                                    .memory_bytes = node.memory_bytes,
                                    .live_lease_ms = LEASE_MS,
                                    .live_budget_bytes = 64 << 20};
    tables_are_stopped = false;
    AS_NODE(node.tables = tables_open(&machine.runtime, node.catalog, node.stream,
                                      node.storage.store, &tables));
}

static bool has_stopped;

static void on_tables_stopped(struct table_request *request)
{
    (void)request;
    has_stopped = true;
}

static void on_stream_stopped(struct stream_request *request)
{
    (void)request;
    has_stopped = true;
}

static void close_parts(void)
{
    tables_close(node.tables);
    stream_close(node.stream);
    catalog_close(node.catalog);
    storage_close(&node.storage);
    data_folder_close(&node.folder);
}

void node_stop(void)
{
    note("the node is asked to stop");
    requests_settle();
    struct table_request tables = {.done = on_tables_stopped};
    struct stream_request stream = {.done = on_stream_stopped};
    has_stopped = false;
    AS_NODE(tables_stop(node.tables, &tables));
    node_await(&has_stopped, "the tables' stop");
    tables_are_stopped = true;
    has_stopped = false;
    AS_NODE(stream_stop(node.stream, &stream));
    node_await(&has_stopped, "the stream's stop");
    node_run();
    AS_NODE(close_parts());
    reach(STEP_CLEAN_STOP);
    machine_stop(one_in(2) ? FAULT_KILL : FAULT_POWER);
}

bool node_step(void)
{
    static unsigned step_count;
    CHECK(++step_count < STEPS_MAX, "the node never comes to rest");
    bool has_run = false;
    enum fault_area activity = machine.activity;
    machine.activity = AREA_COUNT;
    AS_NODE(has_run = sim_step(machine.sim));
    heap_forget_failure();
    requests_hear();
    if (has_run)
        check_commits();
    if (!has_run || one_in(8))
        has_run |= workers_run_rebuild();
    machine.activity = activity;
    return has_run;
}

void node_run(void)
{
    while (node_step()) {
    }
}

void node_wait(int64_t ms)
{
    note("%lld ms pass", (long long)ms);
    sim_advance(machine.sim, ms);
    model_see_clock(machine.disk->wall_ms(machine.disk));
    AS_NODE(stream_tick(node.stream));
    if (!tables_are_stopped)
        AS_NODE(tables_tick(node.tables));
}

void node_await(const bool *is_done, const char *what)
{
    for (int waits = 0; !*is_done;) {
        if (node_step() || *is_done)
            continue;
        CHECK(++waits < WAITS_MAX, "%s never ends", what);
        if (waits >= WAITS_BEFORE_REPAIR)
            machine_repair();
        node_wait(waits * 200);
    }
}
