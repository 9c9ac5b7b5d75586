/* The tables that have been dropped, and can still be brought back. */
#include "auth/auth.h"
#include "catalog/dropped.h"
#include "http/handlers.h"
#include "http/table_call.h"
#include "table/undrop.h"

static json_t *describe(const struct http_request *request, const struct dropped_list *list,
                        const struct dropped *dropped)
{
    const struct topic *topic = dropped->topic;
    json_t *companions = json_array();
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].topic->source_id == topic->id)
            json_array_append_new(companions, json_string(list->items[i].topic->name));
    int64_t expires_ms = dropped->dropped_ms + tables_grace_ms(request->services->tables, topic);
    return json_pack("{s:s, s:I, s:I, s:I, s:i, s:o, s:b}", "name", topic->name, "id",
                     (json_int_t)topic->id, "dropped_ms", (json_int_t)dropped->dropped_ms,
                     "expires_ms", (json_int_t)expires_ms, "partitions", topic->partition_count,
                     "companions", companions, "keeps_files", dropped->keeps_files);
}

/* Those that the user may bring back, the newest first. NULL and 0 stand for any name and id. */
static json_t *list_dropped(const struct http_request *request, const char *name, int64_t id)
{
    struct dropped_list list = catalog_list_dropped(request->services->catalog);
    json_t *found = json_array();
    for (size_t i = 0; i < list.count; i++) {
        const struct topic *topic = list.items[i].topic;
        if (!topic->source_id && (!name || strcmp(name, topic->name) == 0) &&
            (!id || (uint64_t)id == topic->id) &&
            auth_allows(request->services->auth, &request->principal, RIGHT_ADMIN,
                        topic->namespace_name, topic->table_name))
            json_array_append_new(found, describe(request, &list, &list.items[i]));
    }
    dropped_list_free(&list);
    return found;
}

void api_list_dropped(struct http_request *request)
{
    http_reply_json(request, 200, json_pack("{s:o}", "dropped", list_dropped(request, NULL, 0)));
}

/* Those that the path names; or NULL, having failed the request. */
static json_t *find_dropped(struct http_request *request, int64_t id)
{
    const char *name = http_param(request, "topic");
    json_t *found = list_dropped(request, name, id);
    if (json_array_size(found) > 0)
        return found;
    json_decref(found);
    struct error err;
    error_format(&err, ERROR_NOT_FOUND, "there is no dropped table \"%.300s\"%s", name,
                 id ? " with that id" : "");
    error_format_hint(&err, "`tarn tables --dropped` lists those that drop.retention still keeps.");
    http_fail(request, &err);
    return NULL;
}

static uint64_t id_at(const json_t *found, size_t index)
{
    return (uint64_t)json_integer_value(json_object_get(json_array_get(found, index), "id"));
}

static void on_undropped(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        http_reply_json(request, 200,
                        json_pack("{s:s, s:I, s:s}", "name", (const char *)request->state, "id",
                                  (json_int_t)result->topic_id, "was",
                                  http_param(request, "topic")));
}

static bool read_undrop(struct http_request *request, const char **name, json_int_t *id,
                        struct error *err)
{
    json_t *body = NULL;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, (const char *const[]){"as", "id", NULL}, &body, err));
    if (json_unpack(body, "{s?s, s?I}", "as", name, "id", id) != 0)
        return error_set(err, ERROR_INVALID, "\"as\" must be a string, and \"id\" an integer");
    return !*name || (catalog_check_name(bytes_of(*name), err) &&
                      auth_check_topic(request->services->auth, &request->principal, RIGHT_ADMIN,
                                       *name, err));
}

void api_undrop_table(struct http_request *request)
{
    const char *name = NULL;
    json_int_t id = 0;
    struct error err;
    if (!read_undrop(request, &name, &id, &err)) {
        http_fail(request, &err);
        return;
    }
    json_t *found = find_dropped(request, id);
    if (!found)
        return;
    request->state = arena_strdup(&request->arena, name ? name : http_param(request, "topic"));
    struct table_request *call = table_call_new(request, 0, NULL, on_undropped);
    if (call)
        tables_undrop(request->services->tables, id_at(found, 0), name, call);
    json_decref(found);
}

struct purge {
    uint64_t *ids;
    size_t count; /* yet to go */
    struct bytes answer;
};

static void purge_next(struct http_request *request, struct table_request *result)
{
    struct purge *purge = request->state;
    if (result && table_call_failed(request, result))
        return;
    if (purge->count == 0) {
        http_reply_json(request, 200,
                        json_loadb((const char *)purge->answer.data, purge->answer.size, 0, NULL));
        return;
    }
    struct table_request *call = table_call_new(request, 0, NULL, purge_next);
    if (call)
        tables_purge(request->services->tables, purge->ids[--purge->count], call);
}

void api_purge_dropped(struct http_request *request)
{
    int64_t id = 0;
    bool is_dry_run = false;
    struct error err;
    if (!http_query_only(request, (const char *const[]){"id", "dry_run", NULL}, &err) ||
        !http_query_integer(request, "id", 1, INT64_MAX, &id, &err) ||
        !http_query_flag(request, "dry_run", &is_dry_run, &err)) {
        http_fail(request, &err);
        return;
    }
    json_t *found = find_dropped(request, id);
    if (!found)
        return;
    struct purge *purge = request->state = arena_alloc(&request->arena, 1, sizeof *purge);
    purge->count = is_dry_run ? 0 : json_array_size(found);
    purge->ids = arena_alloc(&request->arena, purge->count + 1, sizeof *purge->ids);
    for (size_t i = 0; i < purge->count; i++)
        purge->ids[i] = id_at(found, i);
    json_t *answer = json_pack("{s:b, s:o}", "purged", !is_dry_run, "dropped", found);
    size_t size = json_dumpb(answer, NULL, 0, JSON_COMPACT);
    char *text = arena_alloc(&request->arena, size, 1);
    purge->answer = bytes_make(text, json_dumpb(answer, text, size, JSON_COMPACT));
    json_decref(answer);
    purge_next(request, NULL);
}
