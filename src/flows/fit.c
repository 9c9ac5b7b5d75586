#include "flows/fit.h"

#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "catalog/catalog.h"
#include "catalog/kept.h"
#include "catalog/keying.h"
#include "catalog/uses.h"
#include "iceberg/json.h"
#include "iceberg/metadata.h"
#include "scheduler/kind.h"
#include "stream/stream.h"
#include "table/tables.h"

enum action { ACTION_NONE, ACTION_CREATE, ACTION_ALTER, ACTION_REMAKE, ACTION_DROP };

struct fit {
    struct scheduler *scheduler;
    const struct job_services *services;
    char *job;
    json_t *targets;
    bool is_dry_run;
    fit_done *done; /* NULL once it is cancelled */
    void *context;

    bool is_trial; /* the first of two passes */
    size_t next;
    json_t *results;
    struct error error;

    /* For the target in hand. */
    struct call call;
    struct table_request request;
    struct job_request retype;
    enum action action;
    json_t *settings; /* of a new table; or the changes to one that is there */
    json_t *result;
};

/* ---- Deciding, off the loop ---- */

/* The second is what maintenance does to a source's long that meets a fraction. */
static bool widens(struct type from, struct type to)
{
    return type_promotes(from, to) ||
           ((from.id == TYPE_INT || from.id == TYPE_LONG) && to.id == TYPE_DOUBLE);
}

static bool refuse_type(const struct field *has, const struct field *wanted, struct error *err)
{
    struct buffer text = {0};
    field_format_path(has, &text);
    buffer_text(&text, "\" has type ");
    field_format_type(has, &text);
    buffer_text(&text, ", and the job gives it ");
    field_format_type(wanted, &text);
    error_format(err, ERROR_EXISTS, "its column \"%s", buffer_string(&text));
    buffer_free(&text);
    return error_hint(err, "CAST the value in the query, or change the column with tarn alter "
                           "--retype.");
}

/* What a table's columns lack. */
struct shortfall {
    struct schema *members; /* of structs, each with its dotted path for a name */
    json_t *types;          /* by path, for those to widen */
};

static bool compare_field(const struct field *has, const struct field *wanted,
                          struct shortfall *out, struct error *err)
{
    struct buffer path = {0};
    struct buffer type = {0};
    field_format_path(has ? has : wanted, &path);
    bool ok = true;
    if (!has) {
        struct field named = *wanted;
        named.name = buffer_string(&path);
        schema_add_copy(out->members, &out->members->root, out->members->root.child_count, &named);
    } else if (type_equal(has->type, wanted->type)) {
        for (size_t i = 0; ok && i < wanted->child_count; i++)
            ok = compare_field(field_find_child(has, bytes_of(wanted->children[i]->name)),
                               wanted->children[i], out, err);
    } else if (widens(has->type, wanted->type)) {
        type_format(wanted->type, &type);
        json_object_set_new(out->types, buffer_string(&path), json_string(buffer_string(&type)));
    } else {
        ok = widens(wanted->type, has->type) || refuse_type(has, wanted, err);
    }
    buffer_free(&path);
    buffer_free(&type);
    return ok;
}

/* Every row would be a dead letter otherwise. A job with no columns has yet to learn them. */
static bool check_gives_key(const struct schema *has, const struct schema *wanted,
                            struct error *err)
{
    for (size_t i = 0; wanted->root.child_count > 0 && i < has->root.child_count; i++) {
        const struct field *column = has->root.children[i];
        if (!column->is_key || field_find_child(&wanted->root, bytes_of(column->name)))
            continue;
        error_set(err, ERROR_EXISTS, "its key has \"%s\", which the job does not give",
                  column->name);
        return error_hint(err, "Select a column of that name, or write to another table.");
    }
    return true;
}

/* Leaves in `wanted` the columns to add. */
static bool compare_columns(const struct schema *has, struct schema *wanted, struct shortfall *out,
                            struct error *err)
{
    for (size_t i = wanted->root.child_count; i-- > 0;) {
        struct field *column = wanted->root.children[i];
        const struct field *present = field_find_child(&has->root, bytes_of(column->name));
        if (!present)
            continue;
        TRY(compare_field(present, column, out, err));
        schema_remove(column);
    }
    return true;
}

static void note_added(struct fit *fit, const struct schema *added, const char *change,
                       json_t *changes)
{
    if (added->root.child_count == 0)
        return;
    for (size_t i = 0; i < added->root.child_count; i++)
        json_array_append_new(json_object_get(fit->result, "added"),
                              json_string(added->root.children[i]->name));
    struct buffer list = {0};
    schema_format(added, &list);
    json_object_set_new(changes, change, json_string(buffer_string(&list)));
    buffer_free(&list);
}

static bool change_columns(struct fit *fit, const struct schema *has, const char *columns,
                           struct error *err)
{
    struct schema *wanted = NULL;
    json_t *changes = json_object();
    struct shortfall shortfall = {schema_new(), json_object()};
    bool ok = schema_parse(columns, &wanted, err) && check_gives_key(has, wanted, err) &&
              compare_columns(has, wanted, &shortfall, err);
    if (ok) {
        note_added(fit, wanted, "add", changes);
        note_added(fit, shortfall.members, "add_paths", changes);
    }
    if (json_object_size(shortfall.types) > 0)
        json_object_set(changes, "retype", shortfall.types);
    schema_free(shortfall.members);
    json_decref(shortfall.types);
    if (json_object_size(changes) > 0)
        json_object_set(fit->settings, "tarn.columns", changes);
    json_decref(changes);
    schema_free(wanted);
    return ok;
}

static bool has_key(const struct topic *topic, const char *key, struct error *err)
{
    struct keying has = {0};
    struct keying wanted = {0};
    struct settings other = topic->settings;
    other.key = key;
    bool same = keying_parse(&topic->settings, &has, err) && keying_parse(&other, &wanted, err) &&
                has.key.count == wanted.key.count;
    for (size_t i = 0; same && i < has.key.count; i++) {
        same = false;
        for (size_t j = 0; j < wanted.key.count; j++)
            same |= strcasecmp(has.key.names[i], wanted.key.names[j]) == 0;
    }
    keying_free(&has);
    keying_free(&wanted);
    return same;
}

static bool change_key(struct fit *fit, const struct topic *topic, const char *key,
                       struct error *err)
{
    if (!key || has_key(topic, key, err))
        return true;
    if (!*topic->settings.key && json_is_false(json_object_get(fit->result, "had_rows")))
        return json_object_set_new(fit->settings, "tarn.key", json_string(key)) == 0;
    error_set(err, ERROR_EXISTS, "it has %s%s, and the job needs the key %s",
              *topic->settings.key ? "the key " : "no key", topic->settings.key, key);
    return error_hint(err,
                      "Write to another table, or drop this one first. If the source's key was "
                      "renamed, `tarn alter --rename` it here too.");
}

static bool check_open(const struct topic *topic, struct error *err)
{
    TRY(topic_check_table(topic, err) && topic_check_writable(topic, err));
    if (topic->settings.format <= FORMAT_JSON && !settings_keys_by_record(&topic->settings))
        return true;
    error_set(err, ERROR_EXISTS, "it does not take its rows as JSON");
    return error_hint(err, "Write to another table.");
}

static bool is_jobs_own(const struct fit *fit, const struct topic *topic)
{
    const char *owner = json_text_at(topic->explicit_settings, SETTING_FLOW);
    return owner && strcmp(owner, fit->job) == 0;
}

/* A new object. */
static json_t *settings_for_creation(const struct fit *fit, const json_t *target)
{
    json_t *settings =
        json_pack("{s:s*, s:s*, s:s*}", "tarn.columns", json_text_at(target, "columns"), "tarn.key",
                  json_text_at(target, "key"), SETTING_FLOW,
                  json_object_get(target, "is_own") ? fit->job : NULL);
    json_object_update(settings, json_object_get(target, "settings"));
    return settings;
}

/* One of the job's own must be just what it would make. */
static bool differs_in_shape(const json_t *settings, const struct topic *topic)
{
    static const char *const names[] = {"tarn.columns", "tarn.key"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        const json_t *wanted = json_object_get(settings, names[i]);
        const json_t *has = json_object_get(topic->explicit_settings, names[i]);
        if ((wanted || has) && !json_equal(wanted, has))
            return true;
    }
    return false;
}

static bool plan_changes(struct fit *fit, const json_t *target, const struct topic *topic,
                         struct error *err)
{
    struct metadata *metadata = NULL;
    struct snapshot head;
    TRY(catalog_load_metadata(fit->services->catalog, topic, &metadata, err));
    if (metadata_current_snapshot(metadata, &head))
        json_object_set_new(fit->result, "had_rows", json_true());
    json_object_clear(fit->settings);
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(target, "settings"), name, value)
        if (!json_equal(value, json_object_get(topic->explicit_settings, name)))
            json_object_set(fit->settings, name, value);
    const char *columns = json_text_at(target, "columns");
    bool ok = change_key(fit, topic, json_text_at(target, "key"), err) &&
              (!columns || change_columns(fit, metadata_schema(metadata), columns, err));
    metadata_free(metadata);
    fit->action = json_object_size(fit->settings) > 0 ? ACTION_ALTER : ACTION_NONE;
    return ok;
}

static bool choose_action(struct fit *fit, const json_t *target, const struct topic *topic,
                          struct error *err)
{
    struct catalog *catalog = fit->services->catalog;
    bool drops = json_object_get(target, "drops");
    if (!topic) {
        fit->action = drops ? ACTION_NONE : ACTION_CREATE;
        return drops ||
               catalog_check_create(catalog, json_text_at(target, "table"), 1, fit->settings, err);
    }
    bool is_own = is_jobs_own(fit, topic);
    if (is_own && (drops || (json_object_get(target, "may_remake") &&
                             differs_in_shape(fit->settings, topic)))) {
        fit->action = drops ? ACTION_DROP : ACTION_REMAKE;
        json_t *checked = NULL;
        bool ok = settings_for_new_topic(topic->name, fit->settings, catalog_node_defaults(catalog),
                                         &checked, err);
        json_decref(checked);
        return ok && catalog_check_unused(catalog, topic->name, err);
    }
    if (!is_own && json_object_get(target, "is_own")) {
        error_set(err, ERROR_EXISTS, "it exists already");
        return error_hint(err, "Choose another name, or drop the table first.");
    }
    return drops || ((is_own || check_open(topic, err)) && plan_changes(fit, target, topic, err));
}

static void decide(struct call *call)
{
    struct fit *fit = CONTAINER_OF(call, struct fit, call);
    const json_t *target = json_array_get(fit->targets, fit->next);
    const struct topic *topic =
        catalog_find(fit->services->catalog, bytes_of(json_text_at(target, "table")));
    fit->action = ACTION_NONE;
    fit->settings = settings_for_creation(fit, target);
    fit->request.topic_id = topic ? topic->id : 0;
    if (choose_action(fit, target, topic, &fit->error))
        fit->error.code = ERROR_NONE;
    topic_release(topic);
}

/* ---- Acting ---- */

static void begin_target(struct fit *fit);

static void finish(struct fit *fit)
{
    if (fit->done)
        fit->done(fit->context, fit->error.code ? NULL : fit->results, &fit->error);
    json_decref(fit->targets);
    json_decref(fit->results);
    free(fit->job);
    free(fit);
}

static bool may_go_on(struct fit *fit)
{
    return !fit->error.code && ((fit->done && !scheduler_is_stopping(fit->scheduler)) ||
                                error_set(&fit->error, ERROR_UNAVAILABLE, "the node is stopping"));
}

static void end_target(struct fit *fit)
{
    static const char *const results[] = {"unchanged", "created", "altered", "remade", "dropped"};
    json_decref(fit->settings);
    json_object_set_new(fit->result, "result", json_string(results[fit->action]));
    json_set_integer(fit->result, "id", (int64_t)fit->request.topic_id);
    if (fit->action == ACTION_REMAKE)
        json_object_set_new(fit->result, "had_rows", json_false());
    if (fit->error.code)
        error_format_context(&fit->error, "the table \"%s\"", json_text_at(fit->result, "table"));
    bool is_last = ++fit->next == json_array_size(fit->targets);
    if (!may_go_on(fit) || (is_last && (!fit->is_trial || fit->is_dry_run))) {
        finish(fit);
        return;
    }
    if (is_last) {
        fit->is_trial = false;
        fit->next = 0;
        json_array_clear(fit->results);
    }
    begin_target(fit);
}

static void on_retyped(struct job_request *request)
{
    struct fit *fit = CONTAINER_OF(request, struct fit, retype);
    fit->error = request->error;
    end_target(fit);
}

/* The alter has made the promotions. Any other new type takes the table's maintenance. */
static void on_altered(struct table_request *request)
{
    struct fit *fit = CONTAINER_OF(request, struct fit, request);
    const json_t *types = json_object_get(json_object_get(fit->settings, "tarn.columns"), "retype");
    fit->error = request->error;
    if (!types || fit->is_trial || !may_go_on(fit)) {
        end_target(fit);
        return;
    }
    fit->retype = (struct job_request){.done = on_retyped, .task = "retype", .arguments = types};
    char *name = mem_printf(JOB_MAINTENANCE_PREFIX "%s", json_text_at(fit->result, "table"));
    struct job *job = NULL;
    bool ok = scheduler_find(fit->scheduler, name, &job, &fit->error) &&
              job_run(job, &fit->retype, &fit->error);
    free(name);
    if (!ok)
        end_target(fit);
}

static void on_created(struct table_request *request)
{
    struct fit *fit = CONTAINER_OF(request, struct fit, request);
    if (request->error.code != ERROR_EXISTS || !may_go_on(fit)) {
        fit->error = request->error;
        end_target(fit);
        return;
    }
    /* Somebody else has just made it. */
    json_decref(fit->settings);
    json_array_remove(fit->results, fit->next);
    begin_target(fit);
}

static void create(struct fit *fit)
{
    fit->request = (struct table_request){.done = on_created};
    tables_create(fit->services->tables, json_text_at(fit->result, "table"), 1, fit->settings,
                  &fit->request);
}

static void on_dropped(struct table_request *request)
{
    struct fit *fit = CONTAINER_OF(request, struct fit, request);
    fit->error = request->error;
    if (fit->action == ACTION_REMAKE && may_go_on(fit))
        create(fit);
    else
        end_target(fit);
}

static void act(struct call *call)
{
    struct fit *fit = CONTAINER_OF(call, struct fit, call);
    struct tables *tables = fit->services->tables;
    uint64_t id = fit->request.topic_id;
    bool alters = fit->action == ACTION_ALTER;
    fit->request = (struct table_request){.done = alters ? on_altered : on_dropped, .topic_id = id};
    if (!may_go_on(fit) || fit->action == ACTION_NONE || (fit->is_trial && !alters)) {
        end_target(fit);
        return;
    }
    tables_adopt(tables, id);
    if (alters)
        tables_alter(tables, id, fit->settings, fit->is_trial, &fit->request);
    else if (fit->action == ACTION_CREATE)
        create(fit);
    else
        tables_drop_now(tables, id, false, &fit->request);
}

static bool has_records(const struct fit *fit, const char *name)
{
    const struct topic *topic = catalog_find(fit->services->catalog, bytes_of(name));
    struct stream_bounds bounds = {0};
    int32_t partition = 0;
    while (topic && bounds.high_watermark == 0 &&
           stream_bounds(fit->services->stream, topic->id, partition, &bounds))
        partition++;
    topic_release(topic);
    return bounds.high_watermark > 0;
}

static void begin_target(struct fit *fit)
{
    const json_t *target = json_array_get(fit->targets, fit->next);
    const char *name = json_text_at(target, "table");
    fit->result = json_pack("{s:s, s:s?, s:s?, s:b, s:[]}", "table", name, "columns",
                            json_text_at(target, "columns"), "key", json_text_at(target, "key"),
                            "had_rows", has_records(fit, name), "added");
    json_array_append_new(fit->results, fit->result);
    runtime_call(fit->services->runtime, &fit->call, decide, act);
}

struct fit *fit_start(struct scheduler *scheduler, const struct job_services *services,
                      const char *job, json_t *targets, bool is_dry_run, fit_done *done,
                      void *context)
{
    struct fit *fit = mem_alloc(sizeof *fit);
    *fit = (struct fit){.scheduler = scheduler,
                        .services = services,
                        .job = mem_strdup(job),
                        .targets = json_deep_copy(targets),
                        .is_dry_run = is_dry_run,
                        .done = done,
                        .context = context,
                        .is_trial = is_dry_run || json_array_size(targets) > 1,
                        .results = json_array()};
    begin_target(fit);
    return fit;
}

void fit_cancel(struct fit *fit)
{
    fit->done = NULL;
}
