/* Defining, listing, describing and dropping plain views. A worker checks and stores each. */
#include "http/api_views.h"

#include <stdlib.h>
#include <strings.h>

#include "catalog/uses.h"
#include "catalog/view_topics.h"
#include "catalog/views.h"
#include "columns/schema.h"
#include "flows/flows.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/relay.h"
#include "http/table_call.h"
#include "iceberg/json.h"
#include "iceberg/schema_json.h"
#include "iceberg/view_metadata.h"
#include "sql/dialect.h"

static bool read_order(struct http_request *request, json_t *body, struct error *err)
{
    const char *name = http_param(request, "name");
    const char *text = NULL;
    int flag = 0;
    if (json_unpack(body, "{s:s, s?s, s?b, s?b, s?b !}", "sql", &text, "spark_sql", &text,
                    "replace", &flag, "dry_run", &flag, "materialized", &flag) != 0)
        return error_set(err, ERROR_INVALID,
                         "a plain view takes the strings \"sql\" and perhaps \"spark_sql\", and "
                         "the booleans \"replace\" and \"dry_run\"");
    struct catalog *catalog = request->services->catalog;
    struct flat_name flat;
    if (!catalog_find_view(catalog, name, &flat)) {
        if (!catalog_check_create(catalog, name, -1, NULL, err))
            return error_wrap(err, "a view cannot have that name");
        names_split(name, &flat);
    }
    json_object_update_new(body, json_pack("{ss ss ss}", "name", name, "namespace",
                                           flat.namespace_name, "view", flat.table));
    return true;
}

void api_define_view(struct http_request *request)
{
    static const struct relay_form form = {"view", HTTP_JSON, "", false};
    json_t *body = NULL;
    struct error err;
    bool ok = http_body_object(request, NULL, &body, &err);
    if (ok && json_is_true(json_object_get(body, "materialized"))) {
        api_define_materialized(request);
        return;
    }
    if (!ok || !read_order(request, body, &err)) {
        http_fail(request, &err);
        return;
    }
    char *input = json_dumps(body, JSON_COMPACT);
    relay_start(request, &form, bytes_of(input));
    free(input);
}

void api_list_views(struct http_request *request)
{
    http_reply_json(request, 200, json_pack("{so}", "views", request_list_views(request)));
}

/* SQL knows a table by its flat name. */
void api_list_materialized(struct http_request *request)
{
    struct flat_name flat;
    const char *name = http_param(request, "topic");
    const struct topic *table = NULL;
    if (strlen(name) < NAME_BYTES) {
        names_split(name, &flat);
        table = catalog_find_flat(request->services->catalog,
                                  (struct identifier){flat.namespace_name, flat.table});
    }
    table = table ? request_hold_topic(request, table) : request_find_topic(request);
    if (!table)
        return;
    json_t *views = flows_list_materialized(request->services->scheduler, table);
    for (size_t i = json_array_size(views); i-- > 0;)
        if (!request_may_topic(request, RIGHT_READ, json_text_at(json_array_get(views, i), "name")))
            json_array_remove(views, i);
    http_reply_json(request, 200, json_pack("{so}", "views", views));
}

/* ---- One view ---- */

struct view_call {
    struct call call;
    struct http_request *request;
    const char *name;
    struct flat_name flat;
    bool is_dry_run;
    json_t *answer; /* NULL after a failure */
    struct error error;
};

/* Each text by its dialect. `*chosen` is the dialect that `tarn sql` reads. */
static json_t *describe_texts(const json_t *version, const char **chosen)
{
    json_t *texts = json_object();
    const json_t *items = json_object_get(version, "representations");
    for (size_t i = json_array_size(items); i-- > 0;) {
        const json_t *item = json_array_get(items, i);
        if (json_text_at(item, "dialect") && json_text_at(item, "sql")) {
            *chosen = json_text_at(item, "dialect");
            json_object_set(texts, *chosen, json_object_get(item, "sql"));
        }
    }
    if (json_object_get(texts, DIALECT_OWN))
        *chosen = DIALECT_OWN;
    return texts;
}

static json_t *describe_columns(const json_t *json)
{
    json_t *columns = json_array();
    struct schema *schema = NULL;
    struct buffer type = {0};
    struct error ignored; /* it was checked when it was stored */
    bool ok = schema_from_any_json(json, &schema, &ignored);
    for (size_t i = 0; ok && i < schema->root.child_count; i++) {
        type.size = 0;
        field_format_type(schema->root.children[i], &type);
        json_array_append_new(columns, json_pack("{ss ss}", "name", schema->root.children[i]->name,
                                                 "type", buffer_string(&type)));
    }
    buffer_free(&type);
    schema_free(schema);
    return columns;
}

/* What Spark's query calls the columns, if the view has other names for them. */
static json_t *describe_query_names(const json_t *metadata)
{
    json_t *names = json_array();
    for (const char *at = view_metadata_property(metadata, "spark.query-column-names", ""); *at;) {
        size_t size = strcspn(at, ",");
        json_array_append_new(names, json_stringn(at, size));
        at += size + (at[size] == ',');
    }
    return names;
}

static json_t *describe_metadata(const struct view_call *call, const json_t *metadata)
{
    const json_t *version = view_metadata_version(metadata);
    const json_t *summary = json_object_get(version, "summary");
    json_t *schema = json_find(json_object_get(metadata, "schemas"), "schema-id",
                               json_id_at(version, "schema-id"));
    const char *reads = json_text_at(summary, VIEW_SUMMARY_READS);
    const char *dialect = "";
    json_t *texts = describe_texts(version, &dialect);
    const char *inside =
        json_string_value(json_array_get(json_object_get(version, "default-namespace"), 0));
    bool is_default = strcmp(call->flat.namespace_name, NAMESPACE_DEFAULT) == 0;
    json_t *sql = json_object_get(texts, dialect);
    return json_pack("{so ss ss ss so sO? ss so ss? so? so ss sO so}", "name",
                     json_sprintf("%s%s%s", is_default ? "" : call->flat.namespace_name,
                                  is_default ? "" : ".", call->flat.table),
                     "kind", "view", "namespace", call->flat.namespace_name, "view",
                     call->flat.table, "columns", describe_columns(schema), "sql", sql, "dialect",
                     dialect, "texts", texts, "spark_obstacle",
                     json_text_at(summary, VIEW_SUMMARY_OBSTACLE), "reads",
                     reads ? json_loads(reads, 0, NULL) : NULL, "readers",
                     catalog_view_readers(call->request->services->catalog, call->name),
                     "default_namespace", inside ? inside : NAMESPACE_DEFAULT, "schema", schema,
                     "query_names", reads ? json_array() : describe_query_names(metadata));
}

static void describe_topic(const struct view_call *call, const json_t *metadata)
{
    struct catalog *catalog = call->request->services->catalog;
    const json_t *summary = json_object_get(view_metadata_version(metadata), "summary");
    const char *source = json_text_at(summary, VIEW_SUMMARY_FILTERS);
    const char *obstacle = json_text_at(summary, VIEW_SUMMARY_NO_FILTER);
    const char *name = json_text_at(call->answer, "name");
    struct identifier view = {call->flat.namespace_name, call->flat.table};
    const struct topic *topic = catalog_find_readable(catalog, bytes_of(name));
    struct error why;
    if (source && !catalog_check_view_topic(catalog, view, source, &why))
        obstacle = why.message;
    else if (!topic && !obstacle)
        obstacle = "`tarn view` did not define it";
    json_object_update_new(call->answer, json_pack("{ss? ss?}", "topic", obstacle ? NULL : name,
                                                   "topic_obstacle", obstacle));
    topic_release(topic);
}

static void describe(struct call *base)
{
    struct view_call *call = CONTAINER_OF(base, struct view_call, call);
    struct view_file file = {0};
    json_t *metadata = NULL;
    if (catalog_load_view(call->request->services->catalog,
                          (struct identifier){call->flat.namespace_name, call->flat.table}, &file,
                          &call->error) &&
        view_metadata_parse(buffer_bytes(&file.text), &metadata, &call->error))
        call->answer = describe_metadata(call, metadata);
    if (call->answer)
        describe_topic(call, metadata);
    json_decref(metadata);
    view_file_free(&file);
}

static void drop(struct call *base)
{
    struct view_call *call = CONTAINER_OF(base, struct view_call, call);
    if (call->is_dry_run ||
        catalog_drop_view(call->request->services->catalog,
                          (struct identifier){call->flat.namespace_name, call->flat.table},
                          &call->error))
        call->answer =
            json_pack("{sb s[] s[s]}", "dropped", !call->is_dry_run, "tables", "views", call->name);
}

static void finish(struct call *base)
{
    struct view_call *call = CONTAINER_OF(base, struct view_call, call);
    if (call->answer)
        http_reply_json(call->request, 200, call->answer);
    else
        http_fail(call->request, &call->error);
}

/* NULL if no view has that name. */
static struct view_call *find(struct http_request *request, const char *name)
{
    struct flat_name flat;
    if (!catalog_find_view(request->services->catalog, name, &flat))
        return NULL;
    struct view_call *call = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct view_call){.request = request, .name = name, .flat = flat};
    return call;
}

static bool start_describing(struct http_request *request, const char *name)
{
    struct view_call *call = find(request, name);
    if (call)
        runtime_call(request->services->runtime, &call->call, describe, finish);
    return call != NULL;
}

bool api_describes_view(struct http_request *request)
{
    return start_describing(request, http_param(request, "topic"));
}

void api_describe_view(struct http_request *request)
{
    const char *name = http_param(request, "name");
    if (start_describing(request, name))
        return;
    struct error err;
    error_format(&err, ERROR_NOT_FOUND, "there is no plain view \"%.250s\"", name);
    http_fail(request, &err);
}

bool api_drops_view(struct http_request *request)
{
    struct view_call *call = find(request, http_param(request, "topic"));
    if (!call)
        return false;
    if (http_query_flag(request, "dry_run", &call->is_dry_run, &call->error) &&
        catalog_check_unused(request->services->catalog, call->name, &call->error))
        runtime_call(request->services->runtime, &call->call, drop, finish);
    else
        finish(&call->call);
    return true;
}
