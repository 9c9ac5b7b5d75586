#include "http/table_call.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "http/exchange.h"
#include "http/permit.h"

struct table_call {
    struct table_request table;
    uint64_t topic_id;
    json_t *arguments;
    struct http_request *request; /* NULL once it is left behind */
    table_call_done *done;
    LIST_ENTRY(table_call) link;
};

/* Not in the server, which these may outlive. */
static LIST_HEAD(, table_call) calls_left = LIST_HEAD_INITIALIZER(calls_left);

bool table_call_has_room(uint64_t topic_id)
{
    size_t count = 0;
    for (struct table_call *at = LIST_FIRST(&calls_left); at; at = LIST_NEXT(at, link))
        count += at->topic_id == topic_id;
    return count < TABLE_CALLS_LEFT_MAX;
}

static void detach(struct table_call *call)
{
    exchange_of(call->request)->table_call = NULL;
    call->request->on_cancel = NULL;
    call->request = NULL;
}

void table_call_leave(struct http_request *request)
{
    struct table_call *call = exchange_of(request)->table_call;
    detach(call);
    LIST_INSERT_HEAD(&calls_left, call, link);
}

static void on_cancel(struct http_request *request)
{
    table_call_leave(request);
    http_fail_cancelled(request);
}

static void on_done(struct table_request *table)
{
    struct table_call *call = CONTAINER_OF(table, struct table_call, table);
    struct http_request *request = call->request;
    if (request) {
        detach(call);
        call->done(request, table);
    } else {
        LIST_REMOVE(call, link);
    }
    free(table->metadata_location);
    buffer_free(&table->metadata);
    buffer_free(&table->rows);
    json_decref(call->arguments);
    free(call);
}

struct table_request *table_call_new(struct http_request *request, uint64_t topic_id,
                                     json_t *arguments, table_call_done *done)
{
    if (!table_call_has_room(topic_id)) {
        struct error err;
        error_set(&err, ERROR_UNAVAILABLE, "the table has yet to answer %d earlier requests",
                  TABLE_CALLS_LEFT_MAX);
        error_hint(&err, "`tarn describe` shows what holds it up.");
        http_fail(request, &err);
        return NULL;
    }
    struct table_call *call = mem_alloc(sizeof *call);
    *call = (struct table_call){.table.done = on_done,
                                .topic_id = topic_id,
                                .arguments = json_incref(arguments),
                                .request = request,
                                .done = done};
    exchange_of(request)->table_call = call;
    request->on_cancel = on_cancel;
    return &call->table;
}

bool table_call_failed(struct http_request *request, const struct table_request *result)
{
    if (result->error.code == ERROR_NONE)
        return false;
    request_fail_table(request, &result->error);
    return true;
}

void request_fail_table(struct http_request *request, const struct error *err)
{
    if (err->code == ERROR_NOT_FOUND)
        http_fail_as(request, MHD_HTTP_NOT_FOUND, "NoSuchTableException", err);
    else
        http_fail(request, err);
}

const struct topic *request_hold_topic(struct http_request *request, const struct topic *topic)
{
    struct exchange *exchange = exchange_of(request);
    topic_release(exchange->topic);
    exchange->topic = topic;
    if (topic)
        tables_adopt(request->services->tables, topic->id);
    return topic;
}

bool topic_check_changelog(const struct topic *topic, struct error *err)
{
    if (settings_has_changelog(&topic->settings))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" has no changelog", topic->name);
    return error_hint(err, "A table has one if it has tarn.key or a change format, unless "
                           "tarn.changelog is false.");
}

/* The nearest name is no help for the changelog of a table that is there. */
static void explain_unknown(const struct http_request *request, const char *name, struct error *err)
{
    struct catalog *catalog = request->services->catalog;
    size_t size = strlen(name);
    size_t stem = size > strlen(CHANGELOG_SUFFIX) ? size - strlen(CHANGELOG_SUFFIX) : 0;
    const struct topic *source = strcmp(name + stem, CHANGELOG_SUFFIX) == 0
                                     ? catalog_find(catalog, bytes_make(name, stem))
                                     : NULL;
    if (!source) {
        request_unknown_topic(request, name, err);
    } else if (topic_check_changelog(source, err)) {
        error_format(err, ERROR_NOT_FOUND, "\"%s\" has no changelog yet", source->name);
        error_format_hint(err, "It comes with the first change; `tarn tail --changes` waits.");
    }
    err->code = ERROR_NOT_FOUND;
    topic_release(source);
}

const struct topic *request_find_topic(struct http_request *request)
{
    struct catalog *catalog = request->services->catalog;
    const char *name = http_param(request, "topic");
    const struct topic *topic = request_hold_topic(request, catalog_find(catalog, bytes_of(name)));
    if (!topic) {
        struct error err;
        explain_unknown(request, name, &err);
        request_fail_table(request, &err);
    }
    return topic;
}

const struct topic *request_find_table(struct http_request *request)
{
    const struct topic *topic = request_find_topic(request);
    struct error err;
    if (!topic || topic_check_table(topic, &err))
        return topic;
    http_fail(request, &err);
    return NULL;
}

/* T for "T__dead_letters"; NULL for any other name, and for none. */
static const char *source_name(struct http_request *request, const char *name)
{
    const size_t suffix_size = strlen(DEAD_LETTERS_SUFFIX);
    size_t size = name ? strlen(name) : 0;
    if (size <= suffix_size || strcmp(name + size - suffix_size, DEAD_LETTERS_SUFFIX) != 0)
        return NULL;
    return arena_copy(&request->arena, name, size - suffix_size);
}

/* The topic whose dead letters the path names. `lake` need not wait, so it does not count. */
static const struct topic *find_source(struct http_request *request)
{
    struct catalog *catalog = request->services->catalog;
    const char *topic = source_name(request, http_param(request, "topic"));
    const char *table = source_name(request, http_param(request, "table"));
    if (table && strcmp(http_param(request, "prefix"), "live") == 0)
        return catalog_find_table(catalog, http_param(request, "namespace"), table);
    return topic ? catalog_find(catalog, bytes_of(topic)) : NULL;
}

static void on_source_caught_up(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        exchange_of(request)->route->handle(request);
}

void request_dispatch(struct http_request *request)
{
    const struct topic *source = request_hold_topic(request, find_source(request));
    uint64_t id = source ? source->id : 0;
    if (!source ||
        request_hold_topic(request, catalog_find_companion(request->services->catalog, id,
                                                           COMPANION_DEAD_LETTERS))) {
        exchange_of(request)->route->handle(request);
        return;
    }
    struct table_request *call = table_call_new(request, id, NULL, on_source_caught_up);
    if (call)
        tables_catch_up(request->services->tables, id, call);
}

bool request_refuses_loading(struct http_request *request, const struct topic *topic)
{
    struct error err;
    if (topic_check_whole(topic, &err))
        return false;
    http_fail(request, &err);
    return true;
}

bool table_read_failed(struct http_request *request, const struct table_request *result)
{
    if (table_call_failed(request, result))
        return true;
    const struct topic *topic = catalog_find_id(request->services->catalog, result->topic_id);
    bool is_refused = topic && request_refuses_loading(request, topic);
    topic_release(topic);
    return is_refused;
}
