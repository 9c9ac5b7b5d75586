/* The process that a node starts for work that it must not do itself. It is the node's client. */
#include <limits.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/names.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "client/client.h"
#include "erasure/order.h"
#include "flows/work.h"
#include "jobs/adopt/adopt.h"
#include "jobs/cdc/step.h"
#include "jobs/erase/step.h"
#include "jobs/flow/step.h"
#include "jobs/into/into.h"
#include "jobs/job.h"
#include "jobs/mirror/step.h"
#include "jobs/publish/step.h"
#include "jobs/redrive/redrive.h"
#include "jobs/replay/order.h"
#include "jobs/slice/decide.h"
#include "slices/order.h"
#include "sql/arrow/stream.h"
#include "sql/engine.h"
#include "sql/postgres/outline.h"
#include "sql/postgres/work.h"
#include "storage/cache/cache.h"
#include "storage/s3/client.h"
#include "table/redrive.h"
#include "table/reindex.h"
#include "workers/channel.h"

struct worker {
    struct sql_engine engine;
    struct job_site site;
    struct map catalogs; /* outside ones */
    struct map slice_queries;
    struct map outlines;
};

/* Gets the tables of a namespace, or one of those. */
static bool get_listed(struct client *client, const char *warehouse, struct table_name name,
                       json_t **out, struct error *err)
{
    struct buffer path = {0};
    buffer_printf(&path, "/v1/%s/namespaces/", warehouse);
    client_escape(&path, name.namespace);
    buffer_text(&path, "/tables");
    if (name.table) {
        buffer_byte(&path, '/');
        client_escape(&path, name.table);
        buffer_text(&path, "?flat");
    }
    bool ok = client_call(client, "GET", buffer_string(&path), NULL, out, err);
    buffer_free(&path);
    return ok;
}

struct listing {
    struct client *client;
    struct arena *arena;
    struct table_name *names;
    size_t count;
};

/* SQL has one level of namespaces, and splits a name at its dots. Any other table goes by its
 * topic. */
static void add_name(struct listing *listing, struct identifier table)
{
    char topic[NAME_BYTES];
    struct flat_name flat;
    if (strpbrk(table.namespace_name, "." NAMESPACE_SEPARATOR) || strchr(table.name, '.')) {
        names_topic(table, topic);
        names_split(topic, &flat);
        table = (struct identifier){flat.namespace_name, flat.table};
    }
    *ARRAY_PUSH(listing->names, listing->count) =
        (struct table_name){arena_strdup(listing->arena, table.namespace_name),
                            arena_strdup(listing->arena, table.name)};
}

static bool list_namespace(struct listing *listing, const char *namespace, struct error *err)
{
    json_t *answer = NULL;
    TRY(get_listed(listing->client, "live", (struct table_name){namespace, NULL}, &answer, err));
    const json_t *tables = json_object_get(answer, "identifiers");
    for (size_t i = 0; i < json_array_size(tables); i++)
        add_name(listing,
                 (struct identifier){namespace, answer_text(json_array_get(tables, i), "name")});
    json_decref(answer);
    return true;
}

/* `parent` is "" for the top. */
static bool list_below(struct listing *listing, const char *parent, struct error *err)
{
    struct buffer path = {0};
    json_t *answer = NULL;
    buffer_text(&path, "/v1/live/namespaces?parent=");
    client_escape(&path, parent);
    bool ok = client_call(listing->client, "GET", buffer_string(&path), NULL, &answer, err);
    const json_t *namespaces = json_object_get(answer, "namespaces");
    for (size_t i = 0; ok && i < json_array_size(namespaces); i++) {
        struct identifier_text name;
        ok = (namespace_from_json(json_array_get(namespaces, i), &name, err) &&
              list_namespace(listing, name.text, err) && list_below(listing, name.text, err)) ||
             err->code == ERROR_NOT_FOUND; /* A namespace goes with its last table. */
    }
    json_decref(answer);
    buffer_free(&path);
    return ok;
}

static bool list_tables(void *client, struct arena *arena, struct table_name **names, size_t *count,
                        struct error *err)
{
    struct listing listing = {client, arena, *names, *count};
    bool ok = list_below(&listing, "", err);
    *names = listing.names;
    *count = listing.count;
    return ok;
}

static bool load_from(struct client *client, const char *warehouse, struct table_name name,
                      struct metadata **out, struct error *err)
{
    json_t *answer = NULL;
    TRY(get_listed(client, warehouse, name, &answer, err));
    char *text = json_dumps(json_object_get(answer, "metadata"), JSON_COMPACT);
    bool ok = metadata_parse(bytes_of(text ? text : ""), answer_text(answer, "metadata-location"),
                             out, err);
    free(text);
    json_decref(answer);
    return ok;
}

static bool load_table(void *client, struct table_name name, struct metadata **out,
                       struct error *err)
{
    return load_from(client, "live", name, out, err);
}

static bool load_committed(void *client, struct table_name name, struct metadata **out,
                           struct error *err)
{
    return load_from(client, "lake", name, out, err);
}

static bool get_named(struct client *client, const char *kind, struct table_name name,
                      const char *suffix, json_t **out, struct error *err)
{
    struct buffer path = {0};
    buffer_printf(&path, "/api/v1/%s/", kind);
    client_escape(&path, name.namespace);
    buffer_byte(&path, '.');
    client_escape(&path, name.table);
    buffer_text(&path, suffix);
    bool ok = client_call(client, "GET", buffer_string(&path), NULL, out, err);
    buffer_free(&path);
    return ok;
}

static bool load_view(void *client, struct table_name name, json_t **out, struct error *err)
{
    return get_named(client, "views", name, "", out, err);
}

static bool list_materialized(void *client, struct table_name table, json_t **out,
                              struct error *err)
{
    return get_named(client, "tables", table, "/views", out, err);
}

static bool list_views(void *client, json_t **out, struct error *err)
{
    return client_call(client, "GET", "/api/v1/views", NULL, out, err);
}

static bool get_outline(void *client, const char *table, json_t **out, struct error *err)
{
    struct buffer path = {0};
    buffer_text(&path, table ? "/api/v1/outline?table=" : "/api/v1/outline");
    client_escape(&path, table ? table : "");
    bool ok = client_call(client, "GET", buffer_string(&path), NULL, out, err);
    buffer_free(&path);
    return ok;
}

static bool list_macros(void *client, json_t **out, struct error *err)
{
    return client_call(client, "GET", "/api/v1/macros", NULL, out, err);
}

/* `input` is the body of POST /api/v1/sql, perhaps with "arrow" and the node's tarn.time-zone as
 * "table_zone".
 */
static bool run_sql(void *worker, struct bytes input, struct error *err)
{
    json_t *body = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct sql_request request = {
        .query = answer_text(body, "query"),
        .time_zone = json_string_value(json_object_get(body, "time_zone")),
        .explain = json_is_true(json_object_get(body, "explain")),
        .at = json_string_value(json_object_get(body, "at")),
        .tag = json_string_value(json_object_get(body, "tag")),
        .table_zone = json_string_value(json_object_get(body, "table_zone")),
        .send = json_is_true(json_object_get(body, "arrow")) ? arrow_send : NULL,
    };
    bool ok = sql_engine_run(&((struct worker *)worker)->engine, &request, err);
    json_decref(body);
    return ok;
}

static bool run_postgres(void *context, struct bytes input, struct error *err)
{
    struct worker *worker = context;
    return pg_work(&worker->engine, &worker->outlines, input, err);
}

static void rest_after_sql(void *worker)
{
    sql_engine_reset(&((struct worker *)worker)->engine);
}

static bool run_into(void *context, struct bytes input, struct error *err)
{
    struct worker *worker = context;
    return job_into(&worker->site, &worker->engine, input, err);
}

static bool run_view(void *context, struct bytes input, struct error *err)
{
    struct worker *worker = context;
    return job_define_view(&worker->site, &worker->engine, input, err);
}

static bool run_macro(void *worker, struct bytes input, struct error *err)
{
    return job_check_macro(&((struct worker *)worker)->site, input, err);
}

static bool run_snapshot(void *worker, struct bytes input, struct error *err)
{
    return job_snapshot(&((struct worker *)worker)->site, input, err);
}

static bool run_adopt(void *worker, struct bytes input, struct error *err)
{
    return job_adopt(&((struct worker *)worker)->site, input, err);
}

static bool run_mirror(void *worker, struct bytes input, struct error *err)
{
    return job_mirror(&((struct worker *)worker)->site, input, err);
}

static bool run_cdc(void *worker, struct bytes input, struct error *err)
{
    return job_cdc(&((struct worker *)worker)->site, input, err);
}

static bool run_flow(void *context, struct bytes input, struct error *err)
{
    struct worker *worker = context;
    return job_flow(&worker->site, &worker->engine, input, err);
}

static bool run_count(void *worker, struct bytes input, struct error *err)
{
    return job_count(&((struct worker *)worker)->site, input, err);
}

static bool run_reindex(void *worker, struct bytes input, struct error *err)
{
    return job_reindex(&((struct worker *)worker)->site, input, err);
}

static bool run_replay(void *worker, struct bytes input, struct error *err)
{
    return job_replay(&((struct worker *)worker)->site, input, err);
}

static bool run_replay_search(void *worker, struct bytes input, struct error *err)
{
    return job_replay_search(&((struct worker *)worker)->site, input, err);
}

static bool run_slice(void *context, struct bytes input, struct error *err)
{
    struct worker *worker = context;
    return job_slice(&worker->site, &worker->engine, &worker->slice_queries, input, err);
}

static bool run_publish(void *context, struct bytes input, struct error *err)
{
    struct worker *worker = context;
    return job_publish(&worker->site, &worker->catalogs, input, err);
}

static bool run_erasure(void *worker, struct bytes input, struct error *err)
{
    return job_erase(&((struct worker *)worker)->site, input, err);
}

static bool run_redrive(void *worker, struct bytes input, struct error *err)
{
    return job_redrive(&((struct worker *)worker)->site, input, err);
}

static bool run_upkeep(void *worker, struct bytes input, struct error *err)
{
    return job_upkeep(&((struct worker *)worker)->site, input, err);
}

static void assume(void *worker, const char *token)
{
    client_set_token(((struct worker *)worker)->site.client, token);
}

static bool serve(struct client *client, struct store_options store, const char *claim,
                  const char *roots, const char *scratch, size_t memory_bytes, struct error *err)
{
    static const struct work_kind kinds[] = {
        {"sql", run_sql, rest_after_sql},
        {WORK_POSTGRES, run_postgres, rest_after_sql},
        {"into", run_into, rest_after_sql},
        {"snapshot", run_snapshot, rest_after_sql},
        {"view", run_view, rest_after_sql},
        {"macro", run_macro, NULL},
        {"count", run_count, NULL},
        {WORK_REINDEX, run_reindex, NULL},
        {WORK_REPLAY, run_replay, NULL},
        {WORK_REPLAY_SEARCH, run_replay_search, NULL},
        {WORK_SLICE, run_slice, rest_after_sql},
        {"maintenance", run_upkeep, NULL},
        {"publish", run_publish, NULL},
        {"adopt", run_adopt, NULL},
        {"mirror", run_mirror, NULL},
        {"cdc", run_cdc, NULL},
        {WORK_ERASURE, run_erasure, NULL},
        {WORK_REDRIVE, run_redrive, NULL},
        {WORK_FLOW, run_flow, NULL},
    };
    const struct sql_library library = {client,      load_view,  list_views, list_materialized,
                                        get_outline, list_macros};
    struct worker worker = {
        .engine = {.catalog = {client, list_tables, load_table, load_committed},
                   .library = &library,
                   .scratch_folder = scratch,
                   .memory_bytes = memory_bytes,
                   .write = channel_write},
        .site = {.catalog = &worker.engine.catalog,
                 .library = &library,
                 .client = client,
                 .scratch_folder = scratch,
                 .memory_bytes = memory_bytes,
                 .write = channel_write},
    };
    char *staging = mem_printf("%s/staging", scratch);
    bool ok = store_open(io_system(), &store, &worker.engine.store, err);
    store.staging = staging;
    ok = ok && store_open(io_system(), &store, &worker.site.store, err);
    if (ok && claim)
        store_take_claim(worker.site.store, claim);
    ok = ok && store_add_roots(worker.site.store, roots, NULL, err) &&
         store_add_roots(worker.engine.store, roots, NULL, err) &&
         channel_serve(kinds, ARRAY_COUNT(kinds), assume, &worker, err);
    free(staging);
    job_publish_close(&worker.catalogs);
    map_free(&worker.slice_queries, free);
    outline_free_cache(&worker.outlines);
    sql_engine_free(&worker.engine);
    store_close(worker.engine.store);
    store_close(worker.site.store);
    return ok;
}

static bool open_s3(const struct invocation *call, struct store_options *store, struct error *err)
{
    const char *text = option_value(call, "s3");
    const char *folder = option_value(call, "s3-folder");
    struct s3_settings settings;
    if (!text || !folder || !*text)
        return true;
    int64_t descriptor = -1;
    TRY(option_integer(call, "cache", 0, INT_MAX, &descriptor, err) &&
        cache_join(io_system(), (int)descriptor, &store->cache, err));
    TRY(s3_settings_parse(text, &settings, err));
    bool ok = s3_open(io_system(), &settings, folder, &store->s3, err);
    s3_settings_free(&settings);
    return ok;
}

static enum exit_status run(const struct invocation *call)
{
    log_inherit();
    struct error err;
    int64_t memory_bytes = 0;
    const char *store = option_value(call, "store");
    const char *roots = option_value(call, "roots");
    const char *scratch = option_value(call, "scratch");
    if (!option_integer(call, "memory", 1, INT64_MAX, &memory_bytes, &err))
        return command_misuse(call, &err);
    if (!store || !scratch || !memory_bytes) {
        error_format(&err, ERROR_INVALID, "a worker needs --store, --scratch and --memory");
        error_format_hint(&err, "Run `tarn serve`, which starts workers when it needs them.");
        return command_misuse(call, &err);
    }

    struct client *client = NULL;
    if (!client_open(call->server, &client, &err))
        return command_misuse(call, &err);
    /* For all that a worker knows, the root is on another file system than its scratch folder. */
    struct store_options options = {.root = store, .is_apart = true};
    bool ok = open_s3(call, &options, &err) &&
              serve(client, options, option_value(call, "claim"), roots ? roots : "", scratch,
                    (size_t)memory_bytes, &err);
    s3_close(options.s3);
    cache_close(options.cache);
    client_close(client);
    return ok ? EXIT_OK : command_fail(call, &err);
}

const struct command command_worker = {
    .name = "worker",
    .summary = "Do a node's queries and jobs; only a node starts this",
    .example = "tarn serve --set worker.count=8",
    .options =
        (const struct command_option[]){
            {.name = "store", .value = "URL", .help = "the root of the node's tables"},
            {.name = "claim", .value = "TEXT", .help = "whose that root must be, if unchecked"},
            {.name = "s3", .value = "JSON", .help = "the node's s3.* settings"},
            {.name = "s3-folder", .value = "DIR", .help = "where the node notes its uploads"},
            {.name = "cache", .value = "FD", .help = "the state of the node's cache"},
            {.name = "roots", .value = "LIST", .help = "the node's storage.roots"},
            {.name = "scratch", .value = "DIR", .help = "a folder for spill files"},
            {.name = "memory", .value = "BYTES", .help = "the limit that the node enforces"},
            {0},
        },
    .hidden = true,
    .run = run,
};
