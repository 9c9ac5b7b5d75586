/* A node's life: it serves, and after a signal stops its parts from the top down. */
#include "node/node.h"

#include <stdlib.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/log.h"
#include "http/server.h"
#include "http/vitals.h"
#include "jobs/replay/replay.h"
#include "kafka/server.h"
#include "node/parts.h"
#include "node/process.h"
#include "pg/server.h"
#include "scheduler/scheduler.h"
#include "slices/slices.h"
#include "storage/store.h"
#include "stream/stream.h"
#include "table/tables.h"

enum {
    TICK_MS = 100,
    /* Wrappers such as timeout(1) send one signal twice; a person takes longer. */
    SAME_SIGNAL_MS = 1000,
    LAST_PUBLISHING_MS = 5000,
};

enum node_state {
    NODE_SERVING,
    NODE_LEAVING, /* the `stopping` hook runs */
    NODE_CLOSING_PORTS,
    NODE_COMMITTING,
    NODE_PUBLISHING,
    NODE_CLOSING_JOURNAL,
};

static const int stop_signals[] = {SIGTERM, SIGINT};

struct node {
    uv_loop_t loop;
    struct parts parts;
    struct node_hooks hooks;
    struct node_addresses addresses;
    enum node_state state;
    uv_timer_t ticker;
    uv_signal_t signals[ARRAY_COUNT(stop_signals)];
    uint64_t signalled_ms;
    uint64_t committed_ms;
    struct call leaving;
    int open_ports;
    struct table_request commit;
    struct stream_request close_journal;
};

static void on_journal_closed(struct stream_request *request)
{
    struct node *node = CONTAINER_OF(request, struct node, close_journal);
    uv_stop(&node->loop);
}

static void close_journal_once_published(struct node *node)
{
    if (scheduler_has_last_work(node->parts.scheduler) &&
        uv_now(&node->loop) - node->committed_ms < LAST_PUBLISHING_MS)
        return;
    scheduler_stop(node->parts.scheduler);
    node->state = NODE_CLOSING_JOURNAL;
    node->close_journal.done = on_journal_closed;
    stream_stop(node->parts.stream, &node->close_journal);
}

static void on_committed(struct table_request *request)
{
    struct node *node = CONTAINER_OF(request, struct node, commit);
    node->state = NODE_PUBLISHING;
    node->committed_ms = uv_now(&node->loop);
    close_journal_once_published(node);
}

static void audit_own(struct node *node, const char *action)
{
    audit_record(node->parts.audit,
                 &(struct audit_event){.door = "node", .action = action, .detail = TARN_VERSION});
}

static void on_audited(void *context)
{
    struct node *node = context;
    node->state = NODE_COMMITTING;
    node->commit.done = on_committed;
    tables_stop(node->parts.tables, &node->commit);
}

static void on_port_closed(void *context)
{
    struct node *node = context;
    if (--node->open_ports > 0)
        return;
    audit_own(node, "stop");
    audit_stop(node->parts.audit, on_audited, node);
}

static void close_ports(struct call *call)
{
    struct node *node = CONTAINER_OF(call, struct node, leaving);
    node->state = NODE_CLOSING_PORTS;
    node->open_ports = 2;
    scheduler_wind_down(node->parts.scheduler);
    replay_stop(node->parts.replay);
    slices_stop(node->parts.slices);
    pg_server_close(node->parts.pg);
    node->parts.pg = NULL;
    kafka_server_stop(node->parts.kafka, on_port_closed, node);
    http_server_stop(node->parts.http, on_port_closed, node);
}

static void run_stopping_hook(struct call *call)
{
    struct node *node = CONTAINER_OF(call, struct node, leaving);
    if (node->hooks.stopping)
        node->hooks.stopping(node->hooks.context);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct node *node = handle->data;
    if (node->state == NODE_SERVING) {
        log_info("stopping on %s: committing every table", number == SIGINT ? "SIGINT" : "SIGTERM");
        node->state = NODE_LEAVING;
        storage_hurry(&node->parts.storage);
        node->signalled_ms = uv_now(&node->loop);
        runtime_call(&node->parts.runtime, &node->leaving, run_stopping_hook, close_ports);
    } else if (uv_now(&node->loop) - node->signalled_ms >= SAME_SIGNAL_MS) {
        log_warn("stopping at once on a second signal; the next start commits what is left");
        _exit(EXIT_FAILURE);
    }
}

static void on_tick(uv_timer_t *ticker)
{
    struct node *node = CONTAINER_OF(ticker, struct node, ticker);
    if (!node->parts.folder.is_shut && auth_is_required(node->parts.auth))
        data_folder_shut(&node->parts.folder, store_root(node->parts.storage.store));
    store_tick(node->parts.storage.store);
    stream_tick(node->parts.stream);
    replay_tick(node->parts.replay);
    slices_tick(node->parts.slices);
    audit_tick(node->parts.audit);
    scheduler_tick(node->parts.scheduler);
    vitals_tick(node->parts.vitals);
    if (node->state == NODE_PUBLISHING)
        close_journal_once_published(node);
    else if (node->state != NODE_CLOSING_JOURNAL)
        tables_tick(node->parts.tables);
}

static void announce(struct node *node)
{
    const struct parts *parts = &node->parts;
    node->addresses = (struct node_addresses){
        .kafka = parts->kafka_address,
        .http = parts->http_url,
        .local = parts->local_url,
        .token = parts->worker_token,
        .has_users = auth_is_required(parts->auth),
        .has_tls = parts->certificate.identity,
        .ca_file = certificate_ca_file(&parts->certificate),
        .data = parts->folder.path,
    };
    log_info("tarn " TARN_VERSION " is ready: kafka %s, http %s, data %s", node->addresses.kafka,
             node->addresses.http, node->addresses.data);
    if (node->hooks.ready)
        node->hooks.ready(node->hooks.context, &node->addresses);
}

static bool serve(struct node *node, struct error *err)
{
    uv_timer_start(&node->ticker, on_tick, TICK_MS, TICK_MS);
    audit_own(node, "start");
    announce(node);
    uv_run(&node->loop, UV_RUN_DEFAULT);
    if (node->close_journal.error.code != ERROR_NONE)
        log_error(&node->close_journal.error, "the next start will replay more of the journal");
    if (node->commit.error.code == ERROR_NONE)
        return true;
    *err = node->commit.error;
    error_wrap(err, "not every table was committed");
    return error_hint(err, "Nothing is lost: the next start commits it from the journal.");
}

/* Closing libuv's handle restores the default action, and a repeated signal would then end the
 * process with the wrong status. */
static void close_handles(struct node *node)
{
    uv_close((uv_handle_t *)&node->ticker, NULL);
    for (size_t i = 0; i < ARRAY_COUNT(stop_signals); i++) {
        uv_close((uv_handle_t *)&node->signals[i], NULL);
        signal(stop_signals[i], SIG_IGN);
    }
}

bool node_run(const struct node_config *config, const struct node_hooks *hooks, struct error *err)
{
    process_prepare();
    log_configure(config->log);
    struct node node = {.hooks = hooks ? *hooks : (struct node_hooks){0}};
    int status = uv_loop_init(&node.loop);
    if (status != 0)
        return error_errno(err, -status, "cannot start the event loop");
    uv_timer_init(&node.loop, &node.ticker);
    /* A signal that comes during recovery waits for the loop, and then stops the node as usual. */
    for (size_t i = 0; i < ARRAY_COUNT(stop_signals); i++) {
        uv_signal_init(&node.loop, &node.signals[i]);
        node.signals[i].data = &node;
        uv_signal_start(&node.signals[i], on_signal, stop_signals[i]);
    }
    bool ok = parts_open(&node.parts, &node.loop, config, err) && serve(&node, err);
    close_handles(&node);
    parts_close(&node.parts, &node.loop);
    uv_loop_close(&node.loop);
    if (ok)
        log_info("stopped");
    return ok;
}
