/* The Iceberg REST catalog: its configuration, its lists, and what its routes share. */
#include "http/rest.h"

#include "catalog/names.h"
#include "catalog/namespaces.h"
#include "catalog/views.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/routes.h"

enum { PAGE_SIZE_DEFAULT = 1000 };

static const char *const warehouse_names[] = {[WAREHOUSE_LAKE] = "lake", [WAREHOUSE_LIVE] = "live"};

static bool find_warehouse(struct http_request *request, const char *name, enum warehouse *out)
{
    for (size_t i = 0; i < ARRAY_COUNT(warehouse_names); i++) {
        if (strcmp(name, warehouse_names[i]) == 0) {
            *out = (enum warehouse)i;
            return true;
        }
    }
    struct error err;
    /* Iceberg's clients show no hint, so the catalog's messages carry their remedies. */
    error_set(&err, ERROR_NOT_FOUND,
              "there is no warehouse \"%s\": use \"lake\" for the committed tables, or \"live\" to "
              "add every acknowledged record",
              name);
    http_fail_as(request, 404, "NoSuchWarehouseException", &err);
    return false;
}

bool rest_find_warehouse(struct http_request *request, enum warehouse *out)
{
    return find_warehouse(request, http_param(request, "prefix"), out);
}

void rest_config(struct http_request *request)
{
    const char *name = http_query(request, "warehouse");
    enum warehouse warehouse = WAREHOUSE_LAKE;
    if (name && name[0] && !find_warehouse(request, name, &warehouse))
        return;
    json_t *endpoints = json_array();
    for (size_t i = 0; i < http_route_count; i++) {
        const struct http_route *route = &http_routes[i];
        if (strstr(route->pattern, "{prefix}"))
            json_array_append_new(endpoints, json_sprintf("%s %s", route->method, route->pattern));
    }
    http_reply_json(request, 200,
                    json_pack("{s:o,s:{s:s},s:o}", "defaults", rest_access_defaults(request),
                              "overrides", "prefix", warehouse_names[warehouse], "endpoints",
                              endpoints));
}

/* One page of a list that is ordered by key. The token is the last key given, so that what is
 * created or dropped between pages neither repeats nor hides the rest. */
struct page {
    const char *after; /* or NULL */
    int64_t size;
    json_t *items;
    const char *last_key;
    bool has_more;
};

/* False has failed the request. */
static bool page_begin(struct http_request *request, struct page *page)
{
    struct error err;
    *page = (struct page){.after = http_query(request, "pageToken"), .size = PAGE_SIZE_DEFAULT};
    if (!http_query_integer(request, "pageSize", 1, INT32_MAX, &page->size, &err)) {
        http_fail(request, &err);
        return false;
    }
    if (!page->after) /* The client may know nothing of pages. */
        page->size = INT64_MAX;
    page->items = json_array();
    return true;
}

/* Whether the item with this key belongs on the page. `key` must last until page_reply. */
static bool page_takes(struct page *page, const char *key)
{
    if (page->after && strcmp(key, page->after) <= 0)
        return false;
    page->has_more = (int64_t)json_array_size(page->items) == page->size;
    if (!page->has_more)
        page->last_key = key;
    return !page->has_more;
}

static void page_reply(struct http_request *request, const struct page *page, const char *member)
{
    http_reply_json(request, 200,
                    json_pack("{s:o,s:s?}", member, page->items, "next-page-token",
                              page->has_more ? page->last_key : NULL));
}

bool rest_check_lake(struct http_request *request)
{
    enum warehouse warehouse;
    TRY(rest_find_warehouse(request, &warehouse));
    if (warehouse == WAREHOUSE_LAKE)
        return true;
    struct error err;
    error_set(&err, ERROR_FORBIDDEN,
              "warehouse \"live\" is read-only: it is a view of warehouse \"lake\"");
    http_fail(request, &err);
    return false;
}

const char *rest_find_lake(struct http_request *request)
{
    return rest_check_lake(request) ? http_param(request, "namespace") : NULL;
}

json_t *rest_body(struct http_request *request)
{
    json_t *body = NULL;
    struct error err;
    if (http_body_object(request, NULL, &body, &err))
        return body;
    http_fail(request, &err);
    return NULL;
}

bool rest_read_identifier(struct http_request *request, const json_t *json, struct identifier *out,
                          struct error *err)
{
    struct identifier_text text;
    const char *name = json_string_value(json_object_get(json, "name"));
    if (!name)
        return error_set(err, ERROR_INVALID, "an identifier needs a \"namespace\" and a \"name\"");
    TRY(namespace_from_json(json_object_get(json, "namespace"), &text, err));
    *out = (struct identifier){arena_strdup(&request->arena, text.text),
                               arena_strdup(&request->arena, name)};
    return true;
}

static const struct {
    const char *noun;
    const char *missing_type;
} subjects[] = {
    [REST_NAMESPACE] = {"Namespace", "NoSuchNamespaceException"},
    [REST_TABLE] = {"Table", "NoSuchTableException"},
    [REST_VIEW] = {"View", "NoSuchViewException"},
    [REST_FILE] = {"File", "NotFoundException"},
};

struct error rest_error(const struct error *err)
{
    struct error whole = *err;
    if (err->hint[0])
        error_format(&whole, err->code, "%s. %s", err->message, err->hint);
    return whole;
}

void rest_fail(struct http_request *request, enum rest_subject subject, const struct error *err)
{
    struct error whole = rest_error(err);
    if (err->code == ERROR_NOT_FOUND)
        http_fail_as(request, 404, subjects[subject].missing_type, &whole);
    else
        http_fail(request, &whole);
}

void rest_fail_missing(struct http_request *request, enum rest_subject subject,
                       struct identifier identifier)
{
    struct identifier_text text;
    struct error err;
    if (subject == REST_NAMESPACE)
        identifier.name = NULL;
    error_format(&err, ERROR_NOT_FOUND, "%s does not exist: %s", subjects[subject].noun,
                 identifier_format(identifier, &text));
    rest_fail(request, subject, &err);
}

void rest_reply_metadata(struct http_request *request, const char *location, const char *access,
                         struct bytes metadata)
{
    struct buffer answer = {0};
    buffer_byte(&answer, '{');
    if (location) {
        buffer_text(&answer, "\"metadata-location\":");
        buffer_json_string(&answer, bytes_of(location));
        buffer_byte(&answer, ',');
    }
    buffer_printf(&answer, "%s,\"metadata\":", access ? access : "\"config\":{}");
    buffer_append(&answer, metadata.data, metadata.size);
    buffer_byte(&answer, '}');
    http_reply(request, 200, HTTP_JSON, &answer);
}

bool rest_find_namespace(struct http_request *request, const char *name)
{
    enum warehouse warehouse;
    struct error err;
    TRY(rest_find_warehouse(request, &warehouse));
    if (catalog_check_namespace(request->services->catalog, name, &err))
        return true;
    rest_fail(request, REST_NAMESPACE, &err);
    return false;
}

bool rest_read_rename(struct http_request *request, struct identifier *from, struct identifier *to)
{
    struct error err;
    const json_t *body = rest_check_lake(request) ? rest_body(request) : NULL;
    TRY(body);
    if (rest_read_identifier(request, json_object_get(body, "source"), from, &err) &&
        rest_read_identifier(request, json_object_get(body, "destination"), to, &err))
        return request_permit(request, RIGHT_ADMIN, *from) &&
               request_permit(request, RIGHT_ADMIN, *to) &&
               rest_find_namespace(request, to->namespace_name);
    rest_fail(request, REST_NAMESPACE, &err);
    return false;
}

const char *rest_read_text(struct http_request *request, const json_t *body, const char *member)
{
    const char *text = json_string_value(json_object_get(body, member));
    struct error err;
    if (!text) {
        error_format(&err, ERROR_INVALID, "the body lacks the string \"%s\"", member);
        http_fail(request, &err);
    }
    return text;
}

bool rest_read_new(struct http_request *request, struct identifier *identifier, const json_t **body)
{
    TRY(identifier->namespace_name = rest_find_lake(request));
    TRY(*body = rest_body(request));
    identifier->name = rest_read_text(request, *body, "name");
    return identifier->name && request_permit(request, RIGHT_WRITE, *identifier);
}

void rest_list_namespaces(struct http_request *request)
{
    const char *parent = http_query(request, "parent");
    struct page page;
    parent = parent && parent[0] ? parent : NULL;
    if ((parent && !request_permit(request, RIGHT_SEE, (struct identifier){parent, NULL})) ||
        !rest_find_namespace(request, parent ? parent : NAMESPACE_DEFAULT) ||
        !page_begin(request, &page))
        return;
    json_t *names = catalog_namespaces(request->services->catalog, parent);
    size_t index;
    json_t *name;
    json_array_foreach(names, index, name)
        if (request_may(request, RIGHT_SEE, (struct identifier){json_string_value(name), NULL}) &&
            page_takes(&page, json_string_value(name)))
            json_array_append_new(page.items, namespace_to_json(json_string_value(name)));
    page_reply(request, &page, "namespaces");
    json_decref(names);
}

static void page_offer(const struct http_request *request, struct page *page, const char *key,
                       struct identifier identifier)
{
    if (request_may(request, RIGHT_SEE, identifier) && page_takes(page, key))
        json_array_append_new(page->items, json_pack("{s:o,s:s}", "namespace",
                                                     namespace_to_json(identifier.namespace_name),
                                                     "name", identifier.name));
}

void rest_list_tables(struct http_request *request)
{
    const char *name = http_param(request, "namespace");
    struct page page;
    if (!rest_find_namespace(request, name) || !page_begin(request, &page))
        return;
    struct topic_list list = catalog_list(request->services->catalog, name);
    for (size_t i = 0; i < list.count; i++)
        if (list.topics[i]->settings.has_table)
            page_offer(request, &page, list.topics[i]->name,
                       (struct identifier){name, list.topics[i]->table_name});
    page_reply(request, &page, "identifiers");
    topic_list_free(&list);
}

void rest_list_views(struct http_request *request)
{
    const char *name = http_param(request, "namespace");
    struct page page;
    if (!rest_find_namespace(request, name) || !page_begin(request, &page))
        return;
    json_t *views = catalog_views(request->services->catalog, name);
    for (size_t i = 0; i < json_array_size(views); i++) {
        const char *view = json_string_value(json_array_get(views, i));
        page_offer(request, &page, view, (struct identifier){name, view});
    }
    page_reply(request, &page, "identifiers");
    json_decref(views);
}

const struct topic *rest_hold_table(struct http_request *request, struct identifier table)
{
    struct catalog *catalog = request->services->catalog;
    const struct topic *topic = catalog_find_table(catalog, table.namespace_name, table.name);
    if (!topic && http_query(request, "flat")) /* tarn's SQL knows a table by its topic. */
        topic = catalog_find_flat(catalog, table);
    request_hold_topic(request, topic);
    struct error err;
    if (topic && !topic_check_table(topic, &err)) {
        /* Engines take only a 404 to mean that there is no table. tarn's SQL passes on the reason.
         */
        err.code = http_query(request, "flat") ? ERROR_INVALID : ERROR_NOT_FOUND;
        request_fail_table(request, &err);
        return NULL;
    }
    /* Also when the namespace is unknown: only after this error does Spark try `t.snapshots` as a
     * metadata table. */
    if (!topic)
        rest_fail_missing(request, REST_TABLE, table);
    return topic;
}

const struct topic *rest_find_table(struct http_request *request, enum warehouse *warehouse)
{
    struct identifier table = {http_param(request, "namespace"), http_param(request, "table")};
    return rest_find_warehouse(request, warehouse) ? rest_hold_table(request, table) : NULL;
}

void rest_check_table(struct http_request *request)
{
    enum warehouse warehouse;
    if (rest_find_table(request, &warehouse))
        http_reply_empty(request, 204);
}

void rest_report_metrics(struct http_request *request)
{
    rest_check_table(request); /* The report itself is dropped. */
}
