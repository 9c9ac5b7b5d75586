#include "sql/postgres/work.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/postgres/catalog.h"
#include "sql/postgres/literal.h"
#include "sql/postgres/message.h"
#include "sql/postgres/outline.h"
#include "sql/postgres/rows.h"
#include "sql/tree.h"

struct task {
    struct pg_catalog catalog;
    const json_t *input;
    struct arena arena;
    bool has_moved_tables;
    struct pg_typing *typings; /* of the parameters, if the query is only described */
    size_t parameter_count;
};

/* ---- The tables' names ---- */

static bool search_path(struct task *task, json_t *node, struct error *err)
{
    const struct sql_library *library = task->catalog.engine->library;
    const char *name = tree_text(node, "table_name");
    json_t *answer = NULL;
    TRY(library->outline(library->context, name, &answer, err));
    const json_t *tables = json_object_get(answer, "tables");
    json_t *rivals = json_array();
    for (size_t i = 0; i < json_array_size(tables); i++)
        json_array_append(rivals, json_object_get(json_array_get(tables, i), "namespace"));
    const char *found = NULL;
    for (size_t i = 0; i < json_array_size(rivals); i++) {
        const char *namespace = json_string_value(json_array_get(rivals, i));
        if (outline_is_visible(json_object_get(task->catalog.session, "path"), namespace, rivals))
            found = namespace;
    }
    bool ok = found || json_array_size(rivals) < 2;
    if (!ok) {
        error_set(err, ERROR_INVALID, "several namespaces have a table \"%s\"", name);
        error_hint(err, "Say which, as in %s.%s, or SET search_path.",
                   json_string_value(json_array_get(rivals, 0)), name);
    } else if (found && strcmp(found, NAMESPACE_DEFAULT) != 0) {
        json_object_set_new(node, "schema_name", json_string(found));
        task->has_moved_tables = true;
    }
    json_decref(rivals);
    json_decref(answer);
    return ok;
}

static bool place_table(void *context, json_t *node, bool *is_reference, struct error *err)
{
    struct task *task = context;
    const char *database = tree_text(node, "catalog_name");
    if (*database && strcasecmp(database, tree_text(task->catalog.session, "database")) == 0) {
        json_object_set_new(node, "catalog_name", json_string(""));
        task->has_moved_tables = true;
    }
    *is_reference = !pg_catalog_has(&task->catalog, syntax_table_name(node, &task->arena));
    return !*is_reference || *tree_text(node, "schema_name") ||
           strchr(tree_text(node, "table_name"), '.') || search_path(task, node, err);
}

static bool adjust(void *context, struct duck_session *session, struct syntax *syntax,
                   struct arena *arena, struct buffer *changed, struct error *err)
{
    struct task *task = context;
    task->has_moved_tables = false;
    return pg_catalog_create(&task->catalog, session, err) &&
           syntax_revisit(syntax, place_table, task, arena, err) &&
           (!task->has_moved_tables || tree_to_sql(session, syntax->tree, changed, err));
}

/* ---- Describing ---- */

/* Appends the query with a null for each parameter whose type is known. */
static void fill_nulls(struct task *task, const char *query, struct buffer *out)
{
    const char **constants = arena_alloc(&task->arena, task->parameter_count, sizeof *constants);
    for (size_t i = 0; i < task->parameter_count; i++) {
        struct pg_typing typing = task->typings[i];
        constants[i] = typing.type ? arena_printf(&task->arena, "NULL::%s%s", typing.type->duck,
                                                  typing.is_array ? "[]" : "")
                                   : arena_printf(&task->arena, "$%zu", i + 1);
        if (typing.type && typing.type->kind == PG_TEXT && !typing.is_array)
            constants[i] = "''"; /* as the value will be: a string that takes any type */
    }
    parameters_fill(query, constants, task->parameter_count, SIZE_MAX, out);
}

/* Gives each unknown parameter the type that DuckDB expects there, or else text. */
static void infer_types(struct task *task, struct duck_session *session, const char *query)
{
    duckdb_prepared_statement prepared = NULL;
    bool ok = duck.prepare(session->connection, query, &prepared) == DuckDBSuccess;
    for (idx_t i = 1; ok && i <= duck.nparams(prepared); i++) {
        const char *name = duck.parameter_name(prepared, i);
        size_t index = name ? strtoull(name + 1, NULL, 10) - 1 : SIZE_MAX;
        duckdb_logical_type type = duck.param_logical_type(prepared, i);
        if (type && index < task->parameter_count)
            task->typings[index] = pg_typing_of_duck(shape_type(shape_make(type, &task->arena)));
        else
            duck.destroy_logical_type(&type);
        duck.free((void *)name);
    }
    duck.destroy_prepare(&prepared);
    for (size_t i = 0; i < task->parameter_count; i++)
        if (!task->typings[i].type)
            task->typings[i] = pg_typing_of_duck("VARCHAR");
}

static bool describe(struct task *task, struct duck_session *session, const struct answer *answer,
                     struct error *err)
{
    /* Numbered parameters may have no gaps, and named ones may. */
    const char **names = arena_alloc(&task->arena, task->parameter_count, sizeof *names);
    for (size_t i = 0; i < task->parameter_count; i++)
        names[i] = arena_printf(&task->arena, "$p%zu", i + 1);
    struct buffer sql = {0};
    struct buffer types = {0};
    parameters_fill(answer->query, names, task->parameter_count, SIZE_MAX, &sql);
    infer_types(task, session, buffer_string(&sql));
    size_t start = pg_begin(&types, 't');
    pg_put16(&types, (int32_t)task->parameter_count);
    for (size_t i = 0; i < task->parameter_count; i++)
        pg_put32(&types, pg_typing_oid(task->typings[i]));
    pg_end(&types, start);

    sql.size = 0;
    fill_nulls(task, answer->query, &sql);
    struct answer filled = *answer;
    filled.query = buffer_string(&sql);
    bool ok = pg_rows_send(session, &filled, "", false, buffer_bytes(&types), err);
    buffer_free(&sql);
    buffer_free(&types);
    return ok;
}

static bool send_answer(void *context, struct duck_session *session, const struct answer *answer,
                        struct error *err)
{
    struct task *task = context;
    if (!answer->query)
        return syntax_refuse_write(err);
    if (json_object_get(task->input, "types"))
        return describe(task, session, answer, err);
    return pg_rows_send(session, answer, tree_text(task->input, "formats"), true, bytes_of(""),
                        err);
}

bool pg_work(struct sql_engine *engine, struct map *cache, struct bytes input, struct error *err)
{
    json_t *body = json_loadb((const char *)input.data, input.size, 0, NULL);
    const json_t *types = json_object_get(body, "types");
    struct task task = {
        .catalog = {.engine = engine, .cache = cache, .session = json_object_get(body, "session")},
        .input = body,
        .parameter_count = json_array_size(types)};
    task.typings = arena_alloc(&task.arena, task.parameter_count, sizeof *task.typings);
    for (size_t i = 0; i < task.parameter_count; i++)
        task.typings[i] = pg_typing_of_oid((uint32_t)json_integer_value(json_array_get(types, i)));
    parameters_read_casts(tree_text(body, "query"), task.typings, task.parameter_count);
    struct buffer filled = {0};
    struct buffer query = {0};
    fill_nulls(&task, tree_text(body, "query"), &filled);
    pg_catalog_translate(&task.catalog, buffer_string(&filled), &query);
    struct sql_request request = {.query = buffer_string(&query),
                                  .time_zone = tree_text(task.catalog.session, "time_zone"),
                                  .adjust = adjust,
                                  .send = send_answer,
                                  .context = &task};
    bool ok = sql_engine_run(engine, &request, err);
    buffer_free(&filled);
    buffer_free(&query);
    pg_catalog_free(&task.catalog);
    arena_free(&task.arena);
    json_decref(body);
    return ok;
}
