/* Creating tables and changing their settings and columns. */
#include <stdlib.h>

#include "catalog/kept.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/table_call.h"
#include "http/warning.h"
#include "iceberg/partition.h"
#include "scheduler/scheduler.h"
#include "table/alter.h"

#define SETTING_COLUMNS "tarn.columns"

struct definition {
    json_t *body; /* of a creation; the request's */
    const char *name;
    int32_t partition_count; /* -1 if not given */
    json_t *settings;        /* the body's */
    bool replaces;
    bool is_dry_run;
    const char *result; /* for the answer, once an alter succeeds */
    json_t *types;      /* of the columns to retype; the body's, or NULL */
    struct job_request retype;
    struct http_request *request;
};

static void reply_result(struct http_request *request, unsigned status, const char *result)
{
    const struct definition *definition = request->state;
    json_t *answer = json_pack("{s:s,s:s}", "name", definition->name, "result", result);
    struct catalog *catalog = request->services->catalog;
    const struct topic *topic = catalog_find(catalog, bytes_of(definition->name));
    if (topic && !definition->is_dry_run)
        warning_add(answer, catalog, topic);
    topic_release(topic);
    http_reply_json(request, status, answer);
}

static bool member_error(const char *name, const char *wanted, struct error *err)
{
    return error_set(err, ERROR_INVALID, "\"%s\" must be %s", name, wanted);
}

static bool read_flag(const json_t *body, const char *name, bool *out, struct error *err)
{
    const json_t *value = json_object_get(body, name);
    *out = json_is_true(value);
    return !value || json_is_boolean(value) || member_error(name, "true or false", err);
}

/* Settings are strings, but JSON's own way to write a number or a boolean is taken too. */
static bool read_settings(json_t *body, bool takes_null, json_t **out, struct error *err)
{
    if (!json_object_get(body, "settings"))
        json_object_set_new(body, "settings", json_object());
    json_t *settings = *out = json_object_get(body, "settings");
    if (!json_is_object(settings))
        return member_error("settings", "an object", err);
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_integer(value))
            json_object_iter_set_new(settings, at, json_sprintf("%lld", json_integer_value(value)));
        else if (json_is_boolean(value))
            json_object_iter_set_new(settings, at,
                                     json_string(json_is_true(value) ? "true" : "false"));
        else if (!json_is_string(value) && !(takes_null && json_is_null(value)))
            return member_error(json_object_iter_key(at), "a string", err);
    }
    return true;
}

static void on_retyped(struct job_request *result)
{
    const struct definition *definition = CONTAINER_OF(result, struct definition, retype);
    if (result->error.code) {
        error_format_context(&result->error, "the retype failed");
        http_fail(definition->request, &result->error);
        return;
    }
    json_t *details = json_object_get(json_array_get(result->reports, 0), "details");
    http_reply_json(definition->request, 200,
                    json_pack("{s:s,s:s,s:O*}", "name", definition->name, "result",
                              definition->result, "retype", details));
}

static void cancel_retype(struct http_request *request)
{
    job_request_cancel(&((struct definition *)request->state)->retype);
    http_fail_cancelled(request);
}

/* The alter has checked the types and made the promotions. What is left takes a worker. */
static void retype(struct http_request *request)
{
    struct definition *definition = request->state;
    definition->request = request;
    definition->retype = (struct job_request){.done = on_retyped,
                                              .task = "retype",
                                              .arguments = definition->types,
                                              .is_dry_run = definition->is_dry_run};
    const char *name = arena_printf(&request->arena, JOB_MAINTENANCE_PREFIX "%s", definition->name);
    struct job *job = NULL;
    struct error err;
    if (scheduler_find(request->services->scheduler, name, &job, &err) &&
        job_run(job, &definition->retype, &err))
        request->on_cancel = cancel_retype;
    else
        http_fail(request, &err);
}

static void on_altered(struct http_request *request, struct table_request *result)
{
    const struct definition *definition = request->state;
    if (table_call_failed(request, result))
        return;
    if (json_object_size(definition->types) > 0)
        retype(request);
    else
        reply_result(request, 200, definition->result);
}

static void alter(struct http_request *request, const struct topic *topic, json_t *changes)
{
    const struct definition *definition = request->state;
    struct table_request *call = table_call_new(request, topic->id, changes, on_altered);
    if (call)
        tables_alter(request->services->tables, topic->id, changes, definition->is_dry_run, call);
}

/* The values in effect, so that spelling out a default changes no definition. */
static json_t *effective_settings(const json_t *explicit, const json_t *node_defaults)
{
    size_t count = 0;
    struct setting_value *values = settings_describe(explicit, node_defaults, &count);
    json_t *settings = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(settings, values[i].name, json_string(values[i].value));
    free(values);
    return settings;
}

static bool same_columns(const char *a, const char *b)
{
    struct schema *left = NULL;
    struct schema *right = NULL;
    struct error blank;
    bool same = schema_parse(a, &left, &blank) && schema_parse(b, &right, &blank) &&
                schema_equal(left, right);
    schema_free(left);
    schema_free(right);
    return same;
}

static bool same_partitioning(const char *a, const char *b)
{
    struct partition_terms left = {0};
    struct partition_terms right = {0};
    struct error ignored; /* Both were checked. */
    bool same = partition_terms_parse(a, &left, &ignored) &&
                partition_terms_parse(b, &right, &ignored) && left.count == right.count;
    for (size_t i = 0; same && i < left.count; i++)
        same = transform_equal(left.items[i].transform, right.items[i].transform) &&
               strcmp(left.items[i].path, right.items[i].path) == 0;
    partition_terms_free(&left);
    partition_terms_free(&right);
    return same;
}

/* These settings are stored as they were typed. */
static void drop_respellings(const struct settings *present, const struct settings *wanted,
                             json_t *changes)
{
    if (same_columns(present->columns, wanted->columns))
        json_object_del(changes, SETTING_COLUMNS);
    if (same_partitioning(present->partition_by, wanted->partition_by))
        json_object_del(changes, "tarn.partition-by");
    if (present->commit_interval_ms == wanted->commit_interval_ms)
        json_object_del(changes, "tarn.commit-interval");
}

/* The changes that give `topic` exactly the definition's settings. */
static json_t *find_changes(const struct topic *topic, const json_t *settings,
                            const json_t *node_defaults)
{
    json_t *present = effective_settings(topic->explicit_settings, node_defaults);
    json_t *wanted = effective_settings(settings, node_defaults);
    json_t *names = json_copy(present);
    json_object_update(names, wanted);
    json_object_del(names, SETTING_COLUMN_NOTES);
    json_object_del(names, SETTING_MIRROR);
    json_object_del(names, SETTING_CDC);
    json_object_del(names, SETTING_FLOW);
    json_object_del(names, SETTING_LOADING);
    json_object_del(names, SETTING_REPLAY_AFTER);
    json_t *changes = json_object();
    const char *name;
    json_t *value;
    json_object_foreach(names, name, value) {
        if (json_equal(json_object_get(present, name), json_object_get(wanted, name)))
            continue;
        json_t *given = json_object_get(settings, name);
        json_object_set(changes, name, given ? given : json_null());
    }
    json_decref(names);
    json_decref(wanted);
    json_decref(present);
    return changes;
}

static void refuse_changes(struct http_request *request, const char *topic, json_t *changes)
{
    struct buffer names = {0};
    const char *name;
    json_t *value;
    json_object_foreach(changes, name, value)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
    struct error err;
    error_set(&err, ERROR_EXISTS, "\"%s\" exists with another definition: it differs in %s", topic,
              buffer_string(&names));
    error_hint(&err, "Add --replace to give it these settings; its rows stay.");
    buffer_free(&names);
    http_fail(request, &err);
}

static bool check_partition_count(const struct topic *topic, const struct definition *definition,
                                  struct error *err)
{
    if (definition->partition_count < 0 || definition->partition_count == topic->partition_count)
        return true;
    error_set(err, ERROR_EXISTS, "\"%s\" exists with %d partition%s, not %d", topic->name,
              topic->partition_count, topic->partition_count == 1 ? "" : "s",
              definition->partition_count);
    return error_hint(err,
                      "--replace does not change that. `kafka-topics --alter` adds partitions.");
}

static void redefine(struct http_request *request, const struct topic *topic)
{
    struct definition *definition = request->state;
    const json_t *node_defaults = catalog_node_defaults(request->services->catalog);
    struct error err;
    json_t *wanted = NULL;
    struct settings parsed;
    if (!check_partition_count(topic, definition, &err) ||
        !settings_for_new_topic(topic->name, definition->settings, node_defaults, &wanted, &err) ||
        !settings_read(wanted, node_defaults, &parsed, &err)) {
        json_decref(wanted);
        http_fail(request, &err);
        return;
    }
    json_t *changes = find_changes(topic, wanted, node_defaults);
    drop_respellings(&topic->settings, &parsed, changes);
    json_decref(wanted);
    definition->result = "replaced";
    if (json_object_size(changes) == 0)
        reply_result(request, 200, "unchanged");
    else if (!definition->replaces)
        refuse_changes(request, topic->name, changes);
    else if (request_permit_topic(request, RIGHT_ADMIN, topic->name))
        alter(request, topic, changes);
    json_decref(changes);
}

static void create(struct http_request *request);

/* An alter that could not be committed is still in the journal, and not in the topic's settings. So
 * the writer catches up before they are compared with new ones. */
static void catch_up(struct http_request *request, uint64_t topic_id, table_call_done *done)
{
    struct table_request *call = table_call_new(request, topic_id, NULL, done);
    if (call)
        tables_catch_up(request->services->tables, topic_id, call);
}

static void redefine_or_create(struct http_request *request, uint64_t topic_id)
{
    const struct topic *topic = catalog_find_id(request->services->catalog, topic_id);
    if (request_hold_topic(request, topic))
        redefine(request, topic);
    else
        create(request); /* The one in the way has just been dropped. */
}

static void on_ready_to_replace(struct http_request *request, struct table_request *result)
{
    if (result->error.code == ERROR_NOT_FOUND || !table_call_failed(request, result))
        redefine_or_create(request, result->topic_id);
}

static void on_created(struct http_request *request, struct table_request *result)
{
    const struct definition *definition = request->state;
    if (result->error.code == ERROR_EXISTS && definition->replaces)
        catch_up(request, result->topic_id, on_ready_to_replace);
    else if (result->error.code == ERROR_EXISTS)
        redefine_or_create(request, result->topic_id);
    else if (!table_call_failed(request, result))
        reply_result(request, 201, "created");
}

static void create(struct http_request *request)
{
    const struct definition *definition = request->state;
    struct table_request *call = table_call_new(request, 0, definition->body, on_created);
    if (call)
        tables_create(request->services->tables, definition->name, definition->partition_count,
                      definition->settings, call);
}

static bool read_creation(struct http_request *request, struct definition *definition,
                          struct error *err)
{
    static const char *const members[] = {"name", "partitions", "settings", "replace", NULL};
    TRY(http_body_object(request, members, &definition->body, err));
    json_t *body = definition->body;
    definition->name = json_string_value(json_object_get(body, "name"));
    if (!definition->name)
        return member_error("name", "the topic's name", err);
    const json_t *partitions = json_object_get(body, "partitions");
    json_int_t count = partitions ? json_integer_value(partitions) : -1;
    if (partitions && (count < 1 || count > TOPIC_PARTITIONS_MAX))
        return error_set(err, ERROR_INVALID, "\"partitions\" must be a whole number from 1 to %d",
                         TOPIC_PARTITIONS_MAX);
    definition->partition_count = (int32_t)count;
    return read_settings(body, false, &definition->settings, err) &&
           read_flag(body, "replace", &definition->replaces, err);
}

void api_create_table(struct http_request *request)
{
    struct definition *definition = arena_alloc(&request->arena, 1, sizeof *definition);
    struct error err;
    request->state = definition;
    if (!read_creation(request, definition, &err))
        http_fail(request, &err);
    else if (request_permit_topic(request, RIGHT_WRITE, definition->name))
        create(request);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool holds_only_text(const json_t *value)
{
    bool ok = json_array_size(value) + json_object_size(value) <= SCHEMA_WIDE_COLUMNS_MAX;
    for (size_t i = 0; i < json_array_size(value); i++)
        ok &= is_text(json_array_get(value, i));
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)value, name, member)
        ok &= is_text(member);
    return ok && (!json_is_string(value) || is_text(value));
}

/* The table's writer applies these to the columns that it has by then, so that simultaneous
 * requests lose none. */
static bool read_column_changes(const json_t *body, json_t *settings, struct error *err)
{
    static const struct {
        const char *member;
        const char *step; /* as alter.h names it */
        json_type type;
        const char *form;
    } changes[] = {
        {"add_columns", "add", JSON_STRING, "a string such as \"id long, at timestamptz\""},
        {"add", "add_paths", JSON_STRING, "a string such as \"id long, geo.alt double\""},
        {"drop", "drop", JSON_ARRAY, "a list of columns, such as [\"geo.alt\"]"},
        {"rename", "rename", JSON_OBJECT, "an object such as {\"cost\": \"price\"}"},
        {"retype", "retype", JSON_OBJECT, "an object such as {\"price\": \"double\"}"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(changes); i++) {
        json_t *value = json_object_get(body, changes[i].member);
        if (!value)
            continue;
        if (json_typeof(value) != changes[i].type || !holds_only_text(value))
            return member_error(changes[i].member, changes[i].form, err);
        if (!json_object_get(settings, SETTING_COLUMNS))
            json_object_set_new(settings, SETTING_COLUMNS, json_object());
        if (json_object_set(json_object_get(settings, SETTING_COLUMNS), changes[i].step, value) !=
            0)
            return error_set(
                err, ERROR_INVALID,
                "one request cannot both change or add columns and set " SETTING_COLUMNS);
    }
    return true;
}

static bool read_alteration(struct http_request *request, struct definition *definition,
                            struct error *err)
{
    static const char *const members[] = {"settings", "add_columns", "add",     "drop",
                                          "rename",   "retype",      "dry_run", NULL};
    json_t *body = NULL;
    TRY(http_query_only(request, (const char *const[]){NULL}, err));
    TRY(http_body_object(request, members, &body, err));
    TRY(read_settings(body, true, &definition->settings, err));
    TRY(read_flag(body, "dry_run", &definition->is_dry_run, err));
    definition->types = json_object_get(body, "retype");
    return read_column_changes(body, definition->settings, err);
}

static void on_ready_to_alter(struct http_request *request, struct table_request *result)
{
    const struct topic *topic =
        table_call_failed(request, result) ? NULL : request_find_topic(request);
    if (!topic)
        return;
    struct definition *definition = request->state;
    const json_t *node_defaults = catalog_node_defaults(request->services->catalog);
    json_t *after = NULL;
    struct error err;
    definition->result = definition->is_dry_run ? "valid" : "altered";
    bool keeps_columns = !alter_changes_columns(definition->settings);
    if (keeps_columns && !alter_settings(topic, node_defaults, definition->settings, &after, &err))
        http_fail(request, &err);
    else if (keeps_columns && json_equal(after, topic->explicit_settings))
        reply_result(request, 200, "unchanged");
    else
        alter(request, topic, definition->settings);
    json_decref(after);
}

void api_alter_table(struct http_request *request)
{
    const struct topic *topic = request_find_topic(request);
    if (!topic)
        return;
    struct definition *definition = arena_alloc(&request->arena, 1, sizeof *definition);
    struct error err;
    request->state = definition;
    definition->name = http_param(request, "topic");
    if (read_alteration(request, definition, &err))
        catch_up(request, topic->id, on_ready_to_alter);
    else
        http_fail(request, &err);
}
