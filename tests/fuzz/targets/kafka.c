/* Kafka's requests, to a real port on loopback. Behind it are the catalog, the stream and the table
 * writers, on a simulated machine. No job runs, so no setting can make it connect anywhere. */
#include <stdlib.h>
#include <unistd.h>

#include "auth/users.h"
#include "catalog/catalog.h"
#include "kafka/port.h"
#include "metastore/metastore.h"
#include "slices/slices.h"
#include "stream/stream.h"
#include "table/tables.h"
#include "targets/disk.h"
#include "targets/loopback.h"

/* In a request it stands for the end of the last member id that the node gave to the client "wire".
 */
#define MEMBER_MARK "MMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMM"
#define MEMBER_PREFIX "wire-"

enum { REQUESTS_MAX = 16, MEMBER_BYTES = sizeof MEMBER_MARK - 1 };

static struct node {
    uv_loop_t loop;
    struct disk disk;
    struct metastore *metastore;
    struct catalog *catalog;
    struct auth *auth;
    struct audit *audit;
    struct stream *stream;
    struct tables *tables;
    struct slices *slices;
    struct kafka_server *kafka;
    uint64_t fresh_call_count;
    bool has_user;
    bool is_stopped;
} node;

static void settle(void)
{
    for (bool is_busy = true; is_busy;) {
        uv_run(&node.loop, UV_RUN_NOWAIT);
        is_busy = sim_step(node.disk.sim) || uv_is_active((uv_handle_t *)&node.kafka->turn);
        sim_run(node.disk.sim);
    }
}

static void pass_time(int64_t ms)
{
    sim_advance(node.disk.sim, ms);
    coordinator_tick(&node.kafka->coordinator);
    rosters_tick(&node.kafka->rosters);
    crews_tick(&node.kafka->crews);
    stream_tick(node.stream);
    tables_tick(node.tables);
    settle();
}

static void on_created(struct table_request *request)
{
    fuzz_require_ok(request->error.code == ERROR_NONE, &request->error);
}

static void on_journal_failed(void *context, const struct error *err)
{
    (void)context;
    fuzz_require_ok(false, err);
}

static void open_node(bool has_user)
{
    node = (struct node){.disk = disk_open(), .has_user = has_user};
    const struct runtime *runtime = sim_runtime(node.disk.sim);
    struct store *store = node.disk.store;
    struct catalog_options catalog = {.node_id = 1, .partition_count = 1};
    struct stream_options stream = {.folder = "/journal",
                                    .reserve_bytes = 64 << 10,
                                    .segment_bytes = 64 << 10,
                                    .cache_bytes = 64 << 10,
                                    .failed = on_journal_failed};
    struct tables_options tables = {
        .index_folder = "/index", .memory_bytes = 8 << 20, .live_budget_bytes = 1 << 20};
    struct workers_options workers = {
        .program = "/bin/false", .node_url = "", .store_root = "", .scratch_folder = "/scratch"};
    struct kafka_options kafka = {.host = "127.0.0.1", .advertised_host = "127.0.0.1"};
    struct error err;
    uv_loop_init(&node.loop);
    fuzz_require_ok(metastore_open_sqlite(node.disk.io, "/metastore.db", &node.metastore, &err) &&
                        catalog_open(node.metastore, store, &catalog, &node.catalog, &err) &&
                        stream_open(runtime, node.catalog, &stream, &node.stream, &err) &&
                        slices_open(&node.loop, runtime, node.catalog, node.stream, &workers,
                                    &node.slices, &err),
                    &err);
    node.tables = tables_open(runtime, node.catalog, node.stream, store, &tables);
    fuzz_require_ok(auth_open(runtime, catalog_facts(node.catalog), &node.auth, &err) &&
                        (!has_user || users_add(node.auth, "ann", "a password", &err)),
                    &err);
    kafka.auth = node.auth;
    kafka.audit = node.audit = silent_audit(node.auth, node.disk.io);
    fuzz_require_ok(kafka_server_open(&node.loop, runtime, node.catalog, node.stream, node.tables,
                                      node.slices, &kafka, &node.kafka, &err),
                    &err);
    struct table_request created = {.done = on_created};
    tables_create(node.tables, "t", 2, NULL, &created);
    settle();
    node.fresh_call_count = sim_call_count(node.disk.sim);
}

static void on_stopped(void *context)
{
    (void)context;
    node.is_stopped = true;
}

static void close_node(void)
{
    kafka_server_stop(node.kafka, on_stopped, NULL);
    while (!node.is_stopped)
        settle();
    slices_stop(node.slices);
    uv_run(&node.loop, UV_RUN_DEFAULT);
    sim_run(node.disk.sim);
    kafka_server_close(node.kafka);
    tables_close(node.tables);
    stream_close(node.stream);
    slices_close(node.slices);
    audit_close(node.audit);
    auth_close(node.auth);
    catalog_close(node.catalog);
    node.metastore->close(node.metastore);
    disk_close(&node.disk);
    fuzz_require(uv_loop_close(&node.loop) == 0);
    node.kafka = NULL;
}

static bool node_has_changed(void)
{
    return sim_call_count(node.disk.sim) != node.fresh_call_count ||
           node.kafka->coordinator.groups.count > 0 || node.kafka->crews.by_name.count > 0;
}

/* Whether an answer came. */
static bool exchange(int client, struct bytes request, char member[MEMBER_BYTES])
{
    uint8_t *mark = memmem(request.data, request.size, MEMBER_MARK, MEMBER_BYTES);
    if (mark)
        memcpy(mark, member, MEMBER_BYTES);
    uint8_t prefix[4];
    store_be32(prefix, (uint32_t)request.size);
    loopback_send(client, bytes_make(prefix, sizeof prefix), request);
    settle();
    if (node_has_changed())
        pass_time(400);
    struct bytes answer = loopback_receive(client);
    size_t skipped = strlen(MEMBER_PREFIX);
    const uint8_t *given = memmem(answer.data, answer.size, MEMBER_PREFIX, skipped);
    if (given && given + skipped + MEMBER_BYTES <= answer.data + answer.size)
        memcpy(member, given + skipped, MEMBER_BYTES);
    return answer.size > 0;
}

/* Each part is a request, without its size. The node has a topic "t" with two partitions, and is
 * made anew after an input that has changed it. */
static bool run_session(struct fuzz_input *input, bool has_user)
{
    if (node.kafka && node.has_user != has_user)
        close_node();
    if (!node.kafka)
        open_node(has_user);
    int client = loopback_connect(kafka_server_port(node.kafka));
    settle();
    char member[MEMBER_BYTES] = {0};
    bool is_answered = true;
    for (int i = 0; is_answered && !input->is_used_up && i < REQUESTS_MAX; i++)
        is_answered = exchange(client, fuzz_bytes(input), member);
    close(client);
    settle();
    if (node_has_changed()) {
        pass_time(60000);
        close_node();
    } else if (has_user) {
        sim_advance(node.disk.sim, 3600000); /* so that no wrong password delays the next input */
    }
    return is_answered;
}

static bool run_open(struct fuzz_input *input)
{
    return run_session(input, false);
}

static bool run_with_user(struct fuzz_input *input)
{
    return run_session(input, true);
}

FUZZ_TARGET(kafka, run_open, NULL)
FUZZ_TARGET(kafka_login, run_with_user, NULL)
