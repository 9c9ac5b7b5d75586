#include "jobs/into/into.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "jobs/into/state.h"

/* Where a new table's rows wait until all are known to be good. */
#define STAGED_ROWS "temp.main.tarn_into_rows"

/* ---- The catalog that the query sees ---- */

/* It shows the target as of the base: records that are not committed yet stay on top of the result,
 * so reading them too would double them. */
struct view_of_catalog {
    struct into *into;
    struct sql_catalog real;
};

static bool list_tables(void *context, struct arena *arena, struct table_name **names,
                        size_t *count, struct error *err)
{
    const struct sql_catalog *real = &((struct view_of_catalog *)context)->real;
    return real->list(real->context, arena, names, count, err);
}

static bool load_table(void *context, struct table_name name, struct metadata **out,
                       struct error *err)
{
    struct view_of_catalog *view = context;
    struct into *into = view->into;
    if (!into->name.table || strcmp(name.namespace, into->name.namespace) != 0 ||
        strcmp(name.table, into->name.table) != 0)
        return view->real.load(view->real.context, name, out, err);
    into->reads_base = true;
    *out = metadata_copy(into->base);
    return true;
}

static bool load_committed(void *context, struct table_name name, struct metadata **out,
                           struct error *err)
{
    const struct sql_catalog *real = &((struct view_of_catalog *)context)->real;
    return real->load_committed(real->context, name, out, err);
}

/* ---- The table ---- */

static struct metadata *empty_table(struct store *store)
{
    struct schema *schema = schema_new();
    struct metadata *metadata =
        metadata_create(store_io(store), store_root(store), schema, NULL, NULL, 0);
    schema_free(schema);
    return metadata;
}

/* A dry run has committed nothing, so it takes `live` for what a commit would leave. */
static bool load_base(struct into *into, struct error *err)
{
    const struct job_site *site = into->site;
    metadata_free(into->base);
    into->base = NULL;
    if (!into->name.table)
        into->base = empty_table(site->store);
    else if (into->is_dry_run)
        TRY(site->catalog->load(site->catalog->context, into->name, &into->base, err));
    else
        TRY(outside_load(site->client, into->name, &into->base, err));
    TRY(metadata_check_writable(into->base, err));
    TRY(settings_read(metadata_properties(into->base), NULL, &into->settings, err));
    into->settings.format_version = metadata_format_version(into->base);
    return true;
}

static bool create_table(struct into *into, struct error *err)
{
    struct client *client = into->site->client;
    json_t *body = json_pack("{s:s}", "name", into->topic);
    char *path = client_table_path(into->topic, "?wait_ms=0");
    json_t *made = NULL;
    json_t *table = NULL;
    const char *result = "";
    struct table_name name;
    bool ok = client_call(client, "POST", "/api/v1/tables", body, &made, err) &&
              client_call(client, "GET", path, NULL, &table, err);
    if (ok &&
        (json_unpack(made, "{s:s}", "result", &result) != 0 ||
         json_unpack(table, "{s:s, s:s}", "namespace", &name.namespace, "table", &name.table) != 0))
        ok = error_set(err, ERROR_PROTOCOL, "the node's description of a table cannot be read");
    if (ok)
        into->name = (struct table_name){arena_strdup(&into->arena, name.namespace),
                                         arena_strdup(&into->arena, name.table)};
    into->has_created = strcmp(result, "created") == 0;
    if (ok ? !into->has_created : err->code == ERROR_EXISTS)
        ok = error_set(err, ERROR_CONFLICT, "somebody else has made the table");
    json_decref(table);
    json_decref(made);
    json_decref(body);
    free(path);
    return ok;
}

/* So that a query which fails leaves no table behind. */
static bool stage_rows(struct into *into, struct duck_session *session, const char *sql,
                       struct error *err)
{
    struct buffer statement = {0};
    buffer_text(&statement, "CREATE TEMPORARY TABLE " STAGED_ROWS " AS ");
    result_format_query(&into->result, sql, metadata_schema(into->next), &statement);
    bool ok = duck_run(session, buffer_string(&statement), err);
    buffer_free(&statement);
    return ok;
}

static bool consume(void *context, struct duck_session *session, const char *sql, struct error *err)
{
    struct into *into = context;
    TRY(into_plan_columns(into, session, sql, err));
    if (!into->name.table && !into->is_dry_run) {
        TRY(stage_rows(into, session, sql, err));
        TRY(create_table(into, err));
        TRY(load_base(into, err));
        sql = "FROM " STAGED_ROWS;
        TRY(into_plan_columns(into, session, sql, err));
    }
    return into_write_rows(into, session, sql, err);
}

/* ---- The work ---- */

static const char *text_at(const json_t *order, const char *name)
{
    return json_string_value(json_object_get(order, name));
}

static bool run_query(struct into *into, struct sql_engine *engine, const json_t *order,
                      struct error *err)
{
    struct sql_request request = {.query = text_at(order, "query"),
                                  .time_zone = text_at(order, "time_zone"),
                                  .at = text_at(order, "at"),
                                  .tag = text_at(order, "tag"),
                                  .table_zone = text_at(order, "table_zone"),
                                  .consume = consume,
                                  .context = into,
                                  .also_reads = into_merges_parts(into) ? into->base : NULL};
    struct view_of_catalog view = {into, engine->catalog};
    engine->catalog = (struct sql_catalog){&view, list_tables, load_table, load_committed};
    bool ok = sql_engine_run(engine, &request, err);
    engine->catalog = view.real;
    duck_close(&engine->session); /* Its memory is needed for what follows. */
    if (!ok)
        result_explain_failure(err);
    return ok;
}

static bool plan_overwrite(struct into *into, struct error *err)
{
    bool is_whole = into->overwrite == OVERWRITE_ALL;
    into->replacement = (struct replacement){into->site, into->next, &into->settings,
                                             .partitions = is_whole ? NULL : &into->partitions};
    return (!is_whole && into->partitions.count == 0) ||
           replacement_plan(&into->replacement, into->is_dry_run, err);
}

static bool send_answer(const struct into *into, struct error *err)
{
    static const char *const modes[] = {"append", "overwrite_partitions", "overwrite_all"};
    bool merges = into->overwrite == OVERWRITE_NONE && settings_is_keyed(&into->settings);
    json_t *answer = json_pack(
        "{s:s, s:s, s:s, s:b, s:I, s:I, s:I, s:O, s:o}", "name", into->topic, "result",
        into->is_dry_run ? "valid" : "written", "mode", merges ? "merge" : modes[into->overwrite],
        "is_new", into->has_created || !into->name.table, "rows", (json_int_t)into->row_count,
        "replaced_rows", (json_int_t)into->replacement.row_count, "replaced_partitions",
        (json_int_t)into->partitions.count, "added_columns", into->added_columns, "previous_id",
        into->parent_id >= 0 ? json_integer(into->parent_id) : json_null());
    char *text = json_dumps(answer, JSON_COMPACT);
    bool ok = into->site->write(bytes_of(text), err);
    free(text);
    json_decref(answer);
    return ok;
}

static bool run(struct into *into, struct sql_engine *engine, const json_t *order,
                struct error *err)
{
    const char *overwrite = text_at(order, "overwrite");
    if (overwrite)
        into->overwrite = strcmp(overwrite, "all") == 0 ? OVERWRITE_ALL : OVERWRITE_PARTITIONS;
    into->topic = text_at(order, "topic");
    into->name = (struct table_name){text_at(order, "namespace"), text_at(order, "table")};
    into->is_dry_run = json_is_true(json_object_get(order, "dry_run"));
    if (!into->topic || !text_at(order, "query"))
        return error_set(err, ERROR_PROTOCOL, "the order to write a table cannot be read");
    TRY(load_base(into, err));
    TRY(run_query(into, engine, order, err));
    TRY(plan_overwrite(into, err));
    TRY(into->is_dry_run || into_commit(into, err));
    return send_answer(into, err);
}

bool job_into(const struct job_site *site, struct sql_engine *engine, struct bytes input,
              struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct into into = {.site = site, .added_columns = json_array(), .parent_id = -1};
    bool ok = run(&into, engine, order, err);
    replacement_free(&into.replacement, into.keeps_files);
    table_writer_free(into.writer, into.keeps_files);
    map_free(&into.partitions, NULL);
    source_free(&into.old_rows);
    result_free(&into.result);
    metadata_free(into.next);
    metadata_free(into.base);
    json_decref(into.added_columns);
    arena_free(&into.arena);
    json_decref(order);
    return ok;
}
