/* The Iceberg REST catalog, but for loading a table. */
#include "http/rest.h"

#include "http/handlers.h"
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
                    json_pack("{s:{},s:{s:s},s:o}", "defaults", "overrides", "prefix",
                              warehouse_names[warehouse], "endpoints", endpoints));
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

/* False has failed the request. */
static bool find_namespace(struct http_request *request, const char *name)
{
    enum warehouse warehouse;
    TRY(rest_find_warehouse(request, &warehouse));
    struct topic_list list = catalog_list(request->services->catalog, name);
    bool exists = list.count > 0 || strcmp(name, NAMESPACE_DEFAULT) == 0;
    topic_list_free(&list);
    if (!exists) {
        struct error err;
        error_set(&err, ERROR_NOT_FOUND, "there is no namespace \"%s\"", name);
        http_fail_as(request, 404, "NoSuchNamespaceException", &err);
    }
    return exists;
}

void rest_list_namespaces(struct http_request *request)
{
    const char *parent = http_query(request, "parent");
    bool has_parent = parent && parent[0];
    struct page page;
    if (!find_namespace(request, has_parent ? parent : NAMESPACE_DEFAULT) ||
        !page_begin(request, &page))
        return;
    /* Namespaces have one level, so none has children. */
    json_t *names = has_parent ? json_array() : catalog_namespaces(request->services->catalog);
    size_t index;
    json_t *name;
    json_array_foreach(names, index, name)
        if (page_takes(&page, json_string_value(name)))
            json_array_append_new(page.items, json_pack("[O]", name));
    page_reply(request, &page, "namespaces");
    json_decref(names);
}

void rest_check_namespace(struct http_request *request)
{
    if (find_namespace(request, http_param(request, "namespace")))
        http_reply_empty(request, 204);
}

void rest_load_namespace(struct http_request *request)
{
    const char *name = http_param(request, "namespace");
    if (find_namespace(request, name))
        http_reply_json(request, 200, json_pack("{s:[s],s:{}}", "namespace", name, "properties"));
}

void rest_list_tables(struct http_request *request)
{
    const char *name = http_param(request, "namespace");
    struct page page;
    if (!find_namespace(request, name) || !page_begin(request, &page))
        return;
    struct topic_list list = catalog_list(request->services->catalog, name);
    for (size_t i = 0; i < list.count; i++)
        if (page_takes(&page, list.topics[i]->name))
            json_array_append_new(page.items, json_pack("{s:[s],s:s}", "namespace", name, "name",
                                                        list.topics[i]->table_name));
    page_reply(request, &page, "identifiers");
    topic_list_free(&list);
}

const struct topic *rest_find_table(struct http_request *request, enum warehouse *warehouse)
{
    if (!rest_find_warehouse(request, warehouse))
        return NULL;
    const char *namespace_name = http_param(request, "namespace");
    const char *name = http_param(request, "table");
    const struct topic *topic = request_hold_topic(
        request, catalog_find_table(request->services->catalog, namespace_name, name));
    if (!topic) {
        /* Also when the namespace is unknown: only after this error does Spark try `t.snapshots`
         * as a metadata table. */
        struct error err;
        error_set(&err, ERROR_NOT_FOUND, "there is no table \"%s\" in namespace \"%s\"", name,
                  namespace_name);
        request_fail_table(request, &err);
    }
    return topic;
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

void rest_list_views(struct http_request *request)
{
    struct page page;
    if (find_namespace(request, http_param(request, "namespace")) && page_begin(request, &page))
        page_reply(request, &page, "identifiers");
}

void rest_load_view(struct http_request *request)
{
    struct error err;
    error_set(&err, ERROR_NOT_FOUND, "there is no view \"%s\"", http_param(request, "view"));
    http_fail_as(request, 404, "NoSuchViewException", &err);
}

void rest_refuse_write(struct http_request *request)
{
    enum warehouse warehouse;
    if (!rest_find_warehouse(request, &warehouse))
        return;
    struct error err;
    if (warehouse == WAREHOUSE_LIVE)
        error_set(&err, ERROR_FORBIDDEN,
                  "warehouse \"live\" is read-only: it is a view of warehouse \"lake\"");
    else
        error_set(&err, ERROR_UNSUPPORTED,
                  "writing through the catalog is unsupported: produce records or use `tarn load`, "
                  "and manage tables with `tarn create`, `tarn alter` and `tarn drop`");
    http_fail(request, &err);
}
