/* POST tables/T/erase. A worker checks the condition, or counts, and only the client hears of it.
 */
#include <stdlib.h>

#include "auth/auth.h"
#include "catalog/dropped.h"
#include "erasure/erasures.h"
#include "erasure/order.h"
#include "flows/flows.h"
#include "http/handlers.h"
#include "http/table_call.h"
#include "iceberg/json.h"
#include "storage/store.h"

struct erasing {
    struct http_request *request;
    struct work work;
    struct buffer answer;
    struct erasure_wish wish;
    int is_dry_run;
};

/* Takes both. */
static void add_unreached(json_t *list, json_t *what, json_t *remedy)
{
    json_array_append_new(list, json_pack("{s:o, s:o}", "what", what, "remedy", remedy));
}

static void add_downstream(struct http_request *request, const struct topic *topic, json_t *list)
{
    json_t *flows = flows_list_downstream(request->services->scheduler, topic);
    size_t i, j;
    json_t *flow, *table;
    json_array_foreach(flows, i, flow) {
        json_array_foreach(json_object_get(flow, "tables"), j, table) {
            const char *name = json_string_value(table);
            const char *job = json_text_at(flow, "job");
            if (!auth_allows_topic(request->services->auth, &request->principal, RIGHT_SEE, name))
                add_unreached(list, json_string("A table downstream that you may not see"),
                              json_string("Ask an administrator to run this with --dry-run."));
            else
                add_unreached(list, json_sprintf("Table %s, which job %s writes", name, job),
                              json_sprintf("tarn erase %s --where CONDITION; for sums and counts, "
                                           "first: tarn jobs rerun %s",
                                           name, job));
        }
    }
    json_decref(flows);
}

static void add_namesakes(struct catalog *catalog, const struct topic *topic, json_t *list)
{
    struct dropped_list dropped = catalog_list_dropped(catalog);
    bool has_any = false;
    for (size_t i = 0; i < dropped.count; i++)
        has_any |= strcmp(dropped.items[i].topic->name, topic->name) == 0;
    dropped_list_free(&dropped);
    if (has_any)
        add_unreached(list, json_sprintf("A dropped table that was also called %s", topic->name),
                      json_sprintf("tarn undrop %s --as NAME, and erase there too", topic->name));
}

static json_t *list_unreached(struct http_request *request, const struct topic *topic)
{
    const struct settings *settings = &topic->settings;
    const char *feeder = *settings->cdc ? settings->cdc : settings->mirror;
    json_t *list = json_array();
    add_downstream(request, topic, list);
    add_namesakes(request->services->catalog, topic, list);
    if (*feeder)
        add_unreached(list, json_sprintf("The source that job %s follows", feeder),
                      json_string("Delete the rows there too, or they can come again."));
    if (settings_publishes(settings))
        add_unreached(list, json_string("What was copied from the table where it is published"),
                      json_string("The published table follows by itself. Erase the copies."));
    if (store_is_remote(topic->location))
        add_unreached(list,
                      json_string("Old versions and replicas of objects, if the bucket has them"),
                      json_string("Expire noncurrent versions with a lifecycle rule."));
    add_unreached(list, json_string("Backups, and what consumers and engines have read"),
                  json_string("Run tarn backup into each backup's folder again, or delete it."));
    return list;
}

/* Takes `answer`, which may be NULL. */
static void finish(struct erasing *erasing, json_t *answer, const struct error *err)
{
    struct erasure_wish *wish = &erasing->wish;
    if (!err->code)
        json_object_update_new(answer, json_pack("{s:s, s:b, s:s*, s:O}", "name", wish->topic->name,
                                                 "dry_run", erasing->is_dry_run, "job", wish->job,
                                                 "unreached", wish->unreached));
    json_decref(wish->unreached);
    free(wish->job);
    buffer_free(&erasing->answer);
    if (!err->code) {
        http_reply_json(erasing->request, 200, answer);
        return;
    }
    json_decref(answer);
    http_fail(erasing->request, err);
}

static void on_started(struct erasure_wish *wish)
{
    finish(CONTAINER_OF(wish, struct erasing, wish), json_object(), &wish->error);
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct erasing, work)->answer, piece.data, piece.size);
}

static void on_done(struct work *work)
{
    struct erasing *erasing = CONTAINER_OF(work, struct erasing, work);
    struct http_request *request = erasing->request;
    request->on_cancel = NULL;
    if (work->error.code) {
        finish(erasing, NULL, &work->error);
        return;
    }
    erasing->wish.unreached = list_unreached(request, erasing->wish.topic);
    if (!erasing->is_dry_run) {
        erasure_start(request->services->scheduler, &erasing->wish);
        return;
    }
    json_t *counted = json_loads(buffer_string(&erasing->answer), 0, NULL);
    json_array_extend(erasing->wish.unreached, json_object_get(counted, "unreached"));
    json_t *answer = json_pack("{s:O?}", "found", json_object_get(counted, "found"));
    json_decref(counted);
    finish(erasing, answer, &work->error);
}

static void on_cancel(struct http_request *request)
{
    struct erasing *erasing = request->state;
    work_cancel(&erasing->work);
    buffer_free(&erasing->answer);
    http_fail_cancelled(request);
}

static bool read_body(struct http_request *request, struct erasing *erasing, struct error *err)
{
    json_t *body = NULL;
    const struct topic *topic = erasing->wish.topic;
    TRY(http_query_only(request, (const char *const[]){NULL}, err) &&
        http_body_object(request, (const char *const[]){"where", "dry_run", NULL}, &body, err));
    if (json_unpack(body, "{s:s, s?b}", "where", &erasing->wish.condition, "dry_run",
                    &erasing->is_dry_run) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"where\" must be a condition in SQL, and \"dry_run\" a boolean");
    if (strlen(erasing->wish.condition) > ERASURE_CONDITION_BYTES_MAX) {
        error_set(err, ERROR_LIMIT, "the condition has over %d bytes", ERASURE_CONDITION_BYTES_MAX);
        return error_hint(err, "Erase in several goes.");
    }
    if (!topic->source_id)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is erased together with its table", topic->name);
    return error_hint(err, "Name that table. To find dead letters by their bytes, use a condition "
                           "on _raw.");
}

/* The worker reads the journal, as only the node may. It shows the user nothing but counts. */
static void submit(struct http_request *request, struct table_request *caught_up)
{
    if (table_call_failed(request, caught_up))
        return;
    const struct http_services *services = request->services;
    struct erasing *erasing = request->state;
    json_t *order =
        erasure_order(services->catalog, erasing->wish.topic,
                      erasing->is_dry_run ? ERASURE_COUNT : ERASURE_CHECK, erasing->wish.condition);
    char *text = json_dumps(order, JSON_COMPACT);
    struct error err;
    request->on_cancel = on_cancel;
    if (!auth_submit(services->auth, &PRINCIPAL_OF_NODE, services->workers, WORK_ERASURE,
                     bytes_of(text), &erasing->work, &err))
        http_fail(request, &err);
    free(text);
    json_decref(order);
}

void api_erase(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return;
    struct erasing *erasing = request->state = arena_alloc(&request->arena, 1, sizeof *erasing);
    *erasing = (struct erasing){.request = request,
                                .work = {.output = on_output, .done = on_done, .is_untimed = true},
                                .wish = {.done = on_started, .topic = topic}};
    struct error err;
    if (!read_body(request, erasing, &err)) {
        http_fail(request, &err);
        return;
    }
    struct table_request *call = table_call_new(request, topic->id, NULL, submit);
    if (call)
        tables_catch_up(request->services->tables, topic->id, call);
}
