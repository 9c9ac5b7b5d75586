/* Listing, describing and flushing tables. */
#include "http/api_views.h"
#include "http/handlers.h"
#include "http/lull.h"
#include "http/permit.h"
#include "http/survey.h"
#include "http/table_call.h"

enum { DESCRIBE_WAIT_MS_DEFAULT = 5000, DESCRIBE_WAIT_MS_MAX = 600000, NAMES_MAX = 100 };

static void reply_tables(struct http_request *request, json_t *tables)
{
    http_reply_json(request, 200, json_pack("{s:o}", "tables", tables));
}

static void reply_list(struct http_request *request, json_t *tables)
{
    json_t *answer = json_pack("{s:o}", "tables", tables);
    json_t *views = request_list_views(request);
    if (json_array_size(views) > 0)
        json_object_set(answer, "views", views);
    json_decref(views);
    http_reply_json(request, 200, answer);
}

/* Those that exist and that the user may see, of a list with commas between its names. */
static void list_named(struct http_request *request, const char *names)
{
    const struct http_services *services = request->services;
    struct topic_list topics = {0};
    for (size_t asked = 0; *names && asked < NAMES_MAX; asked++) {
        size_t size = strcspn(names, ",");
        const struct topic *topic = catalog_find(services->catalog, bytes_make(names, size));
        if (topic && request_may_topic(request, RIGHT_SEE, topic->name))
            *ARRAY_PUSH(topics.topics, topics.count) = topic;
        else
            topic_release(topic);
        names += size + (names[size] == ',');
    }
    if (!*names) {
        survey_tables(request, topics, SURVEY_BRIEF, NULL, reply_tables);
        return;
    }
    topic_list_free(&topics);
    struct error err;
    error_format(&err, ERROR_LIMIT, "\"names\" has more than %d names", NAMES_MAX);
    http_fail(request, &err);
}

void api_list_tables(struct http_request *request)
{
    if (http_query(request, "names")) {
        list_named(request, http_query(request, "names"));
        return;
    }
    survey_tables(request, request_list_topics(request), SURVEY_BRIEF, NULL, reply_list);
}

struct description {
    uint64_t topic_id;
    bool is_caught_up;
    bool is_waiting;
};

static void reply_description(struct http_request *request, json_t *tables)
{
    const struct description *description = request->state;
    json_t *table = json_incref(json_array_get(tables, 0));
    json_decref(tables);
    json_object_set_new(table, "caught_up", json_boolean(description->is_caught_up));
    http_reply_json(request, 200, table);
}

static void describe_now(struct http_request *request, struct buffer *live)
{
    struct description *description = request->state;
    description->is_waiting = false;
    const struct topic *topic = request_find_topic(request); /* A commit may have come since. */
    if (topic)
        survey_tables(request, survey_list(topic, NULL), SURVEY_FULL, live, reply_description);
}

static void on_wait_over(struct http_request *request)
{
    const struct description *description = request->state;
    if (!description->is_waiting)
        return;
    table_call_leave(request);
    describe_now(request, NULL);
}

static void on_live(struct http_request *request, struct table_request *result)
{
    describe_now(request, result->error.code == ERROR_NONE ? &result->metadata : NULL);
}

static void on_caught_up(struct http_request *request, struct table_request *result)
{
    struct description *description = request->state;
    struct tables *tables = request->services->tables;
    uint64_t id = description->topic_id;
    description->is_caught_up = result->error.code == ERROR_NONE;
    json_t *status = tables_status(tables, id);
    bool has_tail = json_integer_value(json_object_get(status, "uncommitted_rows")) > 0;
    json_decref(status);
    if (description->is_caught_up && has_tail && table_call_has_room(id))
        tables_live(tables, id, table_call_new(request, id, NULL, on_live));
    else
        describe_now(request, NULL);
}

void api_describe_table(struct http_request *request)
{
    int64_t wait_ms = DESCRIBE_WAIT_MS_DEFAULT;
    struct error err;
    if (!http_query_integer(request, "wait_ms", 0, DESCRIBE_WAIT_MS_MAX, &wait_ms, &err)) {
        http_fail(request, &err);
        return;
    }
    const struct topic *topic = api_describes_view(request) ? NULL : request_find_topic(request);
    if (!topic)
        return;
    struct description *description = arena_alloc(&request->arena, 1, sizeof *description);
    request->state = description;
    description->topic_id = topic->id;
    if (wait_ms == 0 || !table_call_has_room(topic->id)) {
        describe_now(request, NULL);
        return;
    }
    description->is_waiting = true;
    http_set_timeout(request, wait_ms, on_wait_over);
    tables_catch_up(request->services->tables, topic->id,
                    table_call_new(request, topic->id, NULL, on_caught_up));
}

static void reply_first(struct http_request *request, json_t *tables)
{
    http_reply_json(request, 200, json_incref(json_array_get(tables, 0)));
    json_decref(tables);
}

static void on_flushed(struct http_request *request, struct table_request *result)
{
    const struct topic *topic =
        table_call_failed(request, result) ? NULL : request_find_topic(request);
    if (topic)
        survey_tables(request, survey_list(topic, NULL), SURVEY_BRIEF, NULL, reply_first);
}

void api_flush_table(struct http_request *request)
{
    const struct topic *topic = request_find_table(request);
    if (!topic || lull_defers(request, topic->id))
        return;
    struct table_request *call = table_call_new(request, topic->id, NULL, on_flushed);
    if (call)
        tables_flush(request->services->tables, topic->id, call);
}
