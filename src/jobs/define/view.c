/* Checks a plain view's query, and stores it through the catalog as any engine would. */
#include <stdlib.h>

#include "catalog/views.h"
#include "client/client.h"
#include "iceberg/json.h"
#include "iceberg/schema_json.h"
#include "jobs/define/cycle.h"
#include "jobs/define/spark.h"
#include "jobs/job.h"
#include "jobs/slice/filter.h"
#include "sql/dialect.h"
#include "sql/text.h"
#include "sql/tree.h"
#include "storage/store.h"

struct view_order {
    const struct job_site *site;
    const json_t *order;
    struct sql_definition definition;
    struct arena arena;
    struct result result;
    const char *sql;
    struct buffer spark_sql;
    const char *obstacle; /* to a text for Spark; or NULL */
    json_t *reads;
    const char *filtered;  /* the table that it only filters; or NULL */
    const char *no_filter; /* or else why not */
    json_t *old;           /* the description of the view that has the name; or NULL */
};

static bool has_flag(const struct view_order *view, const char *name)
{
    return json_is_true(json_object_get(view->order, name));
}

static bool note_reads(struct view_order *view, struct error *err)
{
    const struct sql_definition *definition = &view->definition;
    for (size_t i = 0; i < definition->syntax->reference_count; i++) {
        struct table_name name = definition->syntax->references[i];
        if (!resolve_spell(definition->tables, &name))
            return error_set(err, ERROR_INVALID,
                             "a view reads tables and views, and \"%s\" is neither", name.table);
        json_t *item = json_string(table_name_format(name, &view->arena));
        size_t index = 0;
        while (index < json_array_size(view->reads) &&
               !json_equal(json_array_get(view->reads, index), item))
            index++;
        if (index == json_array_size(view->reads))
            json_array_append(view->reads, item);
        json_decref(item);
    }
    return true;
}

static const char *trim(const char *text, struct arena *arena)
{
    text += strspn(text, " \t\r\n");
    size_t size = strlen(text);
    while (size > 0 && strchr(" \t\r\n;", text[size - 1]))
        size--;
    return arena_copy(arena, text, size);
}

static bool judge_filter(struct view_order *view, struct duck_session *session, struct error *err)
{
    if (!slice_check_filter(session, view->sql, err)) {
        view->no_filter = arena_strdup(&view->arena, err->message);
        return err->code == ERROR_INVALID;
    }
    if (view->definition.tables->view_count > 0)
        view->no_filter = "it reads another view";
    else
        view->filtered = json_string_value(json_array_get(view->reads, 0));
    return true;
}

static bool consume(void *context, struct duck_session *session, const char *sql, struct error *err)
{
    struct view_order *view = context;
    view->sql = trim(view->definition.statement, &view->arena);
    TRY(result_describe(&view->result, session, sql, err) && note_reads(view, err));
    TRY(!has_flag(view, "replace") ||
        cycle_check(view->site->client, tree_text(view->order, "name"), view->definition.tables,
                    err));
    TRY(judge_filter(view, session, err));
    const char *given = json_text_at(view->order, "spark_sql");
    if (!given)
        return spark_translate(session, &view->definition, &view->result, &view->arena,
                               &view->spark_sql, &view->obstacle, err);
    buffer_text(&view->spark_sql, trim(given, &view->arena));
    return view->spark_sql.size > 0 || error_set(err, ERROR_INVALID, "Spark's text is empty");
}

/* ---- Storing ---- */

static json_t *make_version(struct view_order *view)
{
    struct io *io = store_io(view->site->store);
    char *reads = json_dumps(view->reads, JSON_COMPACT);
    json_t *version =
        json_pack("{si si sI s{ss ss ss* ss* ss*} s[s] s[{ss ss ss} {ss ss ss}]}", "version-id", 1,
                  "schema-id", -1, "timestamp-ms", (json_int_t)io->wall_ms(io), "summary",
                  "engine-name", "tarn", VIEW_SUMMARY_READS, reads, VIEW_SUMMARY_OBSTACLE,
                  view->obstacle, VIEW_SUMMARY_FILTERS, view->filtered, VIEW_SUMMARY_NO_FILTER,
                  view->no_filter, "default-namespace", NAMESPACE_DEFAULT, "representations",
                  "type", "sql", "dialect", DIALECT_OWN, "sql", view->sql, "type", "sql", "dialect",
                  DIALECT_SPARK, "sql", buffer_string(&view->spark_sql));
    free(reads);
    return version;
}

/* Takes `body`. */
static bool post(const struct view_order *view, const char *namespace, const char *name,
                 json_t *body, struct error *err)
{
    struct buffer path = {0};
    buffer_text(&path, "/v1/lake/namespaces");
    if (namespace) {
        buffer_byte(&path, '/');
        client_escape(&path, namespace);
        buffer_text(&path, name ? "/views/" : "/views");
        client_escape(&path, name ? name : "");
    }
    bool ok = client_call(view->site->client, "POST", buffer_string(&path), body, NULL, err);
    buffer_free(&path);
    json_decref(body);
    return ok;
}

static bool create(struct view_order *view, json_t *schema, struct error *err)
{
    struct table_name name = view->definition.name;
    TRY(post(view, NULL, NULL, json_pack("{s[s]}", "namespace", name.namespace), err) ||
        err->code == ERROR_EXISTS || err->code == ERROR_CONFLICT || err->code == ERROR_FORBIDDEN);
    return post(view, name.namespace, NULL,
                json_pack("{ss sO so s{}}", "name", name.table, "schema", schema, "view-version",
                          make_version(view), "properties"),
                err);
}

/* Another engine's text would no longer be this query, so it goes. */
static bool replace(struct view_order *view, json_t *schema, struct error *err)
{
    struct table_name name = view->definition.name;
    return post(view, name.namespace, name.table,
                json_pack("{s[] s[{ss sO} {ss so} {ss si} {ss s{ss}}]}", "requirements", "updates",
                          "action", "add-schema", "schema", schema, "action", "add-view-version",
                          "view-version", make_version(view), "action", "set-current-view-version",
                          "view-version-id", -1, "action", "set-properties", "updates",
                          "replace.drop-dialect.allowed", "true"),
                err);
}

/* The same text is the same view, though its `*` may by now have more columns. */
static bool is_unchanged(struct view_order *view, const json_t *schema)
{
    const json_t *texts = json_object_get(view->old, "texts");
    bool is_same_spark = tree_is(texts, DIALECT_SPARK, buffer_string(&view->spark_sql));
    if (!tree_is(texts, DIALECT_OWN, view->sql))
        return false;
    if (!has_flag(view, "replace"))
        return is_same_spark || !json_object_get(view->order, "spark_sql");
    return is_same_spark &&
           json_lists_equal(json_object_get(view->old, "schema"), schema, "fields");
}

/* Those that read it are checked only by name: their queries are not bound here. */
static bool check_readers(struct view_order *view, struct error *err)
{
    const struct sql_library *library = view->site->library;
    const json_t *columns = json_object_get(view->old, "columns");
    const json_t *readers = json_object_get(view->old, "readers");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const char *column = tree_text(json_array_get(columns, i), "name");
        bool stays = field_find_child(&view->result.schema->root, bytes_of(column));
        for (size_t j = 0; !stays && j < json_array_size(readers); j++) {
            const char *name = json_string_value(json_array_get(readers, j));
            struct flat_name flat;
            json_t *reader = NULL;
            names_split(name, &flat);
            TRY(library->load_view(library->context,
                                   (struct table_name){flat.namespace_name, flat.table}, &reader,
                                   err));
            bool uses =
                text_find_word(tree_text(reader, "sql"), column) ||
                text_find_word(tree_text(json_object_get(reader, "texts"), DIALECT_SPARK), column);
            json_decref(reader);
            if (uses) {
                error_set(err, ERROR_CONFLICT,
                          "the view would lose \"%s\", which view \"%s\" names", column, name);
                return error_hint(err, "Keep the column, or replace that view first.");
            }
        }
    }
    return true;
}

static bool store_view(struct view_order *view, json_t *schema, const char **result,
                       struct error *err)
{
    const struct sql_library *library = view->site->library;
    TRY(library->load_view(library->context, view->definition.name, &view->old, err) ||
        err->code == ERROR_NOT_FOUND);
    *result = !view->old ? "created" : is_unchanged(view, schema) ? "unchanged" : "replaced";
    if (strcmp(*result, "unchanged") == 0)
        return true;
    if (view->old && !has_flag(view, "replace")) {
        error_set(err, ERROR_EXISTS, "view \"%s\" exists with another definition",
                  tree_text(view->old, "name"));
        return error_hint(err, "Give --replace to change it. `tarn describe` shows it.");
    }
    TRY(check_readers(view, err));
    if (has_flag(view, "dry_run"))
        return true;
    return view->old ? replace(view, schema, err) : create(view, schema, err);
}

static bool answer(struct view_order *view, const char *result, struct error *err)
{
    const struct sql_library *library = view->site->library;
    json_t *stored = NULL;
    /* Only the node can say whether a filter is a topic. */
    TRY(has_flag(view, "dry_run") ||
        library->load_view(library->context, view->definition.name, &stored, err));
    struct buffer columns = {0};
    schema_format(view->result.schema, &columns);
    json_t *answer = json_pack(
        "{ss ss sb ss sO ss? sO? sO?}", "name", tree_text(view->order, "name"), "result", result,
        "dry_run", has_flag(view, "dry_run"), "columns", buffer_string(&columns), "reads",
        view->reads, "spark_obstacle", view->obstacle, "topic", json_object_get(stored, "topic"),
        "topic_obstacle", json_object_get(stored, "topic_obstacle"));
    json_decref(stored);
    bool ok = job_answer(view->site, answer, err);
    json_decref(answer);
    buffer_free(&columns);
    return ok;
}

bool job_define_view(const struct job_site *site, struct sql_engine *engine, struct bytes input,
                     struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct view_order view = {
        .site = site,
        .order = order,
        .definition.name = {tree_text(order, "namespace"), tree_text(order, "view")},
        .reads = json_array()};
    struct sql_request request = {.query = tree_text(order, "sql"),
                                  .consume = consume,
                                  .context = &view,
                                  .defines = &view.definition};
    const char *result = NULL;
    bool ok = sql_engine_run(engine, &request, err);
    json_t *schema = ok ? schema_to_json(view.result.schema, 0) : NULL;
    ok = ok && store_view(&view, schema, &result, err) && answer(&view, result, err);
    json_decref(schema);
    json_decref(view.old);
    json_decref(view.reads);
    buffer_free(&view.spark_sql);
    result_free(&view.result);
    arena_free(&view.arena);
    json_decref(order);
    return ok;
}
