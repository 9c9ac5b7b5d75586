#include "node/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/audit.h"
#include "auth/secrets.h"
#include "base/log.h"
#include "base/threads.h"
#include "catalog/room.h"
#include "catalog/views.h"
#include "cdc/captures.h"
#include "client/client.h"
#include "erasure/erasures.h"
#include "flows/flows.h"
#include "http/server.h"
#include "http/vitals.h"
#include "jobs/publish/schedule.h"
#include "jobs/replay/replay.h"
#include "jobs/upkeep/schedule.h"
#include "kafka/server.h"
#include "mirror/mirrors.h"
#include "node/admin.h"
#include "node/exposure.h"
#include "pg/server.h"
#include "registry/registry.h"
#include "slices/slices.h"
#include "storage/cache/cache.h"
#include "storage/store.h"
#include "stream/stream.h"
#include "table/tables.h"
#include "workers/workers.h"

enum {
    NODE_ID = 1,
    AUTO_THREADS_MAX = 16,
    AUTO_JOBS_PERCENT = 25, /* of all cores */
    AUTO_CACHE_BYTES_MAX = 8 << 20,
};

/* More than any disk, and still safe to add to. */
static const uint64_t NO_BUDGET_BYTES = 1ULL << 60;

static size_t journal_cache_bytes(const struct node_config *config)
{
    if (config->journal_cache_bytes)
        return (size_t)config->journal_cache_bytes;
    size_t share = (size_t)config->memory_bytes / 8;
    return share < AUTO_CACHE_BYTES_MAX ? share : AUTO_CACHE_BYTES_MAX;
}

/* An eighth of the budget is left for connections, metadata and the program itself. */
static size_t table_memory_bytes(const struct node_config *config)
{
    return (size_t)(config->memory_bytes - config->memory_bytes / 8) - journal_cache_bytes(config);
}

static unsigned thread_count(const struct node_config *config)
{
    unsigned cores = uv_available_parallelism();
    if (config->threads)
        return (unsigned)config->threads;
    return cores < AUTO_THREADS_MAX ? cores : AUTO_THREADS_MAX;
}

/* Workers go past TLS, so that they depend on neither the certificate's names nor its dates. */
static void name_local_url(struct parts *parts)
{
    uint8_t uuid[UUID_BYTES];
    char name[UUID_TEXT_BYTES];
    io_uuid(io_system(), uuid);
    uuid_format(uuid, name);
    bool is_plain = !parts->certificate.identity;
    snprintf(parts->local_url, sizeof parts->local_url, "%s%s",
             is_plain ? "" : CLIENT_UNIX_SCHEME "tarn-", is_plain ? parts->http_url : name);
}

static bool reserve_ports(struct parts *parts, const struct node_config *config, struct error *err)
{
    TRY(endpoint_reserve(&config->kafka, "--kafka", &parts->kafka_port, err));
    TRY(endpoint_reserve(&config->http, "--http", &parts->http_port, err));
    TRY(!*config->pg.host || endpoint_reserve(&config->pg, "--pg", &parts->pg_port, err));
    char http_address[ENDPOINT_TEXT_BYTES];
    certificate_address(&parts->certificate, &parts->kafka_port, config, parts->kafka_address);
    certificate_address(&parts->certificate, &parts->http_port, config, http_address);
    snprintf(parts->http_url, sizeof parts->http_url, "%s://%s",
             parts->certificate.identity ? "https" : "http", http_address);
    name_local_url(parts);
    if (strcmp(parts->kafka_address, http_address) != 0)
        return true;
    error_set(err, ERROR_INVALID, "--kafka and --http are both %s", http_address);
    return error_hint(err, "Give each its own port.");
}

static bool open_catalog(struct parts *parts, const struct node_config *config, struct error *err)
{
    const struct data_folder *folder = &parts->folder;
    struct catalog_options options = {.node_id = NODE_ID,
                                      .partition_count = (int32_t)config->partition_count,
                                      .node_defaults = config->table_defaults};
    store_watch(parts->storage.store, &parts->runtime);
    TRY(catalog_open(folder->metastore, parts->storage.store, &options, &parts->catalog, err));
    catalog_set_room(parts->catalog, (size_t)config->topics_max, (size_t)config->partitions_max);
    return true;
}

static bool open_auth(struct parts *parts, const struct node_config *config, struct error *err)
{
    TRY(auth_open(&parts->runtime, catalog_facts(parts->catalog), &parts->auth, err));
    auth_worker_token(parts->auth, &PRINCIPAL_OF_NODE, parts->worker_token);
    return admin_create_first(parts->auth, config, err) &&
           exposure_check(&parts->kafka_port, "--kafka", parts->auth, config, err) &&
           exposure_check(&parts->http_port, "--http", parts->auth, config, err) &&
           (!*config->pg.host || exposure_check(&parts->pg_port, "--pg", parts->auth, config, err));
}

static bool open_secrets(struct parts *parts, const struct node_config *config, struct error *err)
{
    char *inside = mem_printf("%s/secrets.key", parts->folder.path);
    const char *path = config->secrets_key_file ? config->secrets_key_file : inside;
    bool ok = secrets_open(parts->runtime.io, path, &parts->secrets, err);
    free(inside);
    return ok;
}

static bool open_registry(struct parts *parts, const struct node_config *config, struct error *err)
{
    return registry_open(catalog_facts(parts->catalog), &config->registry, &parts->registry, err);
}

/* What the disk holds is now unknown, and only recovery can tell. So this is a crash on purpose. */
static void on_journal_failed(void *context, const struct error *err)
{
    (void)context;
    log_error(err, "stopping, because the journal failed; a restart recovers all that was "
                   "acknowledged");
    _exit(EXIT_FAILURE);
}

static bool open_stream(struct parts *parts, const struct node_config *config, struct error *err)
{
    struct stream_options options = {
        .folder = parts->folder.journal,
        .hot_bytes =
            config->journal_hot_bytes ? (uint64_t)config->journal_hot_bytes : NO_BUDGET_BYTES,
        .reserve_bytes = (uint64_t)config->journal_reserve_bytes,
        .segment_bytes = (uint64_t)config->journal_segment_bytes,
        .cache_bytes = journal_cache_bytes(config),
        .store = parts->storage.store,
        .backlog_bytes = config->journal_backlog_bytes ? (uint64_t)config->journal_backlog_bytes
                                                       : NO_BUDGET_BYTES,
        .failed = on_journal_failed,
    };
    return stream_open(&parts->runtime, parts->catalog, &options, &parts->stream, err);
}

static void open_tables(struct parts *parts, const struct node_config *config)
{
    struct tables_options options = {
        .index_folder = parts->folder.index,
        .workers = parts->rebuilders,
        .registry = parts->registry,
        .memory_bytes = table_memory_bytes(config),
        .live_lease_ms = config->live_lease_ms,
        .drop_retention_ms = config->drop_retention_ms,
        .live_budget_bytes = (uint64_t)config->live_budget_bytes,
    };
    parts->tables =
        tables_open(&parts->runtime, parts->catalog, parts->stream, parts->storage.store, &options);
    parts->audit = audit_open(&(struct audit_options){parts->auth, parts->catalog, parts->stream,
                                                      parts->tables, parts->runtime.io,
                                                      config->audit_ttl_ms, config->always_audits});
}

static struct workers_options worker_options(const struct parts *parts,
                                             const struct node_config *config)
{
    return (struct workers_options){
        .node_url = parts->local_url,
        .token = parts->worker_token,
        .store_root = store_root(parts->storage.store),
        .store_claim = parts->storage.claim,
        .s3_settings = parts->storage.s3_settings,
        .s3_folder = parts->storage.s3_folder,
        .cache_descriptor = parts->storage.cache ? cache_descriptor(parts->storage.cache) : 0,
        .storage_roots = config->storage_roots,
        .scratch_folder = parts->folder.scratch,
        .count_max = (unsigned)config->worker_count,
        .queue_max = (unsigned)config->worker_queue,
        .memory_bytes = (size_t)config->worker_memory_bytes,
        .time_limit_ms = config->worker_time_limit_ms,
        .idle_ms = config->worker_idle_ms,
    };
}

static void enrol(struct parts *parts, struct workers_options *options, const char *name)
{
    options->roll = &parts->background;
    options->name = name;
}

static bool open_workers(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                         struct error *err)
{
    struct workers_options options = worker_options(parts, config);
    options.token = NULL; /* These work for users, through auth_submit. */
    TRY(workers_open(loop, parts->runtime.io, &options, &parts->workers, err));
    options.token = parts->worker_token;

    enum { REBUILDERS_MAX = 4 };
    /* Indexes are rebuilt in a pool of their own: every other worker may be waiting for the very
     * table that needs one, and a rebuild takes as long as its table is large. */
    char *scratch = mem_printf("%s/rebuild", parts->folder.scratch);
    options.scratch_folder = scratch;
    enrol(parts, &options, "index");
    options.count_max = REBUILDERS_MAX;
    options.queue_max = (unsigned)config->topics_max;
    options.time_limit_ms = INT64_MAX;
    options.idle_ms = 0;
    bool ok = workers_open(loop, parts->runtime.io, &options, &parts->rebuilders, err);
    free(scratch);
    return ok;
}

/* In a pool of its own, so that consumers and queries never wait for one another. */
static bool open_replay(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                        struct error *err)
{
    struct replay_options options = {worker_options(parts, config),
                                     (uint64_t)config->replay_cache_bytes};
    char *scratch = mem_printf("%s/replay", parts->folder.scratch);
    options.workers.scratch_folder = scratch;
    enrol(parts, &options.workers, "replay");
    options.workers.count_max = (unsigned)config->replay_worker_count;
    bool ok = replay_open(loop, &parts->runtime, parts->catalog, parts->stream, &options,
                          &parts->replay, err);
    free(scratch);
    return ok;
}

/* Likewise, so that a consumer of a view waits for neither. */
static bool open_slices(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                        struct error *err)
{
    struct workers_options options = worker_options(parts, config);
    char *scratch = mem_printf("%s/slices", parts->folder.scratch);
    options.scratch_folder = scratch;
    enrol(parts, &options, "views");
    options.count_max = (unsigned)config->replay_worker_count;
    options.queue_max = CATALOG_VIEWS_MAX;
    bool ok = slices_open(loop, &parts->runtime, parts->catalog, parts->stream, &options,
                          &parts->slices, err);
    free(scratch);
    return ok;
}

static bool open_scheduler(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                           struct error *err)
{
    static const struct job_kind *const kinds[] = {
        &upkeep_kind, &publish_kind, &mirror_kind, &capture_kind, &flow_kind, &erasure_kind, NULL};
    int64_t percent = config->job_cpu_percent
                          ? config->job_cpu_percent
                          : (int64_t)uv_available_parallelism() * AUTO_JOBS_PERCENT;
    struct scheduler_options options = {
        .kinds = kinds,
        .services = {&parts->runtime, parts->catalog, parts->tables, config->live_lease_ms,
                     config->catalogs, parts->stream, parts->auth, parts->secrets,
                     parts->folder.path},
        .workers = worker_options(parts, config),
        .cores = (double)percent / 100,
    };
    char *scratch = mem_printf("%s/jobs", parts->folder.scratch);
    options.workers.scratch_folder = scratch;
    enrol(parts, &options.workers, "jobs");
    options.workers.count_max = (unsigned)config->job_count;
    options.workers.time_limit_ms = INT64_MAX;
    bool ok = scheduler_open(loop, &options, &parts->scheduler, err);
    free(scratch);
    return ok;
}

static void write_metrics(void *context, struct buffer *out)
{
    const struct parts *parts = context;
    kafka_server_metrics(parts->kafka, out);
    audit_metrics(parts->audit, out);
    certificate_metrics(&parts->certificate, out);
    if (parts->pg)
        pg_server_metrics(parts->pg, out);
    threads_metrics(parts->threads, out);
    workers_roll_metrics(&parts->background, out);
    replay_metrics(parts->replay, out);
    slices_metrics(parts->slices, out);
    if (parts->storage.s3)
        s3_metrics(parts->storage.s3, out);
    if (parts->storage.cache)
        cache_write_metrics(parts->storage.cache, out);
}

static bool open_http(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                      struct error *err)
{
    TRY(access_open(parts->storage.store, parts->storage.s3, &config->access, &parts->access, err));
    parts->vitals = vitals_new(parts->runtime.io, parts->catalog, parts->stream, parts->tables);
    struct http_services services = {
        .runtime = &parts->runtime,
        .catalog = parts->catalog,
        .store = parts->storage.store,
        .access = parts->access,
        .auth = parts->auth,
        .audit = parts->audit,
        .stream = parts->stream,
        .tables = parts->tables,
        .workers = parts->workers,
        .scheduler = parts->scheduler,
        .registry = parts->registry,
        .identity = parts->certificate.identity,
        .local_socket = parts->local_url + strlen(CLIENT_UNIX_SCHEME),
        .vitals = parts->vitals,
        .pg_port = parts->pg_port.bound.port,
        .kafka = &parts->kafka_facts,
        .catalogs = config->catalogs,
        .login_lifetime_ms = config->login_lifetime_ms,
        .limits = {config->http_connections_max, config->http_idle_ms, config->transfer_ms,
                   config->http_body_bytes_max},
        .quotas = &parts->quotas,
        .data_folder = parts->folder.path,
        .storage_roots = config->storage_roots,
        .metrics = write_metrics,
        .metrics_context = parts,
    };
    const struct endpoint *bound = &parts->http_port.bound;
    return http_server_open(loop, bound->host, bound->port, &services, &parts->http, err);
}

static void choose_advertised(const struct parts *parts, const struct node_config *config,
                              char host[HOST_BYTES])
{
    memcpy(host, config->kafka.host, HOST_BYTES);
    /* No client can connect to "all addresses". */
    if (parts->kafka_port.reach == REACH_ALL_NETWORKS)
        (void)gethostname(host, HOST_BYTES - 1);
    certificate_mend_host(&parts->certificate, host);
    if (strcmp(host, config->kafka.host) != 0)
        log_info("Kafka clients are told to connect to \"%s\"; --advertise changes that", host);
}

static bool open_kafka(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                       struct error *err)
{
    struct endpoint advertised = config->advertise;
    if (!*advertised.host)
        choose_advertised(parts, config, advertised.host);
    else if (!certificate_covers(&parts->certificate, advertised.host))
        log_warn("the certificate does not name \"%s\", which --advertise gives, so Kafka clients "
                 "that check names will refuse the node",
                 advertised.host);
    struct kafka_options options = {
        .auth = parts->auth,
        .audit = parts->audit,
        .identity = parts->certificate.identity,
        .host = parts->kafka_port.bound.host,
        .port = parts->kafka_port.bound.port,
        .advertised_host = advertised.host,
        .advertised_port = advertised.port,
        .partition_count = (int32_t)config->partition_count,
        .crew_session_ms = config->crew_session_ms,
        .limits = {config->kafka_connections_max, config->kafka_idle_ms, config->transfer_ms},
        .quotas = &parts->quotas,
        .never_creates = !config->auto_create,
        .first_rebalance_delay_ms = config->rebalance_delay_ms ? config->rebalance_delay_ms : 1,
    };
    return kafka_server_open(loop, &parts->runtime, parts->catalog, parts->stream, parts->tables,
                             parts->slices, &options, &parts->kafka, err);
}

static bool open_pg(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                    struct error *err)
{
    struct pg_options options = {
        .runtime = &parts->runtime,
        .auth = parts->auth,
        .audit = parts->audit,
        .workers = parts->workers,
        .identity = parts->certificate.identity,
        .quotas = &parts->quotas,
        .host = parts->pg_port.bound.host,
        .connections_max = (size_t)config->pg_connections,
        .port = parts->pg_port.bound.port,
    };
    return !*config->pg.host || pg_server_open(loop, &options, &parts->pg, err);
}

bool parts_open(struct parts *parts, uv_loop_t *loop, const struct node_config *config,
                struct error *err)
{
    parts->quotas = (struct quotas){.rates = {[RATE_REQUESTS] = config->request_rate,
                                              [RATE_WRITE] = config->write_rate,
                                              [RATE_READ] = config->read_rate}};
    bool ok = certificate_open(&parts->certificate, loop, &parts->runtime, config, err) &&
              data_folder_open(io_system(), config->data, &parts->folder, err) &&
              reserve_ports(parts, config, err) &&
              threads_start(loop, thread_count(config), &parts->runtime, &parts->threads, err) &&
              storage_open(&parts->storage, config, &parts->folder, err) &&
              open_catalog(parts, config, err) && open_auth(parts, config, err) &&
              open_secrets(parts, config, err) && open_registry(parts, config, err) &&
              open_stream(parts, config, err) && open_workers(parts, loop, config, err) &&
              open_replay(parts, loop, config, err) && open_slices(parts, loop, config, err);
    if (ok)
        open_tables(parts, config);
    ok = ok && open_scheduler(parts, loop, config, err) && open_http(parts, loop, config, err) &&
         open_pg(parts, loop, config, err) && open_kafka(parts, loop, config, err);
    if (ok)
        parts->kafka_facts = kafka_server_facts(parts->kafka);
    endpoint_release(&parts->kafka_port);
    endpoint_release(&parts->http_port);
    endpoint_release(&parts->pg_port);
    return ok;
}

void parts_close(struct parts *parts, uv_loop_t *loop)
{
    certificate_stop(&parts->certificate);
    pg_server_close(parts->pg);
    scheduler_stop(parts->scheduler);
    workers_close(parts->workers);
    workers_close(parts->rebuilders);
    replay_stop(parts->replay);
    slices_stop(parts->slices);
    http_server_close(parts->http);
    if (parts->threads)
        threads_stop(parts->threads);
    uv_run(loop, UV_RUN_DEFAULT);
    scheduler_close(parts->scheduler);
    if (parts->kafka)
        kafka_server_close(parts->kafka);
    audit_close(parts->audit);
    if (parts->tables)
        tables_close(parts->tables);
    if (parts->stream)
        stream_close(parts->stream);
    quotas_free(&parts->quotas);
    replay_close(parts->replay);
    slices_close(parts->slices);
    secrets_close(parts->secrets);
    vitals_free(parts->vitals);
    access_close(parts->access);
    auth_close(parts->auth);
    registry_close(parts->registry);
    catalog_close(parts->catalog);
    storage_close(&parts->storage);
    data_folder_close(&parts->folder);
    certificate_close(&parts->certificate);
}
