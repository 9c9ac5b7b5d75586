/* Renaming and dropping tables through the catalog. */
#include <strings.h>

#include "access/access.h"
#include "auth/auth.h"
#include "catalog/namespaces.h"
#include "http/handlers.h"
#include "http/rest.h"

enum departure_kind { DEPARTURE_RENAME, DEPARTURE_UNREGISTER, DEPARTURE_PURGE };

/* A table leaves its name. Engines expect its namespace to stay, even one that a topic implied. */
struct departure {
    struct call call;
    struct http_request *request;
    const struct topic *topic;
    enum departure_kind kind;
    struct identifier to;
};

static void on_departed(struct http_request *request, struct table_request *result)
{
    const struct departure *departure = request->state;
    const struct topic *topic = departure->topic;
    if (result->error.code) {
        rest_fail(request, REST_TABLE, &result->error);
        return;
    }
    /* Queries go on under the old name, and Spark purges a table itself, after it has dropped it.
     * But the old name's grants must not reach a table that lives on under others. */
    bool keeps_grants =
        departure->kind == DEPARTURE_UNREGISTER || !auth_is_required(request->services->auth);
    if (departure->kind != DEPARTURE_PURGE && keeps_grants)
        access_lend(request->services->access,
                    (struct identifier){topic->namespace_name, topic->table_name}, topic->location);
    http_reply_empty(request, 204);
}

static void keep_namespace(struct call *call)
{
    const struct departure *departure = CONTAINER_OF(call, struct departure, call);
    catalog_keep_namespace(departure->request->services->catalog, departure->topic->namespace_name);
}

static void depart(struct call *call)
{
    const struct departure *departure = CONTAINER_OF(call, struct departure, call);
    struct tables *tables = departure->request->services->tables;
    uint64_t id = departure->topic->id;
    /* Purging is under no topic's limit: it is a way out for a stuck table. */
    struct table_request *asked = table_call_new(
        departure->request, departure->kind == DEPARTURE_PURGE ? 0 : id, NULL, on_departed);
    if (!asked)
        return;
    if (departure->kind == DEPARTURE_RENAME)
        tables_rename(tables, id, departure->to, asked);
    else if (departure->kind == DEPARTURE_UNREGISTER)
        tables_unregister(tables, id, asked);
    else
        tables_drop(tables, id, asked);
}

static void start(struct http_request *request, struct identifier from, enum departure_kind kind,
                  struct identifier to)
{
    const struct topic *topic = rest_hold_table(request, from);
    if (!topic)
        return;
    struct departure *departure = arena_alloc(&request->arena, 1, sizeof *departure);
    *departure = (struct departure){.request = request, .topic = topic, .kind = kind, .to = to};
    request->state = departure;
    runtime_call(request->services->runtime, &departure->call, keep_namespace, depart);
}

void rest_rename_table(struct http_request *request)
{
    struct identifier from, to;
    if (rest_read_rename(request, &from, &to))
        start(request, from, DEPARTURE_RENAME, to);
}

void rest_drop_table(struct http_request *request)
{
    struct identifier table = {rest_find_lake(request), http_param(request, "table")};
    if (!table.namespace_name)
        return;
    const char *purge = http_query(request, "purgeRequested"); /* PyIceberg writes "True". */
    bool purges = purge && strcasecmp(purge, "true") == 0;
    if (purge && !purges && strcasecmp(purge, "false") != 0) {
        struct error err;
        error_format(&err, ERROR_INVALID, "purgeRequested is \"%.80s\", not true or false", purge);
        http_fail(request, &err);
        return;
    }
    start(request, table, purges ? DEPARTURE_PURGE : DEPARTURE_UNREGISTER, table);
}
