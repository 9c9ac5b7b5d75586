#include "jobs/flow/view/survey.h"

#include "catalog/keying.h"
#include "catalog/names.h"
#include "jobs/flow/link.h"
#include "sql/engine.h"
#include "sql/functions.h"
#include "sql/rollup.h"
#include "sql/text.h"

struct surveying {
    struct flow *flow;
    struct survey *out;
    struct sql_definition definition;
    json_t *tables; /* as the node lists them */
};

/* A topic's dots after the first are not in its table's name. */
static json_t *find_topic(const struct surveying *surveying, struct table_name name)
{
    const json_t *tables = json_object_get(surveying->tables, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        json_t *topic = json_object_get(json_array_get(tables, i), "name");
        struct flat_name flat;
        names_split(json_string_value(topic), &flat);
        if (table_name_equal(name, (struct table_name){flat.namespace_name, flat.table}))
            return json_incref(topic);
    }
    return json_string(table_name_format(name, &surveying->flow->arena));
}

static bool judge_source(struct surveying *surveying, const struct source *source,
                         struct error *err)
{
    struct survey *out = surveying->out;
    const struct field *root = &metadata_schema(source->metadata)->root;
    struct settings settings;
    TRY(settings_read(metadata_properties(source->metadata), NULL, &settings, err));
    if (settings_is_keyed(&settings) && !settings_has_changelog(&settings))
        out->obstacle = "its source has a key and no changelog";
    else if (settings_is_keyed(&settings) && text_find_word(out->statement, COLUMN_KAFKA))
        out->obstacle = "a changelog has no " COLUMN_KAFKA;
    else if (field_find_child(root, bytes_of(COLUMN_SIGN)) ||
             field_find_child(root, bytes_of(COLUMN_ORDER)))
        out->obstacle = "its source has a column " COLUMN_SIGN " or " COLUMN_ORDER;
    return true;
}

static bool judge_form(struct surveying *surveying, struct duck_session *session, struct error *err)
{
    const struct resolver *tables = surveying->definition.tables;
    const struct syntax *syntax = surveying->definition.syntax;
    struct survey *out = surveying->out;
    out->obstacle = rollup_find_obstacle(syntax);
    if (!out->obstacle && (tables->view_count > 0 || tables->source_count != 1))
        out->obstacle = "it reads a plain view";
    if (out->obstacle)
        return true;
    struct rollup rollup = {0};
    bool ok = rollup_read(session, syntax, tables->sources->columns, tables->sources->column_count,
                          &surveying->flow->arena, &rollup, err);
    out->obstacle = rollup.obstacle ? rollup.obstacle : rollup.has_limit ? "it has a LIMIT" : NULL;
    rollup_free(&rollup);
    return ok && (out->obstacle || judge_source(surveying, tables->sources, err));
}

static bool find_volatile(struct surveying *surveying, struct duck_session *session,
                          struct error *err)
{
    const struct resolver *tables = surveying->definition.tables;
    bool *found = &surveying->out->is_volatile;
    TRY(functions_find_volatile(session, surveying->definition.syntax->tree, found, err));
    for (size_t i = 0; !*found && i < tables->view_count; i++)
        TRY(functions_find_volatile(session, tables->views[i].syntax.tree, found, err));
    return true;
}

static bool examine(void *context, struct duck_session *session, const char *sql, struct error *err)
{
    struct surveying *surveying = context;
    struct arena *arena = &surveying->flow->arena;
    const struct resolver *tables = surveying->definition.tables;
    struct survey *out = surveying->out;
    struct result result = {0};
    bool binds = result_describe(&result, session, sql, err);
    result_free(&result);
    TRY(binds);
    out->statement = arena_strdup(arena, surveying->definition.statement);
    for (size_t i = 0; i < tables->source_count; i++)
        json_array_append_new(out->topics, find_topic(surveying, tables->sources[i].name));
    for (size_t i = 0; i < tables->view_count; i++)
        json_object_set(out->views, table_name_format(tables->views[i].name, arena),
                        json_object_get(tables->views[i].description, "sql"));
    return judge_form(surveying, session, err) &&
           (!out->obstacle || find_volatile(surveying, session, err));
}

bool survey_run(struct flow *flow, struct survey *out, struct error *err)
{
    *out = (struct survey){.topics = json_array(), .views = json_object()};
    struct surveying surveying = {.flow = flow, .out = out};
    struct flat_name name;
    names_split(flow->name, &name);
    surveying.definition.name = (struct table_name){name.namespace_name, name.table};
    struct sql_request request = {.query = flow->text,
                                  .consume = examine,
                                  .context = &surveying,
                                  .defines = &surveying.definition};
    bool ok =
        client_call(flow->site->client, "GET", "/api/v1/tables", NULL, &surveying.tables, err) &&
        sql_engine_run(flow->engine, &request, err);
    duck_close(&flow->engine->session);
    json_decref(surveying.tables);
    return ok;
}

void survey_free(struct survey *survey)
{
    json_decref(survey->topics);
    json_decref(survey->views);
}
